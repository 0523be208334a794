"""The findings that people saved, in the diagnoses' file. They cannot be rebuilt either."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.cases.findings import Finding
from orthanc_cbir.engine.cases.store import Signature, Version
from orthanc_cbir.engine.records.file import StoreFile

_PAGE = 500
_VERSION = "revision, region, labels, text, author, time, entered_by"
_RECORD = f"id, anchor, patient_id, file, absent_since, {_VERSION}"
_IN_STATE = {
    None: "1",
    "Waiting": "file IS NULL",
    "Conflict": "file IS NOT NULL AND patient_id NOT IN ('', json_extract(anchor, '$.patient_id'))",
}


@dataclass(frozen=True, kw_only=True)
class FindingVersion(Version):
    region: Box

    def says_the_same(self, other: "FindingVersion") -> bool:
        mine, theirs = ((each.region, list(each.labels), each.text) for each in (self, other))
        return mine == theirs


@dataclass(frozen=True, kw_only=True)
class Anchor:
    """The frame that a finding was last seen on, and how to recognise it under other UIDs."""

    study: str
    study_uid: str
    patient_id: str
    is_anonymised: bool
    instance: str
    instance_uid: str
    number: int
    position: str
    frame: int
    digest: str
    """Of the frame's pixels. It alone decides; the rest says where to look."""
    picture_mm: Sequence[float] | None


@dataclass(frozen=True)
class StoredFinding:
    id: str
    anchor: Anchor
    version: FindingVersion
    patient_id: str = ""
    """As a check, or empty."""
    file: str | None = None
    """The `version` of the instance whose pixels were checked. None while it waits for them."""
    absent_since: float | None = None

    @property
    def is_withheld(self) -> bool:
        return self.patient_id not in ("", self.anchor.patient_id)

    def as_finding(self) -> Finding:
        anchor, region = self.anchor, self.version.region
        whole = anchor.picture_mm
        return Finding(
            id=self.id,
            study=anchor.study,
            instance=anchor.instance,
            frame=anchor.frame,
            region=region,
            size_mm=(region.width * whole[0], region.height * whole[1]) if whole else None,
            labels=self.version.labels,
            text=self.version.text,
        )


class FindingStore:
    """Stores findings and their histories. Whatever changes it is called within `transaction`."""

    def __init__(self, file: StoreFile) -> None:
        self._query, self.transaction = file.query, file.transaction

    def get(self, finding: str) -> StoredFinding | None:
        return next(iter(self._where("id = ?", finding)), None)

    def of_study(self, study: str) -> list[StoredFinding]:
        """Oldest first, as the others are too."""
        return self._where("study = ? ORDER BY serial", study)

    def of_study_uid(self, uid: str) -> list[StoredFinding]:
        return self._where("study_uid = ? ORDER BY serial", uid)

    def of_instance(self, instance: str) -> list[StoredFinding]:
        return self._where("instance = ? ORDER BY serial", instance)

    def studies(self) -> list[str]:
        return [study for (study,) in self._query("SELECT DISTINCT study FROM findings")]

    def page(self, after: str, limit: int, state: str | None = None) -> list[StoredFinding]:
        """In the order of their IDs. `state` keeps to those `Waiting`, or in `Conflict`."""
        return self._where(f"{_IN_STATE[state]} AND id > ? ORDER BY id LIMIT ?", after, limit)

    def waiting(self) -> Iterator[StoredFinding]:
        """Those without an image. The store may be changed meanwhile."""
        last = ""
        while records := self.page(last, _PAGE, "Waiting"):
            yield from records
            last = records[-1].id

    def history(self, record: StoredFinding) -> list[FindingVersion]:
        """All versions of a record, newest first, beginning with itself."""
        statement = f"SELECT {_VERSION} FROM finding_history WHERE finding = ? ORDER BY serial DESC"
        return [record.version, *map(_version, self._query(statement, record.id))]

    def write(self, record: StoredFinding) -> StoredFinding:
        """Store a new version. The one that it replaces, if any, goes into the history."""
        version = replace(record.version, revision=secrets.token_hex(8))
        signature = version.signature
        self._query(
            f"INSERT INTO finding_history (finding, {_VERSION})"
            f" SELECT id, {_VERSION} FROM findings WHERE id = ?",
            record.id,
        )
        self._query(
            f"REPLACE INTO findings (serial, study, study_uid, instance, {_RECORD})"
            f" VALUES ((SELECT serial FROM findings WHERE id = ?){', ?' * 15})",
            *(record.id, record.anchor.study, record.anchor.study_uid, record.anchor.instance),
            *(record.id, json.dumps(asdict(record.anchor)), record.patient_id, record.file),
            *(record.absent_since, version.revision, json.dumps(version.region)),
            *(json.dumps(version.labels), version.text),
            *(signature.author, signature.time, signature.entered_by),
        )
        return replace(record, version=version)

    def place(self, record: StoredFinding) -> None:
        """Store where a record's image is, or since when it is absent."""
        anchor = record.anchor
        self._query(
            "UPDATE findings SET study = ?, study_uid = ?, instance = ?, anchor = ?, file = ?,"
            " absent_since = ? WHERE id = ?",
            *(anchor.study, anchor.study_uid, anchor.instance, json.dumps(asdict(anchor))),
            *(record.file, record.absent_since, record.id),
        )

    def delete(self, finding: str) -> None:
        """Erase a record and its history."""
        self._query("DELETE FROM finding_history WHERE finding = ?", finding)
        self._query("DELETE FROM findings WHERE id = ?", finding)

    def _where(self, condition: str, *values: object) -> list[StoredFinding]:
        rows = self._query(f"SELECT {_RECORD} FROM findings WHERE {condition}", *values)
        return [
            StoredFinding(finding, Anchor(**json.loads(anchor)), _version(rest), check, file, since)
            for finding, anchor, check, file, since, *rest in rows
        ]


def _version(row: Sequence[Any]) -> FindingVersion:
    revision, region, labels, text, *signature = row
    return FindingVersion(
        revision, json.loads(labels), text, Signature(*signature), region=Box(*json.loads(region))
    )
