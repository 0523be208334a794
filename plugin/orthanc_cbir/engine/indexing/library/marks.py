"""What the library needs to know of findings, and how it hears of their changes."""

import threading
from collections.abc import Iterable, Sequence
from typing import Protocol
from weakref import WeakSet

from cbir_core.pixels.framing import Box


class Mark(Protocol):
    """A finding, as far as the library is concerned."""

    @property
    def id(self) -> str: ...
    @property
    def study(self) -> str: ...
    @property
    def instance(self) -> str: ...
    @property
    def frame(self) -> int: ...
    @property
    def region(self) -> Box: ...
    @property
    def labels(self) -> Sequence[str]: ...
    @property
    def source(self) -> str | None: ...


class MarkSource(Protocol):
    def of_study(self, study: str) -> Sequence[Mark]: ...

    def studies(self) -> Iterable[str]: ...


def place_of(mark: Mark) -> str:
    """Equal for two findings that mark the same part of the same frame."""
    return " ".join([mark.instance, str(mark.frame), *(f"{side:.6f}" for side in mark.region), ""])


def version_of(mark: Mark, file_version: str) -> str:
    """All that a finding's description depends on. It begins with `place_of`."""
    return place_of(mark) + file_version


class FindingListener(Protocol):
    def studies_changed(self, studies: Iterable[str]) -> None: ...


class FindingChanges:
    """Tells the library of each generation whose findings have changed."""

    def __init__(self) -> None:
        self._listeners: WeakSet[FindingListener] = WeakSet()
        self._lock = threading.Lock()

    def subscribe(self, listener: FindingListener) -> None:
        with self._lock:
            self._listeners.add(listener)

    def __call__(self, studies: Iterable[str]) -> None:
        with self._lock:
            listeners = list(self._listeners)
        changed = list(studies)
        for listener in listeners:
            listener.studies_changed(changed)
