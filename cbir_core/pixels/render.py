"""From stored values to 8 bits: rescale, window, polarity and padding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .greyscale import Greyscale, Rescale, Values, VoiLut, Window
from .strips import map_strips, strips

# Hounsfield units and their greys. Soft tissue gets half the scale; lung and bone share the rest.
_HOUNSFIELD = (-1000, -500, -160, 240, 1400)
_HOUNSFIELD_GREYS = tuple(grey / 255 for grey in (0, 56, 76, 204, 255))
SOFT_TISSUE_GREYS = tuple(255 * grey for grey in _HOUNSFIELD_GREYS[2:4])

# A stored window that spreads the data over less of the grey scale than this has missed it.
_LEAST_CONTRAST = 0.08
# The share of pixels at each end that may saturate, so that a marker does not darken the rest.
_OUTLIERS = 0.001
_SAMPLE_SIDE = 256


def grey_for_features(stored: NDArray[Any], scale: Greyscale) -> NDArray[np.uint8]:
    """The 8-bit greys that features are computed from.

    CT goes through one fixed curve, so that the scanner's preset never decides similarity.
    """
    if not scale.hounsfield:
        return grey_for_display(stored, scale)
    return _apply(stored, scale, None)


def grey_for_display(stored: NDArray[Any], scale: Greyscale) -> NDArray[np.uint8]:
    with np.errstate(all="ignore"):
        return _apply(stored, scale, choose_view(stored, scale))


def colour_to_bytes(stored: NDArray[Any], bits_stored: int) -> NDArray[np.uint8]:
    """The top eight bits in use. A 12-bit camera in a 16-bit file would otherwise be black."""
    if stored.dtype == np.uint8 and bits_stored == 8:
        return stored
    used = max(int(stored.max()).bit_length(), 1)
    bits = used if bits_stored > 8 and used <= bits_stored - 4 else bits_stored
    factor = 2.0 ** (8 - bits)
    return map_strips(lambda strip: np.clip(strip * factor, 0, 255).astype(np.uint8), stored)


def is_blank(stored: NDArray[Any], scale: Greyscale | None) -> bool:
    """Whether every pixel that is not padding has the same value or colour."""
    first = None
    for strip in strips(stored):
        part = stored[strip]
        pixels = part.reshape(-1, 3) if scale is None else part[~scale.is_padding(part)]
        if pixels.size:
            first = pixels[0] if first is None else first
            if (pixels != first).any():
                return False
    return True


def choose_view(stored: NDArray[Any], scale: Greyscale) -> Window | VoiLut | None:
    """The first stored view that shows the data, or else one that does."""
    # Data of 8 bits has been prepared for a screen already, and is shown as it is.
    prepared = scale.bits_stored <= 8 and stored.dtype.kind == "u" and not scale.views
    if prepared and isinstance(scale.modality, Rescale):
        low, high = sorted(scale.modality(np.array([0.0, 2**scale.bits_stored - 1])))
    else:
        low, high = _data_range(stored, scale)
    probe = np.linspace(low, high, 64)
    for view in scale.views:
        if not high > low or np.ptp(view(np.nan_to_num(probe))) >= _LEAST_CONTRAST:
            return view
    return None if scale.hounsfield else Window((low + high) / 2, high - low)


def _data_range(stored: NDArray[Any], scale: Greyscale) -> tuple[float, float]:
    """The modality values between which nearly all of the image lies."""
    steps = [-(-side // _SAMPLE_SIDE) for side in stored.shape]
    sample = stored[:: steps[0], :: steps[1]]
    sample = _without_fill(np.sort(sample[~scale.is_padding(sample)]).astype(np.float64))
    if sample.size:
        values = np.sort(scale.modality(sample))
        cut = int(_OUTLIERS * values.size)
        if values[cut] < values[-1 - cut]:
            return float(values[cut]), float(values[-1 - cut])
    # What little the frame shows fell between the samples or among the outliers.
    parts = (stored[strip][~scale.is_padding(stored[strip])] for strip in strips(stored))
    ends = [end for part in parts if part.size for end in (part.min(), part.max())]
    values = scale.modality(np.array(ends or [0], np.float64))
    return float(values.min()), float(values.max())


def _without_fill(ordered: Values) -> Values:
    """Drop undeclared padding: one negative value, further below the rest than they are wide."""
    if not ordered.size or ordered[0] >= 0:
        return ordered
    rest = ordered[ordered > ordered[0]]
    return rest if rest.size and 0 < rest[-1] - rest[0] < rest[0] - ordered[0] else ordered


def _apply(
    stored: NDArray[Any], scale: Greyscale, view: Window | VoiLut | None
) -> NDArray[np.uint8]:
    """Without a view, the values are Hounsfield units and go through the fixed curve."""

    def greys(levels: NDArray[Any]) -> NDArray[np.uint8]:
        with np.errstate(all="ignore"):
            values = scale.modality(np.nan_to_num(levels.astype(np.float64)))
            shade = view(values) if view else np.interp(values, _HOUNSFIELD, _HOUNSFIELD_GREYS)
            result: NDArray[np.uint8] = np.rint(255 * shade).astype(np.uint8)
        if scale.inverted:
            result = 255 - result
        result[scale.is_padding(levels)] = 0
        return result

    if stored.itemsize > 2:
        return map_strips(greys, stored)
    # Negative values index the table from its end, where their unsigned twins also point.
    levels = np.arange(int(stored.min()), int(stored.max()) + 1)
    table = np.zeros(256**stored.itemsize, np.uint8)
    table[levels] = greys(levels)
    return map_strips(table.take, stored.view(f"u{stored.itemsize}"))
