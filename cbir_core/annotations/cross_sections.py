"""Splits a segment or a structure into its lesions, and picks the largest cross-section of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .marks import Mark, Points

_WIDEST_STEP_MM = 10.0
_SAME_PLANE_MM = 0.01


@dataclass(frozen=True)
class CrossSection:
    """One connected piece in one slice."""

    mark: Mark
    area: float
    depth: float
    """Of the slice, along its normal."""
    low: Points
    high: Points
    """The corners of its box, in coordinates that all slices share."""


def largest_of_each_lesion(
    sections: Sequence[CrossSection], step: float | None = None
) -> list[CrossSection]:
    """Pieces are of one lesion if their boxes overlap in the same slice or the next. Largest first.

    `step` is the distance between slices, if that is stated.
    """
    if not sections:
        return []
    depths = np.array([section.depth for section in sections])
    lows, highs = np.array([s.low for s in sections]), np.array([s.high for s in sections])
    steps = np.diff(np.unique(depths))
    steps = steps[(steps > _SAME_PLANE_MM) & (steps <= _WIDEST_STEP_MM)]
    reach = 1.5 * (step or (float(np.median(steps)) if len(steps) else _SAME_PLANE_MM))
    unvisited, largest = np.ones(len(sections), bool), []
    while unvisited.any():
        lesion = [int(unvisited.argmax())]
        unvisited[lesion] = False
        for piece in lesion:  # which grows
            near = np.flatnonzero(unvisited & (np.abs(depths - depths[piece]) <= reach))
            touching = near[((lows[near] <= highs[piece]) & (highs[near] >= lows[piece])).all(1)]
            unvisited[touching] = False
            lesion += touching.tolist()
        most = max(sections[piece].area for piece in lesion)
        equals = sorted((p for p in lesion if sections[p].area >= 0.999 * most), key=depths.item)
        chosen = sections[equals[len(equals) // 2]]
        solid = tuple(sections[piece].mark.points for piece in lesion)
        largest.append(replace(chosen, mark=replace(chosen.mark, solid=solid)))
    return sorted(largest, key=lambda section: -section.area)
