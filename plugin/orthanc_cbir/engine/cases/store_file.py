"""The file of what people wrote: its formats, and the checks that it has not been lost."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from orthanc_cbir.engine.cases.database import Database, NewerFormat
from orthanc_cbir.engine.errors import OperationalError

_FORMAT_1 = """
CREATE TABLE diagnoses (
    study_uid TEXT NOT NULL,
    labels TEXT NOT NULL,      -- a JSON list
    text TEXT NOT NULL,
    patient_id TEXT NOT NULL,  -- as a check, or empty
    revision TEXT NOT NULL,
    absent_since REAL,         -- when its study was first seen to be missing, in seconds since 1970
    owner TEXT,                -- JSON: the study that it was last shown with
    serial INTEGER PRIMARY KEY AUTOINCREMENT
);
CREATE INDEX by_uid ON diagnoses (study_uid)"""

_FORMAT_2 = """
UPDATE diagnoses SET owner = json_object(
    'study', json_extract(owner, '$[0]'),
    'patient_id', json_extract(owner, '$[1]'),
    'series_uids', json_extract(owner, '$[2]')
) WHERE owner IS NOT NULL;
CREATE INDEX by_owner ON diagnoses (json_extract(owner, '$.study'));
ALTER TABLE diagnoses ADD COLUMN author TEXT;
ALTER TABLE diagnoses ADD COLUMN time TEXT;        -- ISO 8601, in UTC
ALTER TABLE diagnoses ADD COLUMN entered_by TEXT;  -- who imported it, if not its author
CREATE TABLE history (
    current TEXT NOT NULL,     -- the revision, in `diagnoses`, that this is an earlier version of
    revision TEXT NOT NULL,
    labels TEXT NOT NULL,
    text TEXT NOT NULL,
    author TEXT,
    time TEXT,
    entered_by TEXT,
    serial INTEGER PRIMARY KEY
);
CREATE INDEX by_current ON history (current);
CREATE TABLE fingerprints (
    study TEXT PRIMARY KEY,    -- Orthanc's identifier of a study that owns a diagnosis
    fingerprint TEXT,          -- JSON: one of its images
    due INTEGER NOT NULL       -- whether it has to be taken again
) WITHOUT ROWID;
CREATE INDEX due ON fingerprints (study) WHERE due;
INSERT INTO fingerprints
    SELECT DISTINCT json_extract(owner, '$.study'), NULL, 1 FROM diagnoses WHERE owner IS NOT NULL;
