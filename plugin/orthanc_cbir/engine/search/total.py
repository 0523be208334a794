"""Counts the cases of a search without an example, by reading on where its page ends."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from cbir_core.search import SearchResult

_SECONDS_FOR_EACH = 0.01
"""Bounds the wait of a caller who may read few of the cases that fit."""


@dataclass(frozen=True)
class Total:
    at_least: int
    is_exact: bool


class CaseCounter:
    """Each case that it counts has passed the search's hit filter, as a result would."""

    def __init__(self, up_to: int) -> None:
        self._up_to, self._deadline = up_to, math.inf

    def is_out_of_time(self) -> bool:
        """Whether the search should give up, which is never before counting has begun."""
        return time.monotonic() > self._deadline

    def count(
        self, result: SearchResult, wanted: int, is_budget_spent: Callable[[], bool]
    ) -> Total:
        """`wanted` is how many hits the search was asked for."""
        found = len(result.hits)
        if found < wanted or found > self._up_to or result.by_looks is None:
            return Total(found, found < wanted and result.complete)
        self._deadline = time.monotonic() + _SECONDS_FOR_EACH * self._up_to
        found = sum(1 for _ in islice(result.by_looks, self._up_to + 1))
        gave_up = self.is_out_of_time() or is_budget_spent()
        return Total(found, found <= self._up_to and not gave_up)
