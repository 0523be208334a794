"""Dense OpponentSIFT (van de Sande et al. 2010), as Strezoski et al. 2015 use it."""

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Picture

SIDE = 768
STEP = 6
VALUES = 3 * 128
_KEYPOINT_SIZE = 4
"""OpenCV makes each of the 4 × 4 bins 1.5 times this wide, which is one step of the grid."""
_OPPONENTS = np.array([[1 / 2, -1 / 2, 0, 127.5], [1 / 4, 1 / 4, -1 / 2, 127.5], [1 / 3] * 3 + [0]])
"""Red against green, yellow against blue, and brightness, each brought to 0..255."""


def opponent_sift(picture: Picture, step: int = STEP) -> NDArray[np.uint8]:
    """Describe a grid of points on the picture, scaled to `SIDE`: (rows, columns, VALUES)."""
    factor = SIDE / max(picture.shape[:2])
    height, width = (max(round(side * factor), 2 * step) for side in picture.shape[:2])
    scaled = cv2.resize(picture, (width, height), interpolation=cv2.INTER_CUBIC)
    # The colour channels of a grey picture are flat, and their descriptors 0.
    channels = (
        [None, None, scaled] if scaled.ndim == 2 else cv2.split(cv2.transform(scaled, _OPPONENTS))
    )
    points = _grid(height, width, step)
    described = np.zeros((len(points), 3, 128), np.uint8)
    sift = cv2.SIFT.create()
    for place, channel in enumerate(channels):
        if channel is not None and np.ptp(channel):
            described[:, place] = sift.compute(channel, points)[1]
    return described.reshape(height // step, width // step, VALUES)


@functools.lru_cache(8)
def _grid(height: int, width: int, step: int) -> list[cv2.KeyPoint]:
    return [
        cv2.KeyPoint((column + 0.5) * step, (row + 0.5) * step, _KEYPOINT_SIZE, 0)
        for row in range(height // step)
        for column in range(width // step)
    ]
