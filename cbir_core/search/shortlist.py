"""The images worth comparing in full: near in their codes, and spread over many cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Mask, Positions, spread
from cbir_core.codes.codec import Probe
from cbir_core.index.table import DELETED, place_in_group
from cbir_core.search.filters import RowFilter, StudySet
from cbir_core.search.query import Level
from cbir_core.search.scan import passing, scan

CANDIDATE = np.dtype([("key", "<u4"), ("case", "<u8"), ("study", "<u8"), ("source", "<u2")])
Candidates = NDArray[np.void]

_REACH = 16
"""Codes taken from the scan for each one compared, since most are neighbouring slices."""
_FIRST, _FURTHER = 2, 24
"""Images of a case that are compared at once, and if the case then leads. The images of a query
share the latter, or a few long series would use up the budget for leading cases."""
_WIDENING = 4
_LONGEST_REACH = 2_000_000


@dataclass
class Visited:
    """What a search has taken or dropped, and need not see again."""

    studies: set[int] = field(default_factory=lambda: {DELETED})
    cases: set[int] = field(default_factory=set)
    keys: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Shortlist:
    first: Candidates
    further: Candidates
    """More images of the same cases."""
    whole: bool
    """Whether `first` is all that there is."""
    every_case: bool
    """Whether it has at least an image of every case."""


@dataclass(frozen=True)
class PartitionScanner:
    """Draws shortlists and samples from the rows of one partition that pass the filter."""

    number: int
    columns: Arrays
    probes: Sequence[Probe]
    row_filter: RowFilter
    level: Level

    def shortlist(self, size: int, visited: Visited) -> Shortlist:
        if len(self.columns["key"]) <= size:
            return self._whole(self._unvisited(passing(self.columns, self.row_filter), visited))
        each = -(-size // sum(probe.queries for probe in self.probes))
        first, further, every_case = [], [], False
        for probe in self.probes:
            reach = _REACH * each
            while True:
                nearest = scan(self.columns, probe, self.row_filter, reach)
                lists = [self._unvisited(rows, visited) for rows in nearest]
                saw_all = len(nearest[0]) < reach
                if saw_all and len(lists[0]) <= size:
                    return self._whole(lists[0])
                places = [place_in_group(self._cases(rows)) for rows in lists]
                enough = 4 * sum(np.count_nonzero(p < _FIRST) for p in places) >= each * len(lists)
                if enough or saw_all or reach * probe.queries >= _LONGEST_REACH:
                    break
                reach *= _WIDENING
            for rows, place in zip(lists, places, strict=True):
                # A list of all rows may as well name every case.
                fits = saw_all and np.count_nonzero(place == 0) <= size
                first.append(rows[place < _FIRST][:each])
                if fits and not every_case:
                    first.append(rows[place == 0])
                    every_case = True
                further.append(rows[place < max(_FURTHER // probe.queries, 1)])
        chosen = self._candidates(np.unique(np.concatenate(first)))
        return Shortlist(chosen, self._candidates(np.concatenate(further)), False, every_case)

    def samples(self, studies: Iterable[int], most: int, visited: Visited) -> Candidates:
        """Up to `most` images spread evenly over each case in these studies."""
        rows = StudySet(studies).rows(self.columns["study"])
        rows = self._unvisited(rows[self.row_filter.mask(self.columns, rows)], visited)
        cases = self._cases(rows)
        rows = rows[np.argsort(cases, kind="stable")]
        _, starts, counts = np.unique(np.sort(cases), return_index=True, return_counts=True)
        keep = np.repeat(counts <= most, counts)
        for start, count in zip(starts[counts > most], counts[counts > most], strict=True):
            keep[start + spread(count, most)] = True
        return self._candidates(rows[keep])

    def _whole(self, rows: Positions) -> Shortlist:
        return Shortlist(self._candidates(rows), self._candidates(rows[:0]), True, True)

    def _unvisited(self, rows: Positions, visited: Visited) -> Positions:
        rows = rows[~_among(self.columns["study"][rows], visited.studies)]
        if visited.cases:
            rows = rows[~_among(self._cases(rows), visited.cases)]
        if visited.keys:
            rows = rows[~_among(self.columns["key"][rows], visited.keys)]
        return rows

    def _cases(self, rows: Positions) -> NDArray[np.uint64]:
        match self.level:
            case Level.STUDY:
                cases = self.columns["study"][rows]
            case Level.SERIES:
                cases = self.columns["study"][rows] ^ self.columns["series"][rows]
            case Level.INSTANCE:
                cases = self.columns["key"][rows]
        return cases.astype(np.uint64, copy=False)

    def _candidates(self, rows: Positions) -> Candidates:
        candidates = np.empty(len(rows), CANDIDATE)
        candidates["key"], candidates["case"] = self.columns["key"][rows], self._cases(rows)
        candidates["study"], candidates["source"] = self.columns["study"][rows], self.number
        return candidates


def joined(lists: Iterable[Candidates]) -> Candidates:
    """Concatenates lists of candidates, keeping each image once."""
    candidates = np.concatenate([np.empty(0, CANDIDATE), *lists])
    return candidates[np.unique(candidates["key"], return_index=True)[1]]


def _among(values: NDArray[np.unsignedinteger], numbers: set[int]) -> Mask:
    return np.isin(values, np.array(list(numbers), values.dtype))
