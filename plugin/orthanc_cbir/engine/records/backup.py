"""A backup: one ZIP file with a copy of the store, and what was decided about learning."""

import errno
import fcntl
import json
import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from orthanc_cbir.engine.database import NewerFormat, reading
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.records.file import STORE, check_file, mark

FORMAT, _MANIFEST = 1, "backup.json"
DECISIONS = UNDONE, LEARNT = "learning-undone", "learning-in-force"
"""Files in the data folder, which count by being there."""
_DAMAGE = zipfile.BadZipFile, zlib.error, sqlite3.DatabaseError, OSError
_MALFORMED = EOFError, KeyError, RuntimeError, TypeError, ValueError


def write_backup(data: Path, file: IO[bytes], scratch: Path) -> int:
    """Write the store as it is at one moment, by way of a copy in `scratch`. Count its records."""
    copy = scratch / "copy.sqlite"
    try:
        with reading(data / STORE) as store, closing(sqlite3.connect(copy)) as target:
            target.execute("PRAGMA synchronous=OFF")  # Writers wait until the copy is made.
            store.backup(target)
            target.execute("PRAGMA journal_mode=DELETE")
        count = check_file(copy)
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        raise OperationalError(f"{data / STORE} cannot be backed up ({name})") from None
    decided = [name for name in DECISIONS if (data / name).exists()]
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as backup:
        backup.writestr(_MANIFEST, json.dumps({"Format": FORMAT, "Decisions": decided}))
        backup.write(copy, STORE)
    return count


def restore(file: Path, data: Path) -> tuple[int, Path | None]:
    """Put a backup in force. Return its count of records, and where the former store now is."""
    with _locked(data), scratch_folder(data) as scratch:
        try:
            with zipfile.ZipFile(file) as backup:
                manifest = json.loads(backup.read(_MANIFEST))
                if manifest["Format"] > FORMAT:
                    raise NewerFormat(file, manifest["Format"], FORMAT)
                decided, new = set(manifest["Decisions"]), Path(backup.extract(STORE, scratch))
            count = check_file(new)
        except (*_DAMAGE, *_MALFORMED) as error:
            if getattr(error, "errno", None) not in (None, errno.EINVAL):  # the disk's fault
                raise
            raise OperationalError(f"{file} is damaged, or is not a backup.") from None
        except NewerFormat:
            raise OperationalError(f"{file} is from a newer release. Upgrade first.") from None
        new.chmod(0o600)
        new.parent.chmod(0o700)
        former = _set_aside(data)
        for name in DECISIONS:
            if former and (data / name).exists():
                (data / name).rename(former / name)
            (data / name).unlink(missing_ok=True)
            if name in decided:
                (data / name).touch(0o600)
        mark(data, expected=count > 0)
        sync(new, new.parent, data)
        sync(new.parent.rename((data / STORE).parent), data)
    return count, former


def start_afresh(data: Path) -> Path | None:
    """Let the engine begin with no records. Return where the former store now is."""
    with _locked(data):
        former = _set_aside(data)
        mark(data, expected=False)
    return former


@contextmanager
def scratch_folder(data: Path) -> Iterator[Path]:
    """Give an empty, private folder to whoever holds the data folder's lock."""
    shutil.rmtree(scratch := data / "backup-scratch", ignore_errors=True)
    scratch.mkdir(0o700)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def sync(*paths: Path) -> None:
    for path in paths:
        os.fsync(descriptor := os.open(path, os.O_RDONLY))
        os.close(descriptor)


def _set_aside(data: Path) -> Path | None:
    """Move the store's folder away whole. No engine starts until the folder is marked again."""
    mark(data, expected=True)
    if not (folder := (data / STORE).parent).exists():
        return None
    return folder.rename(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M-"), dir=data))


@contextmanager
def _locked(data: Path) -> Iterator[None]:
    data.mkdir(0o700, parents=True, exist_ok=True)
    with (data / "engine.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OperationalError(f"An engine is using {data}. Stop it, or its Orthanc.") from None
        yield
