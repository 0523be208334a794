"""Which rows of a table a search may look at."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Mask, Positions
from cbir_core.index.table import NO_AGE, PLANES, WEIGHTINGS
from cbir_core.index.vocabulary import Vocabulary
from cbir_core.pixels.facts import AnatomicalPlane
from cbir_core.pixels.weighting import Weighting

_FEW = 8
_CHUNK = 1 << 16


class StudySet:
    """A set of study numbers that finds its rows in a column quickly.

    The numbers are hashes, so a sieve on their low bits leaves few rows for the exact test.
    """

    def __init__(self, studies: Iterable[int] | NDArray[np.uint64]) -> None:
        numbers = studies if isinstance(studies, np.ndarray) else np.fromiter(studies, np.uint64)
        self._numbers = np.unique(numbers)
        self._low_bits = np.int64((1 << min(len(numbers).bit_length() + 8, 26)) - 1)
        self._sieve = np.zeros(self._low_bits + 1, np.bool_)
        self._sieve[self._numbers.view(np.int64) & self._low_bits] = True

    def mask(self, column: NDArray[np.uint64]) -> Mask:
        mask: Mask = self._sieve.take(column.view(np.int64) & self._low_bits)
        likely = column[mask]
        places = np.searchsorted(self._numbers, likely)
        mask[mask] = self._numbers.take(places, mode="clip") == likely
        return mask

    def rows(self, column: NDArray[np.uint64]) -> Positions:
        starts = range(0, len(column) + 1, _CHUNK)
        return np.concatenate(
            [n + np.flatnonzero(self.mask(column[n : n + _CHUNK])) for n in starts]
        )


@dataclass(frozen=True)
class Filter:
    """Conditions that must all hold. None sets no condition; a missing value meets none."""

    modality: tuple[str, ...] | None = None
    """These three are alternatives, each with the wild cards `*` and `?`."""
    body_part: tuple[str, ...] | None = None
    sex: tuple[str, ...] | None = None
    dates: tuple[int, int] | None = None
    """First and last, as YYYYMMDD."""
    ages: tuple[int, int] | None = None
    studies: StudySet | None = None
    planes: tuple[AnatomicalPlane, ...] | None = None
    weightings: tuple[Weighting, ...] | None = None
    marked: bool = False
    """Only saved findings."""


class RowFilter:
    """A `Filter`, translated into tests on the columns of one index."""

    def __init__(self, wanted: Filter, vocabulary: Vocabulary) -> None:
        terms = {"modality": wanted.modality, "body_part": wanted.body_part, "sex": wanted.sex}
        self._terms = {
            column: vocabulary.matching(patterns)
            for column, patterns in terms.items()
            if patterns is not None
        }
        if wanted.planes is not None:
            self._terms["plane"] = list(map(PLANES.index, wanted.planes))
        if wanted.weightings is not None:
            self._terms["weighting"] = list(map(WEIGHTINGS.index, wanted.weightings))
        self._studies = [wanted.studies] if wanted.studies else []
        self._ranges: dict[str, tuple[int, int]] = {}
        if wanted.dates:
            self._ranges["date"] = max(wanted.dates[0], 1), wanted.dates[1]
        if wanted.ages:
            self._ranges["age"] = wanted.ages[0], min(wanted.ages[1], NO_AGE - 1)

    def __bool__(self) -> bool:
        return bool(self._terms or self._ranges or self._studies)

    def within(self, studies: StudySet) -> "RowFilter":
        narrower = copy.copy(self)
        narrower._studies = [*self._studies, studies]
        return narrower

    def mask(self, columns: Arrays, rows: slice | Positions) -> Mask:
        mask = np.ones(len(columns["age"][rows]), np.bool_)
        for name, numbers in self._terms.items():
            mask &= _is_one_of(columns[name][rows], numbers)
        for name, (first, last) in self._ranges.items():
            values = columns[name][rows]
            mask &= values >= first
            mask &= values <= last
        for studies in self._studies:
            mask &= studies.mask(columns["study"][rows])
        return mask


def _is_one_of(values: NDArray[np.unsignedinteger], numbers: list[int]) -> Mask:
    if len(numbers) > _FEW:
        return np.isin(values, numbers, kind="table")
    mask = np.zeros(len(values), np.bool_)
    for number in numbers:
        mask |= values == number
    return mask
