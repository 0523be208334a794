"""What each of 28 × 28 cells of a picture looks like, finely enough to show a 10 mm nodule.

A cell is the square roots of pool3 and of conv4_3 there, each of unit length, reduced to 128
principal components. They are half whitened, or the leading ones would drown the rest.
"""

import functools
from pathlib import Path

import numpy as np

from cbir_core.arrays import Arrays, Floats
from cbir_core.pixels.framing import Box

GRID = 28
VALUES = 128
AXES = Path(__file__).with_name("cell_axes.npz")
LEAST_SUM = 1e-6
"""Stands in for the sum of a cell's activations where all are zero."""


def fit_axes(pool3: Floats, conv4_3: Floats) -> Arrays:
    """Fit the principal components to a sample of activations, each (cells, maps)."""
    sample = np.hstack(
        [np.sqrt(maps / (maps.sum(axis=1, keepdims=True) + LEAST_SUM)) for maps in (pool3, conv4_3)]
    )
    variances, vectors = np.linalg.eigh(np.cov(sample.T))
    deviations = variances[::-1][:VALUES] ** 0.25
    scaled = vectors[:, ::-1][:, :VALUES] / deviations
    parts = {
        "pool3": scaled[: pool3.shape[1]],
        "conv4_3": scaled[pool3.shape[1] :],
        "offset": -sample.mean(axis=0) @ scaled,
        "deviations": deviations,
    }
    return {name: part.astype(np.float16) for name, part in parts.items()}


@functools.cache
def axes() -> Arrays:
    """For each layer its (maps, VALUES), the `offset` to add, and the values' `deviations`."""
    with np.load(AXES) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


def mean_within(cells: Floats, box: Box) -> Floats:
    """The mean of one picture's (side, side, values) over a box."""
    rows, columns = _shares(box.y, box.height, len(cells)), _shares(box.x, box.width, len(cells))
    return np.asarray(np.einsum("y,x,yxv->v", rows, columns, cells), np.float32)


def _shares(start: float, size: float, count: int) -> Floats:
    """The share of a span that lies in each cell."""
    inside = np.diff(np.clip(np.linspace(0, 1, count + 1), start, start + max(size, 1e-6)))
    return np.asarray(inside / max(inside.sum(), 1e-12), np.float32)
