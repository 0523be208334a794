"""What a header says about turning stored values into greys (PS3.4 N.2)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from . import tags
from .decode import Layout
from .lut import Lut, grey_lut

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Rescale:
    """PS3.3 C.11.1."""

    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, stored: Values) -> Values:
        return stored * self.slope + self.intercept


@dataclass(frozen=True)
class Window:
    """LINEAR_EXACT or SIGMOID (PS3.3 C.11.2.1.3), from modality values to 0..1."""

    centre: float
    width: float
    sigmoid: bool = False

    def __call__(self, values: Values) -> Values:
        if self.width == 0:
            return (values > self.centre).astype(np.float64)
        offset = (values - self.centre) / self.width
        return 0.5 + 0.5 * np.tanh(2 * offset) if self.sigmoid else np.clip(offset + 0.5, 0, 1)


@dataclass(frozen=True)
class VoiLut:
    """PS3.3 C.11.2.1.1, from modality values to 0..1."""

    table: Lut

    def __call__(self, values: Values) -> Values:
        return np.asarray(self.table(values) / (2**self.table.bits - 1), np.float64)


@dataclass(frozen=True)
class Greyscale:
    """How stored values become greys. The defaults describe a picture file."""

    bits_stored: int
    modality: Rescale | Lut = Rescale()
    views: tuple[Window | VoiLut, ...] = ()
    """The stored ways to show the image, the preferred one first."""
    inverted: bool = False
    padding: tuple[float, float] | None = None
    """The lowest and the highest stored value that is not part of the image."""
    hounsfield: bool = False

    def is_padding(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        padding: NDArray[np.bool_] = ~np.isfinite(stored)
        if self.padding is not None:
            padding |= (stored >= self.padding[0]) & (stored <= self.padding[1])
        return padding


def greyscale_of(header: Dataset, layout: Layout, index: int) -> Greyscale:
    signed = bool(layout.pixel_representation)
    modality, units = _modality(header, index, signed=signed)
    negative = isinstance(modality, Rescale) and (signed or modality.intercept < 0)
    return Greyscale(
        bits_stored=layout.bits_stored,
        modality=modality,
        views=_views(header, index, signed=negative),
        # INVERSE restates MONOCHROME1 and does not undo it (PS3.3 C.8.11.3.1.2).
        inverted=layout.photometric_interpretation == "MONOCHROME1"
        or tags.code(header, "PresentationLUTShape") == "INVERSE",
        padding=_padding(header, layout),
        # Values that have 8 bits, or no way to say that air is -1000, are a rendering of a CT.
        hounsfield=negative and layout.bits_stored > 8 and _claims_hounsfield(header, units),
    )


def _modality(header: Dataset, index: int, *, signed: bool) -> tuple[Rescale | Lut, str | None]:
    """The modality transformation and its Rescale Type, which is None without a rescale."""
    for place in tags.functional_groups(header, index, "PixelValueTransformationSequence"):
        if table := grey_lut(place, "ModalityLUTSequence", signed=signed):
            return table, None
        slope = tags.number(place, "RescaleSlope")
        intercept = tags.number(place, "RescaleIntercept")
        if slope or intercept is not None:
            return Rescale(slope or 1.0, intercept or 0.0), tags.code(place, "RescaleType")
    return Rescale(), None


def _claims_hounsfield(header: Dataset, units: str | None) -> bool:
    """Whether the values are Hounsfield units.

    An original CT is in HU whatever its Rescale Type, a derived one unless that says otherwise.

    See PS3.3 C.8.2.1.
    """
    ct_class = tags.text(header, "SOPClassUID") in (uid.CTImageStorage, uid.EnhancedCTImageStorage)
    if not ct_class and tags.code(header, "Modality") != "CT":
        return False
    if units is None or (ct_class and tags.code(header, "ImageType") == "ORIGINAL"):
        return ct_class
    return units == "" or units.startswith(("HU", "HOUNSFIELD"))


def _views(header: Dataset, index: int, *, signed: bool) -> tuple[Window | VoiLut, ...]:
    for place in tags.functional_groups(header, index, "FrameVOILUTSequence"):
        table = grey_lut(place, "VOILUTSequence", signed=signed)
        views = (VoiLut(table) if table else None, _window(place))
        if any(views):
            return tuple(view for view in views if view)
    return ()


def _window(dataset: Dataset) -> Window | None:
    """The first window, if its width is one that its function allows."""
    centre, width = tags.number(dataset, "WindowCenter"), tags.number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = tags.code(dataset, "VOILUTFunction")
    if function in ("LINEAR_EXACT", "SIGMOID"):
        return Window(centre, width, sigmoid=function == "SIGMOID")
    # LINEAR is LINEAR_EXACT made one narrower and moved down by a half (PS3.3 C.11.2.1.2.1).
    return Window(centre - 0.5, width - 1) if width >= 1 else None


def _padding(header: Dataset, layout: Layout) -> tuple[float, float] | None:
    """PS3.3 C.7.5.1.1.2."""
    for prefix in ("", "Float", "DoubleFloat"):
        value = tags.number(header, f"{prefix}PixelPaddingValue")
        if value is None:
            continue
        limit = tags.number(header, f"{prefix}PixelPaddingRangeLimit")
        ends = [value, value if limit is None else limit]
        if not prefix and layout.bits_allocated == 16:
            # Scanners write the right 16 bits under the wrong one of US and SS.
            lowest = -(2**15) if layout.pixel_representation else 0
            ends = [(end - lowest) % 2**16 + lowest for end in ends]
        return min(ends), max(ends)
    return None
