"""Look-up tables as DICOM stores them: modality, VOI and palette."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from . import tags
from .errors import Unreadable, failing_as


@dataclass(frozen=True)
class Lut:
    first: int
    """The input value that the first entry stands for."""
    entries: NDArray[Any]
    bits: int

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        """Inputs are rounded, and those outside the table take its ends (PS3.3 C.11.1.1)."""
        positions = np.clip(
            np.rint(values.astype(np.float64)) - self.first, 0, len(self.entries) - 1
        )
        return np.asarray(self.entries.take(positions.astype(np.intp), axis=0))


def grey_lut(dataset: Dataset, sequence: str, *, signed: bool) -> Lut | None:
    """The first table of a Modality or VOI LUT Sequence, if it has any data."""
    item = tags.item(dataset, sequence)
    return None if item is None else _read(item, "LUTDescriptor", "LUTData", signed=signed)


def palette_lut(header: Dataset, *, signed: bool) -> Lut:
    """A table of 8-bit RGB entries (PS3.3 C.7.6.3.1.5 and C.7.9)."""
    damaged = "The colour palette is missing or damaged"
    with failing_as(damaged):
        if tags.values(header, "SegmentedRedPaletteColorLookupTableData"):
            first, entries = _segmented(header, signed=signed)
        else:
            tables = [_channel(header, name, signed=signed) for name in ("Red", "Green", "Blue")]
            channels = [table for table in tables if table is not None]
            if len(channels) < 3:
                raise Unreadable(damaged)
            first, entries = channels[0].first, np.stack([c.entries for c in channels], axis=1)
        # The descriptor's depth is often wrong, so the entries say whether they have 8 bits.
        return Lut(first, (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8), 8)


def _channel(header: Dataset, colour: str, *, signed: bool) -> Lut | None:
    stem = f"{colour}PaletteColorLookupTable"
    return _read(header, stem + "Descriptor", stem + "Data", signed=signed)


def _segmented(header: Dataset, *, signed: bool) -> tuple[int, NDArray[Any]]:
    """pydicom expands segments (PS3.3 C.7.9.2) only to apply them, so it gets every index."""
    descriptor = _descriptor(header, "RedPaletteColorLookupTableDescriptor", signed=signed)
    if descriptor is None:
        raise ValueError("no descriptor")
    count, first, bits = descriptor
    palette = Dataset()
    palette.set_original_encoding(*header.original_encoding)
    palette.add_new("RedPaletteColorLookupTableDescriptor", "US", [count % 2**16, 0, bits])
    for colour in ("Red", "Green", "Blue"):
        palette.add(header[f"Segmented{colour}PaletteColorLookupTableData"])
    return first, apply_color_lut(np.arange(count), palette)


def _descriptor(dataset: Dataset, keyword: str, *, signed: bool) -> tuple[int, int, int] | None:
    """The number of entries, the first input value and the bits per entry."""
    values = tags.values(dataset, keyword)
    if len(values) != 3 or not all(isinstance(value, int) for value in values):
        return None
    count, first, bits = values
    # The three share one VR, though only the second can be signed.
    if signed and first >= 2**15:
        first -= 2**16
    return count % 2**16 or 2**16, first, bits


def _read(dataset: Dataset, descriptor_keyword: str, keyword: str, *, signed: bool) -> Lut | None:
    descriptor = _descriptor(dataset, descriptor_keyword, signed=signed)
    data = tags.values(dataset, keyword)
    if descriptor is None or not data:
        return None
    count, first, bits = descriptor
    if isinstance(data[0], bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        words = np.frombuffer(data[0], f"{order}u2", len(data[0]) // 2).astype("<u2")
    elif all(isinstance(value, int) for value in data):
        words = np.array([value % 2**16 for value in data], "<u2")
    else:
        return None
    two_to_a_word = len(words) == (count + 1) // 2
    entries = (words.view(np.uint8) if two_to_a_word and bits == 8 else words)[:count]
    if not entries.size:
        return None
    # The stated depth is often wrong, either way. A table may well stop short of white, but not
    # at a quarter of it.
    used, stated = max(int(entries.max()).bit_length(), 1), min(bits, 16)
    return Lut(first, entries, stated if used == stated - 1 else used)
