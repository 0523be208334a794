"""The indexed images of a case's series, in the order in which they are scrolled."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cbir_core.arrays import Features, Positions, spread
from cbir_core.index import Index
from cbir_core.index.records import ImageRecord
from cbir_core.search.filters import Filter, RowFilter, StudySet

MOST_SLICES = 96
"""Of a longer series, so many are looked at."""
_MOST_VIEWS = 4

Place = Callable[[ImageRecord], int]
"""Gives the number of an image's instance in its series."""


@dataclass(frozen=True)
class Stack:
    """The images of one series that pass a filter."""

    index: Index = field(repr=False)
    partition: str
    series: int
    held: Positions
    """Their keys, in the order in which they were indexed."""
    has_plane: bool
    place: Place

    @property
    def are_views(self) -> bool:
        """Whether these are a few pictures of their own, such as radiographs, and not slices."""
        return len(self.held) <= (1 if self.has_plane else _MOST_VIEWS)

    @cached_property
    def keys(self) -> list[int]:
        """At most `MOST_SLICES` of them, in order."""
        sample = self.held[spread(len(self.held), MOST_SLICES)].tolist()
        records = {key: record for key in sample if (record := self.index.record(key))}
        return sorted(records, key=lambda key: (self.place(records[key]), key))

    def features(self, *, with_spots: bool = False) -> tuple[list[int], Features]:
        """Return those of `keys` that are still held, and their features."""
        features, held = self.index.features(self.keys, with_spots=with_spots)
        return np.array(self.keys, np.int64)[held].tolist(), features


def stacks_of(
    index: Index, studies: Iterable[int], wanted: Filter, place: Place
) -> dict[int, list[Stack]]:
    """Return the series of each study, the longest first, from one pass over the index."""
    found: dict[int, list[Stack]] = defaultdict(list)
    among, row_filter = StudySet(studies), RowFilter(wanted, index.vocabulary)
    for name, partition in index.partitions.items():
        columns = partition.table.columns
        rows = among.rows(columns["study"])
        rows = rows[row_filter.mask(columns, rows)]
        cases = columns["study"][rows] ^ columns["series"][rows]
        order = np.argsort(cases, kind="stable")
        for own in np.split(rows[order], np.unique(cases[order], return_index=True)[1])[1:]:
            study, series = int(columns["study"][own[0]]), int(columns["series"][own[0]])
            keys, has_plane = columns["key"][own].astype(np.int64), columns["plane"][own].any()
            found[study].append(Stack(index, name, series, keys, bool(has_plane), place))
    for stacks in found.values():
        stacks.sort(key=lambda stack: -len(stack.held))
    return found
