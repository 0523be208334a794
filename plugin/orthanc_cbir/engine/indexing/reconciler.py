"""Compares the index with the whole archive, for all that events and the change log cannot tell."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.backfill import studies_by_date, turns_of
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.listener import StudyListener
from orthanc_cbir.engine.indexing.queue import Entry, Lane, State, Turn
from orthanc_cbir.engine.indexing.rules import EXCLUDED, InclusionRules
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable, StudyList
from orthanc_cbir.engine.orthanc.node import ArchiveDown

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RULES, _WALKED_AT, _WALKED_FOR = "rules", "walked at", "walked for"
_BATCH = 500
_TRIES = 3
_LEAST_BY_DATE = 1000
"""Fewer unknown instances are soon all in the queue, which orders them itself."""
_COUNT_SECONDS, _EVENT_SECONDS = 30.0, 1.5


class Reconciler:
    """Walks the archive at intervals, on request, and when the index may have missed a change."""

    def __init__(
        self,
        generation: Generation,
        archive: Archive,
        rules: InclusionRules,
        listener: StudyListener,
        hours: float,
        may_begin: Callable[[], bool],
        on_queued: Callable[[], None],
        *,
        after_clean_stop: bool = False,
    ) -> None:
        self._generation, self._archive, self._rules = generation, archive, rules
        self._listener, self._interval = listener, hours * 3600
        self._may_begin, self._on_queued = may_begin, on_queued
        self._requested, self._served = 1, 0
        self._walk_requested = 0 if after_clean_stop else 1
        """The last of the requests that no check can satisfy."""
        self._requests = threading.Condition()
        with generation.queue() as view:
            self._walked_at = min(float(view.note(_WALKED_AT) or 0), time.time())
            self._last_gap = self._walked_for = int(view.note(_WALKED_FOR) or 0)
        self._archive_size = 0
        self.loop = Loop("reconciler", self.step)

    def request(self) -> None:
        with self._requests:
            self._walk_requested = self._requested = self._requested + 1
        self.loop.wake()

    def check(self) -> None:
        """Ask for a walk only if there is a sign that the change log does not tell all."""
        with self._requests:
            self._requested += 1
        self.loop.wake()

    @property
    def owes_walk(self) -> bool:
        return self._walk_requested > self._served

    @property
    def scan_pending(self) -> bool:
        return self._served != self._requested

    def catch_up(self, seconds: float) -> bool:
        """Wait until no scan is pending. False if the time ran out."""
        with self._requests:
            return self._requests.wait_for(lambda: not self.scan_pending, seconds)

    def counts(self) -> dict[State, int]:
        """The generation's counts, with what a scan has yet to find counted as pending."""
        scan_pending = self.scan_pending  # read first: the walk queues before it says it is done
        counts = self._generation.counts()
        if scan_pending:
            counts[State.PENDING] += max(self._archive_size - sum(counts.values()), 1)
        return counts

    @property
    def unlisted(self) -> int:
        """How many instances the scan has yet to find."""
        is_scanning = self.scan_pending
        return is_scanning * max(self._archive_size - sum(self._generation.counts().values()), 0)

    def step(self) -> float:
        if not self._may_begin():
            return 0.05
        if self.scan_pending:
            requested = self._requested
            self._generation.apply_slice_step(self.loop.stopping)
            if not self.owes_walk and self._has_doubt():
                self.request()
                return 0.0
            if self.owes_walk:
                self._walk_and_note()
            with self._requests:
                self._served = requested
                self._requests.notify_all()
            return 0.0
        if time.time() - self._walked_at > self._interval:
            self._walk_and_note()  # a routine one, for which nothing counts as pending
            return 0.0
        began = time.monotonic()
        gap = self._gap()
        # Counts taken moments apart differ by chance, but not by the same amount twice.
        if gap == self._last_gap != self._walked_for:
            self._walked_for = gap  # if a walk does not close it, another would not
            self._generation.note(_WALKED_FOR, gap)
            if gap:
                self.request()
        self._last_gap = gap
        return min(max(_COUNT_SECONDS, 200 * (time.monotonic() - began)), self._interval)

    def _has_doubt(self) -> bool:
        """Whether the index is new, the rules have changed, or instances were deleted unseen."""
        with self._generation.queue() as view:
            if not self._walked_at or view.note(_RULES) != self._rules.stamp:
                return True
        if self._gap() >= min(self._walked_for, 0):
            return False
        self.loop.stopping.wait(_EVENT_SECONDS)  # the deletions may be on their way as events
        return self._gap() < min(self._walked_for, 0)

    def _walk_and_note(self) -> None:
        self._walk()
        if not self.loop.stopping.is_set():
            self._walked_at = time.time()
            self._generation.note(_WALKED_AT, self._walked_at)
            if self._walked_for and not self._gap():
                self._walked_for = self._last_gap = 0
                self._generation.note(_WALKED_FOR, 0)

    def _count_archive(self) -> int:
        self._archive_size = self._archive.instance_count()
        return self._archive_size

    def _gap(self) -> int:
        """How many more instances Orthanc holds than the queue knows."""
        return self._count_archive() - sum(self._generation.counts().values())

    def _walk(self) -> None:
        self._count_archive()
        with self._generation.queue() as view:
            rules_changed = view.note(_RULES) != self._rules.stamp
        studies = self._archive.all_studies()
        unknown: dict[str, Turn] = {}
        flushed = time.monotonic()
        first = studies_by_date(self._archive) if self.unlisted >= _LEAST_BY_DATE else ()
        for study in studies.beginning_with(first):
            began = time.monotonic()
            unknown |= self._compare_with_retries(study, rules_changed)
            if len(unknown) >= _BATCH or began - flushed > 1:
                self._queue(unknown)
                flushed = began
            # Orthanc's database is left alone at least half of the time.
            if self.loop.stopping.wait(time.monotonic() - began):
                return
        self._queue(unknown)
        for absent in self._known_studies_outside(studies):
            self._queue(self._compare_with_retries(absent, rules_changed))
        self._with_retries(self._drop_deleted_from_queue, "The queue")
        self._listener.scan_finished(studies)
        if rules_changed:
            self._generation.note(_RULES, self._rules.stamp)
        self._on_queued()

    def _queue(self, turns: dict[str, Turn]) -> None:
        self._generation.backfill(turns)
        turns.clear()
        self._on_queued()

    def _drop_deleted_from_queue(self) -> None:
        """Check the waiting instances. They have no study yet, so comparing studies misses them."""
        place, excess = b"", -self._gap()
        while excess > 0 and not self.loop.stopping.is_set():
            with self._generation.queue() as view:
                waiting = dict(islice(view.queue_after(place), _BATCH))
            if not waiting:
                return
            gone = [
                instance for instance in waiting.values() if not self._archive.instance(instance)
            ]
            self._generation.remove_if_deleted(gone)
            place, excess = max(waiting), excess - len(gone)

    def _with_retries(self, work: Callable[[], T], subject: str) -> T | None:
        """Do one part of a walk, which takes hours, so no outage or broken study may end it."""
        failures = 0
        while failures < _TRIES and not self.loop.stopping.is_set():
            try:
                return work()
            except ArchiveDown:
                self.loop.stopping.wait(1)
            with contextlib.suppress(ArchiveDown):  # if so, the subject is not to blame
                self._archive.last_change()
                failures += 1
        if failures == _TRIES:
            logger.warning("%s is not reconciled: Orthanc cannot list its instances", subject)
        return None

    def _compare_with_retries(self, study: str, rules_changed: bool) -> dict[str, Turn]:
        compare = partial(self._compare, study, rules_changed)
        return self._with_retries(compare, f"Study {study}") or {}

    def _compare(self, study: str, rules_changed: bool) -> dict[str, Turn]:
        """Drop what the study no longer holds, queue what was overwritten, and return the new."""
        if resource := self._archive.study(study):
            self._listener.study_scanned(resource)
        instances = self._archive.instances_of_study(study)
        versions = {each.id: each.version for each in instances}
        with self._generation.queue() as view:
            missing = [instance for instance in view.members(study) if instance not in versions]
            entries = {instance: view.get(instance) for instance in versions}
        self._generation.remove_if_deleted(missing)
        unknown = [instance for instance, entry in entries.items() if entry is None]
        affected = [i for i, e in entries.items() if rules_changed and e and self._affected(i, e)]
        date = resource.date if resource else ""
        turns = turns_of(self._archive, date, instances) if unknown or affected else {}
        self._generation.requeue(affected, turns)
        overwritten = [i for i, e in entries.items() if e and e.version not in ("", versions[i])]
        self._generation.enqueue_if_changed(overwritten, Lane.BACKLOG)
        return {instance: turns[instance] for instance in unknown}

    def _affected(self, instance: str, entry: Entry) -> bool:
        """Whether the changed rules may decide otherwise for this instance."""
        is_admitted = entry.state is State.INDEXED or entry.awaits_neighbour
        if not is_admitted and not self._generation.is_marking(instance):
            return entry.reason == EXCLUDED
        try:
            return not self._rules.admit(instance)
        except FileUnreadable:
            return True

    def _known_studies_outside(self, listed: StudyList) -> Iterator[str]:
        study = None
        while not self.loop.stopping.is_set():
            with self._generation.queue() as view:
                study = view.study_after(study)
            if study is None:
                return
            if study not in listed:
                yield study
