"""Which part of a stored picture the network sees, and which way up."""

import struct
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import RegionUnseen

_LAYOUT = struct.Struct("<4HB")
_STEPS = 2**16 - 1
_LEAST_SEEN = 1e-4
_UNSEEN = (
    "The region lies outside the part that is searched: "
    "the scan of an ultrasound screen, or the middle slice of a mosaic"
)


class Box(NamedTuple):
    """In fractions of the picture, from its top left corner."""

    x: float
    y: float
    width: float
    height: float

    def within(self, other: "Box") -> "Box":
        """The part that also lies in `other`. It has no area if they do not overlap."""
        x, width = _clipped(self.x, self.width, other.x, other.width)
        y, height = _clipped(self.y, self.height, other.y, other.height)
        return Box(x, y, width, height)

    def slices(self, rows: int, columns: int) -> tuple[slice, slice]:
        """Its rows and columns in a picture of that size: at least one of each."""
        return _span(self.y, self.height, rows), _span(self.x, self.width, columns)


WHOLE = Box(0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Framing:
    """The steps from the stored picture to the network's, in the order that they are taken."""

    part: Box = WHOLE
    transposed: bool = False
    """Rows become columns."""
    mirrored: bool = False
    """Left and right change places."""
    upended: bool = False
    """Top and bottom change places."""

    BYTES: ClassVar[int] = _LAYOUT.size

    def to_network(self, box: Box) -> Box:
        """Where the network sees a box of the stored picture. It has no area if nowhere."""
        if (part := self.part) != WHOLE:
            x, y, width, height = box.within(part)
            box = Box(
                (x - part.x) / part.width,
                (y - part.y) / part.height,
                width / part.width,
                height / part.height,
            )
        return self._flipped(self._transposed(box))

    def require_seen(self, box: Box) -> Box:
        """`to_network`, for a region that is to be searched for."""
        seen = self.to_network(box)
        if self.part != WHOLE and min(seen.width, seen.height) < _LEAST_SEEN:
            raise RegionUnseen(_UNSEEN)
        return seen

    def to_stored(self, box: Box) -> Box:
        """Where a box of the network's picture lies in the stored one."""
        x, y, width, height = self._transposed(self._flipped(box))
        part = self.part
        return Box(
            part.x + x * part.width,
            part.y + y * part.height,
            width * part.width,
            height * part.height,
        )

    def turn(self, picture: NDArray[Any]) -> NDArray[Any]:
        """Turn and mirror a picture that is cut to `part` already."""
        turned = picture.swapaxes(0, 1) if self.transposed else picture
        return np.ascontiguousarray(
            turned[:: -1 if self.upended else 1, :: -1 if self.mirrored else 1]
        )

    def to_bytes(self) -> bytes:
        """`BYTES` bytes, true to 1/65,535 of the picture. The default is all zeros."""
        x, y, width, height = self.part
        margins = (round(max(side, 0) * _STEPS) for side in (x, y, 1 - x - width, 1 - y - height))
        return _LAYOUT.pack(*margins, self.transposed | self.mirrored << 1 | self.upended << 2)

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Framing":
        left, top, right, bottom, turns = _LAYOUT.unpack(packed)
        sides = left, top, max(_STEPS - left - right, 1), max(_STEPS - top - bottom, 1)
        part = Box(*(side / _STEPS for side in sides))
        return cls(part, bool(turns & 1), bool(turns & 2), bool(turns & 4))

    def _transposed(self, box: Box) -> Box:
        return Box(box.y, box.x, box.height, box.width) if self.transposed else box

    def _flipped(self, box: Box) -> Box:
        x = max(1 - box.x - box.width, 0.0) if self.mirrored else box.x
        y = max(1 - box.y - box.height, 0.0) if self.upended else box.y
        return Box(x, y, box.width, box.height)


def _clipped(start: float, size: float, low: float, extent: float) -> tuple[float, float]:
    first, last = (min(max(edge, low), low + extent) for edge in (start, start + size))
    return first, last - first


def _span(start: float, size: float, pixels: int) -> slice:
    first = min(round(start * pixels), pixels - 1)
    return slice(first, max(round((start + size) * pixels), first + 1))
