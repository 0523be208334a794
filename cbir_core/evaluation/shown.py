"""Whether the cards of a page show their cases' lesions, and what the trivial rules would show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FIRST = 10
FINDINGS, DRAWS = 4, 4
"""So many saved findings teach, and they are drawn so many times."""


class Card(NamedTuple):
    """One case on a page."""

    lesions: Sequence[bool]
    """For each slice of its series, in order, whether it shows a lesion that counts."""
    place: int
    """Of the slice that is its picture."""
    box_on_lesion: bool = False

    @property
    def shows_lesion(self) -> bool:
        return self.lesions[self.place]


@dataclass(frozen=True)
class Shares:
    """Shares of the cards. The last two are for other pictures of the very same cases."""

    shown: float
    box: float
    middle_slice: float
    chance: float


def shares(cards: Sequence[Card], places: int) -> Shares:
    """Scores the cards that fill `places`. A place that stays empty is a miss."""
    scores = [
        (
            card.shows_lesion,
            card.shows_lesion and card.box_on_lesion,
            card.lesions[len(card.lesions) // 2],
            np.mean(card.lesions),
        )
        for card in cards
    ]
    sums = np.array(scores, float).reshape(-1, 4).sum(axis=0)
    return Shares(*(sums / max(places, len(cards), 1)).tolist())
