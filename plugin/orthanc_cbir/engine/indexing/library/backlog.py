"""The findings that a library should hold, and those of them that it does not hold yet."""

import math
import threading
import time
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from cbir_core.text.words import fold
from orthanc_cbir.engine.indexing.library.marks import Mark
from orthanc_cbir.engine.indexing.outcomes import RetryableFailure
from orthanc_cbir.engine.indexing.queue import State

_TRIES = 3
_LONGEST_RETRY_SECONDS = 3600
_PER_FETCH = 16


@dataclass(eq=False)
class Task:
    """A finding that is to be described, or that could not be."""

    mark: Mark
    state: State = State.PENDING
    reason: str = ""
    version: str = ""
    """What it failed on."""
    attempts: int = 0
    due: float = 0.0

    def give_up(self, state: State, reason: str) -> None:
        self.state, self.reason, self.due = state, reason, math.inf

    def retry_later(self, failure: RetryableFailure) -> None:
        self.attempts += 1
        self.give_up(State.FAILED if self.attempts >= _TRIES else State.PENDING, failure.reason)
        if self.state is State.PENDING or not failure.may_crash_again:
            delay = min(2.0 ** min(self.attempts - 1, 16), _LONGEST_RETRY_SECONDS)
            self.due = time.monotonic() + delay


@dataclass(frozen=True, slots=True)
class Known:
    """What searches and learning ask of a finding."""

    study: str
    labels: frozenset[str]
    """Folded."""
    has_source: bool


class Backlog:
    """Lives in memory alone: a start compares the library with the findings. Has one writer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[str, Known] = {}
        self._of_study: dict[str, list[str]] = {}
        self._tasks: dict[str, Task] = {}

    def __contains__(self, study: str) -> bool:
        return study in self._of_study

    def studies(self) -> list[str]:
        with self._lock:
            return list(self._of_study)

    def known(self) -> dict[str, Known]:
        with self._lock:
            return self._known.copy()

    def annotated(self) -> set[str]:
        """The studies that have a finding which was read from an annotation."""
        with self._lock:
            return {each.study for each in self._known.values() if each.has_source}

    def task(self, finding: str) -> Task | None:
        return self._tasks.get(finding)

    def problems(self, state: State) -> list[Task]:
        with self._lock:
            return [task for task in self._tasks.values() if task.state is state]

    def counts(self) -> Counter[State]:
        with self._lock:
            return Counter(task.state for task in self._tasks.values())

    def replace_study(self, study: str, marks: Sequence[Mark], tasks: Sequence[Task]) -> None:
        """Make `marks` the study's findings, and `tasks` what is to be done about them."""
        with self._lock:
            for finding in self._of_study.pop(study, []):
                # It may have moved to a study that was compared first.
                if (known := self._known.get(finding)) and known.study == study:
                    del self._known[finding]
                    self._tasks.pop(finding, None)
            for mark in marks:
                labels = frozenset(map(fold, mark.labels))
                self._known[mark.id] = Known(study, labels, mark.source is not None)
                self._of_study.setdefault(study, []).append(mark.id)
                self._tasks.pop(mark.id, None)
            for task in sorted(tasks, key=lambda task: task.mark.instance):
                self._tasks[task.mark.id] = task

    def due(self, most: int, busy: Container[str]) -> list[list[Task]]:
        """Up to `most` groups, each of one instance.

        The newest come first, so that a finding just saved does not wait behind an import.
        """
        now = time.monotonic()
        with self._lock:
            tasks = reversed(self._tasks.values())
            due = (task for task in tasks if task.due <= now and task.mark.id not in busy)
            groups = groupby(due, key=lambda task: task.mark.instance)
            return [list(islice(group, _PER_FETCH)) for _, group in islice(groups, most)]

    def finish(self, task: Task) -> None:
        with self._lock:
            if self._tasks.get(task.mark.id) is task:
                del self._tasks[task.mark.id]

    def retry_failed(self) -> None:
        with self._lock:
            for task in self._tasks.values():
                if task.state is State.FAILED:
                    task.state, task.attempts, task.due = State.PENDING, 0, 0.0
