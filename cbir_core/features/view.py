"""The size at which a method wants to see a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cbir_core.arrays import Picture
from cbir_core.pixels import Frame

_LARGEST_FOR_CROP = 4096


@dataclass(frozen=True)
class View:
    side: int
    keep_shape: bool = False
    """Keep the aspect ratio, and only shrink the longer side to `side`. Otherwise make a square."""
    crop: Sequence[float] | None = None
    """x, y, width and height of the part to see, in fractions of the picture."""

    def of(self, frame: Frame) -> Picture:
        if self.crop is None:
            return frame.for_features(*self._size(frame.columns, frame.rows))
        x, y, width, height = self.crop
        columns, rows = min(frame.columns, _LARGEST_FOR_CROP), min(frame.rows, _LARGEST_FOR_CROP)
        part = frame.for_features(columns, rows)[_span(y, height, rows), _span(x, width, columns)]
        size = self._size(part.shape[1], part.shape[0])
        blend = cv2.INTER_AREA if size[0] < part.shape[1] else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(part, size, interpolation=blend), np.uint8)

    def _size(self, columns: int, rows: int) -> tuple[int, int]:
        if not self.keep_shape:
            return self.side, self.side
        factor = min(self.side / max(rows, columns), 1)
        return max(round(columns * factor), 1), max(round(rows * factor), 1)


def _span(start: float, size: float, pixels: int) -> slice:
    first = min(round(start * pixels), pixels - 1)
    return slice(first, max(round((start + size) * pixels), first + 1))
