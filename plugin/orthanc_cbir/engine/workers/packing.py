"""A frame's values as they travel to the browser. docs/rest.md gives the layout."""

import json
import zlib

import numpy as np

from cbir_core.pixels.levels import Levels


def packed(levels: Levels, aspect: float, frames: int) -> bytes:
    pixels = levels.pixels
    rows, columns = pixels.shape[:2]
    heading = {
        "Rows": rows,
        "Columns": columns,
        "Frames": frames,
        "Colour": pixels.ndim == 3,
        "PixelAspect": aspect,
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
