"""Bounds on how many of Orthanc's HTTP threads our routes can hold."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .responses import HttpError

DEFAULT_HTTP_THREADS = 50
_LONGEST_WAIT_SECONDS = 15
_PATIENCE_SECONDS, _RECENT_SECONDS = 0.3, 5.0
_PROBE_SECONDS, _QUICK_PROBE_SECONDS = 1.3, 0.1
"""The first outlasts an idle connection, which holds its thread for a second."""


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


class ThreadProbe:
    """Finds out whether Orthanc has an HTTP thread left for the engine's requests.

    Without one, a request of ours would hold the last thread while it waits for another.
    """

    def __init__(self, port: int) -> None:
        self._port = port
        self._full_at: float | None = None

    def require_thread(self) -> None:
        if self._is_full(_QUICK_PROBE_SECONDS if self._was_full else _PROBE_SECONDS):
            raise _no_thread()

    @contextmanager
    def watching(self, give_up: Callable[[], None]) -> Iterator[None]:
        """Calls `give_up` if the block is slow while no thread is left, and then raises 503."""
        if self._was_full:
            self.require_thread()
        done, gave_up = threading.Event(), threading.Event()

        def watch() -> None:
            while not done.wait(_PATIENCE_SECONDS):
                if self._is_full(_PROBE_SECONDS) and not done.is_set():
                    gave_up.set()
                    give_up()
                    return

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        except Exception:
            if gave_up.is_set():
                raise _no_thread() from None
            raise
        finally:
            done.set()
            watcher.join()

    @property
    def _was_full(self) -> bool:
        full_at = self._full_at
        return full_at is not None and time.monotonic() - full_at < _RECENT_SECONDS

    def _is_full(self, seconds: float) -> bool:
        """Connects and sends nothing. Orthanc closes such a connection once a thread takes it."""
        try:
            with socket.create_connection(("127.0.0.1", self._port), seconds) as probe:
                probe.shutdown(socket.SHUT_WR)
                probe.recv(1)
        except (TimeoutError, socket.timeout):  # two classes before Python 3.10
            if seconds == _PROBE_SECONDS:
                self._full_at = time.monotonic()
            return True
        except OSError:
            pass
        self._full_at = None
        return False


def _no_thread() -> HttpError:
    return HttpError(
        503,
        "Busy",
        "All of Orthanc's HTTP threads are taken. Try again in a moment, and if this keeps "
        "happening, have its HttpThreadsCount raised.",
    )


@contextmanager
def _holding(places: threading.Semaphore, seconds: float) -> Iterator[None]:
    if not places.acquire(timeout=seconds):
        raise HttpError(503, "Busy", "Too many requests are under way. Try again in a moment.")
    try:
        yield
    finally:
        places.release()
