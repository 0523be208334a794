"""The pixels that a display shutter leaves open (PS3.3 C.7.6.11, C.7.6.15)."""

from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from . import tags
from .errors import Unreadable, failing_as
from .geometry import finite_numbers, pixel_aspect

Mask = NDArray[np.bool_]
"""(rows, columns)"""

# A shutter that leaves less of the picture open than this was never set, or set for another size.
_LEAST_OPEN = 0.01
_FARTHEST = 2**17
_EDGES = "LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal"


def shutter_opening(header: Dataset, index: int, rows: int, columns: int) -> Mask | None:
    """What all of a frame's shutters leave open. None if they hide nothing."""
    places = tags.functional_groups(header, index, "FrameDisplayShutterSequence")
    shutter = next((place for place in places if tags.values(place, "ShutterShape")), None)
    if shutter is None:
        return None
    opening = np.ones((rows, columns), bool)
    for shape in _SHAPES.keys() & {name.upper() for name in tags.texts(shutter, "ShutterShape")}:
        canvas = np.zeros((rows, columns), np.uint8)
        _SHAPES[shape](canvas, shutter, pixel_aspect(header, index))
        if np.count_nonzero(canvas) >= _LEAST_OPEN * canvas.size:
            opening &= canvas.view(bool)
    return opening if _LEAST_OPEN * opening.size <= opening.sum() < opening.size else None


def _draw_rectangle(canvas: NDArray[np.uint8], shutter: Dataset, _: float) -> None:
    edges = [edge - 1 for name in _EDGES for edge in _pixels(shutter, f"Shutter{name}Edge")]
    if len(edges) == 4:
        left, right, upper, lower = edges
        cv2.rectangle(canvas, (left, upper), (right, lower), (1,), cv2.FILLED)


def _draw_circle(canvas: NDArray[np.uint8], shutter: Dataset, aspect: float) -> None:
    """The radius counts pixels along a row, so oblong pixels make an ellipse of the circle."""
    centre = _pixels(shutter, "CenterOfCircularShutter")
    radius = _pixels(shutter, "RadiusOfCircularShutter")
    if len(centre) == 2 and len(radius) == 1:
        down, across = (
            np.arange(1.0, n + 1) - at for n, at in zip(canvas.shape, centre, strict=True)
        )
        canvas[:] = across**2 <= radius[0] ** 2 - (down[:, None] * aspect) ** 2


def _draw_polygon(canvas: NDArray[np.uint8], shutter: Dataset, _: float) -> None:
    vertices = _pixels(shutter, "VerticesOfThePolygonalShutter")
    if len(vertices) >= 6 and len(vertices) % 2 == 0:
        cv2.fillPoly(canvas, [np.array(vertices, np.int32).reshape(-1, 2)[:, ::-1] - 1], (1,))


def _draw_bitmap(canvas: NDArray[np.uint8], shutter: Dataset, _: float) -> None:
    """The set bits of an overlay, which has the picture's size, hide the picture."""
    group = tags.integer(shutter, "ShutterOverlayGroup")
    with suppress(Unreadable), failing_as("A damaged overlay hides nothing"):
        if (shutter[group, 0x10].value, shutter[group, 0x11].value) == canvas.shape:
            overlay = shutter[group, 0x3000]
            packed = np.frombuffer(overlay.value, np.uint8)
            if overlay.VR == "OW" and shutter.original_encoding[1] is False:
                packed = packed.view(np.uint16).byteswap().view(np.uint8)
            hidden = np.unpackbits(packed, bitorder="little")[: canvas.size]
            canvas[:] = 1 - hidden.reshape(canvas.shape)


def _pixels(shutter: Dataset, keyword: str) -> list[int]:
    """Rows and columns count from 1, and may lie outside the picture."""
    numbers = finite_numbers(tags.values(shutter, keyword))
    return [round(min(max(number, -_FARTHEST), _FARTHEST)) for number in numbers]


_SHAPES: dict[str, Callable[[NDArray[np.uint8], Dataset, float], None]] = {
    "RECTANGULAR": _draw_rectangle,
    "CIRCULAR": _draw_circle,
    "POLYGONAL": _draw_polygon,
    "BITMAP": _draw_bitmap,
}
