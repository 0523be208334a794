"""Brings three samples a pixel to RGB, also where their colour space is wrongly named."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom.pixels.processing import convert_color_space

from .render import colour_to_bytes
from .strips import map_strips

# Means of blocks are judged, because subsampling and lossy coding spoil single pixels.
_BLOCK, _MOST_BLOCKS, _LEAST_BLOCKS = 4, 64, 8
_YBR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
_GAMUT_MARGIN, _MOST_OUTSIDE = 24, 0.05
# How many times more colourful the detail must be as stated, before the other space is believed.
_CLEARLY_YBR, _CLEARLY_RGB = 3, 2
_GREY_TOLERANCE = 4
# In the wrong order, a pixel's neighbour comes from three rows away, or from another column.
_SCRAMBLED = 1.5


def to_rgb(pixels: NDArray[Any], bits: int, *, ybr: bool) -> tuple[NDArray[Any], int]:
    """RGB values and their number of bits. `ybr` is what the file says that they are."""
    shown = colour_to_bytes(pixels, bits)
    if not _is_ybr(shown, stated=ybr):
        return pixels, bits
    return map_strips(lambda strip: convert_color_space(strip, "YBR_FULL", "RGB"), shown), 8


def in_true_order(pixels: NDArray[Any], *, planar: bool) -> NDArray[Any]:
    """Uncompressed colour, read the other way if Planar Configuration has scrambled it."""
    rows, columns, _ = pixels.shape
    if min(rows, columns) < _BLOCK * _LEAST_BLOCKS:
        return pixels
    if planar:
        other = pixels.transpose(2, 0, 1).reshape(rows, columns, 3)
    else:
        other = pixels.reshape(3, rows, columns).transpose(1, 2, 0)
    return other if _SCRAMBLED * _roughness(other) < _roughness(pixels) else pixels


def _roughness(pixels: NDArray[Any]) -> float:
    """How much pixels differ from those below them, along some rows."""
    step = -(-len(pixels) // _MOST_BLOCKS)
    return float(np.abs(pixels[1::step].astype(np.float32) - pixels[:-1:step]).mean())


def is_grey(rgb: NDArray[Any]) -> bool:
    return bool(map_strips(lambda strip: np.ptp(strip, axis=2), rgb).max() <= _GREY_TOLERANCE)


def _is_ybr(pixels: NDArray[np.uint8], *, stated: bool) -> bool:
    """Keeps the stated colour space, unless the values rule it out.

    YBR comes from RGB, so it converts back to colours that exist. And a picture's detail lies in
    its brightness, which RGB holds in all three samples and YBR in the first alone.
    """
    height, width = (min(side // _BLOCK, _MOST_BLOCKS) for side in pixels.shape[:2])
    if min(height, width) < _LEAST_BLOCKS:
        return stated
    means = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA).astype(np.float64)
    centred = means - (0, 128, 128)
    outside = np.abs(centred @ _YBR_TO_RGB - 127.5).max(axis=2) > 127.5 + _GAMUT_MARGIN
    if outside.mean() > _MOST_OUTSIDE:
        return False
    steps = np.concatenate([np.diff(means, axis=axis).reshape(-1, 3) for axis in (0, 1)])
    colour_if_ybr = np.abs(steps[:, 1:]).sum()
    colour_if_rgb = np.abs(steps[:, 1:] - steps[:, :1]).sum()
    if not stated:
        return bool(_CLEARLY_YBR * colour_if_ybr < colour_if_rgb)
    # Magenta on black also changes all three alike, but its black is that of YBR.
    black = np.abs(centred).max(axis=2) < _GAMUT_MARGIN
    return bool(black.any() or _CLEARLY_RGB * colour_if_rgb >= colour_if_ybr)
