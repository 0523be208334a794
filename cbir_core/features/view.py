"""The size at which a method wants to see a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cbir_core.arrays import Picture
from cbir_core.pixels import Frame
from cbir_core.pixels.framing import Box

_LARGEST_FOR_CROP = 4096


@dataclass(frozen=True)
class View:
    side: int
    keep_shape: bool = False
    """Keep the aspect ratio, and only shrink the longer side to `side`. Otherwise make a square."""
    crop: Sequence[float] | None = None
    """x, y, width and height of the part to see, in fractions of the stored picture."""

    def of(self, frame: Frame) -> Picture:
        if self.crop is None:
            return frame.for_features(*self._size(*frame.seen_size))
        columns, rows = (min(side, _LARGEST_FOR_CROP) for side in frame.seen_size)
        crop = frame.framing.require_seen(Box(*self.crop))
        part = frame.for_features(columns, rows)[crop.slices(rows, columns)]
        size = self._size(part.shape[1], part.shape[0])
        blend = cv2.INTER_AREA if size[0] < part.shape[1] else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(part, size, interpolation=blend), np.uint8)

    def _size(self, columns: int, rows: int) -> tuple[int, int]:
        if not self.keep_shape:
            return self.side, self.side
        factor = min(self.side / max(rows, columns), 1)
        return max(round(columns * factor), 1), max(round(rows * factor), 1)
