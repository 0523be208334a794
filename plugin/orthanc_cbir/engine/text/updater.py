"""Keeps the text index equal to the archive and the records."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import OperationalError, explain
from orthanc_cbir.engine.inbox import Inbox
from orthanc_cbir.engine.orthanc.client import StudyList
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.labels import labels_by_study
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.access import Records
from orthanc_cbir.engine.records.case import own_labels
from orthanc_cbir.engine.text.documents import document_of, stamp_of
from orthanc_cbir.engine.text.index import StudyDocument, TextIndex

logger = logging.getLogger(__name__)

_AT_A_TIME, _FETCHED, _DELETIONS_AT_A_TIME = 150, 50, 10_000
_LABEL_SECONDS = 3.0


class TextIndexUpdater:
    """The text index's only writer. It has each study's records followed before it reads them."""

    def __init__(
        self, index: TextIndex, records: Records, request_scan: Callable[[], None]
    ) -> None:
        self.index, self._records, self._request_scan = index, records, request_scan
        self._directory, self._archive = records.directory, records.directory.archive
        self._labels_due, self._scan_ended = 0.0, False
        self._fetcher = ThreadPoolExecutor(1, "study fetcher")
        self.loop = Loop("text index updater", self.step)
        self._studies, self._deleted = Inbox(self.loop.wake), Inbox(self.loop.wake)

    @property
    def backlog(self) -> int:
        """How many of the studies that a scan found have yet to be read."""
        return self._studies.backlog

    @property
    def pending(self) -> int:
        return bool(self._deleted) + len(self._studies)

    @property
    def problem(self) -> str | None:
        if self.loop.problem or not (failed := self._studies.failed):
            return self.loop.problem
        return f"Orthanc fails to give some studies ({failed:,}), so their words are not found yet"

    def studies_changed(self, studies: Iterable[str]) -> None:
        self._studies.add(studies)

    def instances_deleted(self, instances: Iterable[str]) -> None:
        """Note deletions. Any may be of a report, which the image index need never have seen."""
        self._deleted.add(instances)

    def study_scanned(self, study: Study) -> None:
        self._directory.note(study)
        entry = self.index.get(study.id)
        if not (
            entry and entry.stamp and entry.stamp == stamp_of(study, self._records, self.index)
        ):
            self._studies.add_scanned([study.id])

    def scan_finished(self, listed: StudyList) -> None:
        self.studies_changed([study for study in self.index.studies() if study not in listed])
        self._scan_ended = True

    def catch_up(self, seconds: float, *, and_backlog: bool = False) -> bool:
        """Wait until all that has changed so far can be found. False if the time ran out."""
        until = time.monotonic() + seconds
        return self._deleted.catch_up(until) and self._studies.catch_up(
            until, and_backlog=and_backlog
        )

    @contextmanager
    def stopped(self) -> Iterator[tuple[list[str], list[str]]]:
        """Stop, and give the unread studies and deletions. None can be added meanwhile."""
        self.loop.stop()
        with self._studies.lock, self._deleted.lock:
            yield list(self._studies), list(self._deleted)

    def step(self) -> float:
        if self.index.lost:
            self.index.reset()
            self._scan_ended = False
            self._request_scan()
        if self._records.label_prefix is not None and time.monotonic() > self._labels_due:
            self._poll_labels()
        with self._deleted.taking(_DELETIONS_AT_A_TIME) as (deleted, _):
            self._archive.nodes.uids.forget(deleted)
            for instance in deleted:
                marked = self._records.store.studies_with_findings(instance)
                self.studies_changed([*self.index.quoting(instance), *marked])
        with self._studies.taking(_AT_A_TIME) as (studies, failed):
            if studies:
                self._update(studies, failed)
        if self._scan_ended and not self.backlog:
            self._scan_ended = False
            self.index.set_filled()
        if studies or deleted:
            return 0.0
        began = time.monotonic()  # Orthanc's storage is left alone half of the time
        return time.monotonic() - began if self._records.successors.take_fingerprints() else 1.0

    def _update(self, identifiers: list[str], failed: list[str]) -> None:
        studies, documents = self._directory.view(), {}
        parts = [identifiers[at : at + _FETCHED] for at in range(0, len(identifiers), _FETCHED)]
        # Orthanc answers for the next part while this one is read.
        fetching = [self._fetcher.submit(studies.fetch, each, with_series=True) for each in parts]
        with self._records.store.file.synced_once():
            for at, study in enumerate(identifiers):
                fetching[at // _FETCHED].result()
                try:
                    documents[study] = self._read(study, studies)
                except ArchiveDown:
                    self._archive.require_up()
                    failed.append(study)
        with self.index.transaction():
            for study, document in documents.items():
                self.index.put(study, document)

    def _read(self, identifier: str, studies: Studies) -> StudyDocument | None:
        try:
            if study := studies.study(identifier):
                self._directory.note(study)
            else:
                self._directory.forget(identifier)
            self._records.follower.follow_study(identifier, studies)
            return document_of(study, studies, self._records, self.index) if study else None
        except OperationalError:
            raise
        except Exception as error:  # one odd study must not hold up all the others
            logger.error("Study %s cannot be found by text: %s", identifier, explain(error))
            return None

    def _poll_labels(self) -> None:
        """Ask for Orthanc's labels, which have no event. Where that is slow, ask less often."""
        began, prefix = time.monotonic(), self._records.label_prefix
        listed = labels_by_study(self._archive, lambda label: bool(own_labels([label], prefix)))
        now = {study: own_labels(labels, prefix) for study, labels in listed.items()}
        known = self.index.orthanc_labels()
        self.studies_changed([s for s in now | known if now.get(s) != known.get(s)])
        self._labels_due = began + max(_LABEL_SECONDS, 50 * (time.monotonic() - began))
