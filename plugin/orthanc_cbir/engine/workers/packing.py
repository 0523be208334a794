"""A frame's values as they travel to the browser. docs/reference/rest.md gives the layout."""

import json
import zlib

import numpy as np

from cbir_core.pixels import Frame
from cbir_core.pixels.framing import WHOLE, Box

_CLOSE_UP_TIMES_REGION = 2.5
_LEAST_CLOSE_UP_PIXELS = 56


def close_up(frame: Frame, region: Box) -> Box:
    """A part in whole pixels that shows a region with its surroundings, square where that fits."""
    across, down = frame.columns, frame.rows * frame.aspect
    extent = max(region.width * across, region.height * down)
    side = max(_CLOSE_UP_TIMES_REGION * extent, _LEAST_CLOSE_UP_PIXELS)
    x, width = _span(region.x + region.width / 2, side / across, frame.columns)
    y, height = _span(region.y + region.height / 2, side / down, frame.rows)
    return Box(x, y, width, height)


def _span(middle: float, size: float, pixels: int) -> tuple[float, float]:
    count = min(max(round(size * pixels), 1), pixels)
    first = min(max(round(middle * pixels - count / 2), 0), pixels - count)
    return first / pixels, count / pixels


def packed(frame: Frame, longest_side: int, frames: int, part: Box = WHOLE) -> bytes:
    levels = frame.for_windowing(longest_side, part)
    pixels = levels.pixels
    rows, columns = pixels.shape[:2]
    size = frame.size_mm
    spacing = size and [part.height * size[1] / rows, part.width * size[0] / columns]
    heading = {
        "Rows": rows,
        "Columns": columns,
        "Frames": frames,
        "Part": part,
        "Colour": pixels.ndim == 3,
        "PixelAspect": frame.aspect,
        "PixelSpacing": spacing,
        "Calibration": frame.calibration,
        "StoredColumns": frame.columns,
        "Orientation": frame.letters,
        "SearchedPart": frame.framing.part,
        "Slope": levels.rescale.slope,
        "Intercept": levels.rescale.intercept,
        "Units": "HU" if levels.hounsfield else "",
        "Inverted": levels.inverted,
        "WindowCenter": levels.window.centre,
        "WindowWidth": levels.window.width,
        "Sigmoid": levels.window.sigmoid,
        "Curve": levels.curve,
    }
    text = json.dumps(heading, allow_nan=False).encode()
    # High bytes change slowly, so they deflate far better apart from the low ones.
    samples = pixels if pixels.ndim == 3 else pixels.astype("<u2").view(np.uint8)
    planes = samples.reshape(rows * columns, -1).T.tobytes()
    return len(text).to_bytes(4, "little") + text + zlib.compress(planes, 1)
