"""The file of what people wrote: opening it, and the checks that it has not been lost."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from orthanc_cbir.engine.database import Database, NewerFormat
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.records.formats import MIGRATIONS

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
        self._database = Database(_path(data), MIGRATIONS, durable=True)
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
            if version > len(MIGRATIONS):
                raise NewerFormat(path, version, len(MIGRATIONS))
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
