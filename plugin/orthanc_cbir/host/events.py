"""Forwards Orthanc's events to the engine, and the engine's metrics to Orthanc."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable

import orthanc

from .engine_client import EngineClient
from .marker import Marker
from .responses import HttpError

_MOST_EVENTS = 50_000
_GATHER_SECONDS, _IDLE_SECONDS, _FLUSH_SECONDS, _TIMEOUT_SECONDS = 0.2, 1.0, 2.0, 20.0
_HUNG_AFTER = 3
"""Time-outs in a row."""


def _no_events() -> dict[str, list[str]]:
    return {"Stored": [], "Deleted": [], "DeletedStudies": []}


class EventForwarder:
    """Sends events in batches, and reports an engine that has stopped answering.

    Events may be lost: they only hasten what the change log and reconciliation would find.
    """

    def __init__(
        self,
        engine: EngineClient,
        node: dict[str, object],
        marker: Marker,
        on_hang: Callable[[], None],
    ) -> None:
        """`node` tells the engine who we are and how to reach us."""
        self.node = node
        self._marker = marker
        self._engine = engine
        self._on_hang = on_hang
        self._lock = threading.Lock()
        self._delivering = threading.Lock()
        self._events = _no_events()
        self._missed = False
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join(_TIMEOUT_SECONDS)

    def enqueue(self, kind: str, resource: str) -> None:
        with self._lock:
            if len(self._events[kind]) < _MOST_EVENTS:
                self._events[kind].append(resource)
            else:
                self._missed = True
        self._wake.set()

    def flush(self, always: bool = False) -> None:
        """Deliver now, so that a status asked for after a deletion shows it."""
        if self._delivering.acquire(timeout=_FLUSH_SECONDS):
            try:
                if always or any(self._events.values()):
                    self._deliver(_FLUSH_SECONDS)
            finally:
                self._delivering.release()

    def _run(self) -> None:
        timeouts = 0
        while not self._stopping.is_set():
            self._wake.clear()
            began = time.monotonic()
            with self._delivering:
                metrics = self._deliver(_TIMEOUT_SECONDS)
            timeouts = timeouts + 1 if time.monotonic() - began >= _TIMEOUT_SECONDS else 0
            if timeouts >= _HUNG_AFTER:
                self._on_hang()
            for name, value in (metrics or {"ready": 0}).items():
                orthanc.SetMetricsValue(f"cbir_{name}", value, orthanc.MetricsType.DEFAULT)
            self._wake.wait(_IDLE_SECONDS)
            self._stopping.wait(_GATHER_SECONDS)

    def _deliver(self, timeout: float) -> dict[str, float] | None:
        """Posts the queued events. Returns the engine's metrics, or None if that failed."""
        with self._lock:
            events, self._events = self._events, _no_events()
            missed, self._missed = self._missed, False
        state = {"Missed": missed, "Expected": self._marker.is_set}
        body = json.dumps({**self.node, **events, **state}).encode()
        with contextlib.suppress(HttpError):
            answer = self._engine.request("POST", "/events", body, {}, timeout)
            if answer.status == 200:
                metrics = dict(json.loads(answer.body))
                self._marker.update(bool(metrics.pop("Expected", self._marker.is_set)))
                return metrics
        with self._lock:  # kept for the next try, or each arrival during a start would cost a walk
            for kind, undelivered in events.items():
                waiting = undelivered + self._events[kind]
                self._events[kind] = waiting[:_MOST_EVENTS]
                self._missed |= missed or len(waiting) > _MOST_EVENTS
        return None
