"""The slice that stands for a series when nothing is known of where to look."""

import numpy as np

from cbir_core.arrays import Features, Floats, Positions
from cbir_core.features.fullness import are_full
from cbir_core.methods import Method


def overview(slices: Features, method: Method) -> Positions:
    """Return the places of a series' slices, the best overview first.

    `slices` are in their order, with spots if the method has them.
    """
    return np.argsort(off_centre(slices, method), kind="stable")


def off_centre(slices: Features, method: Method) -> Floats:
    """Return how far each slice lies from the middle, in lengths of the series. An empty one has 1.

    Where the middle is empty or nearly at the edge of what is full, it is moved inwards.
    """
    places, distances = np.arange(len(slices)), np.ones(len(slices), np.float32)
    full = places[are_full(slices)] if method.has_regions else places
    if len(full):
        inner = full[len(full) // 3 : len(full) - len(full) // 3]
        middle = inner[np.abs(inner - len(slices) // 2).argmin()]
        distances[full] = np.abs(full - middle) / len(slices)
    return distances
