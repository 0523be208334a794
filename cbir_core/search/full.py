"""Keeps the empty slices of a series from deciding which cases match."""

import numpy as np

from cbir_core.arrays import Mask, Positions
from cbir_core.features.fullness import are_full
from cbir_core.index import Index


def full_among(index: Index, keys: list[int], series: Positions | None = None) -> Mask:
    """Return which of the images are not empty. All count where the method cannot tell."""
    if not (keys and index.method.has_regions):
        return np.ones(len(keys), np.bool_)
    slices, held = index.features(keys, with_spots=True)
    groups = None if series is None else np.unique(series[held], return_inverse=True)[1]
    held[held.copy()] = are_full(slices, groups)
    return held
