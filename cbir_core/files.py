"""Writes files so that a failure leaves the old content whole."""

import contextlib
import errno
import os
import re
import tempfile
from pathlib import Path

_DESCRIPTOR = re.compile(r"/(?:dev|proc/(?P<process>\d+))/fd/(?P<number>\d+)")
_MOST_LINKS = 40


def write_atomically(path: Path, content: bytes | str, *, mode: int = 0o600) -> None:
    """Replaces the file at `path`, which holds the old or the new content whatever happens.

    Text is written as UTF-8. A symbolic link stays, and its target is replaced. A pipe, a device
    or an open descriptor such as /dev/stdout is written to. An `OSError` names `path`.
    """
    data = content.encode() if isinstance(content, str) else content
    try:
        if not is_stream(path):
            _replace(Path(os.path.realpath(path)), data, mode)
        elif (descriptor := _descriptor(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        else:
            path.write_bytes(data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def is_stream(path: Path) -> bool:
    """Whether `path` is something to write to, rather than a file to create or replace."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _replace(target: Path, data: bytes, mode: int) -> None:
    # A rename asks only the folder, and would override a file's protection against writing.
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    handle, draft = tempfile.mkstemp(".partial", f".{target.name[:48]}.", target.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            # What root replaces stays its owner's.
            with contextlib.suppress(OSError):
                old = target.stat()
                os.fchown(handle, old.st_uid, old.st_gid)
            os.fchmod(handle, mode)
            file.write(data)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _descriptor(path: Path) -> int | None:
    """The descriptor of this process that `path` leads to, even if a plain file is behind it."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        found = _DESCRIPTOR.fullmatch(str(path))
        if found and found["process"] in (None, str(os.getpid())):
            return int(found["number"])
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
