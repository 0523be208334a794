"""Decides how much indexing may be under way."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orthanc_cbir.engine.indexing.queue import Lane

_FEW_PROCESSORS, _TRICKLE_SECONDS = 4, 0.25


class PauseSwitch:
    """The administrator's pause. It is a file, so that it outlasts a restart."""

    def __init__(self, file: Path) -> None:
        self._file, self._paused = file, file.exists()

    def is_on(self) -> bool:
        return self._paused

    def set(self, paused: bool) -> None:
        if paused:
            self._file.touch()
        else:
            self._file.unlink(missing_ok=True)
        self._paused = paused


@dataclass
class Throttle:
    paused: Callable[[], bool]
    last_lane: Callable[[], Lane | None]
    """The last part of the queue to serve, or None to serve none."""
    capacity: Callable[[], int]
    """How many instances keep the encoder busy, or 0 while it is not ready."""
    is_burst: Callable[[], bool]
    _trickled_at: float = 0.0

    def target_concurrency(self) -> int:
        """How many instances should be under way now: 0 to begin none."""
        capacity = 0 if self.paused() else self.capacity()
        # Even at the lowest priority the network slows Orthanc, if they share a core and its cache.
        if capacity and self.is_burst() and len(os.sched_getaffinity(0)) <= _FEW_PROCESSORS:
            if (now := time.monotonic()) - self._trickled_at < _TRICKLE_SECONDS:
                return 0
            self._trickled_at = now
            return 1
        return capacity
