"""Tells the full slices of a series from its empty ones.

Brightness cannot tell: the network is shown an empty MR slice stretched to all greys.
"""

import numpy as np

from cbir_core.arrays import Features, Floats, Mask, Positions
from cbir_core.features import descriptor
from cbir_core.features.cells import GRID
from cbir_core.features.spots import Spots

_BLOCK = 4
"""Cells are averaged in squares of this side, so that mere noise is flat."""
_NO_BODY, _LITTLE_BODY, _PLAIN = 0.1, 0.45, 0.93
"""As shares of the most in the series. A neck has little body, but it is not plain."""


def are_full(slices: Features, series: Positions | None = None) -> Mask:
    """`slices` are rows with spots, of one series or of those that `series` numbers from 0."""
    groups = np.zeros(len(slices), np.int64) if series is None else series

    def reach(values: Floats, share: float) -> Mask:
        most = np.zeros(len(slices), np.float32)
        np.maximum.at(most, groups, values)
        return np.asarray(values >= share * most[groups])

    body = _body(slices)
    variety = descriptor.vectors(slices)[:, : descriptor.MAPS].sum(axis=1)
    return reach(body, _LITTLE_BODY) | (reach(body, _NO_BODY) & reach(variety, _PLAIN))


def _body(slices: Features) -> Floats:
    """How much of each picture is brighter than something on both sides of it."""
    greys = Spots(slices).greys.astype(np.float32)
    means = np.eye(GRID // _BLOCK, dtype=np.float32).repeat(_BLOCK, axis=1) / _BLOCK
    blocks = means @ greys @ means.T
    lines = np.stack([blocks, blocks.swapaxes(1, 2)])
    before, after = (np.minimum.accumulate(x, axis=3) for x in (lines, lines[..., ::-1]))
    return np.asarray((lines - np.maximum(before, after[..., ::-1])).mean(axis=(2, 3)).max(axis=0))
