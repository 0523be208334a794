"""What a header says about turning stored values into greys (PS3.4 N.2)."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from . import tags
from .layout import Layout
from .lut import Lut, grey_lut

Values = NDArray[np.float64]

_AIR, _BONE = -900, 300
_FLUOROSCOPY = (uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage)
# Matched against the letters of Rescale Type: "H.U.", "Houndsfield Unit", "CT number", "UH".
_HOUNSFIELD = re.compile(r"^(HU|UH$|CT(N|VAL|UNIT|$))|HU$|H[AO]U?[NS]+D?S?FI?E")
_UNSPECIFIED = ("US", "UNSPECIFIED", "UNKNOWN", "NONE", "NORMALIZED")
# Matched against Image Type.
_REFORMAT = re.compile(r"REFORMAT|MPR|MIP|AXIAL|CORONAL|SAGITTAL")
_MAP = re.compile(r"PERF|CB[FV]|MTT|TTP|IODINE|Z_?EFF|EFF_|DENSITY")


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


def greyscale_of(header: Dataset, layout: Layout, index: int, bits: int) -> Greyscale:
    """The greyscale of a frame whose values turned out to have `bits` bits."""
    scale = _as_stated(header, layout, index, bits)
    if bits <= 8 < layout.bits_stored and not scale.hounsfield:
        # The frame is a rendering, and the tags may describe the values that it was made from.
        views = tuple(view for view in scale.views if _lies_within(view, scale))
        return Greyscale(bits, scale.modality if views else Rescale(), views, scale.inverted)
    return replace(scale, views=tuple(view for view in scale.views if not _is_stale(view, scale)))


def _possible_values(modality: Rescale | Lut, bits: int) -> tuple[float, float]:
    """The modality values of the lowest and the highest unsigned number, ascending."""
    with np.errstate(all="ignore"):
        ends = modality(np.array([0, 2.0**bits]))
    return float(ends.min()), float(ends.max())


def _span(view: Window | VoiLut) -> Window:
    if isinstance(view, Window):
        return view
    count = len(view.table.entries)
    return Window(view.table.first + count / 2, count)


def _lies_within(view: Window | VoiLut, scale: Greyscale) -> bool:
    """Whether a view reaches at most an eighth beyond the values that a rescale can give."""
    low, high = _possible_values(scale.modality, scale.bits_stored)
    span, margin = _span(view), (high - low) / 8
    inside = low - margin + span.width / 2 <= span.centre <= high + margin - span.width / 2
    return inside and isinstance(scale.modality, Rescale)


def _is_stale(view: Window | VoiLut, scale: Greyscale) -> bool:
    """Whether a view was made for deeper values: even the highest of these is in its dark half."""
    if not isinstance(scale.modality, Rescale) or scale.hounsfield:
        return False
    low, high = _possible_values(scale.modality, scale.bits_stored)
    if _span(view).width <= 2 * (high - low) or _span(view).centre <= high:
        return False
    return isinstance(view, Window) or bool(view(np.array([high]))[0] < 0.5)


def _as_stated(header: Dataset, layout: Layout, index: int, bits: int) -> Greyscale:
    signed = bool(layout.pixel_representation)
    modality, units = _modality(header, index, signed=signed)
    negative = isinstance(modality, Rescale) and (signed or modality.intercept < 0)
    low, high = _possible_values(modality, bits)
    # Without a way to say that air is -1000, or in 8 bits not spread from air to bone, the values
    # are a rendering of a CT.
    measured = negative and (bits > 8 or (low <= _AIR and high >= _BONE))
    return Greyscale(
        bits_stored=bits,
        modality=modality,
        views=_views(header, index, signed=negative),
        # INVERSE restates MONOCHROME1 and does not undo it (PS3.3 C.8.11.3.1.2).
        inverted=layout.photometric_interpretation == "MONOCHROME1"
        or tags.code(header, "PresentationLUTShape") == "INVERSE",
        padding=_padding(header, layout),
        hounsfield=measured and _claims_hounsfield(header, modality, units),
    )


def _modality(header: Dataset, index: int, *, signed: bool) -> tuple[Rescale | Lut, str | None]:
    """The modality transformation and its Rescale Type, which is None without a rescale."""
    for place in tags.functional_groups(header, index, "PixelValueTransformationSequence"):
        table = grey_lut(place, "ModalityLUTSequence", signed=signed)
        if table and not _lut_is_for_measuring(header):
            return table, None
        slope = tags.number(place, "RescaleSlope")
        intercept = tags.number(place, "RescaleIntercept")
        if slope or intercept is not None:
            return Rescale(slope or 1.0, intercept or 0.0), tags.code(place, "RescaleType")
    return Rescale(), None


def _lut_is_for_measuring(header: Dataset) -> bool:
    """Whether the modality LUT leads back to X-ray intensity, and not to a picture.

    In angiography and fluoroscopy the window applies to the stored values (PS3.3 C.8.7.1.1.2).
    """
    named = tags.code(header, "Modality") in ("XA", "RF")
    fluoroscopy = named or tags.text(header, "SOPClassUID") in _FLUOROSCOPY
    return fluoroscopy and tags.code(header, "PixelIntensityRelationship") != "LIN"


def _claims_hounsfield(header: Dataset, modality: Rescale | Lut, units: str | None) -> bool:
    """Whether the values are Hounsfield units.

    An original CT is in HU whatever its Rescale Type, a derived one unless that says otherwise.
    Where it says "unspecified", a reformat or the usual intercept of CT decides.

    See PS3.3 C.8.2.1.
    """
    ct_class = tags.text(header, "SOPClassUID") in (uid.CTImageStorage, uid.EnhancedCTImageStorage)
    if not ct_class and tags.code(header, "Modality") != "CT":
        return False
    if units is None or (ct_class and tags.code(header, "ImageType") == "ORIGINAL"):
        return ct_class
    letters = re.sub("[^A-Z]", "", units)
    if letters not in _UNSPECIFIED:
        return units == "" or bool(_HOUNSFIELD.search(letters))
    image_type = " ".join(tags.texts(header, "ImageType")).upper()
    usual = modality in (Rescale(1, -1024), Rescale(1, -1000))
    return (usual or bool(_REFORMAT.search(image_type))) and not _MAP.search(image_type)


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
