"""The columns that a search scans, held in memory without a Python object per image."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Positions
from cbir_core.pixels.facts import AnatomicalPlane
from cbir_core.pixels.weighting import Weighting

DELETED = 0
"""The `study` of a row whose image is gone. No real study has this number."""
NO_AGE = 255
PLANES = (None, *AnatomicalPlane)
WEIGHTINGS = (None, *Weighting)

_FACTS = [
    ("key", "<u4"),
    ("study", "<u8"),
    ("series", "<u4"),  # distinct within a study
    ("date", "<u4"),  # YYYYMMDD, or 0
    ("age", "u1"),
    ("modality", "<u2"),  # these three are numbers in the index's vocabulary, or 0
    ("body_part", "<u2"),
    ("sex", "<u2"),
    ("plane", "u1"),  # places in PLANES and WEIGHTINGS
    ("weighting", "u1"),
]
_LEAST_CAPACITY = 1024


def row_type(code_bytes: dict[str, int]) -> np.dtype[np.void]:
    """A row as stored: the facts that filters need, then the named codes."""
    return np.dtype([*_FACTS, *((name, "u1", (size,)) for name, size in code_bytes.items())])


def converted(rows: NDArray[np.void], wanted: np.dtype[np.void]) -> NDArray[np.void]:
    """The rows with only the wanted columns. One that they lack is 0."""
    if rows.dtype == wanted:
        return rows
    result = np.zeros(len(rows), wanted)
    for name in set(wanted.names or ()) & set(rows.dtype.names or ()):
        result[name] = rows[name]
    return result


def number_of(identifier: str, size: int = 8) -> int:
    """The non-zero number of `size` bytes that stands for a study or series in the columns."""
    return int.from_bytes(hashlib.blake2b(identifier.encode(), digest_size=size).digest()) or 1


def place_in_group(groups: NDArray[np.uint64]) -> Positions:
    """For each entry, how many before it belong to the same group."""
    # One plain sort of (group, position) packed together is ten times as fast as a stable one.
    count, bits = len(groups), np.uint64(len(groups).bit_length())
    packed = np.sort((groups << bits) | np.arange(count, dtype=np.uint64))
    ordered, positions = packed >> bits, packed & np.uint64((1 << int(bits)) - 1)
    begins = np.arange(count) * np.append(True, ordered[1:] != ordered[:-1])[:count]
    places = np.empty(count, np.int64)
    places[positions] = np.arange(count) - np.maximum.accumulate(begins)
    return places


class Table:
    """Rows in rising order of key. One thread changes them while any number read.

    Readers take `columns` once and need no lock: an append writes past the end of every view
    handed out, and growth copies into new arrays while the old ones stay valid. Spare capacity
    is never touched, so it takes no memory.
    """

    def __init__(self, rows: np.dtype[np.void], capacity: int = 0) -> None:
        self.row_type = rows
        self._deleted = 0
        self._reserved = self._reserve(capacity)
        self._publish(0)

    def __len__(self) -> int:
        return len(self.columns["key"]) - self._deleted

    def append(self, rows: NDArray[np.void]) -> None:
        if len(self.columns["key"]) + len(rows) > len(self._reserved["key"]):
            self._compact(len(self) + len(rows))
        start = len(self.columns["key"])
        for name, column in self._reserved.items():
            column[start : start + len(rows)] = rows[name]
        self._publish(start + len(rows))

    def delete(self, keys: NDArray[np.uint32]) -> None:
        held = self.columns["key"]
        if len(held) == 0:
            return
        positions = np.minimum(np.searchsorted(held, keys), len(held) - 1)
        positions = positions[held[positions] == keys]
        self._deleted += int(np.count_nonzero(self.columns["study"][positions]))
        self.columns["study"][positions] = DELETED
        if self._deleted > len(held) // 4:
            self._compact(len(self))

    def _compact(self, needed: int) -> None:
        kept = np.flatnonzero(self.columns["study"] != DELETED)
        reserved = self._reserve(needed)
        for name, column in self.columns.items():
            np.take(column, kept, axis=0, out=reserved[name][: len(kept)], mode="clip")
        self._reserved, self._deleted = reserved, 0
        self._publish(len(kept))

    def _reserve(self, needed: int) -> dict[str, NDArray[Any]]:
        capacity = max(2 * needed, _LEAST_CAPACITY)
        return {name: np.empty(capacity, self.row_type[name]) for name in self.row_type.names or ()}

    def _publish(self, count: int) -> None:
        self.columns: Arrays = {name: column[:count] for name, column in self._reserved.items()}
