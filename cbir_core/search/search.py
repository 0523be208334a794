"""Offers the best cases to a judge, and widens the search until the page is full."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np

from cbir_core.index import Index
from cbir_core.learning.balance import Evidence, balanced
from cbir_core.learning.model import label_number
from cbir_core.search.comparison import Comparison
from cbir_core.search.filters import Matcher
from cbir_core.search.query import Hit, Level, Query, Ranking, Verdict
from cbir_core.search.rounds import Rounds
from cbir_core.search.shortlist import Candidates, Settled, Source, joined

_STUDIES_AT_A_TIME = 500


@dataclass(frozen=True)
class Outcome:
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
    judge: Callable[[Hit], Verdict] = lambda _: Verdict.TAKE,
    labels: Callable[[Hit], Iterable[str]] = lambda _: (),
    spent: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Offer hits to `judge`, best first, until `wanted` are found or the budget is `spent`.

    `labels` gives those that the reader will see on a hit that was taken. A balanced search takes
    up to twice as many hits as it returns.
    """
    comparison = Comparison(index, query) if query.like else None
    hits: Iterable[Hit]
    if comparison and comparison.ranking is Ranking.BALANCED:
        plain = Comparison(index, replace(query, ranking=Ranking.LOOKS))
        judge = _once_each(judge)
        walks = [_Walk(index, query, each, judge, spent) for each in (plain, comparison)]

        @cache
        def evidence(hit: Hit) -> Evidence:
            # The frames of an instance are ranked alone, but make one result.
            case = hit.instance if query.level is Level.INSTANCE else hit.case
            if recorded := set(map(label_number, labels(hit))):
                return Evidence(case, recorded)
            return Evidence(case, set(), comparison.likely_label(index.features([hit.key])[0]))

        hits = _in_order(balanced(walks[0], walks[1], evidence), by_looks=walks[0].hits)
    else:
        walks = [hits := _Walk(index, query, comparison, judge, spent)]
    found = list(islice(hits, wanted))
    complete = len(found) == wanted or not any(walk.gave_up for walk in walks)
    return Outcome(found, complete, comparison.ranking if comparison else Ranking.LOOKS)


def _once_each(judge: Callable[[Hit], Verdict]) -> Callable[[Hit], Verdict]:
    verdicts: dict[int, Verdict] = {}
    return lambda hit: verdicts.get(hit.key) or verdicts.setdefault(hit.key, judge(hit))


def _in_order(hits: Iterable[Hit], by_looks: list[Hit]) -> Iterator[Hit]:
    """Gives each hit the score of its place by looks, since the two orders' own do not mix."""
    score = math.inf
    for place, hit in enumerate(hits):
        score = min(score, by_looks[place].score)
        yield replace(hit, score=score)


class _Walk:
    """Goes down one order of the cases, and yields the hits that the judge takes."""

    def __init__(
        self,
        index: Index,
        query: Query,
        comparison: Comparison | None,
        judge: Callable[[Hit], Verdict],
        spent: Callable[[], bool],
    ) -> None:
        self.hits: list[Hit] = []
        self.gave_up = False
        self.settled = Settled()
        self.settled.studies |= query.excluded_studies
        self._index, self._query, self._comparison = index, query, comparison
        self._judge, self._spent = judge, spent
        self._instances: set[str] = set()

    def __iter__(self) -> Iterator[Hit]:
        index, query, given = self._index, self._query, 0
        if self._comparison:
            steps = _by_likeness(index, query, self._comparison, self)
        else:
            steps = _by_relevance(index, query, self)
        for goes_on in steps:
            yield from self.hits[given:]
            given = len(self.hits)
            if not goes_on or self._spent():
                self.gave_up = True
                return
        yield from self.hits[given:]

    def offer(
        self, key: int, case: int, study: int, score: float, similarity: float | None
    ) -> Verdict:
        verdict, record = Verdict.DROP_IMAGE, self._index.record(key)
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


def _by_likeness(index: Index, query: Query, comparison: Comparison, walk: _Walk) -> Iterator[bool]:
    """Yields before each piece of work: True, or False if it cannot search wider."""
    marked = any(example.region for example in query.like)
    for cases, trusted, whole in Rounds(index, query, comparison, walk.settled):
        left = len(cases) - trusted
        while len(cases) > left:
            if cases.best_study in walk.settled.studies:
                cases.drop_case()
                continue
            yield True
            best = cases.best()
            similarity = min(max(best.similarity, 0.0), 1.0)
            verdict = walk.offer(best.key, best.case, best.study, best.score, similarity)
            if verdict is Verdict.DROP_IMAGE:
                cases.drop_image()
                continue
            cases.drop_case()
            if verdict is Verdict.TAKE:
                region = comparison.region_in(index.features([best.key])[0]) if marked else None
                walk.hits[-1] = replace(walk.hits[-1], query_image=best.query_image, region=region)
        if whole:
            return
        yield True
    yield False


def _by_relevance(index: Index, query: Query, walk: _Walk) -> Iterator[bool]:
    """With no example to be near, each case is shown by its middle image."""
    relevance, matcher = query.relevance or {}, Matcher(query.filter, index.vocabulary)
    tables = [partition.table.columns for partition in index.partitions.values()]
    sources = [Source(0, columns, [], matcher, query.level) for columns in tables]

    def middles(studies: list[int]) -> Candidates:
        return joined(source.samples(studies, 1, walk.settled) for source in sources)

    remaining = iter(relevance)
    while studies := list(islice(remaining, _STUDIES_AT_A_TIME)):
        yield True
        found = middles(studies)
        for study in studies:
            waiting = found[found["study"] == np.uint64(study)].tolist()
            while waiting and study not in walk.settled.studies:
                key, case, *_ = waiting.pop(0)
                if case not in walk.settled.cases:
                    yield True
                    if walk.offer(key, case, study, relevance[study], None) is Verdict.DROP_IMAGE:
                        waiting = middles([study]).tolist()
