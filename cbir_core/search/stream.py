"""Goes down one order of an index's cases, and widens the search as more are wanted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from cbir_core.arrays import Arrays
from cbir_core.index import Index
from cbir_core.search.comparison import Comparison
from cbir_core.search.filters import RowFilter
from cbir_core.search.query import Hit, HitDecision, Query
from cbir_core.search.rounds import ShortlistRounds
from cbir_core.search.shortlist import Candidates, PartitionScanner, Visited, joined

_STUDIES_AT_A_TIME = 500
_ROWS_AT_A_TIME = 1 << 16


@dataclass(frozen=True)
class Source:
    """An index to search: that of the images, or the library's."""

    index: Index
    query: Query
    completed: Callable[[Hit], Hit | None] = lambda hit: hit
    """Adds to a hit what the index does not hold. None if that is gone."""


class HitStream:
    """Goes down one order of the cases, and yields the hits that the filter takes."""

    def __init__(
        self,
        source: Source,
        comparison: Comparison | None,
        hit_filter: Callable[[Hit], HitDecision],
        out_of_budget: Callable[[], bool],
        look_ahead: Callable[[Iterator[Hit]], None],
    ) -> None:
        self.hits: list[Hit] = []
        self.gave_up = False
        self.visited = Visited()
        self.visited.studies |= source.query.excluded_studies
        self._source, self._comparison = source, comparison
        self._hit_filter, self._out_of_budget = hit_filter, out_of_budget
        self._look_ahead = look_ahead
        self._instances: set[str] = set()

    def __iter__(self) -> Iterator[Hit]:
        index, query, given = self._source.index, self._source.query, 0
        if self._comparison:
            steps = _by_similarity(index, query, self._comparison, self)
        else:
            steps = _by_relevance(index, query, self)
        for goes_on in steps:
            yield from self.hits[given:]
            given = len(self.hits)
            if not goes_on or self._out_of_budget():
                self.gave_up = True
                return
        yield from self.hits[given:]

    def announce(self, keys: Iterable[int]) -> None:
        """Tells which images are likely to be offered next. They are read only if need be."""
        records = ((key, r) for key in keys if (r := self._source.index.record(key)))
        hits = (Hit(0, None, key, r.instance, r.frame, r.digest, r.age, 0) for key, r in records)
        self._look_ahead(filter(None, map(self._source.completed, hits)))

    def offer(
        self,
        key: int,
        case: int,
        study: int,
        score: float,
        similarity: float | None,
        query_image: int | None = None,
    ) -> HitDecision:
        """Puts one image to the filter, and records its decision."""
        hit, record = None, self._source.index.record(key)
        # At the instance level, each frame is ranked alone and the first stands for all.
        if record and record.instance not in self._instances:
            box = self._comparison.region_in(key) if self._comparison else None
            found = Hit(
                score,
                similarity,
                key,
                record.instance,
                record.frame,
                record.digest,
                record.age,
                case,
                query_image,
                region=record.shown.framing.to_stored(box) if box else None,
                framing=record.shown.framing,
                size_mm=record.shown.size_mm,
            )
            hit = self._source.completed(found)
        decision = self._hit_filter(hit) if hit else HitDecision.DROP_IMAGE
        if hit and decision is HitDecision.TAKE:
            self.hits.append(hit)
            self._instances.add(hit.instance)
            self.visited.cases.add(case)
        elif decision is HitDecision.DROP_STUDY:
            self.visited.studies.add(study)
        else:
            self.visited.keys.add(key)
        return decision


def _by_similarity(
    index: Index, query: Query, comparison: Comparison, stream: HitStream
) -> Iterator[bool]:
    """Offers the cases nearest to the examples, in order.

    Yields before each piece of work: True, or False if it cannot search wider.
    """
    for cases, reliable, whole in ShortlistRounds(index, query, comparison, stream.visited):
        left = len(cases) - reliable
        while len(cases) > left:
            if cases.best_study in stream.visited.studies:
                cases.drop_case()
                continue
            yield True
            best = cases.best()
            stream.announce(chain([best.key], cases.following()))
            similarity = min(max(best.similarity, 0.0), 1.0)
            decision = stream.offer(
                best.key, best.case, best.study, best.score, similarity, best.query_image
            )
            if decision is HitDecision.DROP_IMAGE:
                cases.drop_image()
            else:
                cases.drop_case()
        if whole:
            return
        yield True
    yield False


def _by_relevance(index: Index, query: Query, stream: HitStream) -> Iterator[bool]:
    """Offers the studies by their relevance, or else newest first, each by its middle image."""
    relevance, row_filter = query.relevance, RowFilter(query.filter, index.vocabulary)
    tables = [partition.table.columns for partition in index.partitions.values()]
    sources = [PartitionScanner(0, columns, [], row_filter, query.level) for columns in tables]

    def middles(studies: list[int]) -> Candidates:
        return joined(source.samples(studies, 1, stream.visited) for source in sources)

    remaining = _newest_first(tables, row_filter) if relevance is None else iter(relevance)
    while studies := list(islice(remaining, _STUDIES_AT_A_TIME)):
        yield True
        found = middles(studies)
        keys: dict[int, list[int]] = {}
        for study, key in zip(found["study"].tolist(), found["key"].tolist(), strict=True):
            keys.setdefault(study, []).append(key)
        for place, study in enumerate(studies):
            stream.announce(key for each in studies[place:] for key in keys.get(each, ()))
            waiting = found[found["study"] == np.uint64(study)].tolist()
            while waiting and study not in stream.visited.studies:
                key, case, *_ = waiting.pop(0)
                if case not in stream.visited.cases:
                    yield True
                    score = relevance[study] if relevance else 1.0
                    if stream.offer(key, case, study, score, None) is HitDecision.DROP_IMAGE:
                        waiting = middles([study]).tolist()


def _newest_first(tables: Sequence[Arrays], row_filter: RowFilter) -> Iterator[int]:
    """The studies that have an image which passes the filter, by their dates."""
    studies, dates = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
    for columns in tables:
        for start in range(0, len(columns["study"]), _ROWS_AT_A_TIME):
            rows = slice(start, start + _ROWS_AT_A_TIME)
            passing = start + np.flatnonzero(row_filter.mask(columns, rows))
            # A study's images mostly lie together, so one row of each run leaves little to sort.
            firsts = passing[np.diff(columns["study"][passing], prepend=np.uint64(0)) != 0]
            studies.append(columns["study"][firsts])
            dates.append(columns["date"][firsts])
    distinct, places = np.unique(np.concatenate(studies), return_index=True)
    ordered = distinct[np.argsort(-np.concatenate(dates)[places], kind="stable")]
    return map(int, ordered[ordered != 0])  # a deleted row has no study
