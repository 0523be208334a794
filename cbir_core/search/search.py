"""Offers the best cases to the caller's filter, and widens the search until the page is full."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, tee

import numpy as np

from cbir_core.index import Index
from cbir_core.learning.balance import CaseLabels, balanced
from cbir_core.learning.model import label_number
from cbir_core.search.comparison import Comparison
from cbir_core.search.copies import Copies
from cbir_core.search.filters import RowFilter
from cbir_core.search.query import Hit, HitDecision, Level, Query, Ranking
from cbir_core.search.rounds import ShortlistRounds
from cbir_core.search.shortlist import Candidates, PartitionScanner, Visited, joined

_STUDIES_AT_A_TIME = 500


@dataclass(frozen=True)
class SearchResult:
    hits: list[Hit]
    """In the order found, which does not depend on how many were wanted, so pages never overlap."""
    complete: bool
    """False if the search ended with hits still wanted and images still unseen."""
    ranking: Ranking
    """What really shaped the order: looks alone where no model counted."""


def search(
    index: Index,
    query: Query,
    wanted: int,
    *,
    hit_filter: Callable[[Hit], HitDecision] = lambda _: HitDecision.TAKE,
    labels: Callable[[Hit], Iterable[str]] = lambda _: (),
    is_diagnosed: Callable[[Hit], bool] = lambda _: False,
    out_of_budget: Callable[[], bool] = lambda: False,
) -> SearchResult:
    """Offers hits to `hit_filter`, best first, until `wanted` are taken or the budget is used up.

    `labels` gives those that the reader will see on a hit that was taken. A balanced search takes
    up to twice as many hits as it returns.
    """
    comparison = Comparison(index, query) if query.like else None
    copies = Copies(index, query.level, is_diagnosed)
    folded: Callable[[Iterable[Hit]], Iterator[Hit]]
    folded = copies.folded if query.like and query.fold_copies else iter
    hits: Iterable[Hit]
    if comparison and comparison.ranking is Ranking.BALANCED:
        plain = Comparison(index, replace(query, ranking=Ranking.LOOKS))
        hit_filter = _cached(hit_filter)
        streams = [
            _HitStream(index, query, each, hit_filter, out_of_budget)
            for each in (plain, comparison)
        ]

        @cache
        def labels_of(hit: Hit) -> CaseLabels:
            # The frames of an instance are ranked alone, but make one result.
            case = hit.instance if query.level is Level.INSTANCE else hit.case
            if recorded := set(map(label_number, labels(hit))):
                return CaseLabels(case, recorded)
            return CaseLabels(case, set(), comparison.likely_label(index.features([hit.key])[0]))

        by_looks, for_scores = tee(folded(streams[0]))
        hits = _with_falling_scores(balanced(by_looks, folded(streams[1]), labels_of), for_scores)
        if query.fold_copies:  # The two orders may each have chosen another copy.
            hits = copies.folded(hits, ahead=0)
    else:
        streams = [_HitStream(index, query, comparison, hit_filter, out_of_budget)]
        hits = folded(streams[0])
    found = list(islice(hits, wanted))
    complete = len(found) == wanted or not any(stream.gave_up for stream in streams)
    return SearchResult(found, complete, comparison.ranking if comparison else Ranking.LOOKS)


def _cached(hit_filter: Callable[[Hit], HitDecision]) -> Callable[[Hit], HitDecision]:
    """The filter, asked only once about each image."""
    decisions: dict[int, HitDecision] = {}
    return lambda hit: decisions.get(hit.key) or decisions.setdefault(hit.key, hit_filter(hit))


def _with_falling_scores(hits: Iterable[Hit], by_looks: Iterable[Hit]) -> Iterator[Hit]:
    """Gives each hit the score of its place by looks, since the two orders' own do not mix."""
    score = math.inf
    for hit, closest in zip(hits, by_looks, strict=False):
        score = min(score, closest.score)
        yield replace(hit, score=score)


