"""Finds studies by UID or accession number, which costs Orthanc more the more it holds."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import filterfalse, islice
from pathlib import Path

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.database import Database, DatabaseError
from orthanc_cbir.engine.orthanc.change_log import ChangeLogReader
from orthanc_cbir.engine.orthanc.client import MOST_MATCHES, Archive
from orthanc_cbir.engine.orthanc.node import ArchiveDown, Node
from orthanc_cbir.engine.orthanc.resources import Change, Series, Study
from orthanc_cbir.engine.orthanc.uids import TABLE, hashed

_FORMAT_1 = """
CREATE TABLE studies (  -- as hashes, since an accession number may hold the PatientID
    id TEXT PRIMARY KEY, uid INTEGER NOT NULL, accession_number INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX by_uid ON studies (uid);
CREATE INDEX by_accession_number ON studies (accession_number);
CREATE TABLE complete (one INTEGER PRIMARY KEY, position TEXT NOT NULL)  -- up to here in the log
"""
_FORMAT_2 = """
DELETE FROM studies; DELETE FROM complete; DROP INDEX by_accession_number;
ALTER TABLE studies ADD COLUMN patient_id INTEGER;
ALTER TABLE studies ADD COLUMN modified_from INTEGER;
CREATE INDEX by_accession_number ON studies (accession_number, patient_id);
CREATE INDEX by_source ON studies (modified_from)
"""
_FIELDS = {
    "StudyInstanceUID": "uid",
    "AccessionNumber": "accession_number",
    "ModifiedFrom": "modified_from",
}
_STUDY_CHANGES = "NewStudy", "ModifiedStudy", "StableStudy"
_AT_A_TIME = 200
_POLL_SECONDS, _LOCK_SECONDS, _LATE_ROW_SECONDS = 5.0, 1.0, 2.0


class StudyDirectory:
    """Lists all studies once, and then follows the change log.

    Each view reads the log to its end first, so it knows a study that has only just arrived.
    The table may hold too much, since Orthanc confirms each match, but never too little.
    """

    def __init__(self, path: Path, archive: Archive, identifies: Callable[[str], bool]) -> None:
        """`identifies` tells a PatientID from a placeholder."""
        self._path, self.archive, self.identifies = path, archive, identifies
        self._log = ChangeLogReader(archive, self._take)
        self._lock = threading.RLock()
        self._nodes: set[Node] = set()
        """Those whose log is known to continue ours. One that starts may have another database."""
        self._doubts, self._listed_after = 0, -1
        """A listing counts only if no doubt has arisen since it began."""
        self._unlisted: Iterator[str] = iter(())
        self._batch: list[str] = []
        self._is_complete = self._was_shorter = False
        self._stored_position: str | None = None
        self.loop = Loop("study directory", self.step)
        try:
            self._open()
            for (position,) in self._database.query("SELECT position FROM complete"):
                self._stored_position = position
        except DatabaseError:
            self._reset()

    def view(self) -> "Studies":
        return Studies(self)

    def listed(self, tag: str, value: str, patient_id: str = "") -> list[str]:
        """Return the studies that had this value when they were last read. Orthanc is not asked."""
        statement = f"SELECT id FROM studies WHERE {_FIELDS[tag]} = ?"
        statement += " AND patient_id = ?" if patient_id else ""
        values = map(hashed, [value, patient_id] if patient_id else [value])
        try:
            return [study for (study,) in self._database.query(statement, *values)] if value else []
        except DatabaseError:
            self._begin_again()
            return []

    def lists(self, study: str) -> bool:
        return bool(self._database.query("SELECT 1 FROM studies WHERE id = ?", study))

    @property
    def epoch(self) -> int | None:
        """Changes whenever the table may have lost studies. None while it may lack some."""
        return self._doubts if self._is_complete else None

    def note(self, study: Study) -> None:
        """Take in a study that was read anyway. Orthanc does not log every change of its tags."""
        try:
            if self._database.query("SELECT * FROM studies WHERE id = ?", study.id) != [
                _row(study)
            ]:
                self._put([study])
        except DatabaseError:
            self._begin_again()

    def forget(self, study: str) -> None:
        """Drop a study, unless it has come back."""
        with self._lock:
            if not self._is_lost and not self.archive.study(study):
                self._database.query("DELETE FROM studies WHERE id = ?", study)
                self.archive.nodes.uids.forget([study])
        self.loop.wake()

    def step(self) -> float:
        with self._lock:
            if self._is_lost:
                self._reset()
            is_at_end = self._follow()
            # Where nodes share a database, one short answer means nothing.
            if self._log.is_shorter and self._was_shorter:
                self._log.resume(None)
                self._doubt()
            self._was_shorter = self._log.is_shorter
            self._log.read_gaps()
            self._log.renew_anchor()
            if self._is_complete and self._log.position != self._stored_position:
                self._database.query("REPLACE INTO complete VALUES (1, ?)", self._log.position)
                self._stored_position = self._log.position
        if not self._is_complete:
            return self._list_some()
        return _POLL_SECONDS if is_at_end else 0.0

    @property
    def _is_lost(self) -> bool:
        return self._database.damaged or not self._path.exists()

    def catch_up(self) -> bool:
        """Read the log to its end. False if only Orthanc can tell which studies there are."""
        if not (self._is_complete and self._lock.acquire(timeout=_LOCK_SECONDS)):
            return False
        try:
            self._log.read_gaps(_LATE_ROW_SECONDS)
            if self._follow() and self._is_complete and not self._log.is_shorter:
                return True
        except (ArchiveDown, DatabaseError):  # one broken study must not fail every search
            pass
        finally:
            self._lock.release()
        self.loop.wake()
        return False

    def _follow(self) -> bool:
        """Read a page of the log. True if it was the last."""
        if (nodes := set(self.archive.nodes.in_order())) != self._nodes:
            if not self._log.resume(self._log.position if self._nodes else self._stored_position):
                self._doubt()
            elif not self._nodes:
                self._is_complete = True
            self._nodes = nodes
        try:
            return self._log.read()
        finally:
            if self._log.may_be_cleared:
                self._doubt()

    def _take(self, changes: list[Change]) -> None:
        studies = dict.fromkeys(c.resource for c in changes if c.kind in _STUDY_CHANGES)
        self._put(filter(None, map(self.archive.study, studies)))

    def _list_some(self) -> float:
        """Read some of the studies that the table lacks. Those that arrive later are in the log."""
        if (doubts := self._doubts) != self._listed_after:
            self._unlisted = filterfalse(self.lists, self.archive.all_studies().beginning_with(()))
            self._listed_after, self._batch = doubts, []
        began = time.monotonic()
        self._batch = self._batch or list(islice(self._unlisted, _AT_A_TIME))
        self._put(filter(None, map(self.archive.study, self._batch)))
        with self._lock:
            self._is_complete = len(self._batch) < _AT_A_TIME and doubts == self._doubts
        self._batch = []
        return time.monotonic() - began  # Orthanc's database is left alone half of the time

    def _put(self, studies: Iterable[Study]) -> None:
        if rows := list(map(_row, studies)):
            with self._database.transaction():
                for row in rows:
                    self._database.query("REPLACE INTO studies VALUES (?, ?, ?, ?, ?)", *row)

    def _begin_again(self) -> None:
        """Leave the answers to Orthanc until all studies have been listed again."""
        with self._lock:
            self._is_complete, self._stored_position = False, None
            self._doubts += 1

    def _doubt(self) -> None:
        self._begin_again()
        self._database.query("DELETE FROM complete")
        self._log.may_be_cleared = False

    def _reset(self) -> None:
        self._begin_again()
        for file in self._path.parent.glob(f"{self._path.name}*"):
            file.unlink(missing_ok=True)
        self._open()

    def _open(self) -> None:
        self._database = Database(self._path, [_FORMAT_1, _FORMAT_2, TABLE], durable=False)
        self.archive.nodes.uids.database = self._database


class Studies:
    """The archive as one request or one step sees it. Nothing is fetched twice."""

    def __init__(self, directory: StudyDirectory) -> None:
        self._directory, self.archive = directory, directory.archive
        self._known: dict[str, Study | None] = {}
        self._series: dict[str, list[Series]] = {}
        self.instances = cache(self.archive.instances_of_study)
        self.instance = cache(self.archive.instance)
        self.of_patient = cache(self.archive.studies_of_patient)
        self.job_targets = cache(self.archive.job_targets)
        self._find = cache(self._found)

    def know(self, study: Study) -> None:
        """Take in a study that was read anyway."""
        self._known.setdefault(study.id, study)

    def study(self, identifier: str) -> Study | None:
        if identifier not in self._known:
            self._known[identifier] = self.archive.study(identifier)
        return self._known[identifier]

    def series(self, study: str) -> list[Series]:
        if study not in self._series:
            self._series[study] = self.archive.series_of_study(study)
        return self._series[study]

    def fetch(self, identifiers: Iterable[str], *, with_series: bool = False) -> None:
        """Fetch many studies at once. If that fails, each is fetched when it is needed."""
        if len(wanted := [s for s in dict.fromkeys(identifiers) if s not in self._known]) < 2:
            return
        with contextlib.suppress(ArchiveDown):
            studies = list(map(Study.of, self.archive.resources(wanted).values()))
            self._known |= {study.id: study for study in studies}
            series = self.archive.series_of_studies(studies) if with_series else {}
            for study in studies:
                if all(each in series for each in study.series):
                    self._series[study.id] = [series[each] for each in study.series]

    def with_uid(self, uid: str) -> list[Study]:
        return self._find("StudyInstanceUID", uid, "")

    def with_number(self, accession_number: str, patient_id: str = "") -> list[Study]:
        return self._find("AccessionNumber", accession_number, patient_id)

    def identifiers(self, tag: str, value: str) -> list[str]:
        """Return the resources of any level whose UID or accession number is `value`."""
        if tag in _FIELDS:
            return [study.id for study in self._find(tag, value, "")]
        return self.archive.find(tag, value.strip()) if _can_match(value) else []

    def made_from(self, source: str) -> list[str]:
        """Return the studies known to have been made from another by `/modify`."""
        return self._directory.listed("ModifiedFrom", source)

    def patient_of(self, study: Study) -> str:
        """Return Orthanc's identifier of the patient, or the study's if it identifies nobody."""
        return study.patient if self._directory.identifies(study.patient_id) else study.id

    @cached_property
    def _epoch(self) -> int | None:
        return self._directory.epoch if self._directory.catch_up() else None

    def _found(self, tag: str, value: str, patient_id: str) -> list[Study]:
        if not _can_match(value := value.strip()):
            return []
        listed = self._directory.listed(tag, value, patient_id) if self._epoch is not None else []
        if self._epoch is None or self._epoch != self._directory.epoch:
            listed = self.archive.find(tag, value)
        matches = (
            study
            for study in filter(None, map(self.study, listed))
            if getattr(study, _FIELDS[tag]) == value and patient_id in ("", study.patient_id)
        )
        return list(islice(matches, MOST_MATCHES))


def _can_match(value: str) -> bool:
    return bool(value.strip()) and value.strip().isprintable()


def _row(study: Study) -> tuple[str | int, ...]:
    values = study.uid, study.accession_number, study.patient_id, study.modified_from or ""
    return study.id, *map(hashed, values)
