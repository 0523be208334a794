"""The diagnoses that were given to us. Unlike all else, they cannot be rebuilt."""

import datetime
import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.records.file import StoreFile

MOST_LABELS, MOST_CHARACTERS = 64, 100_000
_PAGE = 500
_VERSION = "revision, labels, text, author, time, entered_by"
_OWNER_STUDY = "json_extract(owner, '$.study')"


@dataclass(frozen=True)
class Signature:
    """Who wrote a version, and when. Either is None where it is not known."""

    author: str | None = None
    time: str | None = None
    entered_by: str | None = None
    """The user who imported it under another's name."""


@dataclass(frozen=True)
class Version:
    revision: str
    labels: Sequence[str]
    text: str
    signature: Signature


@dataclass(frozen=True)
class Owner:
    """The study that a diagnosis was last shown with, by which a stranger is told from it."""

    study: str
    patient_id: str
    series_uids: list[str]


@dataclass(frozen=True)
class Fingerprint:
    """One image of a study, by which it is recognised after Orthanc has given it new UIDs."""

    number: int
    size: int
    digest: str
    is_anonymised: bool


@dataclass(frozen=True)
class StoredDiagnosis:
    study_uid: str
    labels: Sequence[str]
    text: str
    patient_id: str
    signature: Signature = Signature()
    revision: str = ""
    absent_since: float | None = None
    owner: Owner | None = None
    """None until its study has been seen."""

    @property
    def whose(self) -> str:
        """The PatientID that it was given with or shown with, if either."""
        return self.patient_id or (self.owner.patient_id if self.owner else "")

    def says_the_same(self, other: "StoredDiagnosis") -> bool:
        return (list(self.labels), self.text) == (list(other.labels), other.text)


