"""A frame's real values in 16 bits, so that a viewer can window them itself."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from . import render
from .greyscale import Greyscale, Rescale, VoiLut, Window
from .strips import map_strips, strips

PADDING = 0
_STEPS = 2**16 - 2
_SOFT_TISSUE = Window(40, 400)
_CURVE_POINTS = 1024


@dataclass(frozen=True)
class Levels:
    pixels: NDArray[np.uint16] | NDArray[np.uint8]
    """(rows, columns) of uint16, where `PADDING` is no value; or (rows, columns, 3) of RGB."""
    rescale: Rescale
    """From a level to its modality value."""
    window: Window
    curve: tuple[int, ...] = ()
    """Greys from one end of the window to the other, where a VOI LUT makes them no line."""
    inverted: bool = False
    hounsfield: bool = False


def colour_levels(rgb: NDArray[np.uint8]) -> Levels:
    return Levels(rgb, Rescale(), Window(127.5, 255))


def grey_levels(
    whole: NDArray[Any], scale: Greyscale, cut: tuple[slice, slice], width: int, height: int
) -> Levels:
    """The modality values of some rows and columns in 16 bits, with the whole frame's window.

    Exact for whole numbers that span under 16 bits, unless the frame has to shrink.
    """
    stored = whole[cut]
    with np.errstate(all="ignore"):
        low, high = _extent(stored, scale)
        step = (high - low) / _STEPS or 1.0
        if stored.dtype.kind != "f":
            exact = abs(scale.modality.slope) if isinstance(scale.modality, Rescale) else 1.0
            step = max(step, exact) if high > low else exact

        def quantised(part: NDArray[Any]) -> NDArray[np.uint16]:
            values = scale.modality(np.nan_to_num(part.astype(np.float64)))
            levels = np.clip(np.nan_to_num(np.rint((values - low) / step)), 0, _STEPS) + 1
            return np.where(scale.is_padding(part), PADDING, levels).astype(np.uint16)

        pixels = map_strips(quantised, stored)
        window, curve = _window(render.choose_view(whole, scale))
    if pixels.shape != (height, width):
        shrunk = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        pixels = np.asarray(shrunk, np.uint16)
    rescale = Rescale(step, low - step)
    return Levels(pixels, rescale, window, curve, scale.inverted, scale.hounsfield)


def _extent(stored: NDArray[Any], scale: Greyscale) -> tuple[float, float]:
    ends: list[float] = []
    for strip in strips(stored):
        part = stored[strip]
        values = scale.modality(part[~scale.is_padding(part)].astype(np.float64))
        if values.size:
            ends += float(values.min()), float(values.max())
    return min(ends, default=0.0), max(ends, default=0.0)


def _window(view: Window | VoiLut | None) -> tuple[Window, tuple[int, ...]]:
    if not isinstance(view, VoiLut):
        return view or _SOFT_TISSUE, ()
    first, last = view.table.first, view.table.first + len(view.table.entries) - 1
    greys = np.rint(255 * view(np.linspace(first, last, _CURVE_POINTS)))
    return Window((first + last) / 2, last - first), tuple(map(int, greys))
