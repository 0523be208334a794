"""Merges the order by looks with the learnt order, so that learning hides no label."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

GROUP = 10
"""Each run of this many places is balanced by itself, so that a long page stays varied."""


@dataclass(frozen=True)
class CaseLabels:
    """The labels that showing one case adds to the page."""

    case: Hashable
    recorded: Set[Hashable]
    """The labels that the reader can see on it."""
    likely: Hashable = None
    """Where it has none, the one that the model expects. None if it expects none."""


def balanced(
    by_looks: Iterable[T], by_learning: Iterable[T], labels_of: Callable[[T], CaseLabels]
) -> Iterator[T]:
    """Yields each case once. Both orders are of the same cases, and are read only as needed.

    A place goes to the case that looks alone would put there if that case brings a label which
    its group of places lacks so far, and otherwise to the best that learning has left. So for any
    n, every label among the first n by looks is among the first n of these.
    """
    placed: set[Hashable] = set()
    recorded: set[Hashable] = set()
    likely: set[Hashable] = set()
    learnt = (item for item in by_learning if labels_of(item).case not in placed)
    for place, closest in enumerate(by_looks):
        if place % GROUP == 0:
            recorded, likely = set(), set()
        own = labels_of(closest)
        # A recorded label can stand in for an expected one, but never the other way round.
        is_new = own.recorded - recorded if own.recorded else own.likely not in recorded | likely
        chosen = closest if is_new and own.case not in placed else next(learnt, None)
        if chosen is None:
            return
        shown = labels_of(chosen)
        placed.add(shown.case)
        recorded |= shown.recorded
        if not shown.recorded:
            likely.add(shown.likely)
        yield chosen
