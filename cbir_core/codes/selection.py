"""Choosing the feature maps that respond to a kind of image (Ahmad et al. 2017, algorithm 1)."""

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Floats, Positions


def null_utilisation(means: Floats) -> NDArray[np.float64]:
    """For each map, the share of images (rows) on which its mean activation is zero."""
    return np.asarray(np.mean(means == 0, axis=0))


def select_maps(nulls: NDArray[np.float64], threshold: float, *, at_least: int = 0) -> Positions:
    """The maps that are null on less than `threshold` of the images, in the network's order.

    Where that leaves fewer than `at_least`, the next least often null make up the number.
    """
    count = max(int(np.count_nonzero(nulls < threshold)), at_least)
    return np.sort(np.argsort(nulls, kind="stable")[:count])
