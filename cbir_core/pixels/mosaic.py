"""Siemens mosaics, which lay the slices of a volume side by side in one square of tiles."""

import math
import re
from contextlib import suppress

from pydicom import Dataset

from . import tags
from .errors import Unreadable, failing_as
from .framing import Box

UNKNOWN_TILES = "The image is a mosaic of slices, and does not say of how many"
# In a CSA header, a name fills 64 bytes, and 36 more lie between it and its first value.
_CSA_COUNT = re.compile(rb"NumberOfImagesInMosaic\0.{77} *(\d{1,4})", re.DOTALL)


def is_mosaic(header: Dataset) -> bool:
    return "MOSAIC" in map(str.upper, tags.texts(header, "ImageType"))


def middle_tile(header: Dataset) -> Box | None:
    """Where the middle slice lies, if the header tells."""
    count = _slice_count(header)
    across = math.ceil(math.sqrt(count))
    if not 0 < across <= min(tags.integer(header, "Rows"), tags.integer(header, "Columns")):
        return None
    row, column = divmod(count // 2, across)
    return Box(column / across, row / across, 1 / across, 1 / across)


def _slice_count(header: Dataset) -> int:
    with suppress(Unreadable), failing_as("The CSA header may still tell"):
        count = header.get_private_item(0x0019, 0x0A, "SIEMENS MR HEADER").value
        return int.from_bytes(count[:2], "little") if isinstance(count, bytes) else abs(int(count))
    with suppress(Unreadable), failing_as(UNKNOWN_TILES):
        csa = header.get_private_item(0x0029, 0x10, "SIEMENS CSA HEADER").value
        if found := _CSA_COUNT.search(csa):
            return int(found[1])
    return 0
