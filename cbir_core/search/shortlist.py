"""The images worth comparing in full: near in their codes, and spread over many cases."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Mask, Positions, spread
from cbir_core.codes.codec import Probe
from cbir_core.index.table import DELETED, place_in_group
from cbir_core.search.filters import Matcher, rows_of_studies
from cbir_core.search.query import Level
from cbir_core.search.scan import passing, scan

CANDIDATE = np.dtype([("key", "<u4"), ("case", "<u8"), ("study", "<u8"), ("source", "<u2")])
Candidates = NDArray[np.void]

_CASES_AT_LEAST = 64
"""No case takes more than this fraction of a shortlist, however many slices it has."""
_WIDENING = 4


@dataclass
class Settled:
    """What a search has taken or dropped, and need not see again."""

    studies: set[int] = field(default_factory=lambda: {DELETED})
    cases: set[int] = field(default_factory=set)
    keys: set[int] = field(default_factory=set)

    def leaves(self, candidates: Candidates) -> Mask:
        mask = np.ones(len(candidates), np.bool_)
        for name, numbers in ("study", self.studies), ("case", self.cases), ("key", self.keys):
            mask &= ~np.isin(candidates[name], np.array(list(numbers), CANDIDATE[name]))
        return mask


@dataclass(frozen=True)
class Source:
    """One partition as a search sees it."""

    number: int
    columns: Arrays
    probes: Sequence[Probe]
    matcher: Matcher
    level: Level

    def shortlist(self, size: int, settled: Settled) -> tuple[Candidates, bool]:
        """About `size` candidates, and whether they are all that there are."""
        if len(self.columns["key"]) <= size:
            return self._open(passing(self.columns, self.matcher), settled), True
        queries = sum(probe.queries for probe in self.probes)
        each, per_case = -(-size // queries), -(-size // (_CASES_AT_LEAST * queries))
        found = []
        for probe in self.probes:
            reach = 2 * each
            while True:
                nearest = scan(self.columns, probe, self.matcher, reach)
                lists = [self._open(rows, settled) for rows in nearest]
                saw_all = len(nearest[0]) < reach
                if saw_all and len(lists[0]) <= size:
                    return lists[0], True
                lists = [rows[place_in_group(rows["case"]) < per_case][:each] for rows in lists]
                if saw_all or 2 * sum(map(len, lists)) >= each * len(lists):
                    break
                reach *= _WIDENING
            found += lists
        return distinct(np.concatenate(found)), False

    def samples(self, cases: Candidates, most: int, settled: Settled) -> Candidates:
        """Up to `most` images spread evenly over each of the cases that these belong to."""
        rows = rows_of_studies(self.columns["study"], np.unique(cases["study"]))
        members = self._open(rows[self.matcher.mask(self.columns, rows)], settled)
        members = members[np.isin(members["case"], cases["case"])]
        members = members[np.argsort(members["case"], kind="stable")]
        _, starts, counts = np.unique(members["case"], return_index=True, return_counts=True)
        keep = np.repeat(counts <= most, counts)
        for start, count in zip(starts[counts > most], counts[counts > most], strict=True):
            keep[start + spread(count, most)] = True
        return members[keep]

    def _open(self, rows: Positions, settled: Settled) -> Candidates:
        candidates = np.empty(len(rows), CANDIDATE)
        candidates["key"] = self.columns["key"][rows]
        candidates["study"] = self.columns["study"][rows]
        candidates["source"] = self.number
        match self.level:
            case Level.STUDY:
                candidates["case"] = candidates["study"]
            case Level.SERIES:
                candidates["case"] = candidates["study"] ^ self.columns["series"][rows]
            case Level.INSTANCE:
                candidates["case"] = candidates["key"]
        return candidates[settled.leaves(candidates)]


def distinct(candidates: Candidates) -> Candidates:
    return candidates[np.unique(candidates["key"], return_index=True)[1]]
