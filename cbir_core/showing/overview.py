"""The slice that stands for a series when nothing is known of where to look."""

import numpy as np

from cbir_core.arrays import Features, Floats, Mask, Positions
from cbir_core.features.cells import GRID
from cbir_core.features.spots import Spots
from cbir_core.methods import Method

_BLOCK = 4
"""Cells are averaged in squares of this side, so that mere noise is flat."""
_FULL = 1 / 4
"""The share of the fullest slices' content from which a slice is not empty."""


def overview(slices: Features, method: Method) -> Positions:
    """Return the places of a series' slices, the best overview first.

    `slices` are in their order, with spots if the method has them.
    """
    return np.argsort(off_centre(slices, method), kind="stable")


def off_centre(slices: Features, method: Method) -> Floats:
    """Return how far each slice lies from the middle of the full ones.

    The outermost full slices are at 0.5, and the empty ones at 1.
    """
    is_full = _are_full(slices) if method.has_regions else np.ones(len(slices), np.bool_)
    count, distances = int(is_full.sum()), np.ones(len(slices), np.float32)
    distances[is_full] = np.abs(np.arange(count) - count // 2) / max(count, 1)
    return distances


def _are_full(slices: Features) -> Mask:
    side = GRID // _BLOCK
    blocks = Spots(slices).greys.reshape(-1, side, _BLOCK, side, _BLOCK).mean(axis=(2, 4))
    content = blocks.mean(axis=(1, 2)) - blocks.min(axis=(1, 2))
    return np.asarray(content >= _FULL * content.max(initial=0))
