"""The reports that were sent to us, in the diagnoses' file. They cannot be rebuilt either."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any

from cbir_core.text.reports import Code, Report, Status
from orthanc_cbir.engine.cases.store import Owner
from orthanc_cbir.engine.records.file import StoreFile

_PAGE = 1000
_HEAD = (
    "serial, accession_number, study_uid, patient_id, received, withheld, owner, owner_uid,"
    " absent_since, report_id, status, issued"
)
_BODY = "author, text, codes"


@dataclass(frozen=True, kw_only=True)
class SentReport:
    """One version of a report, and what it says of its study."""

    report: Report
    accession_number: str = ""
    study_uid: str = ""
    patient_id: str = ""
    received: str = ""
    withheld: bool = False
    """Its sender was not allowed to read the study, so it changes nothing that is shown."""
    serial: int = 0
    owner: Owner | None = None
    """The study that it was first shown with, or that study's successor."""
    owner_uid: str = ""
    absent_since: float | None = None

    def may_share_patient(self, other: "SentReport") -> bool:
        return len({self.patient_id, other.patient_id} - {""}) < 2


class ReportStore:
    """Keeps every version, so that the order of their arrival does not matter.

    Whatever changes it is called within `transaction`. Lists are in order of arrival.
    """

    def __init__(self, file: StoreFile) -> None:
        self._query, self.transaction = file.query, file.transaction

    def add(self, sent: SentReport) -> int | None:
        """Store a version, and return its serial. None if it is a repeat."""
        report = sent.report
        row = (
            *(sent.accession_number, sent.study_uid, sent.patient_id, sent.withheld),
            *(report.id, report.status, report.issued, report.author, report.text),
            json.dumps(list(map(astuple, report.codes))),
        )
        added = self._query(
            "INSERT OR IGNORE INTO reports (accession_number, study_uid, patient_id, withheld,"
            f" report_id, status, issued, {_BODY}, received, digest) VALUES (?{', ?' * 11})"
            " RETURNING serial",
            *(
                *row,
                sent.received,
                hashlib.blake2b(json.dumps(row).encode(), digest_size=16).digest(),
            ),
        )
        return added[0][0] if added else None

    def under(
        self, accession_number: str, study_uid: str, owners: Sequence[str] = ()
    ) -> list[SentReport]:
        """The versions that name the number, the UID, or a former UID of one of `owners`.

        They come without author, text and codes, which `whole` adds.
        """
        rows = self._query(
            f"SELECT {_HEAD} FROM reports WHERE serial IN ("
            " SELECT serial FROM reports WHERE accession_number = ?1 AND accession_number != ''"
            " UNION SELECT serial FROM reports WHERE study_uid != '' AND study_uid IN ("
            "  SELECT ?2 UNION SELECT study_uid FROM reports"
            "  WHERE owner_study IN (SELECT value FROM json_each(?3)))"
            ") ORDER BY serial",
            *(accession_number, study_uid, json.dumps(owners)),
        )
        return list(map(_sent, rows))

    def whole(self, versions: Sequence[SentReport]) -> list[SentReport]:
        """These versions with all that they say, unless erased meanwhile."""
        statement = f"SELECT {_HEAD}, {_BODY} FROM reports WHERE serial = ?"
        return [_sent(row) for each in versions for row in self._query(statement, each.serial)]

    def page(self, after: int, limit: int) -> list[SentReport]:
        """Without what they say, as from `under`."""
        statement = f"SELECT {_HEAD} FROM reports WHERE serial > ? ORDER BY serial LIMIT ?"
        return list(map(_sent, self._query(statement, after, limit)))

    def pages(self) -> Iterator[list[SentReport]]:
        """All versions. The store may be changed meanwhile."""
        last = 0
        while versions := self.page(last, _PAGE):
            yield versions
            last = versions[-1].serial

    def set_owner(self, version: SentReport, owner: Owner, study_uid: str) -> None:
        self._query(
            "UPDATE reports SET owner = ?, owner_study = ?, owner_uid = ?, absent_since = NULL"
            " WHERE serial = ?",
            *(json.dumps(asdict(owner)), owner.study, study_uid, version.serial),
        )

    def set_absent_since(self, version: SentReport, since: float | None) -> None:
        self._query("UPDATE reports SET absent_since = ? WHERE serial = ?", since, version.serial)

    def delete(self, version: SentReport) -> None:
        self._query("DELETE FROM reports WHERE serial = ?", version.serial)


def _sent(row: Sequence[Any]) -> SentReport:
    serial, number, uid, patient_id, received, withheld, owner, owner_uid, absent, *rest = row
    report_id, status, issued, *body = rest
    author, text, codes = body or (None, "", "[]")
    coded = [Code(*each) for each in json.loads(codes)]
    return SentReport(
        report=Report(text, coded, Status(status), issued, author, report_id),
        accession_number=number,
        study_uid=uid,
        patient_id=patient_id,
        received=received,
        withheld=bool(withheld),
        serial=serial,
        owner=owner and Owner(**json.loads(owner)),
        owner_uid=owner_uid or "",
        absent_since=absent,
    )
