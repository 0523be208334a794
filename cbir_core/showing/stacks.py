"""The indexed images of a case's series, in the order in which they are scrolled."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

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


class Kind(NamedTuple):
    """What sort of series it is, by the index's columns. 0 is unknown."""

    body_part: int
    plane: int
    weighting: int


@dataclass(frozen=True)
class Stack:
    """The images of one series that pass a filter."""

    index: Index = field(repr=False)
    partition: str
    series: int
    held: Positions
    """Their keys, in the order in which they were indexed."""
    kind: Kind
    place: Place

    @property
    def are_views(self) -> bool:
        """Whether these are a few pictures of their own, such as radiographs, and not slices."""
        return len(self.held) <= (1 if self.kind.plane else _MOST_VIEWS)

    def sample(self, most: int) -> Features:
        """Return the features of some of them, in no order, which is much quicker."""
        return self.index.features(self.held[spread(len(self.held), most)].tolist())[0]

    @cached_property
    def features(self) -> tuple[list[int], Features]:
        """The keys of at most `MOST_SLICES` of them in order, and their features with any spots."""
        sample = self.held[spread(len(self.held), MOST_SLICES)].tolist()
        records = {key: record for key in sample if (record := self.index.record(key))}
        keys = sorted(records, key=lambda key: (self.place(records[key]), key))
        features, held = self.index.features(keys, with_spots=self.index.method.has_regions)
        return list(compress(keys, held)), features


def stacks_of(
    index: Index, studies: Iterable[int], wanted: Filter, place: Place = lambda _: 0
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
            kind = Kind(*(int(columns[each][own[len(own) // 2]]) for each in Kind._fields))
            keys = columns["key"][own].astype(np.int64)
            found[study].append(Stack(index, name, series, keys, kind, place))
    for stacks in found.values():
        stacks.sort(key=lambda stack: -len(stack.held))
    return found
