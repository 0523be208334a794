"""Makes sense of the strokes on one picture: which are diameters, and which angles or pointers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from .marks import Mark, Points, Shape

_TOUCH = 0.04
"""Ends touch when they are this share of the line's length apart."""
_LONGEST_TICK = 0.3
_MOST_COSINE = 0.5
"""Diameters cross at 60 degrees or more."""


def regions_drawn(marks: Sequence[Mark]) -> list[Mark]:
    """The marks that may show a lesion, with crossed diameters joined."""
    pictures = defaultdict(list)
    for mark in marks:
        pictures[mark.image, mark.frame, mark.frame_of_reference, mark.is_in_patient].append(mark)
    return [region for strokes in pictures.values() for region in _regions(strokes)]


def _regions(strokes: list[Mark]) -> list[Mark]:
    lines = _without_ticks([mark for mark in strokes if mark.shape is Shape.LINE])
    paths = [mark for mark in strokes if mark.shape is Shape.PATH]
    regions = [mark for mark in strokes if mark.shape not in (Shape.LINE, Shape.PATH)]
    free = dict.fromkeys(lines)
    for long, short in combinations(sorted(lines, key=_length, reverse=True), 2):
        if long in free and short in free and _cross(long.points, short.points):
            del free[long], free[short]
            points = np.concatenate([long.points, short.points])
            regions.append(replace(long.with_words_of(short), shape=Shape.AXES, points=points))
    joined = _joined([*free, *paths]) if free else set()
    extents = [(region.centre, region.diameter / 2) for region in regions]
    diameters = []
    for line in free:
        if (place := _region_reached(line, extents)) is not None:
            regions[place] = regions[place].with_words_of(line)
        elif line not in joined:
            diameters.append(line)
    return regions + diameters


def _length(line: Mark) -> float:
    return float(np.linalg.norm(line.points[1] - line.points[0]))


def _without_ticks(lines: list[Mark]) -> list[Mark]:
    """Leaves out the short strokes across the ends of a ruler, which keeps their words."""
    if not lines:
        return []
    ends, lengths = np.array([line.points for line in lines]), np.array(list(map(_length, lines)))
    kept = dict(enumerate(lines))
    for place in np.argsort(lengths):
        gaps = np.linalg.norm(ends - ends[place].mean(0), axis=2).min(1)
        rulers = (gaps < lengths[place] / 4) & (lengths[place] < _LONGEST_TICK * lengths)
        if rulers.any():
            ruler = int(rulers.argmax())
            kept[ruler] = kept[ruler].with_words_of(kept.pop(int(place)))
    return list(kept.values())


def _cross(first: Points, second: Points) -> bool:
    one, other = first[1] - first[0], second[1] - second[0]
    length = np.linalg.norm(one)
    if np.linalg.norm(first.mean(0) - second.mean(0)) > length:
        return False
    if abs(one @ other) > _MOST_COSINE * length * np.linalg.norm(other):
        return False
    shares = np.linalg.lstsq(np.stack([one, -other], 1), second[0] - first[0])[0]
    gap = np.linalg.norm(first[0] + shares[0] * one - second[0] - shares[1] * other)
    return bool(gap < _TOUCH * length and (np.abs(shares - 0.5) < 0.5 - _TOUCH).all())


def _region_reached(line: Mark, extents: Sequence[tuple[Points, float]]) -> int | None:
    """The region that the line measures across, or leads to from a text."""
    length = _length(line)
    for place, (centre, radius) in enumerate(extents):
        near, far = sorted(np.linalg.norm(line.points - centre, axis=1))
        if near <= 1.1 * radius and (far > 1.1 * radius or length > radius):
            return place
    return None


def _joined(strokes: Sequence[Mark]) -> set[Mark]:
    """The strokes that end on another, or that another ends on: angles, arrows, perpendiculars."""
    starts = np.concatenate([stroke.points[:-1] for stroke in strokes])
    steps = np.concatenate([np.diff(stroke.points, axis=0) for stroke in strokes])
    owners = np.repeat(np.arange(len(strokes)), [len(stroke.points) - 1 for stroke in strokes])
    squares = np.maximum((steps**2).sum(1), 1e-12)
    sizes = np.array([stroke.diameter for stroke in strokes])[owners]
    joined = set()
    for place, stroke in enumerate(strokes):
        offsets = stroke.points[[0, -1], None] - starts
        shares = np.clip((offsets * steps).sum(2) / squares, 0, 1)
        gaps = np.linalg.norm(offsets - shares[..., None] * steps, axis=2).min(0)
        touches = (gaps <= _TOUCH * np.maximum(sizes, stroke.diameter)) & (owners != place)
        if touches.any():
            joined |= {stroke, *(strokes[other] for other in owners[touches])}
    return joined
