"""Offers the best cases to the caller's filter, and widens the search until the page is full."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice, tee

from cbir_core.index import Index
from cbir_core.index.library import Library
from cbir_core.learning.balance import CaseLabels, balanced
from cbir_core.learning.model import label_number
from cbir_core.search import saved
from cbir_core.search.comparison import Comparison
from cbir_core.search.copies import AHEAD, Copies
from cbir_core.search.query import Hit, HitDecision, Level, Query, Ranking
from cbir_core.search.second_look import Pixels, looked_again
from cbir_core.search.setting_back import set_back
from cbir_core.search.stream import HitStream, Source


@dataclass(frozen=True)
class SearchResult:
    hits: list[Hit]
    """In the order found, which does not depend on how many were wanted, so pages never overlap."""
    complete: bool
    """False if the search ended with hits still wanted and images still unseen."""
    ranking: Ranking
    """What really shaped the order: looks alone where no model counted."""
    by_looks: Iterator[Hit] | None = field(default=None, compare=False)
    """The order without learning or setting back, from its start, if the search followed it. It
    goes on past `hits` as it is read."""


def search(
    index: Index,
    query: Query,
    wanted: int,
    *,
    library: Library | None = None,
    hit_filter: Callable[[Hit], HitDecision] = lambda _: HitDecision.TAKE,
    look_ahead: Callable[[Iterator[Hit]], None] = lambda _: None,
    labels: Callable[[Hit], Iterable[str]] = lambda _: (),
    are_read: Callable[[Hit], bool] = lambda _: False,
    is_diagnosed: Callable[[Hit], bool] = lambda _: False,
    is_normal: Callable[[Hit], bool] = lambda _: False,
    second_look: Pixels | None = None,
    out_of_budget: Callable[[], bool] = lambda: False,
) -> SearchResult:
    """Offers hits to `hit_filter`, best first, until `wanted` are taken or the budget is used up.

    Before each, `look_ahead` may read which are likely to come, from that one on.
    `labels` gives those that the reader will see on a hit that was taken, and `are_read` whether
    they were read from reports. A balanced search takes up to twice as many hits as it returns.
    A marked query also searches the `library`, and sets hits back that are poor or `is_normal`.
    With a `second_look`, the leading images for its first example are looked at again.
    """
    copies = Copies(index, query.level, is_diagnosed)
    folded = copies.folded if query.like and query.fold_copies else _unfolded
    ordered = partial(
        _Order,
        hit_filter=hit_filter,
        look_ahead=look_ahead,
        labels=labels,
        are_read=are_read,
        out_of_budget=out_of_budget,
    )
    orders = []
    if library and len(library.index) and (query.is_marked or query.filter.marked):
        with_finding = partial(saved.with_finding, library, query)
        findings = Source(library.index, saved.for_library(query), with_finding)
        orders.append(ordered(findings, None, folded, None))
    if not query.filter.marked:
        orders.append(ordered(Source(index, query), library, folded, second_look))

    def as_one(each: list[Iterator[Hit]]) -> Iterator[Hit]:
        if len(each) > 1:
            return folded(saved.merged(each[0], each[1], query.level), 0)
        return each[0] if each else iter(())

    hits = as_one([order.hits for order in orders])
    if query.is_marked and query.relevance is None:
        hits, for_scores = tee(hits)
        hits = _with_falling_scores(set_back(hits, is_normal), for_scores)
    found = list(islice(hits, wanted))
    plain = [order.by_looks for order in orders if order.by_looks]
    by_looks = as_one(plain) if len(plain) == len(orders) else None
    gave_up = any(stream.gave_up for order in orders for stream in order.streams)
    is_learnt = any(order.ranking is not Ranking.LOOKS for order in orders)
    ranking = query.ranking if is_learnt else Ranking.LOOKS
    return SearchResult(found, len(found) == wanted or not gave_up, ranking, by_looks)


class _Order:
    """The hits of one index, in the order that the query's ranking asks for."""

    def __init__(
        self,
        source: Source,
        library: Library | None,
        folded: Callable[[Iterable[Hit], int], Iterator[Hit]],
        second_look: Pixels | None,
        *,
        hit_filter: Callable[[Hit], HitDecision],
        look_ahead: Callable[[Iterator[Hit]], None],
        labels: Callable[[Hit], Iterable[str]],
        are_read: Callable[[Hit], bool],
        out_of_budget: Callable[[], bool],
    ) -> None:
        index, query = source.index, source.query
        comparison = Comparison(index, query, library) if query.like else None
        self.ranking = comparison.ranking if comparison else Ranking.LOOKS
        self.by_looks: Iterator[Hit] | None = None
        if comparison is None or self.ranking is not Ranking.BALANCED:
            self.streams = [HitStream(source, comparison, hit_filter, out_of_budget, look_ahead)]
            self.hits = folded(self.streams[0], AHEAD)
            if second_look and comparison and 0 in comparison.marked:
                self.hits = looked_again(self.hits, comparison.marked[0], second_look)
            if self.ranking is Ranking.LOOKS:
                self.hits, self.by_looks = tee(self.hits)
            return

        incidental = comparison.incidental_labels

        @cache
        def labels_of(hit: Hit) -> CaseLabels:
            # The frames of an instance are ranked alone, but make one result.
            case = hit.instance if query.level is Level.INSTANCE else hit.case
            # Reports name so many incidental findings that these would hold every place.
            if shown := set(map(label_number, labels(hit))) - (
                incidental if are_read(hit) else set()
            ):
                return CaseLabels(case, shown)
            return CaseLabels(case, set(), comparison.likely_label(index.features([hit.key])[0]))

        plain = Comparison(index, replace(query, ranking=Ranking.LOOKS), library)
        asked_once = _cached(hit_filter)
        self.streams = [
            HitStream(source, c, asked_once, out_of_budget, look_ahead) for c in (plain, comparison)
        ]
        by_looks, for_scores, self.by_looks = tee(folded(self.streams[0], AHEAD), 3)
        both = balanced(by_looks, folded(self.streams[1], AHEAD), labels_of)
        # The two orders may each have chosen another copy.
        self.hits = folded(_with_falling_scores(both, for_scores), 0)


def _unfolded(hits: Iterable[Hit], ahead: int) -> Iterator[Hit]:
    return iter(hits)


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
