"""The file of what people wrote: opening it, and the checks that it has not been lost."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.database import Database, NewerFormat, reading, roll_back
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.records.formats import MIGRATIONS

STORE = "diagnoses/diagnoses.sqlite"
RECORD_TABLES = {"records", "diagnoses", "findings", "reports"}
"""The tables, of all formats, that have a row for each record."""
_EXPECTED = "diagnoses-expected"
"""Exists while the store holds something. Orthanc keeps a copy, in case the folder is lost."""
_MARKED = "diagnoses-marked"
"""Says that this folder has been marked before, so that it knows better than Orthanc's copy."""


class StoreLost(OperationalError):
    """The store is missing, emptied or damaged. What is left of it has not been touched."""

    def __init__(self, data: Path, fault: str) -> None:
        super().__init__(
            f"The diagnoses, reports and findings in {data / STORE} are lost: {fault}. Mount the "
            f"volume that holds them, or run `orthanc-cbir restore FILE --into {data}`. To begin "
            f"again with none, run `orthanc-cbir start-afresh {data}`."
        )


class StoreFile:
    """The open store. It refuses to go on once its file is no longer the one that was opened."""

    def __init__(self, data: Path) -> None:
        self.data, self._is_stand_in = data, False
        roll_back(data / STORE)
        self.is_empty = not check_store(data)
        self._database = Database(data / STORE, MIGRATIONS, durable=True)
        self._opened = self._database.path.stat()
        self.query, self.synced_once = self._database.query, self._database.synced_once
        if not self.is_empty:
            mark(data, expected=True)

    @property
    def lost(self) -> bool:
        with suppress(OSError):
            found = self._database.path.stat()
            if found.st_size and os.path.samestat(found, self._opened):
                return self._database.damaged or self._is_stand_in
        return True

    def require(self, *, expected: bool = False) -> None:
        """Raise if the store is lost. `expected` is Orthanc's copy of the marker."""
        if expected and expect(self.data) and self.is_empty:
            self._is_stand_in = True
        if self.lost:
            raise StoreLost(self.data, "the file was removed, replaced or damaged")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write, so that the marker goes before the last record and comes after the first."""
        self.require()
        with self._database.transaction():
            yield
            if (is_empty := not _count(self.query, most=1)) and not self.is_empty:
                mark(self.data, expected=False)
                self.is_empty = True
        if self.is_empty and not is_empty:
            with self._database.transaction():
                if _count(self.query, most=1):
                    mark(self.data, expected=True)
                    self.is_empty = False


def mark(data: Path, *, expected: bool) -> None:
    """Note whether the folder's store must hold something."""
    if expected:
        (data / _EXPECTED).touch(0o600)
    (data / _MARKED).touch(0o600)
    if not expected:
        (data / _EXPECTED).unlink(missing_ok=True)


def expect(data: Path) -> bool:
    """Take Orthanc's word that there are records. True if that is news to the folder."""
    if is_news := not (data / _MARKED).exists():
        data.mkdir(0o700, parents=True, exist_ok=True)
        mark(data, expected=True)
    return is_news


def check_store(data: Path) -> int:
    """Count the records in a data folder, or raise `StoreLost`. Nothing is changed."""
    path = data / STORE
    expected = (data / _EXPECTED).exists() or _first_release_showed_any(data)
    # SQLite would delete the log of an empty file, and the log may hold all that is left.
    if not (path.exists() and path.stat().st_size):
        if expected or any(log.stat().st_size for log in path.parent.glob("*-wal")):
            raise StoreLost(data, "the file is empty" if path.exists() else "the file is missing")
        return 0
    try:
        count = check_file(path)
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise StoreLost(data, "the file is damaged, or lacks its -wal file") from None
        raise OperationalError(f"{path} cannot be read ({name})") from None
    if expected and not count:
        raise StoreLost(data, "the file holds none")
    return count


def check_file(path: Path) -> int:
    """Count the records in a file of any known format. A damaged one raises SQLite's error."""
    with reading(path) as connection:
        [(version,)] = connection.execute("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise NewerFormat(path, version, len(MIGRATIONS))
        if not version or connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise sqlite3.DatabaseError
        return _count(connection.execute)


def _count(query: Callable[[str], Iterable[Any]], most: int = -1) -> int:
    """Count up to `most` rows in each table that holds records, in whichever format."""
    tables = {name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return sum(
        count
        for table in tables & RECORD_TABLES
        for (count,) in query(f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {most})")
    )


def _first_release_showed_any(data: Path) -> bool:
    """Format 1 left no marker, but its text index tells whether there were diagnoses."""
    with suppress(sqlite3.DatabaseError), reading(data / "index/catalogue.sqlite") as index:
        if index.execute("PRAGMA user_version").fetchone() == (1,):
            shown = index.execute("SELECT 1 FROM studies WHERE shows_given").fetchone()
            return bool(shown) and not (data / _MARKED).exists()
    return False
