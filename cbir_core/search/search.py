"""Offers the best cases to a judge, and widens the search until the page is full."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from cbir_core.index import Index
from cbir_core.search.filters import Matcher
from cbir_core.search.query import Hit, Query, Verdict
from cbir_core.search.ranking import Ranking
from cbir_core.search.shortlist import Candidates, Settled, Source, joined

_STUDIES_AT_A_TIME = 500


@dataclass(frozen=True)
class Outcome:
    hits: list[Hit]
    """In the order found, which does not depend on how many were wanted, so pages never overlap."""
    complete: bool
    """False if the search ended with hits still wanted and images still unseen."""


def search(
    index: Index,
    query: Query,
    wanted: int,
    *,
    judge: Callable[[Hit], Verdict] = lambda _: Verdict.TAKE,
    spent: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Offer hits to `judge`, best first, until it has taken `wanted` or the budget is `spent`."""
    page = _Page(index, query, judge)
    steps = _by_likeness(index, query, page) if query.like else _by_relevance(index, query, page)
    for goes_on in steps:
        if len(page.hits) >= wanted:
            break
        if not goes_on or spent():
            return Outcome(page.hits, complete=False)
    return Outcome(page.hits, complete=True)


class _Page:
    def __init__(self, index: Index, query: Query, judge: Callable[[Hit], Verdict]) -> None:
        self.hits: list[Hit] = []
        self.settled = Settled()
        self.settled.studies |= query.excluded_studies
        self._index, self._judge = index, judge
        self._instances: set[str] = set()

    def offer(
        self, key: int, case: int, study: int, score: float, similarity: float | None
    ) -> Verdict:
        verdict, record = Verdict.DROP_IMAGE, self._index.record(key)
        # At the instance level, each frame is ranked alone and the first stands for all.
        if record and record.instance not in self._instances:
            hit = Hit(
                score, similarity, key, record.instance, record.frame, record.digest, record.age
            )
            verdict = self._judge(hit)
        if verdict is Verdict.TAKE:
            self.hits.append(hit)
            self._instances.add(hit.instance)
            self.settled.cases.add(case)
        elif verdict is Verdict.DROP_STUDY:
            self.settled.studies.add(study)
        else:
            self.settled.keys.add(key)
        return verdict


def _by_likeness(index: Index, query: Query, page: _Page) -> Iterator[bool]:
    """Yields before each piece of work: True, or False if it cannot search wider."""
    ranking = Ranking(index, query, page.settled)
    marked = any(example.region for example in query.like)
    for cases, trusted, whole in ranking.rounds():
        left = len(cases) - trusted
        while len(cases) > left:
            if cases.best_study in page.settled.studies:
                cases.drop_case()
                continue
            yield True
            best = cases.best()
            similarity = min(max(best.similarity, 0.0), 1.0)
            verdict = page.offer(best.key, best.case, best.study, best.score, similarity)
            if verdict is Verdict.DROP_IMAGE:
                cases.drop_image()
                continue
            cases.drop_case()
            if verdict is Verdict.TAKE:
                region = (
                    ranking.comparison.region_in(index.features([best.key])[0]) if marked else None
                )
                page.hits[-1] = replace(page.hits[-1], query_image=best.query_image, region=region)
        if whole:
            return
        yield True
    yield False


def _by_relevance(index: Index, query: Query, page: _Page) -> Iterator[bool]:
    """With no example to be near, each case is shown by its middle image."""
    relevance, matcher = query.relevance or {}, Matcher(query.filter, index.vocabulary)
    tables = [partition.table.columns for partition in index.partitions.values()]
    sources = [Source(0, columns, [], matcher, query.level) for columns in tables]

    def middles(studies: list[int]) -> Candidates:
        return joined(source.samples(studies, 1, page.settled) for source in sources)

    remaining = iter(relevance)
    while studies := list(islice(remaining, _STUDIES_AT_A_TIME)):
        yield True
        found = middles(studies)
        for study in studies:
            waiting = found[found["study"] == np.uint64(study)].tolist()
            while waiting and study not in page.settled.studies:
                key, case, *_ = waiting.pop(0)
                if case not in page.settled.cases:
                    yield True
                    if page.offer(key, case, study, relevance[study], None) is Verdict.DROP_IMAGE:
                        waiting = middles([study]).tolist()
