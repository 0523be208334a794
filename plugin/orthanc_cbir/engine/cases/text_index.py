"""The words and labels of every study in the archive. It can be rebuilt, and holds no name."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbir_core.index import number_of
from cbir_core.learning.training_set import LabelledStudy
from cbir_core.text.reading import Lexicon, parse_query
from cbir_core.text.reports import Code
from cbir_core.text.words import fold
from orthanc_cbir.engine.cases import word_index
from orthanc_cbir.engine.cases.findings import Finding
from orthanc_cbir.engine.cases.label_filter import LabelCondition
from orthanc_cbir.engine.cases.word_index import StudyWords, WordIndex
from orthanc_cbir.engine.database import Database, DatabaseError

_FORMAT_1 = """
CREATE TABLE studies (
    number INTEGER PRIMARY KEY,  -- as in the index, but signed
    id TEXT NOT NULL,
    uid TEXT NOT NULL,
    patient TEXT NOT NULL,
    stamp TEXT NOT NULL,
    tagged TEXT NOT NULL,
    reports TEXT NOT NULL,
    diagnosed INTEGER NOT NULL,
    conflict TEXT,
    shows_given INTEGER NOT NULL
);
CREATE INDEX by_uid ON studies (uid);
CREATE INDEX diagnosed ON studies (diagnosed) WHERE diagnosed;
CREATE INDEX tagged ON studies (id, tagged) WHERE tagged != '[]';
CREATE INDEX conflicts ON studies (uid) WHERE conflict IS NOT NULL;
CREATE TABLE labels (label TEXT, number INTEGER, PRIMARY KEY (label, number)) WITHOUT ROWID;
CREATE INDEX by_study ON labels (number);
CREATE TABLE documents (instance TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;
CREATE INDEX documents_by_study ON documents (number);
CREATE TABLE rows (row INTEGER PRIMARY KEY, number INTEGER UNIQUE);
CREATE VIRTUAL TABLE texts USING fts5 (labels, text, description, tokenize = 'porter unicode61')
"""
# Without a stamp every study is read again, and its old entry answers until then.
_FORMAT_2 = f"""
{word_index.SCHEMA};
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
ALTER TABLE studies ADD COLUMN modified_from TEXT;
CREATE INDEX by_source ON studies (modified_from) WHERE modified_from IS NOT NULL;
CREATE TABLE finding_labels (label TEXT, number INTEGER, PRIMARY KEY (label, number)) WITHOUT ROWID;
CREATE INDEX finding_labels_by_study ON finding_labels (number);
CREATE TABLE findings (number INTEGER, finding TEXT, PRIMARY KEY (number, finding)) WITHOUT ROWID;
CREATE TABLE orders (number INTEGER PRIMARY KEY, accession INTEGER NOT NULL);  -- as a hash
CREATE INDEX by_accession ON orders (accession);
CREATE TABLE archived_codes (number INTEGER PRIMARY KEY, codes TEXT NOT NULL);
CREATE TABLE filled (done INTEGER PRIMARY KEY);  -- has a row once the whole archive was read
UPDATE studies SET stamp = ''
"""
_MIGRATIONS = _FORMAT_1, _FORMAT_2
_PAGE = 1000


@dataclass(frozen=True)
class StudyDocument:
    """One study. All its text is masked."""

    study: str
    uid: str
    patient: str
    """Orthanc's identifier, or the study's where the PatientID identifies nobody."""
    stamp: str
    """Differs when the study or its diagnosis has changed."""
    orthanc_labels: Sequence[str]
    reports: str
    conflict: str | None
    shows_given: bool = False
    labels: Sequence[str] = ()
    """From all sources, as is `text`."""
    text: str = ""
    words: StudyWords = StudyWords()  # noqa: RUF009
    names: Sequence[str] = ()
    """All that `Filter.Labels` may find it by, with wild cards too."""
    label_keys: Sequence[str] = ()
    """Of the labels before masking, which filters and learning must tell apart."""
    read_labels: Sequence[str] = ()
    """From its reports, with the excluded ones."""
    report_instances: Sequence[str] = ()
    """The instances that `reports` was read from."""
    archived_codes: Sequence[Code] = ()
    """Those of the same instances."""
    accession_number: str = ""
    """Only its hash is kept, since it may hold the PatientID."""
    modified_from: str | None = None
    findings: Sequence[Finding] = ()
    """Those that have labels or text. They are searched, but are no diagnosis of the study."""
    finding_label_keys: Sequence[str] = ()


class TextIndex:
    def __init__(self, path: Path, lexicon: Lexicon) -> None:
        self._path, self.lexicon = path, lexicon
        self._diagnosed: dict[bool, NDArray[np.uint64]] = {}
        """The answers of `diagnosed` without labels, by `or_noted`, until they may have changed."""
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

    def put(self, document: StudyDocument) -> None:
        self.delete(document.study)
        number, diagnosed = (
            _signed(document.study),
            bool(document.labels or document.text or document.read_labels),
        )
        head = (
            number,
            document.study,
            document.uid,
            document.patient,
            document.stamp,
            json.dumps(document.orthanc_labels),
        )
        rest = (
            document.reports,
            diagnosed,
            document.conflict,
            document.shows_given,
            document.modified_from,
        )
        self._query("INSERT INTO studies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *head, *rest)
        if accession := document.accession_number:
            self._query("INSERT INTO orders VALUES (?, ?)", number, _signed(accession))
        if codes := list(map(astuple, document.archived_codes)):
            self._query("INSERT INTO archived_codes VALUES (?, ?)", number, json.dumps(codes))
        for key in document.label_keys:
            self._query("INSERT OR IGNORE INTO labels VALUES (?, ?)", key, number)
        for key in document.finding_label_keys:
            self._query("INSERT OR IGNORE INTO finding_labels VALUES (?, ?)", key, number)
        for name in document.read_labels:
            statement = "INSERT OR IGNORE INTO read_labels VALUES (?, ?, ?)"
            self._query(statement, number, label_key(name), name)
        for name in document.names:
            self._query("INSERT OR IGNORE INTO names VALUES (?, ?)", fold(name), number)
        for finding in document.findings:
            self._query("INSERT OR IGNORE INTO findings VALUES (?, ?)", number, finding.id)
        for instance in document.report_instances:
            self._query("REPLACE INTO documents VALUES (?, ?)", instance, number)
        # The text index is quick only with rising row numbers, which hashes are not.
        [(row,)] = self._query("INSERT INTO rows (number) VALUES (?) RETURNING row", number)
        self.words.add(row, document.words)
        if diagnosed or document.findings:
            self._diagnosed, self._diagnosed_changed = {}, True

    def delete(self, study: str) -> None:
        number = _signed(study)
        if self._query(
            "SELECT 1 FROM studies WHERE number = ?1 AND diagnosed"
            " UNION ALL SELECT 1 FROM findings WHERE number = ?1",
            number,
        ):
            self._diagnosed, self._diagnosed_changed = {}, True
        for (row,) in self._query("SELECT row FROM rows WHERE number = ?", number):
            self.words.remove(row)
        for table in "orders", "archived_codes", "names", "read_labels":
            self._query(f"DELETE FROM {table} WHERE number = ?", number)
        for table in "studies", "labels", "finding_labels", "findings", "documents", "rows":
            self._query(f"DELETE FROM {table} WHERE number = ?", number)

    def get(self, study: str) -> StudyDocument | None:
        """The document, without its labels, `text`, `words`, `names` and `findings`."""
        rows = self._query(
            "SELECT uid, patient, stamp, tagged, reports, conflict, shows_given,"
            " (SELECT json_group_array(instance) FROM documents WHERE number = studies.number),"
            " (SELECT codes FROM archived_codes WHERE number = studies.number)"
            " FROM studies WHERE number = ?",
            _signed(study),
        )
        for uid, patient, stamp, tagged, reports, conflict, shows, documents, codes in rows:
            head = study, uid, patient, stamp, json.loads(tagged), reports, conflict, bool(shows)
            coded = [Code(*each) for each in json.loads(codes or "[]")]
            return StudyDocument(
                *head, report_instances=json.loads(documents), archived_codes=coded
            )
        return None

    def findings_of(self, study: str) -> set[str]:
        """The findings whose words the study is found by."""
        statement = "SELECT finding FROM findings WHERE number = ?"
        return {finding for (finding,) in self._query(statement, _signed(study))}

    def with_uid(self, uid: str) -> list[str]:
        return [study for (study,) in self._query("SELECT id FROM studies WHERE uid = ?", uid)]

    def with_accession_number(self, accession_number: str) -> list[str]:
        statement = "SELECT id FROM orders JOIN studies USING (number) WHERE accession = ?"
        return [study for (study,) in self._query(statement, _signed(accession_number))]

    def of_same_order(self, study: str) -> list[str]:
        """The other studies with its accession number."""
        rows = self._query(
            "SELECT id FROM orders JOIN studies USING (number) WHERE number != ?1"
            " AND accession = (SELECT accession FROM orders WHERE number = ?1)",
            _signed(study),
        )
        return [other for (other,) in rows]

    def patient_of(self, study: str) -> str | None:
        rows = self._query("SELECT patient FROM studies WHERE number = ?", _signed(study))
        return rows[0][0] if rows else None

    def among(self, studies: Iterable[str]) -> set[str]:
        """Those of the studies that it holds."""
        statement = "SELECT id FROM studies WHERE number IN (SELECT value FROM json_each(?))"
        return {s for (s,) in self._query(statement, json.dumps(list(map(_signed, studies))))}

    def modified_from(self, source: str) -> list[str]:
        return [s for (s,) in self._query("SELECT id FROM studies WHERE modified_from = ?", source)]

    def quoting(self, instance: str) -> list[str]:
        statement = "SELECT id FROM documents JOIN studies USING (number) WHERE instance = ?"
        return [study for (study,) in self._query(statement, instance)]

    def studies(self) -> Iterator[str]:
        statement = "SELECT number, id FROM studies WHERE number > ? ORDER BY 1 LIMIT ?"
        last = -(2**63)
        while rows := self._query(statement, last, _PAGE):
            yield from (study for _, study in rows)
            last = rows[-1][0]

    def orthanc_labels(self) -> dict[str, list[str]]:
        rows = self._query("SELECT id, tagged FROM studies WHERE tagged != '[]'")
        return {study: json.loads(labels) for study, labels in rows}

    def conflicts(self, after: str, offset: int, limit: int) -> list[str]:
        """The UIDs whose diagnoses are withheld."""
        statement = "SELECT DISTINCT uid FROM studies WHERE conflict IS NOT NULL AND uid > ?"
        rows = self._query(f"{statement} ORDER BY uid LIMIT ? OFFSET ?", after, limit, offset)
        return [uid for (uid,) in rows]

    def diagnosed(self, labels: Iterable[str], *, or_noted: bool = False) -> NDArray[np.uint64]:
        """The studies that may meet all of the filter's `labels`; or else any with a diagnosis.

        With `or_noted`, a finding's labels or text count as a diagnosis.
        """
        if each := [self._meeting(LabelCondition.of(label)) for label in labels]:
            return reduce(np.intersect1d, each)
        if or_noted not in (known := self._diagnosed):
            noted = " UNION SELECT number FROM findings" if or_noted else ""
            rows = self._query(f"SELECT number FROM studies WHERE diagnosed{noted}")
            known[or_noted] = _numbers(rows)
        return known[or_noted]

    def _meeting(self, condition: LabelCondition) -> NDArray[np.uint64]:
        rows = []
        for label in condition.exact:
            for table in "labels", "finding_labels":
                rows += self._query(f"SELECT number FROM {table} WHERE label = ?", label_key(label))
            rows += self._query("SELECT number FROM names WHERE name = ?", label)
        for pattern in condition.patterns:
            rows += self._query("SELECT number FROM names WHERE name GLOB ?", pattern)
        return np.unique(_numbers(rows))

    def matching(self, text: str) -> dict[int, float]:
        """The score of each study that the words find, by its number, best first."""
        return self.words.matching(parse_query(text, self.lexicon), text)

    def study_of(self, number: int) -> str | None:
        signed = int.from_bytes(number.to_bytes(8), signed=True)
        rows = self._query("SELECT id FROM studies WHERE number = ?", signed)
        return rows[0][0] if rows else None

    def labelled(self, most: int, excluded: Iterable[str] = ()) -> list[LabelledStudy]:
        """The studies with recorded labels, then others with read ones that are not `excluded`.

        Each kind is ordered by hash, so that any beginning is a fair sample.
        """
        each = (
            "SELECT number, patient, json_group_array(label) FROM {} GROUP BY 1 ORDER BY 1 LIMIT ?"
        )
        recorded = self._query(each.format("labels JOIN studies USING (number)"), most)
        read = self._query(
            each.format(
                "read_labels CROSS JOIN studies USING (number)"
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
    return int.from_bytes(number_of(study).to_bytes(8), signed=True)


def _numbers(rows: list[Any]) -> NDArray[np.uint64]:
    return np.array([number for (number,) in rows], np.int64).view(np.uint64)
