"""The state of every instance, and the queue of those still to encode."""

import enum
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cbir_core.index import Transaction

_ENTRIES, _QUEUE, _MEMBERS, _PROBLEMS, _NOTES = "entries", "queue", "members", "problems", "notes"
TABLES = (_ENTRIES, _QUEUE, _MEMBERS, _PROBLEMS, _NOTES)
_PASSED_OVER, _AWAITING = "passed over", "awaiting a neighbour"
_ID_BYTES = 20
_LAST_TICKET, _LAST_DAY = 2**64 - 1, 2**24 - 1
_PASS_BYTE = 7
"""Where a place in the backlog has its pass. One without a turn has 0 there."""
FIRST_PASS = 1
_STORED_FIELDS = (
    *("state", "reason", "version", "study", "number", "partition", "issuer"),
    *("first_key", "frames", "attempts", "place"),
)
"""An entry is stored as a JSON list in this order, which is part of the index's format."""


class State(enum.StrEnum):
    INDEXED = "Indexed"
    PENDING = "Pending"
    SKIPPED = "Skipped"
    FAILED = "Failed"


class Lane(enum.IntEnum):
    """The parts of the queue, in the order in which they are served."""

    ASKED_FOR = 0
    ARRIVAL = 1
    """Newest first, so that today's study does not wait behind a migration."""
    RETRY = 2
    """Each when its time comes."""
    BACKLOG = 3
    """What a walk over the archive found: first what has no `Turn`, and then the backfill."""


class Stage(enum.StrEnum):
    """The two parts of a backfill."""

    FIRST_PASS = "FirstPass"
    FILL_IN = "FillIn"


@dataclass(frozen=True)
class Turn:
    """When the backlog serves an instance: pass by pass, and within each the latest day first."""

    pass_number: int
    day: int
    """The ordinal of its study's date."""


@dataclass(frozen=True)
class StageCounts:
    done: int
    pending: int


@dataclass(frozen=True)
class Entry:
    state: State
    reason: str = ""
    version: str = ""
    """The file that this was decided on."""
    study: str = ""
    number: int = 0
    partition: str = ""
    issuer: str = ""
    first_key: int = 0
    frames: tuple[int, ...] = ()
    attempts: int = 0
    place: str = ""
    """Its key in the queue, in hexadecimal, if it is queued."""

    @property
    def keys(self) -> range:
        return range(self.first_key, self.first_key + len(self.frames))

    @property
    def is_unread(self) -> bool:
        """Whether it is queued, and nothing is known of it yet."""
        return bool(self.place) and not self.version

    @property
    def is_passed_over(self) -> bool:
        """Whether it is a thin slice for which an encoded neighbour stands."""
        return self.state is State.INDEXED and not self.frames

    @property
    def awaits_neighbour(self) -> bool:
        """Whether it will be passed over, once a queued neighbour is encoded."""
        return self.state is State.PENDING and bool(self.version) and not self.place

    @property
    def stage(self) -> Stage | None:
        """None unless it waits in a backfill."""
        place = bytes.fromhex(self.place)
        if not place or place[0] != Lane.BACKLOG or place[_PASS_BYTE] < FIRST_PASS:
            return None
        return Stage.FIRST_PASS if place[_PASS_BYTE] == FIRST_PASS else Stage.FILL_IN


