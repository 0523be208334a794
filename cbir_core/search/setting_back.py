"""Puts the hits of a marked search behind that are unlikely to show the lesion."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from cbir_core.search.query import Hit

_MOST_WAITING = 30
"""Each has been checked with Orthanc, so this bounds the cost where nearly all are normal."""


def set_back(hits: Iterable[Hit], is_normal: Callable[[Hit], bool]) -> Iterator[Hit]:
    """Gives the good matches, then the normal studies among them, then the poor matches.

    The closest normal study keeps its place: that the mark may be nothing must not be hidden.
    """
    waiting: list[tuple[bool, int, Hit]] = []
    shown_normal = False
    for place, hit in enumerate(hits):
        normal, poor = is_normal(hit), hit.region is None
        if not shown_normal if normal else not poor:
            shown_normal |= normal
            yield hit
        else:
            heapq.heappush(waiting, (poor, place, hit))
            if len(waiting) > _MOST_WAITING:
                yield heapq.heappop(waiting)[-1]
    yield from (hit for *_, hit in sorted(waiting))
