"""Threads that keep at their job through any failure."""

import logging
import threading
import time
from collections.abc import Callable

from orthanc_cbir.engine.errors import explain

logger = logging.getLogger(__name__)

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 15.0


class Loop:
    """Calls `step` again after the seconds that it returns, or sooner when woken.

    After a failure it backs off, and holds the cause in `problem` until a step succeeds.
    """

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self.problem: str | None = None
        self.stopping = threading.Event()
        self._step = step
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, interrupt: Callable[[], None] = lambda: None) -> None:
        self.stopping.set()
        while self._thread.is_alive():
            self._wake.set()
            interrupt()
            self._thread.join(0.1)

    def _run(self) -> None:
        delay, logged = _FIRST_DELAY, None
        while not self.stopping.is_set():
            self._wake.clear()
            try:
                pause = self._step()
            except Exception as error:
                self.problem = explain(error)
                if (self.problem, minute := time.monotonic() // 60) != logged:
                    logged = self.problem, minute
                    if not self.stopping.is_set():
                        logger.warning("The %s will try again: %s", self._thread.name, self.problem)
                self.stopping.wait(delay)
                delay = min(2 * delay, _LONGEST_DELAY)
            else:
                self.problem, delay = None, _FIRST_DELAY
                self._wake.wait(pause)