class InstanceQueue:
    """Reads and writes entries within one transaction."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def get(self, instance: str) -> Entry | None:
        stored = self._transaction.get(_ENTRIES, packed(instance))
        if stored is None:
            return None
        entry = Entry(**dict(zip(_STORED_FIELDS, json.loads(stored), strict=True)))
        return replace(entry, state=State(entry.state), frames=tuple(entry.frames))

    def put(self, instance: str, entry: Entry) -> None:
        self.delete(instance)
        for table, key, value in _records(instance, entry):
            self._transaction.put(table, key, value)
        self._count(entry, 1)

    def delete(self, instance: str) -> None:
        if entry := self.get(instance):
            for table, key, _ in _records(instance, entry):
                self._transaction.delete(table, key)
            self._count(entry, -1)

    def enqueue(self, instance: str, entry: Entry, lane: Lane | Turn, delay: float = 0) -> None:
        """A turn is a place in the backlog."""
        ticket = self._add("ticket", 1)
        if isinstance(lane, Turn):
            turn = bytes([lane.pass_number]) + (_LAST_DAY - lane.day).to_bytes(3)
            place = bytes([Lane.BACKLOG]) + bytes(6) + turn + ticket.to_bytes(6)
            self.put(instance, entry := replace(entry, place=place.hex()))
            self._add(f"{entry.stage} in all", 1)
            return
        order = _LAST_TICKET - ticket if lane is Lane.ARRIVAL else ticket
        due = _now() + round(1000 * delay) if lane is Lane.RETRY else 0
        place = bytes([lane]) + due.to_bytes(6) + order.to_bytes(8)
        self.put(instance, replace(entry, place=place.hex()))

    def due(self, last_lane: Lane) -> Iterator[str]:
        now = _now()
        for lane in list(Lane)[: last_lane + 1]:
            for place, instance in self._transaction.scan(_QUEUE, bytes([lane])):
                if int.from_bytes(place[1:7]) > now:
                    break
                yield unpacked(instance)

    def queue_after(self, place: bytes) -> Iterator[tuple[bytes, str]]:
        for key, instance in self._transaction.scan(_QUEUE, start=place + b"\0"):
            yield key, unpacked(instance)

    def count(self, state: State) -> int:
        return int(self.note(state) or 0)

    def passed_over(self) -> int:
        return int(self.note(_PASSED_OVER) or 0)

    def awaiting_neighbour(self) -> int:
        return int(self.note(_AWAITING) or 0)

    def stage_counts(self, stage: Stage) -> StageCounts:
        """Over all backfills of this index."""
        pending = int(self.note(stage) or 0)
        return StageCounts(int(self.note(f"{stage} in all") or 0) - pending, pending)

    def queued(self) -> int:
        return self._transaction.count(_QUEUE)

    def sample(self) -> Iterator[str]:
        """All instances, in the order of their hashes, so that any beginning is a fair sample."""
        for key, _ in self._transaction.scan(_ENTRIES):
            yield unpacked(key)

    def problems(self, state: State) -> Iterator[str]:
        for key, _ in self._transaction.scan(_PROBLEMS, state[0].encode()):
            yield unpacked(key[1:])

    def members(self, study: str) -> list[str]:
        found = self._transaction.scan(_MEMBERS, packed(study))
        return [unpacked(key[_ID_BYTES:]) for key, _ in found]

    def study_after(self, study: str | None) -> str | None:
        start = packed(study) + b"\xff" * (_ID_BYTES + 1) if study else b""
        for key, _ in self._transaction.scan(_MEMBERS, start=start):
            return unpacked(key[:_ID_BYTES])
        return None

    def note(self, name: str) -> str | None:
        stored = self._transaction.get(_NOTES, name.encode())
        return None if stored is None else stored.decode()

    def set_note(self, name: str, value: object) -> None:
        self._transaction.put(_NOTES, name.encode(), str(value).encode())

    def _count(self, entry: Entry, amount: int) -> None:
        self._add(entry.state, amount)
        if stage := entry.stage:
            self._add(stage, amount)
        if entry.is_passed_over or entry.awaits_neighbour:
            self._add(_PASSED_OVER if entry.is_passed_over else _AWAITING, amount)

    def _add(self, name: str, amount: int) -> int:
        total = int(self.note(name) or 0) + amount
        self.set_note(name, total)
        return total


def _records(instance: str, entry: Entry) -> Iterator[tuple[str, bytes, bytes]]:
    key = packed(instance)
    values = [getattr(entry, name) for name in _STORED_FIELDS]
    yield _ENTRIES, key, json.dumps(values, separators=(",", ":")).encode()
    if entry.place:
        yield _QUEUE, bytes.fromhex(entry.place), key
    if entry.study:
        yield _MEMBERS, packed(entry.study) + key, b""
    if entry.state in (State.SKIPPED, State.FAILED):
        yield _PROBLEMS, entry.state[0].encode() + key, b""


def packed(identifier: str) -> bytes:
    """An Orthanc identifier, which is a SHA-1 in five groups of hexadecimal digits, as bytes."""
    return bytes.fromhex(identifier.replace("-", ""))


def unpacked(packed: bytes) -> str:
    return packed.hex("-", 4)


def _now() -> int:
    return round(1000 * time.time())
