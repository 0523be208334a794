"""Stores records and their histories. Whatever changes them is called within `transaction`."""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.file import StoreFile
from orthanc_cbir.engine.records.identities import SAME_PERSON
from orthanc_cbir.engine.records.record import Conflict, Kind, Record, Subject, Version

_PAGE = 500
_RECORD, _VERSION = TypeAdapter(Record), TypeAdapter(Version)
_BY_UID = "FROM records WHERE kind IN ('note', 'report', 'finding') AND uid = ?1 AND uid != ''"
_BY_NUMBER = "FROM records WHERE number = ?2 AND number != ''"
_IN_STATE = {
    None: "1",
    "Waiting": "NOT is_shown AND conflict IS NULL",
    "Conflict": "NOT is_shown AND conflict > ''",
}


class RecordStore:
    """Each list that it returns is in the order of arrival, unless it says otherwise."""

    def __init__(self, file: StoreFile) -> None:
        self.file, self.query, self.transaction = file, file.query, file.transaction

    def holds(self, record: Record) -> bool:
        """Whether the record is still stored just so."""
        return self._where("serial = ?", record.serial) == [record]

    def finding(self, identifier: str) -> Record | None:
        return next(iter(self._where("kind = 'finding' AND id = ?", identifier)), None)

    def notes(self, uid: str) -> list[Record]:
        """Return the notes under a UID, which has one for each patient. The newest is first."""
        return self._where("kind = 'note' AND uid = ? AND uid != ''", uid)[::-1]

    def reports(self, subject: Subject, report_id: str | None) -> list[Record]:
        """Return the versions that share the subject's UID, or its number and maybe its patient.

        With a `report_id`, only those that have it or have none.
        """
        wanted = "" if report_id is None else "AND id IN ('', ?4)"
        named = (
            f"SELECT serial {_BY_UID} {wanted} UNION SELECT serial {_by_number(subject)} {wanted}"
        )
        values = [*_values(subject), report_id][: 4 if wanted else 3]
        return self._where(f"+kind = 'report' AND serial IN ({named})", *values)

    def size(self, record: Record) -> tuple[int, int]:
        """Count the records of its kind and subject, and their characters.

        Those held from a forbidden sender count apart, so as neither to fill nor reveal a study.
        """
        totals, alike = "SELECT count(*), total(characters)", "(conflict IS 'forbidden') = ?5"
        rows = self.query(
            f"{totals} {_BY_UID} AND kind = ?4 AND {alike}"
            f" UNION ALL {totals} {_by_number(record.subject)} AND {alike}",
            *(*_values(record.subject), record.kind, record.hold is Conflict.FORBIDDEN),
        )
        count, characters = map(max, *rows)
        return count, int(characters)

    def of_study(self, study: Study, kinds: Iterable[Kind] = Kind) -> list[Record]:
        """Return the records that name the study, or belong to it or to its source."""
        return self._where(
            "+kind IN (SELECT value FROM json_each(?6)) AND serial IN ("
            f" SELECT serial {_BY_UID} UNION SELECT serial {_BY_NUMBER} AND patient_id IN ("
            f" SELECT '' UNION SELECT ?3 UNION {SAME_PERSON.format('?3')})"
            " UNION SELECT serial FROM records WHERE owner_uid = ?1"
            " UNION SELECT record FROM links WHERE study IN (?4, ?5, ?7))",
            *(study.uid, study.accession_number, study.patient_id, study.id, study.modified_from),
            json.dumps(list(kinds)),
            _key(Subject("", study.accession_number, study.patient_id)),
        )

    def linked(self, study: str, kind: Kind | None = None) -> list[Record]:
        """Return the records that named the study, or belonged to it, when last placed."""
        linked = "serial IN (SELECT record FROM links WHERE study = ?)"
        return self._where(f"{linked} AND +kind = coalesce(?, kind)", study, kind)

    def formerly(self, subject: Subject) -> list[Record]:
        """Return the reports that have another subject, and this one among their candidates."""
        return self.linked(_key(subject), Kind.REPORT)

    def not_shown(self, kind: Kind) -> dict[Conflict | None, int]:
        """Count the withheld records by their reason, and under None the waiting ones."""
        statement = (
            "SELECT conflict, count(*) FROM records WHERE NOT is_shown AND kind = ? GROUP BY 1"
        )
        return {why and Conflict(why): count for why, count in self.query(statement, kind)}

    def at_place(self, instance: str, x: float) -> list[Record]:
        """Return the findings on an instance whose regions begin at about this x."""
        return self._where("instance = ? AND x BETWEEN ? AND ?", instance, x - 1e-9, x + 1e-9)

    def held_from(self, sender: str, after: int) -> list[Record]:
        return self._where("sender = ? AND serial > ?", sender, after, limit=_PAGE)

    def studies_with_findings(self, instance: str | None = None) -> list[str]:
        condition, values = ("= ?", [instance]) if instance else ("IS NOT NULL", [])
        marked = f"SELECT serial FROM records WHERE instance {condition}"
        rows = self.query(f"SELECT DISTINCT study FROM links WHERE record IN ({marked})", *values)
        return [study for (study,) in rows]

    def note_uids(self, after: str, offset: int, limit: int, state: str | None) -> list[str]:
        """Return a page of the UIDs that have a note, in their order."""
        rows = self.query(
            "SELECT DISTINCT uid FROM records WHERE kind = 'note' AND uid != '' AND uid > ?"
            f" AND {_IN_STATE[state]} ORDER BY 1 LIMIT ? OFFSET ?",
            *(after, limit, offset),
        )
        return [uid for (uid,) in rows]

    def findings(self, after: str, limit: int, state: str | None) -> list[Record]:
        """Return a page of the findings, in the order of their IDs."""
        condition = f"kind = 'finding' AND id > ? AND {_IN_STATE[state]}"
        return self._where(condition, after, order="id", limit=limit)

    def page(self, kind: Kind | None, after: int, limit: int) -> list[Record]:
        return self._where("serial > ? AND +kind = coalesce(?, kind)", after, kind, limit=limit)

    def pages(self) -> Iterator[list[Record]]:
        """Yield all records. The store may be changed meanwhile."""
        last = 0
        while records := self.page(None, last, _PAGE):
            yield records
            last = records[-1].serial or 0

    def history(self, record: Record) -> list[Version]:
        """Return all versions of a record, newest first, beginning with its own."""
        statement = "SELECT version FROM versions WHERE record = ? ORDER BY serial DESC"
        rows = self.query(statement, record.serial)
        return [record.version, *(_VERSION.validate_json(version) for (version,) in rows)]

    def put(self, record: Record, replacing: Sequence[Record] = ()) -> Record:
        """Store a record. Those that it replaces, newest first, become its history."""
        if not record.version.revision:
            record = replace(record, version=replace(record.version, revision=secrets.token_hex(8)))
        [(serial,)] = self.query(
            "REPLACE INTO records (serial, record, characters) VALUES (?, ?, ?) RETURNING serial",
            *(record.serial, _RECORD.dump_json(record, exclude={"serial"}).decode()),
            record.characters,
        )
        owners = [record.owner.study] if record.owner else []
        self._link(serial, [*record.placement.named, *owners, *map(_key, record.candidates)])
        for old in reversed(replacing):
            self.query("UPDATE versions SET record = ? WHERE record = ?", serial, old.serial)
            version = _VERSION.dump_json(old.version).decode()
            self.query("INSERT INTO versions (record, version) VALUES (?, ?)", serial, version)
            if old.serial != serial:
                self.delete(old)
        return replace(record, serial=serial)

    def delete(self, record: Record) -> None:
        """Erase a record and its history."""
        self.query("DELETE FROM versions WHERE record = ?", record.serial)
        self.query("DELETE FROM records WHERE serial = ?", record.serial)
        self._link(record.serial, [])

    def _link(self, serial: int | None, studies: Iterable[str]) -> None:
        before = self.query("DELETE FROM links WHERE record = ? RETURNING study", serial)
        for study in set(studies):
            self.query("INSERT INTO links VALUES (?, ?)", study, serial)
        for (study,) in before:
            unused = "NOT EXISTS (SELECT 1 FROM links WHERE study = ?1)"
            self.query(f"DELETE FROM fingerprints WHERE study = ?1 AND {unused}", study)

    def _where(
        self, condition: str, *values: object, order: str = "serial", limit: int = -1
    ) -> list[Record]:
        statement = f"SELECT serial, record FROM records WHERE {condition} ORDER BY {order}"
        rows = self.query(f"{statement} LIMIT {limit}", *values)
        return [_RECORD.validate_json(f'{text[:-1]},"serial":{serial}}}') for serial, text in rows]


def _key(name: Subject) -> str:
    """Return what stands for a candidate among the links, which no study's identifier equals."""
    return json.dumps([name.accession_number or name.study_uid, name.patient_id])


def _values(subject: Subject) -> tuple[str, str, str]:
    """Return ?1, ?2 and ?3. Beside a UID, a number counts only together with a PatientID."""
    has_number = subject.patient_id or not subject.study_uid
    return subject.study_uid, subject.accession_number if has_number else "", subject.patient_id


def _by_number(subject: Subject) -> str:
    patients = "patient_id IN ('', ?3)" if subject.patient_id else "patient_id >= ?3"
    return f"{_BY_NUMBER} AND {patients}"
