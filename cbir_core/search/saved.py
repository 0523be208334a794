"""How saved findings join a search."""

import heapq
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from cbir_core.arrays import Mask
from cbir_core.features import marks
from cbir_core.index import Index
from cbir_core.index.library import Library
from cbir_core.search.filters import StudySet
from cbir_core.search.query import Example, Hit, Level, Query
from cbir_core.search.shortlist import Candidates

_POOR_BELOW = 0.25


def for_library(query: Query) -> Query:
    """The same query, with its examples as the library describes findings."""

    def as_marks(example: Example) -> Example:
        rows = marks.without_mark(example.features) if example.mark is None else example.mark[None]
        return replace(example, features=rows, mark=None)

    like, unlike = (list(map(as_marks, examples)) for examples in (query.like, query.unlike))
    return replace(query, like=like, unlike=unlike)


def with_finding(library: Library, query: Query, hit: Hit) -> Hit | None:
    """A hit of the library's index, with its finding. None if that has just been removed."""
    if (entry := library.entry(hit.key)) is None:
        return None
    is_poor = query.is_marked and not query.filter.marked and (hit.similarity or 0) < _POOR_BELOW
    return replace(hit, finding=entry.finding, region=None if is_poor else entry.region)


def merged(saved: Iterable[Hit], unmarked: Iterable[Hit], level: Level) -> Iterator[Hit]:
    """Both orders as one, with each case once."""
    shown: set[Hashable] = set()
    for hit in heapq.merge(saved, unmarked, key=lambda hit: -hit.score):
        if (case := hit.instance if level is Level.INSTANCE else hit.case) not in shown:
            shown.add(case)
            yield hit


class MarkedImages:
    """Tells the images that have a saved finding, which stands for them in a marked search."""

    def __init__(self, index: Index, library: Library, but_for_studies: Collection[int]) -> None:
        self._index, self._library = index, library.index
        tables = [partition.table.columns for partition in library.index.partitions.values()]
        studies = np.concatenate([columns["study"] for columns in tables])
        self._studies = StudySet(np.setdiff1d(studies, np.fromiter(but_for_studies, np.uint64)))

    def mask(self, candidates: Candidates) -> Mask:
        mask = self._studies.mask(np.ascontiguousarray(candidates["study"]))
        for place in np.flatnonzero(mask):
            record = self._index.record(int(candidates["key"][place]))
            mask[place] = record is not None and self._library.holds_copy(
                record.study, record.digest
            )
        return mask
