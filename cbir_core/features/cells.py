"""The default method's summary of each part of a picture: 16 bytes for each of 7 × 7 cells.

A cell is the pool4 activations over it, reduced to 64 principal components of 2 bits each.
"""

import functools
from pathlib import Path

import numpy as np

from cbir_core.arrays import Arrays, Features, Floats
from cbir_core.features.descriptor import unit

GRID = 7
VALUES = 64
BYTES = GRID * GRID * VALUES // 4
AXES = Path(__file__).with_name("cell_axes.npz")

# The best four levels for a normal distribution, and the bounds between them (Max 1960).
_LEVELS = np.array([-1.51, -0.453, 0.453, 1.51], np.float32)
_BOUND = 0.982
_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_UNPACKED = _LEVELS[(np.arange(256)[:, None] >> _SHIFTS) & 3]


def activations(pool4: Floats) -> Floats:
    """Pool the maps into cells of unit length, (images, GRID × GRID, maps)."""
    rows = pool4[:, 0::2] + pool4[:, 1::2]
    roots = np.sqrt(rows[:, :, 0::2] + rows[:, :, 1::2]).reshape(len(pool4), GRID * GRID, -1)
    return unit(roots)


def fit_axes(sample: Floats) -> Arrays:
    """Fit the principal components to a sample of `activations`, (cells, maps)."""
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    deviations, axes = np.sqrt(variances[::-1][:VALUES]), axes[:, ::-1][:, :VALUES]
    parts = {"mean": sample.mean(axis=0), "axes": axes / deviations, "deviations": deviations}
    return {name: part.astype(np.float16) for name, part in parts.items()}


def describe(pool4: Floats) -> Features:
    scores = (activations(pool4) - _axes()["mean"]) @ _axes()["axes"]
    levels = (scores > -_BOUND).astype(np.uint8) + (scores > 0) + (scores > _BOUND)
    packed: Features = np.bitwise_or.reduce(levels.reshape(len(pool4), BYTES, 4) << _SHIFTS, axis=2)
    return packed


def vectors(packed: Features) -> Floats:
    """Unpack stored cells into (images, GRID × GRID, VALUES).

    They are half whitened, or the leading components would drown the rest.
    """
    values: Floats = _UNPACKED.take(packed, axis=0).reshape(len(packed), GRID * GRID, VALUES)
    values *= np.sqrt(_axes()["deviations"])
    return values


@functools.cache
def _axes() -> Arrays:
    with np.load(AXES) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}