CREATE TABLE identities (
    study_uid TEXT NOT NULL,
    study TEXT NOT NULL,
    identity TEXT NOT NULL,    -- JSON: a name, IDs and birth date that its text may hold
    absent_since REAL,
    PRIMARY KEY (study_uid, study, identity)
) WITHOUT ROWID;
CREATE INDEX by_study ON identities (study);
CREATE TABLE findings (
    id TEXT NOT NULL UNIQUE,
    anchor TEXT NOT NULL,      -- JSON: the frame that it was last seen on
    study TEXT NOT NULL,       -- these three repeat the anchor's
    study_uid TEXT NOT NULL,
    instance TEXT NOT NULL,
    file TEXT,                 -- Orthanc's UUID of the file that has its pixels, if one has
    absent_since REAL,
    patient_id TEXT NOT NULL,  -- as a check, or empty
    revision TEXT NOT NULL,
    region TEXT NOT NULL,      -- a JSON list: x, y, width and height, in fractions
    labels TEXT NOT NULL,
    text TEXT NOT NULL,
    author TEXT,
    time TEXT,
    entered_by TEXT,
    serial INTEGER PRIMARY KEY
);
CREATE INDEX findings_by_study ON findings (study);
CREATE INDEX findings_by_uid ON findings (study_uid);
CREATE INDEX findings_by_instance ON findings (instance);
CREATE INDEX waiting_findings ON findings (id) WHERE file IS NULL;
CREATE TABLE finding_history (
    finding TEXT NOT NULL,
    revision TEXT NOT NULL,
    region TEXT NOT NULL,
    labels TEXT NOT NULL,
    text TEXT NOT NULL,
    author TEXT,
    time TEXT,
    entered_by TEXT,
    serial INTEGER PRIMARY KEY
);
CREATE INDEX by_finding ON finding_history (finding);
CREATE TABLE excluded_labels (  -- which are not to be read from reports
    folded TEXT PRIMARY KEY,
    label TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE reports (         -- every version of each
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,     -- of all that was sent, by which a repeat is known
    accession_number TEXT NOT NULL,  -- these four as they were sent, or empty
    study_uid TEXT NOT NULL,
    patient_id TEXT NOT NULL,
    report_id TEXT NOT NULL,
    status TEXT NOT NULL,
    issued TEXT,               -- ISO 8601, in UTC, as is `received`
    received TEXT NOT NULL,
    withheld INTEGER NOT NULL, -- whether its sender was not allowed to read the study
    owner TEXT,                -- JSON: the study that it is shown with
    owner_study TEXT,
    owner_uid TEXT,
    absent_since REAL,
    author TEXT,
    codes TEXT NOT NULL,       -- a JSON list of [system, code, meaning]
    text TEXT NOT NULL
);
CREATE INDEX reports_by_number ON reports (accession_number) WHERE accession_number != '';
CREATE INDEX reports_by_uid ON reports (study_uid) WHERE study_uid != '';
CREATE INDEX reports_by_owner ON reports (owner_study) WHERE owner_study IS NOT NULL;
CREATE INDEX reports_by_owner_uid ON reports (owner_uid) WHERE owner_uid IS NOT NULL"""

_MIGRATIONS = _FORMAT_1, _FORMAT_2
_ANYTHING = (
    "SELECT 1 FROM diagnoses UNION ALL SELECT 1 FROM findings"
    " UNION ALL SELECT 1 FROM reports LIMIT 1"
)
_TEXT_INDEX = "index/catalogue.sqlite"
_MARKER = "diagnoses-expected"
"""Exists only while the store holds something. It lies outside the store's folder."""


class Contents(NamedTuple):
    diagnoses: int
    findings: int
    reports: int = 0
    """Every version counts."""

    def __str__(self) -> str:
        reports = f", {self.reports:,} versions of reports" if self.reports else ""
        return f"{self.diagnoses:,} diagnoses{reports} and {self.findings:,} saved findings"


class StoreLost(OperationalError):
    """The store is missing, emptied or damaged. What is left of it has not been touched."""

    def __init__(self, data: Path, fault: str) -> None:
        evidence = data / (_TEXT_INDEX if _first_release_showed_any(data) else _MARKER)
        super().__init__(
            f"The diagnoses and findings in {_path(data)} are lost: {fault}. Put a backup of that "
            "file in its place. Or, to begin with none and import an export, move "
            f"{_path(data).parent} away and delete {evidence}."
        )


class StoreFile:
    """The open store. It refuses to go on once its file is no longer the one that was opened."""

    def __init__(self, data: Path) -> None:
        self._data = data
        check_store(data)
        self._database = Database(_path(data), _MIGRATIONS, durable=True)
        self._opened = _path(data).stat()
        self.query, self.synced_once = self._database.query, self._database.synced_once
        with self.transaction():
            pass

    @property
    def lost(self) -> bool:
        try:
            found = self._database.path.stat()
        except OSError:
            return True
        return self._database.damaged or not (
            found.st_size and os.path.samestat(found, self._opened)
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.lost:
            raise StoreLost(self._data, "the file was removed, replaced or damaged while in use")
        marker = self._data / _MARKER
        with self._database.transaction():
            yield
            if is_empty := not self.query(_ANYTHING):
                marker.unlink(missing_ok=True)
        if not (is_empty or marker.exists()):
            with self._database.transaction():
                if self.query(_ANYTHING):
                    marker.touch()


def check_store(data: Path) -> Contents:
    """Count what is stored in a data folder, or raise `StoreLost`. Nothing is changed."""
    path = _path(data)
    expected = (data / _MARKER).exists() or _first_release_showed_any(data)
    # SQLite would delete the log of an empty file, and the log may hold all that is left.
    if not (path.exists() and path.stat().st_size):
        if expected or any(log.stat().st_size for log in path.parent.glob("*-wal")):
            raise StoreLost(data, "the file is empty" if path.exists() else "the file is missing")
        return Contents(0, 0)
    try:
        with _reading(path) as connection:
            [(version,)] = connection.execute("PRAGMA user_version")
            if version > len(_MIGRATIONS):
                raise NewerFormat(path, version, len(_MIGRATIONS))
            if version == 0:
                raise StoreLost(data, "the file is empty, as if copied without its -wal file")
            if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                raise StoreLost(data, "the file is damaged")
            [(diagnoses,)] = connection.execute("SELECT count(*) FROM diagnoses")
            counts = "SELECT (SELECT count(*) FROM findings), (SELECT count(*) FROM reports)"
            [(findings, reports)] = connection.execute(counts if version > 1 else "SELECT 0, 0")
    except sqlite3.DatabaseError as error:
        name = error.sqlite_errorname
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise StoreLost(data, "the file is damaged") from None
        raise OperationalError(f"{path} cannot be read ({name})") from None
    if expected and not (diagnoses or findings or reports):
        raise StoreLost(data, "the file has been emptied")
    return Contents(diagnoses, findings, reports)


def _first_release_showed_any(data: Path) -> bool:
    """Format 1 left no marker, but its text index tells whether there were diagnoses."""
    with suppress(sqlite3.DatabaseError), _reading(data / _TEXT_INDEX) as connection:
        [(version,)] = connection.execute("PRAGMA user_version")
        shown = "SELECT 1 FROM studies WHERE shows_given LIMIT 1"
        return version == 1 and connection.execute(shown).fetchone() is not None
    return False


def _reading(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))


def _path(data: Path) -> Path:
    return data / "diagnoses" / "diagnoses.sqlite"
