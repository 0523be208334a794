"""One card for hits that show the same pixels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from cbir_core.index import Index
from cbir_core.search.query import Hit, Level

AHEAD = 2
"""Cards held back in case a better copy follows. Copies score alike, so they come together."""
_NEARBY = 16


@dataclass(frozen=True)
class Copies:
    """Works on hits that the caller's filter took, so no copy is lost to a forbidden one."""

    index: Index
    level: Level
    is_diagnosed: Callable[[Hit], bool]

    def folded(self, hits: Iterable[Hit], ahead: int = AHEAD) -> Iterator[Hit]:
        """Each at the place of its first copy, shown by a diagnosed one, or the oldest."""
        cards: list[Hit] = []
        places: dict[bytes, int] = {}
        given = 0
        for hit in hits:
            place = places[hit.digest] if hit.digest in places else self._place(hit, cards)
            places[hit.digest] = place
            if place == len(cards):
                cards.append(hit)
            elif place >= given and self._worth(hit) > self._worth(cards[place]):
                cards[place] = replace(hit, score=cards[place].score)
            if len(cards) - given > ahead:
                yield cards[given]
                given += 1
        yield from cards[given:]

    def _place(self, hit: Hit, cards: list[Hit]) -> int:
        """That of a copy of its study which matched by another slice, or else the next."""
        if self.level is Level.STUDY:
            holds = self.index.holds_copy
            for place in range(max(len(cards) - _NEARBY, 0), len(cards)):
                if holds(cards[place].case, hit.digest) and holds(hit.case, cards[place].digest):
                    return place
        return len(cards)

    def _worth(self, hit: Hit) -> tuple[bool, int]:
        return self.is_diagnosed(hit), -hit.key
