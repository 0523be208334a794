"""What the index and the search need from a way of making and comparing codes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from cbir_core.arrays import Arrays, Codes, Features, Floats, Positions


@dataclass(frozen=True)
class Probe:
    """Some queries, ready to be scanned against a table's codes."""

    columns: tuple[str, ...]
    """Those that it reads."""
    queries: int
    nearest: Callable[[Arrays, int], Positions]
    """(columns, k) -> (queries, k) rows, nearest first; k is at most the number of rows."""


class Codec(Protocol):
    """Turns a method's features into codes, and compares them. Fitted to one partition."""

    @property
    def code_bytes(self) -> dict[str, int]:
        """The size of each column of codes."""

    def encode(self, features: Features) -> dict[str, Codes]: ...

    def probes(self, queries: Features) -> list[Probe]: ...

    def similarity(self, queries: Features, candidates: Features) -> Floats:
        """(queries, candidates), at most 1, and 1 for an identical picture."""

    def arrays(self) -> Arrays:
        """Everything fitted, from which the method can make this codec again."""
