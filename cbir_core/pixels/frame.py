"""One decoded frame, and the pictures made from it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from . import render
from .framing import Framing
from .greyscale import Greyscale
from .levels import Levels, colour_levels, grey_levels

PIPELINE_VERSION = 1
"""Goes up whenever the same file would give other frames, digests or `for_features` pixels."""
_JPEG_QUALITY = 90


@dataclass(frozen=True, eq=False)
class Frame:
    index: int
    _stored: NDArray[Any] = field(repr=False)
    """(rows, columns), or (rows, columns, 3) RGB; contiguous and in native byte order."""
    _scale: Greyscale = field(repr=False)
    """Of this, a colour frame uses only the bit depth."""
    framing: Framing = field(default_factory=Framing)
    spacing: tuple[float, float] | None = None
    """Millimetres from one stored row to the next, and from one column to the next."""

    @property
    def rows(self) -> int:
        return int(self._stored.shape[0])

    @property
    def columns(self) -> int:
        return int(self._stored.shape[1])

    @property
    def size_mm(self) -> tuple[float, float] | None:
        """The width and height of the whole stored picture."""
        if self.spacing is None:
            return None
        return self.columns * self.spacing[1], self.rows * self.spacing[0]

    @cached_property
    def digest(self) -> bytes:
        """16 bytes that are equal for the same pixels in any lossless encoding."""
        stored = self._stored
        # Signed and unsigned values are the same numbers until one is negative.
        kind = "u" if stored.dtype.kind == "i" and stored.min() >= 0 else stored.dtype.kind
        digest = hashlib.sha256(f"{stored.shape}{kind}".encode())
        digest.update(stored.astype(stored.dtype.newbyteorder("<"), copy=False).data)
        return digest.digest()[:16]

    @cached_property
    def blank(self) -> bool:
        """Whether the frame is of one value or colour throughout, apart from padding."""
        return render.is_blank(self._stored, self._scale if self._stored.ndim == 2 else None)

    def for_features(self, width: int, height: int) -> NDArray[np.uint8]:
        """The whole frame, stretched to (height, width) grey or (height, width, 3) RGB."""
        if self._stored.ndim == 3:
            return _resize(self._colour(), width, height)
        return _resize(render.grey_for_features(self._stored, self._scale), width, height)

    def for_display(self, longest_side: int, aspect: float = 1.0) -> NDArray[np.uint8]:
        """The frame in its stored window, never enlarged. `aspect` is a pixel's height to width."""
        width, height = self._fitted(longest_side, aspect)
        if self._stored.ndim == 3:
            return _resize(self._colour(), width, height)
        return _resize(render.grey_for_display(self._stored, self._scale), width, height)

    def as_jpeg(self, longest_side: int, aspect: float = 1.0) -> bytes:
        """`for_display`, as a file."""
        picture = self.for_display(longest_side, aspect)
        stored = picture[..., ::-1] if picture.ndim == 3 else picture
        return cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()

    def for_windowing(self, longest_side: int) -> Levels:
        """The frame's values and how to show them, never enlarged."""
        width, height = self._fitted(longest_side, 1.0)
        if self._stored.ndim == 3:
            return colour_levels(_resize(self._colour(), width, height))
        return grey_levels(self._stored, self._scale, width, height)

    def _fitted(self, longest_side: int, aspect: float) -> tuple[int, int]:
        if longest_side < 1:
            raise ValueError("longest_side must be at least 1")
        width, height = self.columns, self.rows * aspect
        factor = min(longest_side, max(self.rows, self.columns)) / max(width, height)
        return max(round(width * factor), 1), max(round(height * factor), 1)

    def _colour(self) -> NDArray[np.uint8]:
        return render.colour_to_bytes(self._stored, self._scale.bits_stored)


def _resize(picture: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    if width < 1 or height < 1:
        raise ValueError("width and height must be at least 1")
    # OpenCV averages areas only when neither side grows, so shrinking is a step of its own.
    shrunk = (min(width, picture.shape[1]), min(height, picture.shape[0]))
    resized = cv2.resize(picture, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != (width, height):
        resized = cv2.resize(resized, (width, height), interpolation=cv2.INTER_LINEAR)
    return np.asarray(resized, np.uint8)
