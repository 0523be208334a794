"""Which rows of a table a search may look at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Mask, Positions
from cbir_core.index.table import NO_AGE
from cbir_core.index.vocabulary import Vocabulary

_FEW = 8
_SIEVE_BITS = 16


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


class Matcher:
    """A filter in the numbers of one index."""

    def __init__(self, wanted: Filter, vocabulary: Vocabulary) -> None:
        terms = {"modality": wanted.modality, "body_part": wanted.body_part, "sex": wanted.sex}
        self._terms = {
            column: vocabulary.matching(patterns)
            for column, patterns in terms.items()
            if patterns is not None
        }
        self._ranges: dict[str, tuple[int, int]] = {}
        if wanted.dates:
            self._ranges["date"] = max(wanted.dates[0], 1), wanted.dates[1]
        if wanted.ages:
            self._ranges["age"] = wanted.ages[0], min(wanted.ages[1], NO_AGE - 1)

    def __bool__(self) -> bool:
        return bool(self._terms or self._ranges)

    def mask(self, columns: Arrays, rows: slice | Positions) -> Mask:
        mask = np.ones(len(columns["age"][rows]), np.bool_)
        for name, numbers in self._terms.items():
            mask &= _is_one_of(columns[name][rows], numbers)
        for name, (first, last) in self._ranges.items():
            values = columns[name][rows]
            mask &= values >= first
            mask &= values <= last
        return mask


def rows_of_studies(column: NDArray[np.uint64], studies: NDArray[np.uint64]) -> Positions:
    """The positions in `column` that hold one of `studies`.

    Study numbers are hashes, so a sieve on their low bits leaves few rows for the exact test.
    """
    sieve = np.zeros(1 << _SIEVE_BITS, np.bool_)
    sieve[studies.astype(np.uint16)] = True
    likely = np.flatnonzero(sieve.take(column.astype(np.uint16)))
    return likely[np.isin(column[likely], studies)]


def _is_one_of(values: NDArray[np.uint16], numbers: list[int]) -> Mask:
    if len(numbers) > _FEW:
        return np.isin(values, numbers, kind="table")
    mask = np.zeros(len(values), np.bool_)
    for number in numbers:
        mask |= values == number
    return mask
