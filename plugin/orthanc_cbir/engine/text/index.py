"""The words and labels of every study in the archive. It can be rebuilt, and holds no name."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from cbir_core.index import number_of
from cbir_core.learning.training_set import LabelledStudy
from cbir_core.text.reading import Clause, Lexicon, parse_query
from cbir_core.text.reports import Code
from cbir_core.text.words import fold
from orthanc_cbir.engine.database import Database, DatabaseError
from orthanc_cbir.engine.text.conclusions import Outcome, Reported
from orthanc_cbir.engine.text.key_images import KeyImage
from orthanc_cbir.engine.text.label_filter import LabelCondition
from orthanc_cbir.engine.text.words import SCHEMA, StudyWords, WordIndex

# These are the parts of format 2 that format 3 keeps or reads. A study's number is as in the
# image index, but signed. A file of format 1 fails here, and is made again.
_FORMAT_2 = f"""
CREATE TABLE studies (number, id, patient, tagged, reports, diagnosed);
CREATE TABLE findings (number, finding);
CREATE TABLE labels (label TEXT, number INTEGER, PRIMARY KEY (label, number)) WITHOUT ROWID;
CREATE INDEX by_study ON labels (number);
CREATE TABLE documents (instance TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;
CREATE INDEX documents_by_study ON documents (number);
CREATE TABLE rows (row INTEGER PRIMARY KEY, number INTEGER UNIQUE);
{SCHEMA};
CREATE TABLE names (name TEXT, number INTEGER, PRIMARY KEY (name, number)) WITHOUT ROWID;
CREATE INDEX names_by_study ON names (number);
CREATE TABLE read_labels (
    number INTEGER, label TEXT, name TEXT NOT NULL, PRIMARY KEY (number, label)
) WITHOUT ROWID;
CREATE TABLE read_counts (
    label TEXT PRIMARY KEY, name TEXT NOT NULL, studies INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TRIGGER label_read AFTER INSERT ON read_labels BEGIN
    INSERT INTO read_counts VALUES (new.label, new.name, 1)
        ON CONFLICT DO UPDATE SET studies = studies + 1;
END;
CREATE TRIGGER label_unread AFTER DELETE ON read_labels BEGIN
    DELETE FROM read_counts WHERE label = old.label AND studies = 1;
    UPDATE read_counts SET studies = studies - 1 WHERE label = old.label;
END;
CREATE TABLE filled (done INTEGER PRIMARY KEY)  -- has a row once the whole archive was read
"""
# Without a stamp every study is read again, and its old entry answers until then.
_FORMAT_3 = """
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, id TEXT, patient TEXT, tagged TEXT, diagnosed INTEGER,
    noted INTEGER, normal INTEGER, counted TEXT, finding_labels TEXT, entry TEXT
);
INSERT INTO entries SELECT number, id, patient, tagged, diagnosed,
    diagnosed OR number IN (SELECT number FROM findings), 0, NULL, NULL,
    json_object('reports', reports, 'report_instances', json(
        (SELECT json_group_array(instance) FROM documents WHERE number = studies.number)),
        'findings', json(
        (SELECT json_group_array(finding) FROM findings WHERE number = studies.number))
    ) FROM studies;
DROP TABLE studies; DROP TABLE findings; DROP TABLE IF EXISTS texts; DROP TABLE IF EXISTS orders;
DROP TABLE IF EXISTS finding_labels; DROP TABLE IF EXISTS archived_codes; DELETE FROM filled;
CREATE INDEX noted ON entries (diagnosed) WHERE noted;
CREATE INDEX normal ON entries (normal) WHERE normal;
CREATE INDEX tagged ON entries (id, tagged) WHERE tagged != '[]'
"""
_MIGRATIONS = "SELECT 1", _FORMAT_2, _FORMAT_3
_PAGE = 1000


@dataclass(frozen=True)
class Entry:
    """What a study was read from, and what was read. All its text is masked."""

    stamp: str = ""
    """Differs once the study or its records have changed."""
    revisions: set[str] = field(default_factory=set)
    """Of the note and the sent reports that it is found by."""
    findings: set[str] = field(default_factory=set)
    """Those that it is found by. They are no diagnosis of the study."""
    reported: Reported | None = None
    """None in an entry from format 2."""
    reports: str = ""
    """The text of the reports in its own files, as the next two are their instances and codes."""
    report_instances: list[str] = field(default_factory=list)
    codes: list[Code] = field(default_factory=list)
    key_images: list[KeyImage] = field(default_factory=list)
    key_notes: list[str] = field(default_factory=list)
    """The key-object notes that were read for those."""


@dataclass(frozen=True)
class StudyDocument:
    patient: str
    """Orthanc's identifier, or the study's where the PatientID identifies nobody."""
    entry: Entry
    words: StudyWords
    is_diagnosed: bool = False
    orthanc_labels: Sequence[str] = ()
    names: Sequence[str] = ()
    """All that `Filter.Labels` may find it by. Masked, or a filter could confirm a name."""
    label_keys: Sequence[str] = ()
    """Of the labels before masking, which learning must tell apart."""
    outcome: Outcome = Outcome()  # noqa: RUF009
    finding_labels: Sequence[str] = ()


_ENTRY = TypeAdapter(Entry)


class TextIndex:
    def __init__(self, path: Path, lexicon: Lexicon) -> None:
        self._path, self.lexicon = path, lexicon
        self._diagnosed: dict[str, NDArray[np.uint64]] = {}
        """The answers of `_where`, until they may have changed."""
        self._diagnosed_changed = False
        try:
            self._database = Database(path, _MIGRATIONS, durable=False)
        except DatabaseError:
            self.reset()

    def reset(self) -> None:
        """Begin again with an empty file."""
        for file in self._path.parent.glob(f"{self._path.name}*"):
            file.unlink(missing_ok=True)
        self._database = Database(self._path, _MIGRATIONS, durable=False)
        self._diagnosed = {}

    @property
    def words(self) -> WordIndex:
        return WordIndex(self._database)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._database.transaction():
                yield
        finally:
            if self._diagnosed_changed:  # a search may have read the old state meanwhile
                self._diagnosed, self._diagnosed_changed = {}, False

    def _query(self, statement: str, *values: object) -> list[Any]:
        return self._database.query(statement, *values)

    @property
    def lost(self) -> bool:
        return self._database.damaged or not self._database.path.exists()

    @property
    def is_filled(self) -> bool:
        """Whether the whole archive has been read once. Until then, any study may be missing."""
        return bool(self._query("SELECT 1 FROM filled"))

    def set_filled(self) -> None:
        self._query("INSERT OR IGNORE INTO filled VALUES (1)")

    def put(self, study: str, document: StudyDocument | None) -> None:
        """Replace what is held of a study. With None, it is no longer held."""
        number = _signed(study)
        removed = self._query("DELETE FROM entries WHERE number = ? RETURNING noted", number)
        for (row,) in self._query("DELETE FROM rows WHERE number = ? RETURNING row", number):
            self.words.remove(row)
        for table in "names", "read_labels", "labels", "documents":
            self._query(f"DELETE FROM {table} WHERE number = ?", number)
        is_noted = bool(document and (document.is_diagnosed or document.entry.findings))
        if is_noted or removed == [(1,)]:
            self._diagnosed, self._diagnosed_changed = {}, True
        if document is None:
            return
        self._query(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(number, study, document.patient, json.dumps(document.orthanc_labels)),
            *(document.is_diagnosed, is_noted, document.outcome.is_normal),
            *map(json.dumps, (document.outcome.labels, document.finding_labels)),
            _ENTRY.dump_json(document.entry).decode(),
        )
        for key in document.label_keys:
            self._query("INSERT OR IGNORE INTO labels VALUES (?, ?)", key, number)
        for name in (document.entry.reported or Reported()).labels:
            statement = "INSERT OR IGNORE INTO read_labels VALUES (?, ?, ?)"
            self._query(statement, number, label_key(name), name)
        for name in document.names:
            self._query("INSERT OR IGNORE INTO names VALUES (?, ?)", fold(name), number)
        for instance in *document.entry.report_instances, *document.entry.key_notes:
            self._query("REPLACE INTO documents VALUES (?, ?)", instance, number)
        # The text index is quick only with rising row numbers, which hashes are not.
        [(row,)] = self._query("INSERT INTO rows (number) VALUES (?) RETURNING row", number)
        self.words.add(row, document.words)

    def get(self, study: str) -> Entry | None:
        rows = self._query("SELECT entry FROM entries WHERE number = ?", _signed(study))
        return _ENTRY.validate_json(rows[0][0]) if rows else None

    def patient_of(self, study: str) -> str | None:
        rows = self._query("SELECT patient FROM entries WHERE number = ?", _signed(study))
        return rows[0][0] if rows else None

    def quoting(self, instance: str) -> list[str]:
        statement = "SELECT id FROM documents JOIN entries USING (number) WHERE instance = ?"
        return [study for (study,) in self._query(statement, instance)]

    def studies(self) -> Iterator[str]:
        statement = "SELECT number, id FROM entries WHERE number > ? ORDER BY 1 LIMIT ?"
        last = -(2**63)
        while rows := self._query(statement, last, _PAGE):
            yield from (study for _, study in rows)
            last = rows[-1][0]

    def orthanc_labels(self) -> dict[str, list[str]]:
        rows = self._query("SELECT id, tagged FROM entries WHERE tagged != '[]'")
        return {study: json.loads(labels) for study, labels in rows}

    def diagnosed(self, labels: Iterable[str], *, or_noted: bool = False) -> NDArray[np.uint64]:
        """The studies that may meet all of the filter's `labels`; or else any with a diagnosis.

        With `or_noted`, a finding's labels or text count as a diagnosis.
        """
        if each := [self._meeting(LabelCondition.of(label, self.lexicon)) for label in labels]:
            return reduce(np.intersect1d, each)
        return self._where("noted" if or_noted else "noted AND diagnosed")

    def normal(self) -> NDArray[np.uint64]:
        """The studies that are reported normal. It is the same array until they may change."""
        return self._where("normal")

    def _where(self, condition: str) -> NDArray[np.uint64]:
        if condition not in (known := self._diagnosed):
            rows = self._query(f"SELECT number FROM entries WHERE {condition}")
            known[condition] = _numbers(rows)
        return known[condition]

    def outcomes(
        self, studies: Iterable[int], *, diagnosed: bool, of_findings: bool
    ) -> dict[str, Outcome]:
        """What one study of each patient among these turned out to be, by the patient.

        `diagnosed` leaves out those without a diagnosis. `of_findings` takes only those with a
        labelled finding, as what their findings say.
        """
        rows = self._query(
            "SELECT patient, iif(?1, finding_labels, counted), normal FROM entries"
            " WHERE number IN (SELECT value FROM json_each(?3)) AND counted IS NOT NULL"
            " AND iif(?1, finding_labels != '[]', diagnosed >= ?2)",
            *(of_findings, diagnosed, json.dumps(list(map(_with_sign, studies)))),
        )
        return {
            patient: Outcome(json.loads(labels), bool(normal)) for patient, labels, normal in rows
        }

    def _meeting(self, condition: LabelCondition) -> NDArray[np.uint64]:
        rows = []
        for label in condition.exact:
            rows += self._query("SELECT number FROM names WHERE name = ?", label)
        for pattern in condition.patterns:
            rows += self._query("SELECT number FROM names WHERE name GLOB ?", pattern)
        return np.unique(_numbers(rows))

    def matching(self, text: str) -> dict[int, float]:
        """The score of each study that the words find, by its number, best first."""
        return self.words.matching(parse_query(text, self.lexicon))

    def best_text(self, study: str, clauses: Sequence[Clause], count: int) -> int:
        return self.words.best_text(_signed(study), clauses, count)

    def study_of(self, number: int) -> str | None:
        rows = self._query("SELECT id FROM entries WHERE number = ?", _with_sign(number))
        return rows[0][0] if rows else None

    def labelled(self, most: int, excluded: Iterable[str] = ()) -> list[LabelledStudy]:
        """The studies with recorded labels, then others with read ones that are not `excluded`.

        Each kind is ordered by hash, so that any beginning is a fair sample.
        """
        each = (
            "SELECT number, patient, json_group_array(label) FROM {} GROUP BY 1 ORDER BY 1 LIMIT ?"
        )
        recorded = self._query(each.format("labels JOIN entries USING (number)"), most)
        read = self._query(
            each.format(
                "read_labels CROSS JOIN entries USING (number)"
                " WHERE label NOT IN (SELECT value FROM json_each(?))"
                " AND NOT EXISTS (SELECT 1 FROM labels WHERE number = read_labels.number)"
            ),
            json.dumps(list(map(label_key, excluded))),
            most - len(recorded),
        )
        return [
            LabelledStudy(number % 2**64, patient, json.loads(labels), is_read)
            for is_read, rows in ((False, recorded), (True, read))
            for number, patient, labels in rows
        ]

    def commonest_read_labels(self, most: int) -> list[tuple[str, int]]:
        """Each with the number of its studies."""
        return self._query("SELECT name, studies FROM read_counts ORDER BY 2 DESC, 1 LIMIT ?", most)


def label_key(label: str) -> str:
    return f"{number_of(fold(label)):x}"


def _signed(study: str) -> int:
    return _with_sign(number_of(study))


def _with_sign(number: int) -> int:
    return int.from_bytes(number.to_bytes(8), signed=True)


def _numbers(rows: list[Any]) -> NDArray[np.uint64]:
    return np.array([number for (number,) in rows], np.int64).view(np.uint64)
