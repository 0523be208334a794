"""Compares the index with the whole archive, for all that events and the change log cannot tell."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from orthanc_cbir.engine.archive import Archive, FileUnreadable, is_listed
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.ledger import Entry, Lane, State
from orthanc_cbir.engine.node import ArchiveDown
from orthanc_cbir.engine.rules import EXCLUDED, Rules

logger = logging.getLogger(__name__)

_RULES = "rules"
_BATCH = 500
_TRIES = 3
_COUNT_SECONDS = 30.0


class Reconciler:
    """Walks at every start, on request, at intervals, and when the two counts differ."""

    def __init__(
        self,
        generation: Generation,
        archive: Archive,
        rules: Rules,
        hours: float,
        may_begin: Callable[[], bool],
        on_queued: Callable[[], None],
    ) -> None:
        self._generation, self._archive, self._rules = generation, archive, rules
        self._interval = hours * 3600
        self._may_begin, self._on_queued = may_begin, on_queued
        self._requested, self._served = 1, 0
        self._walked_at = time.monotonic()
        self.archive_size = 0
        self._last_gap = self._walked_for = 0
        self.loop = Loop("reconciler", self._step)

    def request(self) -> None:
        self._requested += 1
        self.loop.wake()

    @property
    def in_doubt(self) -> bool:
        return self._served != self._requested

    def _step(self) -> float:
        if not self._may_begin():
            return 0.05
        if self.in_doubt or time.monotonic() - self._walked_at > self._interval:
            requested = self._requested
            self._walk()
            self._served, self._walked_at = requested, time.monotonic()
            return 0.0
        began = time.monotonic()
        gap = self._gap()
        # Counts taken moments apart differ by chance, but not by the same amount twice.
        if gap == self._last_gap != self._walked_for:
            self._walked_for = gap  # if a walk does not close it, another would not
            if gap:
                self.request()
        self._last_gap = gap
        return min(max(_COUNT_SECONDS, 200 * (time.monotonic() - began)), self._interval)

    def _count_archive(self) -> int:
        self.archive_size = int(self._archive.get("/statistics")["CountInstances"])
        return self.archive_size

    def _gap(self) -> int:
        """How many more instances Orthanc holds than the ledger."""
        return self._count_archive() - sum(self._generation.counts().values())

    def _walk(self) -> None:
        self._count_archive()
        with self._generation.ledger() as view:
            rules_changed = view.note(_RULES) != self._rules.stamp
        studies = self._archive.studies()
        unknown: list[str] = []
        flushed = time.monotonic()
        for study in studies[::-1]:
            began = time.monotonic()
            unknown += self._compare_patiently(study.decode(), rules_changed)
            if len(unknown) >= _BATCH or began - flushed > 1:
                self._queue(unknown)
                flushed = began
            # Orthanc's database is left alone at least half of the time.
            if self.loop.stopping.wait(time.monotonic() - began):
                return
        self._queue(unknown)
        for absent in self._known_studies_outside(np.sort(studies)):
            self._generation.notice(self._compare(absent, rules_changed), Lane.BACKLOG)
        self._drop_deleted_from_queue()
        if rules_changed:
            self._generation.note(_RULES, self._rules.stamp)
        self._on_queued()

    def _queue(self, instances: list[str]) -> None:
        self._generation.notice(instances, Lane.BACKLOG)
        instances.clear()
        self._on_queued()

    def _drop_deleted_from_queue(self) -> None:
        """An instance that waits has no study yet, so comparing studies does not find it."""
        place, excess = b"", -self._gap()
        while excess > 0 and not self.loop.stopping.is_set():
            with self._generation.ledger() as view:
                waiting = dict(islice(view.queue_after(place), _BATCH))
            if not waiting:
                return
            gone = [instance for instance in waiting.values() if not self._archive.stored(instance)]
            self._generation.notice_deleted(gone)
            place, excess = max(waiting), excess - len(gone)

    def _compare_patiently(self, study: str, rules_changed: bool) -> list[str]:
        """A walk can take hours, and neither an outage nor one broken study may end it."""
        failures = 0
        while failures < _TRIES and not self.loop.stopping.is_set():
            try:
                return self._compare(study, rules_changed)
            except ArchiveDown:
                self.loop.stopping.wait(1)
            with contextlib.suppress(ArchiveDown):  # if so, the study is not to blame
                self._archive.get("/changes?last")
                failures += 1
        if failures == _TRIES:
            logger.warning("Study %s is not reconciled: Orthanc cannot list its instances", study)
        return []

    def _compare(self, study: str, rules_changed: bool) -> list[str]:
        """Drop what the study no longer holds, and return what is new or overwritten in it."""
        listed = self._archive.get(f"/studies/{study}/instances") or []
        versions = {resource["ID"]: resource["FileUuid"] for resource in listed}
        with self._generation.ledger() as view:
            missing = [instance for instance in view.members(study) if instance not in versions]
            entries = {instance: view.get(instance) for instance in versions}
        self._generation.notice_deleted(missing)
        if rules_changed:
            self._generation.requeue([i for i, e in entries.items() if e and self._affected(i, e)])
        return [i for i, e in entries.items() if e is None or e.version not in ("", versions[i])]

    def _affected(self, instance: str, entry: Entry) -> bool:
        """By a change of rules."""
        if entry.state is not State.INDEXED:
            return entry.reason == EXCLUDED
        try:
            return not self._rules.admit(instance)
        except FileUnreadable:
            return True

    def _known_studies_outside(self, listed: NDArray[np.bytes_]) -> Iterator[str]:
        study = None
        while not self.loop.stopping.is_set():
            with self._generation.ledger() as view:
                study = view.study_after(study)
            if study is None:
                return
            if not is_listed(listed, study):
                yield study
