"""Keeps the text index equal to the archive and the diagnoses."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.cases.diagnoses import Diagnoses
from orthanc_cbir.engine.cases.directory import StudyDirectory
from orthanc_cbir.engine.cases.documents import StudyReader
from orthanc_cbir.engine.cases.finding_moves import FindingMoves
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.text_index import StudyDocument, TextIndex
from orthanc_cbir.engine.errors import OperationalError, explain
from orthanc_cbir.engine.orthanc.client import Archive, StudyList
from orthanc_cbir.engine.orthanc.labels import labels_by_study
from orthanc_cbir.engine.orthanc.resources import Study

logger = logging.getLogger(__name__)

_AT_A_TIME = 50
_LABEL_SECONDS = 3.0
_MOST_DELETIONS = 200_000


class TextIndexUpdater:
    """The text index's only writer. Other threads name the studies that it should read again."""

    def __init__(
        self,
        index: TextIndex,
        archive: Archive,
        reader: StudyReader,
        diagnoses: Diagnoses,
        moves: Moves,
        finding_moves: FindingMoves,
        directory: StudyDirectory,
        request_scan: Callable[[], None],
    ) -> None:
        self.index, self._archive, self._reader = index, archive, reader
        self._diagnoses, self._moves, self._request_scan = diagnoses, moves, request_scan
        self._finding_moves, self._directory = finding_moves, directory
        self._inbox = threading.Condition()
        self._changed: dict[str, float] = {}
        """Each study with the time since when it waits, oldest first."""
        self._reading: dict[str, float] = {}
        self._outdated: deque[str] = deque()
        """Found by a scan. They wait behind the changed ones."""
        self._deleted: deque[str] = deque(maxlen=_MOST_DELETIONS)
        self._labels_due = 0.0
        self._scan_ended = False
        self.loop = Loop("text index updater", self.step)

    @property
    def backlog(self) -> int:
        """How many of the studies that a scan found have yet to be read."""
        return len(self._outdated)

    @property
    def pending(self) -> int:
        with self._inbox:
            return len(self._changed) + len(self._reading) + self.backlog + bool(self._deleted)

    def studies_changed(self, studies: Iterable[str]) -> None:
        with self._inbox:
            for study in studies:
                self._changed.setdefault(study, time.monotonic())
        self.loop.wake()

    def instances_deleted(self, instances: Iterable[str]) -> None:
        """Note deletions. Any may be of a report, which the image index need never have seen."""
        self._deleted.extend(instances)
        self.loop.wake()

    def study_scanned(self, study: Study) -> None:
        self._directory.note(study)
        document = self.index.get(study.id)
        if not (document and document.stamp and document.stamp == self._reader.stamp(study)):
            self._outdated.append(study.id)
            self.loop.wake()

    def scan_finished(self, listed: StudyList) -> None:
        self.studies_changed([study for study in self.index.studies() if study not in listed])
        self._scan_ended = True

    def catch_up(self, seconds: float, *, and_backlog: bool = False) -> bool:
        """Wait until all that has changed so far can be found. False if the time ran out."""
        now = time.monotonic()

        def is_done() -> bool:
            since = (next(iter(each.values()), now) for each in (self._reading, self._changed))
            return min(since) >= now and not (self._deleted or (and_backlog and self._outdated))

        with self._inbox:
            return self._inbox.wait_for(is_done, seconds)

    @contextmanager
    def stopped(self) -> Iterator[tuple[list[str], list[str]]]:
        """Stop, and give the unread studies and deletions. None can be added meanwhile."""
        self.loop.stop()
        with self._inbox:
            yield [*self._reading, *self._changed, *self._outdated], list(self._deleted)

    def step(self) -> float:
        if self.index.lost:
            self.index.reset()
            self._scan_ended = False
            self._request_scan()
        if self._diagnoses.label_prefix is not None and time.monotonic() > self._labels_due:
            self._poll_labels()
        while self._deleted:
            self.studies_changed(self.index.quoting(self._deleted[0]))
            self.studies_changed(self._finding_moves.studies_on(self._deleted[0]))
            self._deleted.popleft()
        with self._inbox:
            # After a failure, the same ones are still here to be read.
            for study in list(islice(self._changed, _AT_A_TIME - len(self._reading))):
                self._reading.setdefault(study, self._changed.pop(study))
        outdated = [self._outdated[n] for n in range(min(self.backlog, _AT_A_TIME // 5))]
        if studies := [*self._reading, *outdated]:
            self._update(studies)
        with self._inbox:
            self._reading = {}
            for _ in outdated:
                self._outdated.popleft()
            self._inbox.notify_all()
        if self._scan_ended and not self._outdated:
            self._scan_ended = False
            self.index.set_filled()
        return 0.0 if studies or self._moves.take_due_fingerprints() else 1.0

    def _update(self, studies: Iterable[str]) -> None:
        with self._reader.batch():
            documents = {study: self._read(study) for study in dict.fromkeys(studies)}
        # Whether a diagnosis is withheld depends on the other studies with the same UID.
        known = [document or self.index.get(study) for study, document in documents.items()]
        for uid in {document.uid for document in known if document}:
            documents |= {s: self._read(s) for s in self.index.with_uid(uid) if s not in documents}
        # Whose a report without a PatientID is depends on the others with its accession number.
        orders = {study: self.index.of_same_order(study) for study in documents}
        with self.index.transaction():
            for study, document in documents.items():
                if document:
                    self.index.put(document)
                else:
                    self.index.delete(study)
        for study, others in orders.items():
            self.studies_changed(set(others) - set(self.index.of_same_order(study)))
        self.studies_changed(self._diagnoses.sent.outdated())
        replaced = [d.modified_from if d else study for study, d in documents.items()]
        self.studies_changed(self._moves.follow_studies(filter(None, replaced)))
        for gone in (study for study, document in documents.items() if not document):
            self.studies_changed(self.index.modified_from(gone))  # they take over its reports

    def _read(self, study: str) -> StudyDocument | None:
        try:
            resource = self._archive.study(study)
            if resource:
                self._directory.note(resource)
            else:
                self._directory.forget(study)
            self._finding_moves.follow_study(study, resource)
            return self._reader.read(resource) if resource else None
        except OperationalError:
            raise
        except Exception as error:  # one odd study must not hold up all the others
            logger.error("Study %s cannot be found by text: %s", study, explain(error))
            return None

    def _poll_labels(self) -> None:
        """Ask for Orthanc's labels, which have no event. Where that is slow, ask less often."""
        began, ours = time.monotonic(), self._diagnoses.orthanc_labels
        listed = labels_by_study(self._archive, lambda label: bool(ours([label])))
        now, known = {s: ours(labels) for s, labels in listed.items()}, self.index.orthanc_labels()
        self.studies_changed([s for s in now | known if now.get(s) != known.get(s)])
        self._labels_due = began + max(_LABEL_SECONDS, 50 * (time.monotonic() - began))
