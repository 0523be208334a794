"""Where each slice of a series lies, and whether it is encoded."""

import enum
import json
from itertools import takewhile
from typing import NamedTuple, Self

from cbir_core.index import Transaction
from cbir_core.pixels.geometry import plane_from
from orthanc_cbir.engine.indexing.queue import packed, unpacked
from orthanc_cbir.engine.orthanc.resources import Instance

_SLICES, _SERIES = "slices", "series of slices"
TABLES = (_SLICES, _SERIES)
_FURTHEST_MM = 1e6


class Role(enum.IntEnum):
    ENCODED = 0
    CHOSEN = 1
    """It is in the queue, to be encoded."""
    WAITING = 2
    """It is pending, and mostly not in the queue, until the chosen slice of its slab is encoded."""
    PASSED_OVER = 3
    UNDECIDED = 4
    """Only within the transaction that adds it."""


class Slice(NamedTuple):
    """It is stored as a JSON list in this order, which is part of the index's format."""

    role: int
    stack: str
    """The same for parallel slices."""
    number: int
    depth: float
    uid: str
    frame_of_reference: str = ""
    """Known only of an encoded one."""

    @classmethod
    def of(cls, stored: Instance) -> Self | None:
        """None unless the instance is one picture with a position."""
        plane = plane_from(stored.position.split("\\"), stored.orientation.split("\\"))
        if plane is None or stored.frame_count > 1:
            return None
        depth = sum(a * b for a, b in zip(plane.normal, plane.position, strict=True))
        stack = " ".join(str(round(100 * each)) for each in plane.normal)
        found = cls(Role.UNDECIDED, stack, stored.number, round(depth, 4), stored.uid)
        return found if abs(depth) < _FURTHEST_MM else None


class SliceTable:
    """Reads and writes slices within one transaction."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def series_of(self, instance: str) -> str | None:
        series = self._transaction.get(_SERIES, packed(instance))
        return unpacked(series) if series else None

    def get(self, series: str, instance: str) -> Slice | None:
        stored = self._transaction.get(_SLICES, packed(series) + packed(instance))
        return Slice(*json.loads(stored)) if stored else None

    def of_series(self, series: str) -> dict[str, Slice]:
        found = self._transaction.scan(_SLICES, prefix := packed(series))
        return {
            unpacked(key[len(prefix) :]): Slice(*json.loads(row.decode())) for key, row in found
        }

    def passed_over_beside(self, instance: str) -> list[str]:
        """On either side of a slice, the passed-over one that is halfway to the next encoded."""
        slices = self.of_series(series) if (series := self.series_of(instance)) else {}
        if instance not in slices:
            return []
        stack = [each for each, row in slices.items() if row.stack == slices[instance].stack]
        stack.sort(key=lambda each: slices[each].depth)
        at = stack.index(instance)
        runs = (
            list(takewhile(lambda each: slices[each].role == Role.PASSED_OVER, side))
            for side in (stack[:at][::-1], stack[at + 1 :])
        )
        return [run[(len(run) - 1) // 2] for run in runs if run]

    def series_after(self, series: str) -> str | None:
        start = packed(series) + b"\xff" * 21 if series else b""
        for key, _ in self._transaction.scan(_SLICES, start=start):
            return unpacked(key[: len(key) // 2])
        return None

    def put(self, series: str, instance: str, row: Slice) -> None:
        stored = json.dumps(row, separators=(",", ":")).encode()
        self._transaction.put(_SLICES, packed(series) + packed(instance), stored)
        self._transaction.put(_SERIES, packed(instance), packed(series))

    def delete(self, series: str, instance: str) -> None:
        self._transaction.delete(_SLICES, packed(series) + packed(instance))
        self._transaction.delete(_SERIES, packed(instance))