class DiagnosisStore:
    """Stores diagnoses and their histories.

    They are keyed by StudyInstanceUID, which outlasts an overwrite and a corrected PatientID.

    A UID has one record for each patient, so that a write meant for another cannot destroy the
    right one's. Whatever changes the store is called within `transaction`.
    """

    def __init__(self, data: Path) -> None:
        self.file = StoreFile(data)
        self._query = self.file.query
        self.transaction = self.file.transaction

    def get(self, study_uid: str) -> list[StoredDiagnosis]:
        """The current records, newest first."""
        rows = self._query(
            f"SELECT patient_id, absent_since, owner, {_VERSION} FROM diagnoses"
            " WHERE study_uid = ? ORDER BY serial DESC",
            study_uid,
        )
        records = []
        for patient_id, absent_since, owner, *rest in rows:
            version = _version(rest)
            records.append(
                StoredDiagnosis(
                    study_uid,
                    patient_id=patient_id,
                    absent_since=absent_since,
                    owner=owner and Owner(**json.loads(owner)),
                    **vars(version),
                )
            )
        return records

    def revision(self, study_uid: str) -> str | None:
        """The revision of the newest record."""
        return next((record.revision for record in self.get(study_uid)), None)

    def history(self, given: StoredDiagnosis) -> list[Version]:
        """All versions of a record, newest first, beginning with itself."""
        statement = f"SELECT {_VERSION} FROM history WHERE current = ? ORDER BY serial DESC"
        earlier = map(_version, self._query(statement, given.revision))
        return [Version(given.revision, given.labels, given.text, given.signature), *earlier]

    def add(
        self, given: StoredDiagnosis, replacing: Iterable[StoredDiagnosis] = ()
    ) -> StoredDiagnosis:
        """Store a new version. The records that it replaces become its history."""
        given = replace(given, revision=secrets.token_hex(8))
        signature = given.signature
        self._query(
            f"INSERT INTO diagnoses (study_uid, patient_id, {_VERSION})"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(given.study_uid, given.patient_id, given.revision, json.dumps(given.labels)),
            *(given.text, signature.author, signature.time, signature.entered_by),
        )
        if given.owner:
            self.set_owner(given, given.owner)
        for old in replacing:
            self.supersede(old, given)
        return given

    def supersede(self, old: StoredDiagnosis, new: StoredDiagnosis) -> None:
        """Move a record, with its history, into the history of another."""
        self._query("UPDATE history SET current = ? WHERE current = ?", new.revision, old.revision)
        self._query(
            f"INSERT INTO history (current, serial, {_VERSION}) SELECT ?, serial, {_VERSION}"
            " FROM diagnoses WHERE study_uid = ? AND revision = ?",
            *(new.revision, old.study_uid, old.revision),
        )
        self.delete_record(old)

    def delete(self, study_uid: str) -> None:
        for given in self.get(study_uid):
            self.delete_record(given)

    def delete_record(self, given: StoredDiagnosis) -> None:
        """Erase a record and its history."""
        self._query("DELETE FROM history WHERE current = ?", given.revision)
        statement = "DELETE FROM diagnoses WHERE study_uid = ? AND revision = ?"
        self._query(statement, given.study_uid, given.revision)
        self._drop_unused_fingerprint(given)

    def set_absent_since(self, study_uid: str, since: float | None) -> None:
        self._query("UPDATE diagnoses SET absent_since = ? WHERE study_uid = ?", since, study_uid)

    def set_owner(self, given: StoredDiagnosis, owner: Owner, study_uid: str | None = None) -> None:
        """Bind a record to a study. With `study_uid`, it moves to that UID."""
        self._query(
            "UPDATE diagnoses SET owner = ?, study_uid = ?, absent_since = NULL"
            " WHERE study_uid = ? AND revision = ?",
            *(json.dumps(asdict(owner)), study_uid or given.study_uid),
            *(given.study_uid, given.revision),
        )
        self._query(
            "INSERT INTO fingerprints VALUES (?, NULL, 1) ON CONFLICT DO UPDATE SET due = 1",
            owner.study,
        )
        self._drop_unused_fingerprint(given)

    def owned_by(self, study: str) -> list[str]:
        """The UIDs of the records that were last shown with this study."""
        rows = self._query(f"SELECT study_uid FROM diagnoses WHERE {_OWNER_STUDY} = ?", study)
        return [uid for (uid,) in rows]

    def fingerprint(self, study: str) -> Fingerprint | None:
        rows = self._query("SELECT fingerprint FROM fingerprints WHERE study = ?", study)
        return Fingerprint(**json.loads(rows[0][0])) if rows and rows[0][0] else None

    def fingerprints_due(self, limit: int) -> list[str]:
        rows = self._query("SELECT study FROM fingerprints WHERE due LIMIT ?", limit)
        return [study for (study,) in rows]

    def set_fingerprint(self, study: str, fingerprint: Fingerprint | None) -> None:
        """Store a study's fingerprint. With None, the one that was taken before stays."""
        self._query(
            "UPDATE fingerprints SET fingerprint = coalesce(?, fingerprint), due = 0"
            " WHERE study = ?",
            *(json.dumps(asdict(fingerprint)) if fingerprint else None, study),
        )

    def page(self, after: str, offset: int, limit: int) -> list[str]:
        """UIDs in order."""
        statement = "SELECT DISTINCT study_uid FROM diagnoses WHERE study_uid > ? ORDER BY 1"
        rows = self._query(f"{statement} LIMIT ? OFFSET ?", after, limit, offset)
        return [uid for (uid,) in rows]

    def uids(self) -> Iterator[str]:
        """All UIDs. The store may be changed meanwhile."""
        last = ""
        while uids := self.page(last, 0, _PAGE):
            yield from uids
            last = uids[-1]

    def _drop_unused_fingerprint(self, given: StoredDiagnosis) -> None:
        if given.owner and not self.owned_by(given.owner.study):
            self._query("DELETE FROM fingerprints WHERE study = ?", given.owner.study)


def now() -> str:
    """The time as a `Signature` holds it."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _version(row: Sequence[Any]) -> Version:
    revision, labels, text, author, time, entered_by = row
    return Version(revision, json.loads(labels), text, Signature(author, time, entered_by))
