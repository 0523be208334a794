"""An SQLite file that many threads use."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.errors import OperationalError


class DatabaseError(OperationalError):
    pass


class NewerFormat(DatabaseError):
    """The file is from a later release, and has been left as it was."""

    def __init__(self, path: Path, found: int, known: int) -> None:
        super().__init__(
            f"{path} has format {found}, from a newer release; this one reads format {known}."
        )


def reading(path: Path) -> closing[sqlite3.Connection]:
    """Open a file so that nothing in it can change."""
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))


def roll_back(path: Path) -> None:
    """Undo a migration that was killed before the file had its log. No reader can do that."""
    if path.exists() and Path(f"{path}-journal").exists():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA user_version")


class Database:
    def __init__(self, path: Path, migrations: Sequence[str], *, durable: bool) -> None:
        """Open the file, and bring it to the last format. Script n leads to format n + 1.

        If `durable`, a transaction is on the disk, and in the main file, when it returns.
        """
        self.path = path
        self.damaged = False
        self._durable = durable
        self._threads = threading.local()
        self._writing = threading.RLock()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self._connection(create=True) as connection:
            [(found,)] = connection.execute("PRAGMA user_version")
        if found > len(migrations):
            raise NewerFormat(path, found, len(migrations))
        with self._connection() as connection:
            if scripts := ";".join(migrations[found:]):
                stamp = f"PRAGMA user_version={len(migrations)}"
                connection.executescript(f"BEGIN; {scripts}; {stamp}; COMMIT")
            connection.execute("PRAGMA journal_mode=WAL")
        self._checkpoint()

    def query(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._own_connection().execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write the queries that this thread makes within it all together, or not at all."""
        with self._writing:
            with self._connection() as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                yield
            if getattr(self._threads, "unsynced", None) is None:
                self._checkpoint()
            else:
                self._threads.unsynced += 1

    @contextmanager
    def synced_once(self) -> Iterator[None]:
        """Let this thread's transactions reach the disk together at the end. It holds no lock."""
        [(usual,)] = self.query("PRAGMA synchronous")
        self.query("PRAGMA synchronous=NORMAL")
        self._threads.unsynced = 0
        try:
            yield
        finally:
            unsynced, self._threads.unsynced = self._threads.unsynced, None
            self.query(f"PRAGMA synchronous={usual}")
            if unsynced:
                with self._writing:
                    self._checkpoint()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let the queries that this thread makes within it all see the same state."""
        with self._connection() as connection, connection:
            connection.execute("BEGIN")
            yield

    def _checkpoint(self) -> None:
        """Empty the write-ahead log, which people forget to copy and which holds erased text."""
        if self._durable:
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _connection(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            yield self._own_connection(create=create)
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from error

    def _own_connection(self, *, create: bool = False) -> sqlite3.Connection:
        """This thread's connection. A new thread must not hide a lost file behind an empty one."""
        connection: sqlite3.Connection | None = getattr(self._threads, "connection", None)
        if connection is None:
            address = f"{self.path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            connection = sqlite3.connect(address, timeout=30, isolation_level=None, uri=True)
            connection.execute(f"PRAGMA synchronous={'FULL' if self._durable else 'NORMAL'}")
            connection.execute("PRAGMA secure_delete=ON")
            self._threads.connection = connection
        return connection

    def _failure(self, error: sqlite3.DatabaseError) -> DatabaseError:
        name = getattr(error, "sqlite_errorname", type(error).__name__)
        self.damaged |= name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        return DatabaseError(f"{self.path} cannot be used ({name})")
