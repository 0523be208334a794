"""Finds studies by UID or accession number, which costs Orthanc more the more it holds."""

import threading
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from cbir_core.index import number_of
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.database import Database, DatabaseError
from orthanc_cbir.engine.orthanc.change_log import ChangeLogReader
from orthanc_cbir.engine.orthanc.client import MOST_MATCHES, Archive
from orthanc_cbir.engine.orthanc.node import ArchiveDown, Node
from orthanc_cbir.engine.orthanc.resources import Change, Study

_FORMAT_1 = """
CREATE TABLE studies (  -- as hashes, since an accession number may hold the PatientID
    id TEXT PRIMARY KEY, uid INTEGER NOT NULL, accession_number INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX by_uid ON studies (uid);
CREATE INDEX by_accession_number ON studies (accession_number);
CREATE TABLE complete (one INTEGER PRIMARY KEY, position TEXT NOT NULL)  -- up to here in the log
"""
_FIELDS = {"StudyInstanceUID": "uid", "AccessionNumber": "accession_number"}
_STUDY_CHANGES = "NewStudy", "ModifiedStudy", "StableStudy"
_AT_A_TIME = 200
_POLL_SECONDS, _LOCK_SECONDS, _LATE_ROW_SECONDS = 5.0, 1.0, 2.0


class StudyDirectory:
    """Lists all studies once, and then follows the change log.

    Each answer reads the log to its end first, so it knows a study that has only just arrived.
    The table may hold too much, since Orthanc confirms each match, but never too little.
    """

    def __init__(self, path: Path, archive: Archive) -> None:
        self._path, self._archive = path, archive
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
            self._database = Database(path, [_FORMAT_1], durable=False)
            for (position,) in self._database.query("SELECT position FROM complete"):
                self._stored_position = position
        except DatabaseError:
            self._reset()

    def find(self, tag: str, value: str, besides: str | None) -> list[str] | None:
        """The studies with this value now. None if only Orthanc can tell."""
        if tag not in _FIELDS or not self._is_current():
            return None
        statement = f"SELECT id FROM studies WHERE {_FIELDS[tag]} = ? AND id IS NOT ?"
        try:
            rows = self._database.query(statement, _hashed(value), besides)
        except DatabaseError:
            return None
        if not self._is_complete:  # it was begun again meanwhile
            return None
        studies = filter(None, (self._archive.study(study) for (study,) in rows))
        matches = (study.id for study in studies if getattr(study, _FIELDS[tag]) == value)
        return list(islice(matches, MOST_MATCHES))

    def note(self, study: Study) -> None:
        """Take in a study that was read anyway. Orthanc does not log every change of its tags."""
        try:
            if not self._database.query(
                "SELECT 1 FROM studies WHERE (id, uid, accession_number) = (?, ?, ?)", *_row(study)
            ):
                self._put([study])
        except DatabaseError:
            self._begin_again()

    def forget(self, study: str) -> None:
        """Drop a study, unless it has come back."""
        with self._lock:
            if not self._is_lost and not self._archive.study(study):
                self._database.query("DELETE FROM studies WHERE id = ?", study)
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

    def _is_current(self) -> bool:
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
        if (nodes := set(self._archive.nodes.in_order())) != self._nodes:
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
        self._put(filter(None, map(self._archive.study, studies)))

    def _list_some(self) -> float:
        """Read some of the studies that the table lacks. Those that arrive later are in the log."""
        if (doubts := self._doubts) != self._listed_after:
            self._unlisted = filter(self._lacks, self._archive.all_studies().beginning_with(()))
            self._listed_after, self._batch = doubts, []
        began = time.monotonic()
        self._batch = self._batch or list(islice(self._unlisted, _AT_A_TIME))
        self._put(filter(None, map(self._archive.study, self._batch)))
        with self._lock:
            self._is_complete = len(self._batch) < _AT_A_TIME and doubts == self._doubts
        self._batch = []
        return time.monotonic() - began  # Orthanc's database is left alone half of the time

    def _lacks(self, study: str) -> bool:
        return not self._database.query("SELECT 1 FROM studies WHERE id = ?", study)

    def _put(self, studies: Iterable[Study]) -> None:
        if rows := list(map(_row, studies)):
            with self._database.transaction():
                for row in rows:
                    self._database.query("REPLACE INTO studies VALUES (?, ?, ?)", *row)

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
        self._database = Database(self._path, [_FORMAT_1], durable=False)


def _row(study: Study) -> tuple[str, int, int]:
    return study.id, _hashed(study.uid), _hashed(study.accession_number)


def _hashed(value: str) -> int:
    return number_of(value) >> 1  # SQLite's integers are signed
