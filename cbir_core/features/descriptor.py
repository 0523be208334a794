"""The default method's summary of a whole picture: one byte for each map of pool4 and pool5."""

import numpy as np

from cbir_core.arrays import Features, Floats
from cbir_core.features.network import Maps

MAPS = 512
BYTES = 2 * MAPS
_SPREAD = 1 / 3
"""The deviation of the Gaussian that weights the centre, as a share of the picture's side. The
subject is central, and markers and edges are not."""
_LAYER_WEIGHTS = np.array([[1.5], [1.0]], np.float32) / np.hypot(1.5, 1.0).astype(np.float32)
"""pool4 varies less between pictures than pool5, and needs more weight to count as much."""


def describe(maps: Maps) -> Features:
    return np.hstack([as_bytes(np.sqrt(_central_mean(m))) for m in (maps.pool4, maps.pool5)])


def vectors(features: Features) -> Floats:
    """Turn stored features into vectors of unit length, (images, BYTES)."""
    layers = features[:, :BYTES].astype(np.float32).reshape(len(features), 2, MAPS)
    layers *= _LAYER_WEIGHTS / lengths(layers)
    return layers.reshape(len(features), BYTES)


def as_bytes(values: Floats) -> Features:
    """Scale each row to 0..255. The scale is not kept, since only directions are compared."""
    largest = np.maximum(values.max(axis=-1, keepdims=True), np.float32(1e-12))
    scaled: Features = np.rint(values * (255 / largest)).astype(np.uint8)
    return scaled


def lengths(values: Floats) -> Floats:
    """The length along the last axis, kept as an axis, and never 0."""
    squares = np.einsum("...i,...i->...", values, values)[..., None]
    found: Floats = np.sqrt(np.maximum(squares, np.float32(1e-24)))
    return found


def unit(values: Floats) -> Floats:
    return np.asarray(values / lengths(values), np.float32)


def _central_mean(maps: Floats) -> Floats:
    """Average (images, cells, cells, values) over the cells, weighting the centre most."""
    images, cells = maps.shape[:2]
    offsets = (np.arange(cells, dtype=np.float32) + 0.5) / cells - 0.5
    line = np.exp(-0.5 * (offsets / _SPREAD) ** 2)
    weights = np.outer(line, line).ravel()
    mean: Floats = (weights / weights.sum()) @ maps.reshape(images, cells * cells, -1)
    return mean
