"""An LMDB database that grows as needed and notices damage."""

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import lmdb

T = TypeVar("T")

_FIRST_MAP_BYTES = 64 << 20
_MAX_TABLES = 32


class StoreError(Exception):
    """The database cannot do what was asked."""


class Damaged(StoreError):
    """The files do not hold what was written to them."""


class Unwritable(StoreError):
    """A write failed and changed nothing, most often because the disk is full."""


class Closed(StoreError):
    """The store was used after it was closed."""


_SIGNS_OF_DAMAGE = (
    Damaged,
    lmdb.BadTxnError,
    lmdb.CorruptedError,
    lmdb.IncompatibleError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.PanicError,
    lmdb.VersionMismatchError,
)


def _checksum(key: bytes, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key)).to_bytes(4)


def _checked(key: bytes, sealed: bytes) -> bytes:
    value = sealed[:-4]
    if sealed[-4:] != _checksum(key, value):
        raise Damaged("a record fails its checksum")
    return value


class Transaction:
    """One consistent view of all tables. LMDB has no checksums, so each value carries its own."""

    def __init__(self, transaction: Any, tables: dict[str, Any]) -> None:
        self._lmdb = transaction
        self._tables = tables
        self.on_commit: list[Callable[[], object]] = []
        """Run once the write is stored and before the next begins, to keep memory in step."""

    def get(self, table: str, key: bytes) -> bytes | None:
        sealed = self._lmdb.get(key, db=self._tables[table])
        return None if sealed is None else _checked(key, sealed)

    def put(self, table: str, key: bytes, value: bytes = b"") -> None:
        self._lmdb.put(key, value + _checksum(key, value), db=self._tables[table])

    def append(self, table: str, key: bytes, value: bytes) -> None:
        """Puts a key above all others. It fills each page, where `put` would leave half empty."""
        if not self._lmdb.put(
            key, value + _checksum(key, value), append=True, db=self._tables[table]
        ):
            raise Damaged("a key is out of order")

    def delete(self, table: str, key: bytes) -> None:
        self._lmdb.delete(key, db=self._tables[table])

    def count(self, table: str) -> int:
        return int(self._lmdb.stat(self._tables[table])["entries"])

    def scan(
        self, table: str, prefix: bytes = b"", *, start: bytes = b""
    ) -> Iterator[tuple[bytes, bytes]]:
        """The records whose keys begin with `prefix`, in order, from `start` on."""
        cursor = self._lmdb.cursor(self._tables[table])
        if cursor.set_range(max(prefix, start)):
            for key, sealed in cursor:
                if not key.startswith(prefix):
                    return
                yield key, _checked(key, sealed)


class Store:
    """The database: any number of readers and one writer at a time, all in one process."""

    def __init__(self, folder: Path, tables: Iterable[str]) -> None:
        self.damaged = False
        """Whether any call has raised `Damaged`."""
        self._writing = threading.Lock()
        self._state = threading.Condition()
        self._readers = 0
        self._draining = False
        self._closed = False
        with self._translated():
            # Without metasync, a power cut can undo the last write but cannot damage the file.
            self._lmdb = lmdb.open(
                str(folder),
                map_size=_FIRST_MAP_BYTES,
                max_dbs=_MAX_TABLES,
                metasync=False,
                readahead=False,
                mode=0o700,
            )
            try:
                self._grow()
                self._tables = {name: self._lmdb.open_db(name.encode()) for name in tables}
            except BaseException:
                self._lmdb.close()
                raise

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """A snapshot. Keep it short and do not nest it: growth waits for all readers."""
        with self._state:
            self._state.wait_for(lambda: not self._draining)
            if self._closed:
                raise Closed("the index is closed")
            self._readers += 1
        try:
            with self._translated(), self._lmdb.begin() as transaction:
                yield Transaction(transaction, self._tables)
        finally:
            with self._state:
                self._readers -= 1
                self._state.notify_all()

    def write(self, change: Callable[[Transaction], T]) -> T:
        """Apply all of `change` or none. It may be run again after the map has grown."""
        with self._writing, self._translated():
            if self._closed:
                raise Closed("the index is closed")
            while True:
                try:
                    with self._lmdb.begin(write=True) as raw:
                        transaction = Transaction(raw, self._tables)
                        result = change(transaction)
                except lmdb.MapFullError:
                    self._grow()
                    continue
                for action in transaction.on_commit:
                    action()
                return result

    def verify(self) -> None:
        """Read every record, raising `Damaged` at the first bad one."""
        with self.read() as transaction:
            for table in self._tables:
                if sum(1 for _ in transaction.scan(table)) != transaction.count(table):
                    raise Damaged("records are missing")

    def close(self) -> None:
        with self._writing, self._without_readers():
            self._closed = True
            self._lmdb.close()

    def _grow(self) -> None:
        with self._without_readers():
            self._lmdb.set_mapsize(2 * self._lmdb.info()["map_size"])

    @contextmanager
    def _without_readers(self) -> Iterator[None]:
        with self._state:
            self._draining = True
            try:
                self._state.wait_for(lambda: self._readers == 0)
                yield
            finally:
                self._draining = False
                self._state.notify_all()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except _SIGNS_OF_DAMAGE as error:
            self.damaged = True
            raise Damaged(str(error)) from error
        except lmdb.BadValsizeError as error:
            raise ValueError("a key is too long") from error
        except lmdb.Error as error:
            raise Unwritable(str(error)) from error
