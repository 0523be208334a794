"""One decoded frame, and the pictures made from it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from . import render
from .calibration import Calibration
from .framing import WHOLE, Box, Framing
from .greyscale import Greyscale
from .levels import Levels, colour_levels, grey_levels
from .shutter import Mask

PIPELINE_VERSION = 2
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
    calibration: Calibration | None = None
    """What the spacing measures. None if there is none, or it is for a picture of another size."""
    aspect: float = 1.0
    """A stored pixel's height over its width."""
    letters: tuple[str, str] | None = None
    """The patient's directions at the stored picture's right and bottom edges."""
    opening: Mask | None = field(default=None, repr=False)
    """The stored pixels that a shutter leaves open."""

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

    @property
    def seen_size(self) -> tuple[int, int]:
        """The width and height of what the network sees, in square pixels."""
        rows, columns = self._part(self._stored).shape[:2]
        width, height = round(columns * max(1 / self.aspect, 1)), round(rows * max(self.aspect, 1))
        return (height, width) if self.framing.transposed else (width, height)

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
        """Whether what the network would see is of one value or colour, apart from padding."""
        return render.is_blank(self._seen(), self._scale if self._stored.ndim == 2 else None)

    def for_features(self, width: int, height: int) -> NDArray[np.uint8]:
        """The patient, the usual way up, as (height, width) grey or (height, width, 3) RGB."""
        # Turned first, because a window is chosen from a grid of samples, which a turn would move.
        seen = self.framing.turn(self._seen())
        if seen.ndim == 3:
            picture = render.colour_to_bytes(seen, self._scale.bits_stored)
        else:
            picture = render.grey_for_features(seen, self._scale)
        if self.opening is not None:
            picture[~self.framing.turn(self._part(self.opening))] = 0
        # Oblong pixels have lost detail one way, of which a cubic curve brings back more.
        return _resize(picture, width, height, cubic=abs(self.aspect - 1) > 0.1)

    def for_display(self, longest_side: int) -> NDArray[np.uint8]:
        """The frame in its stored window and in its true shape, never enlarged."""
        width, height = _fitted(self._stored.shape, longest_side, self.aspect)
        if self._stored.ndim == 3:
            return _resize(self._colour(), width, height)
        return _resize(render.grey_for_display(self._stored, self._scale), width, height)

    def as_jpeg(self, longest_side: int) -> bytes:
        """`for_display`, as a file."""
        picture = self.for_display(longest_side)
        stored = picture[..., ::-1] if picture.ndim == 3 else picture
        return cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()

    def for_windowing(self, longest_side: int, part: Box = WHOLE) -> Levels:
        """The values of a part, never enlarged, and how to show them as in the whole frame."""
        cut = part.slices(self.rows, self.columns)
        width, height = _fitted(self._stored[cut].shape, longest_side, 1.0)
        if self._stored.ndim == 3:
            return colour_levels(_resize(self._colour()[cut], width, height))
        return grey_levels(self._stored, self._scale, cut, width, height)

    def _part(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels[self.framing.part.slices(self.rows, self.columns)]

    def _seen(self) -> NDArray[Any]:
        """The framed values. Those behind a shutter become the darkest, so they sway no window."""
        seen = self._part(self._stored)
        if self.opening is None:
            return seen
        opening, seen = self._part(self.opening), seen.copy()
        darkest = np.fmax if self._scale.inverted else np.fmin
        seen[~opening] = darkest.reduce(seen[opening]) if opening.any() else 0
        return seen

    def _colour(self) -> NDArray[np.uint8]:
        return render.colour_to_bytes(self._stored, self._scale.bits_stored)


def _fitted(shape: tuple[int, ...], longest_side: int, aspect: float) -> tuple[int, int]:
    if longest_side < 1:
        raise ValueError("longest_side must be at least 1")
    rows, columns = shape[:2]
    width, height = columns, rows * aspect
    factor = min(longest_side, max(rows, columns)) / max(width, height)
    return max(round(width * factor), 1), max(round(height * factor), 1)


def _resize(
    picture: NDArray[np.uint8], width: int, height: int, *, cubic: bool = False
) -> NDArray[np.uint8]:
    if width < 1 or height < 1:
        raise ValueError("width and height must be at least 1")
    # OpenCV averages areas only when neither side grows, so shrinking is a step of its own.
    shrunk = (min(width, picture.shape[1]), min(height, picture.shape[0]))
    resized = cv2.resize(picture, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != (width, height):
        blend = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
        resized = cv2.resize(resized, (width, height), interpolation=blend)
    return np.asarray(resized, np.uint8)
