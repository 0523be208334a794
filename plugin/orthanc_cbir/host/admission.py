"""Bounds on how many of Orthanc's HTTP threads our routes can hold."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .responses import HttpError

DEFAULT_HTTP_THREADS = 50
_LONGEST_WAIT_SECONDS = 15


class ConcurrencyLimiter:
    """Lets a few requests run and a few wait.

    The rest are refused at once, since waiting holds a thread too.
    """

    def __init__(self, running: int, waiting: int, http_threads: int) -> None:
        share = min(http_threads / DEFAULT_HTTP_THREADS, 1)
        running = max(int(running * share), 1)
        self._running = threading.Semaphore(running)
        self._inside = threading.Semaphore(running + int(waiting * share))

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Waits for a turn to run, and holds it for the block. Raises 503 if there is none."""
        with _holding(self._inside, 0), _holding(self._running, _LONGEST_WAIT_SECONDS):
            yield


@contextmanager
def _holding(places: threading.Semaphore, seconds: float) -> Iterator[None]:
    if not places.acquire(timeout=seconds):
        raise HttpError(503, "Busy", "Too many requests are under way. Try again in a moment.")
    try:
        yield
    finally:
        places.release()
