"""Where the scan lies on an ultrasound screen, and at what scale (PS3.3 C.8.5.5)."""

import math

from pydicom import Dataset

from . import tags
from .framing import WHOLE, Box

_TWO_DIMENSIONAL, _M_MODE, _SPECTRAL = 1, 2, 3
_GREY_AND_COLOUR_BARS = 0x0D, 0x0E
_CENTIMETRES = 3
# Regions that overhang the picture by more than this describe it as it was before a resizing.
_MOST_OVERHANG = 1.1
_LEAST_AREA = 0.01


def scan_area(header: Dataset) -> Box:
    """The box around the scan's regions, which leaves out the banner and the settings."""
    boxes = [_box(header, region).within(WHOLE) for region in _scan_regions(header)] or [WHOLE]
    x, y = min(box.x for box in boxes), min(box.y for box in boxes)
    right, bottom = max(b.x + b.width for b in boxes), max(b.y + b.height for b in boxes)
    return Box(x, y, right - x, bottom - y)


def scan_spacing(header: Dataset) -> list[float]:
    """Millimetres between rows and between columns. Empty unless one scale fits every region."""
    scales = [
        [
            10 * abs(tags.number(region, f"PhysicalDelta{axis}") or 0)
            for axis in "YX"
            if tags.integer(region, f"PhysicalUnits{axis}Direction") == _CENTIMETRES
        ]
        for region in _scan_regions(header)
    ]
    agree = all(
        len(scale) == 2
        and all(math.isclose(*pair, rel_tol=0.01) for pair in zip(scale, scales[0], strict=True))
        for scale in scales
    )
    return scales[0] if scales and agree else []


def _scan_regions(header: Dataset) -> list[Dataset]:
    """The regions that show anatomy or, on a screen without any, its traces."""
    regions = []
    for region in tags.values(header, "SequenceOfUltrasoundRegions"):
        if not isinstance(region, Dataset):
            return []
        x, y, width, height = box = _box(header, region)
        is_bar = tags.integer(region, "RegionDataType") in _GREY_AND_COLOUR_BARS
        fits = max(x + width, y + height) <= _MOST_OVERHANG
        if not is_bar and min(width, height) > 0:
            regions.append((region, box.within(WHOLE), fits))
    for formats in (_TWO_DIMENSIONAL,), (_M_MODE, _SPECTRAL):
        found = [r for r in regions if tags.integer(r[0], "RegionSpatialFormat") in formats]
        if not all(fits for *_, fits in found):
            return []
        if large := [region for region, box, _ in found if box.width * box.height >= _LEAST_AREA]:
            return large
    return []


def _box(header: Dataset, region: Dataset) -> Box:
    rows, columns = (max(tags.integer(header, keyword), 1) for keyword in ("Rows", "Columns"))
    left, top, right, bottom = (
        tags.integer(region, f"RegionLocation{corner}")
        for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")
    )
    width, height = right + 1 - left, bottom + 1 - top
    return Box(left / columns, top / rows, width / columns, height / rows)
