"""An SQLite file that many threads use."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.background import Trouble


class DatabaseError(Trouble):
    pass


class OtherFormat(DatabaseError):
    """The file has been left as it was."""


class Database:
    def __init__(self, path: Path, version: int, schema: str, *, durable: bool) -> None:
        """If `durable`, a write is on the disk when it returns."""
        self.path = path
        self.damaged = False
        self._synchronous = "FULL" if durable else "NORMAL"
        self._threads = threading.local()
        self._writing = threading.RLock()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        [(found,)] = self.query("PRAGMA user_version")
        if found not in (0, version):
            raise OtherFormat(
                f"{path} has format {found}, from a newer release; this one reads format {version}."
            )
        if found == 0:
            with self._connection() as connection:
                connection.execute("PRAGMA journal_mode=WAL")
                connection.executescript(f"BEGIN; {schema}; PRAGMA user_version={version}; COMMIT")

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The queries of this thread within it are written all or not at all."""
        with self._writing, self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._threads, "connection"):
                connection = sqlite3.connect(self.path, timeout=30, isolation_level=None)
                connection.execute(f"PRAGMA synchronous={self._synchronous}")
                connection.execute("PRAGMA secure_delete=ON")
                self._threads.connection = connection
            yield self._threads.connection
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", type(error).__name__)
            self.damaged |= name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
            raise DatabaseError(f"{self.path} cannot be used ({name})") from error