class _HitStream:
    """Goes down one order of the cases, and yields the hits that the filter takes."""

    def __init__(
        self,
        index: Index,
        query: Query,
        comparison: Comparison | None,
        hit_filter: Callable[[Hit], HitDecision],
        out_of_budget: Callable[[], bool],
    ) -> None:
        self.hits: list[Hit] = []
        self.gave_up = False
        self.visited = Visited()
        self.visited.studies |= query.excluded_studies
        self._index, self._query, self._comparison = index, query, comparison
        self._hit_filter, self._out_of_budget = hit_filter, out_of_budget
        self._instances: set[str] = set()

    def __iter__(self) -> Iterator[Hit]:
        index, query, given = self._index, self._query, 0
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

    def offer(
        self, key: int, case: int, study: int, score: float, similarity: float | None
    ) -> HitDecision:
        """Puts one image to the filter, and records its decision."""
        decision, record = HitDecision.DROP_IMAGE, self._index.record(key)
        # At the instance level, each frame is ranked alone and the first stands for all.
        if record and record.instance not in self._instances:
            hit = Hit(
                score,
                similarity,
                key,
                record.instance,
                record.frame,
                record.digest,
                record.age,
                case,
                framing=record.shown.framing,
                size_mm=record.shown.size_mm,
            )
            decision = self._hit_filter(hit)
        if decision is HitDecision.TAKE:
            self.hits.append(hit)
            self._instances.add(hit.instance)
            self.visited.cases.add(case)
        elif decision is HitDecision.DROP_STUDY:
            self.visited.studies.add(study)
        else:
            self.visited.keys.add(key)
        return decision


def _by_similarity(
    index: Index, query: Query, comparison: Comparison, stream: _HitStream
) -> Iterator[bool]:
    """Offers the cases nearest to the examples, in order.

    Yields before each piece of work: True, or False if it cannot search wider.
    """
    marked = any(example.region for example in query.like)
    for cases, reliable, whole in ShortlistRounds(index, query, comparison, stream.visited):
        left = len(cases) - reliable
        while len(cases) > left:
            if cases.best_study in stream.visited.studies:
                cases.drop_case()
                continue
            yield True
            best = cases.best()
            similarity = min(max(best.similarity, 0.0), 1.0)
            decision = stream.offer(best.key, best.case, best.study, best.score, similarity)
            if decision is HitDecision.DROP_IMAGE:
                cases.drop_image()
                continue
            cases.drop_case()
            if decision is HitDecision.TAKE:
                found = comparison.region_in(index.features([best.key])[0]) if marked else None
                region = stream.hits[-1].framing.to_stored(found) if found else None
                stream.hits[-1] = replace(
                    stream.hits[-1], query_image=best.query_image, region=region
                )
        if whole:
            return
        yield True
    yield False


def _by_relevance(index: Index, query: Query, stream: _HitStream) -> Iterator[bool]:
    """Offers the studies in the order of their relevance, each by its middle image."""
    relevance, row_filter = query.relevance or {}, RowFilter(query.filter, index.vocabulary)
    tables = [partition.table.columns for partition in index.partitions.values()]
    sources = [PartitionScanner(0, columns, [], row_filter, query.level) for columns in tables]

    def middles(studies: list[int]) -> Candidates:
        return joined(source.samples(studies, 1, stream.visited) for source in sources)

    remaining = iter(relevance)
    while studies := list(islice(remaining, _STUDIES_AT_A_TIME)):
        yield True
        found = middles(studies)
        for study in studies:
            waiting = found[found["study"] == np.uint64(study)].tolist()
            while waiting and study not in stream.visited.studies:
                key, case, *_ = waiting.pop(0)
                if case not in stream.visited.cases:
                    yield True
                    if (
                        stream.offer(key, case, study, relevance[study], None)
                        is HitDecision.DROP_IMAGE
                    ):
                        waiting = middles([study]).tolist()
