"""The diagnoses that were given to us. Unlike all else, they cannot be rebuilt."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.diagnoses.database import Database

FORMAT = 1
_SCHEMA = """
CREATE TABLE diagnoses (
    study_uid TEXT PRIMARY KEY,
    labels TEXT NOT NULL,  -- a JSON list
    text TEXT NOT NULL,
    patient_id TEXT,       -- as a check, if one was given
    revision TEXT NOT NULL,
    absent_since REAL      -- when its study was first seen to be missing, in seconds since 1970
)"""
_PAGE = 500


@dataclass(frozen=True)
class Given:
    study_uid: str
    labels: Sequence[str]
    text: str
    patient_id: str | None
    revision: str = ""
    absent_since: float | None = None


class DiagnosisStore:
    """Keyed by StudyInstanceUID, which outlasts an overwrite and a corrected PatientID."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "diagnoses.sqlite", FORMAT, _SCHEMA, durable=True)
        self.transaction = self._database.transaction

    def get(self, study_uid: str) -> Given | None:
        rows = self._database.query("SELECT * FROM diagnoses WHERE study_uid = ?", study_uid)
        return _given(rows[0]) if rows else None

    def put(self, given: Given) -> None:
        values = given.study_uid, json.dumps(given.labels), given.text, given.patient_id
        revision = secrets.token_hex(8)
        self._database.query(
            "REPLACE INTO diagnoses VALUES (?, ?, ?, ?, ?, NULL)", *values, revision
        )

    def delete(self, study_uid: str) -> None:
        self._database.query("DELETE FROM diagnoses WHERE study_uid = ?", study_uid)

    def set_absent_since(self, study_uid: str, since: float | None) -> None:
        statement = "UPDATE diagnoses SET absent_since = ? WHERE study_uid = ?"
        self._database.query(statement, since, study_uid)

    def page(self, offset: int, limit: int) -> list[Given]:
        statement = "SELECT * FROM diagnoses ORDER BY study_uid LIMIT ? OFFSET ?"
        return list(map(_given, self._database.query(statement, limit, offset)))

    def __iter__(self) -> Iterator[Given]:
        """It may be changed meanwhile."""
        statement, last = "SELECT * FROM diagnoses WHERE study_uid > ? ORDER BY 1 LIMIT ?", ""
        while rows := self._database.query(statement, last, _PAGE):
            yield from map(_given, rows)
            last = rows[-1][0]


def _given(row: Any) -> Given:
    study_uid, labels, *rest = row
    return Given(study_uid, json.loads(labels), *rest)
