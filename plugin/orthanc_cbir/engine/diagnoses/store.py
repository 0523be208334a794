"""The diagnoses that were given to us. Unlike all else, they cannot be rebuilt."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.diagnoses.database import Database

FORMAT = 1
_SCHEMA = """
CREATE TABLE diagnoses (
    study_uid TEXT NOT NULL,
    labels TEXT NOT NULL,      -- a JSON list
    text TEXT NOT NULL,
    patient_id TEXT NOT NULL,  -- as a check, or empty
    revision TEXT NOT NULL,
    absent_since REAL,         -- when its study was first seen to be missing, in seconds since 1970
    owner TEXT,                -- a JSON list of the fields of `Owner`
    serial INTEGER PRIMARY KEY AUTOINCREMENT
);
CREATE INDEX by_uid ON diagnoses (study_uid)"""
_PAGE = 500


@dataclass(frozen=True)
class Owner:
    """The study that a diagnosis was last shown with, by which a stranger is told from it."""

    study: str
    patient_id: str
    series_uids: list[str]


@dataclass(frozen=True)
class Given:
    study_uid: str
    labels: Sequence[str]
    text: str
    patient_id: str
    revision: str = ""
    absent_since: float | None = None
    owner: Owner | None = None
    """None until its study has been seen."""

    @property
    def whose(self) -> str:
        """The PatientID that it was given with or shown with, if either."""
        return self.patient_id or (self.owner.patient_id if self.owner else "")


class DiagnosisStore:
    """Keyed by StudyInstanceUID, which outlasts an overwrite and a corrected PatientID.

    A UID has one record for each patient, so that a write meant for another cannot destroy the
    right one's.
    """

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "diagnoses.sqlite", FORMAT, _SCHEMA, durable=True)
        self._query = self._database.query
        self.transaction = self._database.transaction

    def get(self, study_uid: str) -> list[Given]:
        """Newest first."""
        statement = "SELECT * FROM diagnoses WHERE study_uid = ? ORDER BY serial DESC"
        return list(map(_given, self._query(statement, study_uid)))

    def add(self, given: Given) -> None:
        values = given.study_uid, json.dumps(given.labels), given.text, given.patient_id
        statement = "INSERT INTO diagnoses VALUES (?, ?, ?, ?, ?, NULL, ?, NULL)"
        self._query(statement, *values, secrets.token_hex(8), _json(given.owner))

    def delete(self, study_uid: str) -> None:
        self._query("DELETE FROM diagnoses WHERE study_uid = ?", study_uid)

    def delete_record(self, given: Given) -> None:
        """Unless it has been written again since it was read."""
        statement = "DELETE FROM diagnoses WHERE study_uid = ? AND revision = ?"
        self._query(statement, given.study_uid, given.revision)

    def set_absent_since(self, study_uid: str, since: float | None) -> None:
        self._query("UPDATE diagnoses SET absent_since = ? WHERE study_uid = ?", since, study_uid)

    def set_owner(self, given: Given, owner: Owner) -> None:
        statement = "UPDATE diagnoses SET owner = ? WHERE study_uid = ? AND revision = ?"
        self._query(statement, _json(owner), given.study_uid, given.revision)

    def wipe_log(self) -> None:
        """The write-ahead log still holds what has been erased."""
        self._query("PRAGMA wal_checkpoint(TRUNCATE)")

    def page(self, offset: int, limit: int) -> list[str]:
        statement = "SELECT DISTINCT study_uid FROM diagnoses ORDER BY 1 LIMIT ? OFFSET ?"
        return [uid for (uid,) in self._query(statement, limit, offset)]

    def uids(self) -> Iterator[str]:
        """The store may be changed meanwhile."""
        statement = (
            "SELECT DISTINCT study_uid FROM diagnoses WHERE study_uid > ? ORDER BY 1 LIMIT ?"
        )
        last = ""
        while rows := self._query(statement, last, _PAGE):
            yield from (uid for (uid,) in rows)
            last = rows[-1][0]


def _given(row: Any) -> Given:
    study_uid, labels, text, patient_id, revision, absent_since, owner, _ = row
    owner = owner and Owner(*json.loads(owner))
    return Given(study_uid, json.loads(labels), text, patient_id, revision, absent_since, owner)


def _json(owner: Owner | None) -> str | None:
    return json.dumps(astuple(owner)) if owner else None
