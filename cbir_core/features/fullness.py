"""Tells the full slices of a series from its empty ones, by their stored greys."""

import numpy as np

from cbir_core.arrays import Features, Mask, Positions
from cbir_core.features.cells import GRID
from cbir_core.features.spots import Spots

_BLOCK = 4
"""Cells are averaged in squares of this side, so that mere noise is flat."""
_FULL = 1 / 4
"""The share of the fullest slice's content under which a slice is empty."""


def are_full(slices: Features, series: Positions | None = None) -> Mask:
    """`slices` are rows with spots, of one series or of those that `series` numbers from 0."""
    side, series = GRID // _BLOCK, np.zeros(len(slices), np.int64) if series is None else series
    blocks = Spots(slices).greys.reshape(-1, side, _BLOCK, side, _BLOCK).mean(axis=(2, 4))
    content, most = blocks.mean(axis=(1, 2)) - blocks.min(axis=(1, 2)), np.zeros(len(slices))
    np.maximum.at(most, series, content)
    return np.asarray(content >= _FULL * most[series])
