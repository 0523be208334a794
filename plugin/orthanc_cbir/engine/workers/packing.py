"""A frame's values as they travel to the browser. docs/rest.md gives the layout."""

import json
import zlib

import numpy as np

from cbir_core.pixels import Frame


def packed(frame: Frame, longest_side: int, frames: int) -> bytes:
    levels = frame.for_windowing(longest_side)
    pixels = levels.pixels
    rows, columns = pixels.shape[:2]
    size = frame.size_mm
    heading = {
        "Rows": rows,
        "Columns": columns,
        "Frames": frames,
        "Colour": pixels.ndim == 3,
        "PixelAspect": frame.aspect,
        "PixelSpacing": [size[1] / rows, size[0] / columns] if size else None,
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
