"""The resources that other threads have asked a background thread to look at again."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

_LONGEST_RETRY_SECONDS = 60.0


class Inbox:
    """Hands out what has changed, oldest first. What a scan found, or what failed, waits behind."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake, self.lock = wake, threading.Condition()
        self._changed: dict[str, float] = {}
        """Each with the time since when it waits, as in `_taken`."""
        self._taken: dict[str, float] = {}
        self._scanned: deque[str] = deque()
        self._failed: dict[str, tuple[float, float]] = {}
        """Each with the time of its next try, and the pause before that."""

    def __len__(self) -> int:
        with self.lock:
            return len(self._changed) + len(self._taken) + len(self._scanned) + len(self._failed)

    def __iter__(self) -> Iterator[str]:
        with self.lock:
            return iter([*self._taken, *self._changed, *self._scanned, *self._failed])

    @property
    def backlog(self) -> int:
        """How many of those that a scan found have yet to be handed out."""
        return len(self._scanned)

    @property
    def failed(self) -> int:
        return len(self._failed)

    def is_taken(self, item: str) -> bool:
        return item in self._taken

    def add(self, items: Iterable[str]) -> None:
        with self.lock:
            for item in items:
                self._changed.setdefault(item, time.monotonic())
        self._wake()

    def add_scanned(self, items: Iterable[str]) -> None:
        with self.lock:
            self._scanned.extend(items)
        self._wake()

    @contextmanager
    def taking(self, most: int) -> Iterator[tuple[list[str], list[str]]]:
        """Hand out some, and a list for those that fail. If the block raises, all come again."""
        now, failures = time.monotonic(), list[str]()
        with self.lock:
            for item in list(islice(self._changed, max(most - len(self._taken), 0))):
                self._taken.setdefault(item, self._changed.pop(item))
            due = (item for item, (at, _) in self._failed.items() if at <= now)
            for item in islice(due, max(most - len(self._taken), 0)):
                self._taken.setdefault(item, now)
            for _ in range(min(self.backlog, most // 5 if len(self._taken) <= most else 0)):
                self._taken.setdefault(self._scanned.popleft(), now)
        yield list(self._taken), failures
        with self.lock:
            for item in self._taken:
                _, pause = self._failed.pop(item, (0.0, 0.5))
                if item in failures:
                    pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
                    self._failed[item] = time.monotonic() + pause, pause
            self._taken = {}
            self.lock.notify_all()

    def catch_up(self, until: float, *, and_backlog: bool = False) -> bool:
        """Wait until all that was added so far has been looked at. False if `until` came first."""
        now = time.monotonic()

        def is_done() -> bool:
            since = [next(iter(self._changed.values()), now), *self._taken.values()]
            return min(since) >= now and not (and_backlog and (self._scanned or self._taken))

        with self.lock:
            return self.lock.wait_for(is_done, until - now)
