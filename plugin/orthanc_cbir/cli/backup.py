"""`orthanc-cbir backup`, `restore` and `start-afresh`"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated

import typer

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.connection import DEFAULT_URL, Url, User, connect
from orthanc_cbir.cli.errors import CommandError, reported

_ROUTE = "/cbir/admin/backup"
_FOLDER = "A Cbir.DataDirectory, which may be new. No engine may be using it."


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Replaced once all has come.")],
    url: Url = DEFAULT_URL,
    user: User = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--from", exists=True, file_okay=False, help="Read this Cbir.DataDirectory instead."
        ),
    ] = None,
) -> None:
    """Write all that cannot be made again to one file, while the server runs."""
    from orthanc_cbir.engine.records.backup import sync, write_backup
    from orthanc_cbir.engine.records.file import check_store

    file = file.resolve()
    with _reported():
        if not file.parent.is_dir() or (file.exists() and not file.is_file()):
            raise CommandError(f"{file} must be an ordinary file in a folder that exists.")
        with tempfile.TemporaryDirectory(".partial", f"{file.name}.", file.parent) as scratch:
            (partial := Path(scratch, "backup")).touch(0o600)
            with partial.open("wb") as output:
                if folder:
                    _require_owner(folder)
                    check_store(folder)
                    count = write_backup(folder, output, Path(scratch))
                else:
                    count = _download(connect(url, user), output)
            sync(partial)
            sync(partial.replace(file).parent)
    typer.echo(f"Backed up {count:,} diagnoses, reports and findings to {file}.")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="What `backup` wrote.")],
    into: Annotated[Path, typer.Option(file_okay=False, help=_FOLDER)],
) -> None:
    """Put a backup in force. The store that it replaces is kept."""
    from orthanc_cbir.engine.records import backup

    with _reported():
        _require_owner(into)
        count, former = backup.restore(file, into)
    typer.echo(f"Restored {count:,} diagnoses, reports and findings into {into}.{_kept(former)}")


def start_afresh(folder: Annotated[Path, typer.Argument(file_okay=False, help=_FOLDER)]) -> None:
    """Begin again with no diagnoses, reports or findings. What is left of them is kept."""
    from orthanc_cbir.engine.records import backup

    with _reported():
        _require_owner(folder)
        former = backup.start_afresh(folder)
    typer.echo(f"{folder} begins with no diagnoses, reports or findings.{_kept(former)}")


def _download(client: Client, output: IO[bytes]) -> int:
    """Has the server make a backup, and fetches it. Returns its count of records."""
    made, digest = json.loads(client.fetch("POST", _ROUTE)), hashlib.sha256()
    route = f"{_ROUTE}/{made['ID']}"
    try:
        while output.tell() < made["Size"] and (
            piece := client.fetch("GET", f"{route}?offset={output.tell()}")
        ):
            output.write(piece)
            digest.update(piece)
    finally:
        with suppress(CommandError):
            client.fetch("DELETE", route)
    if digest.hexdigest() != made["Sha256"]:
        raise CommandError("The backup was damaged on its way. Try again.")
    return int(made["Records"])


def _require_owner(folder: Path) -> None:
    """Keeps root from leaving files in a data folder that the engine could then not open."""
    if os.geteuid() == 0 and folder.exists() and folder.stat().st_uid != 0:
        raise CommandError(f"Run this as the user who owns {folder}, and not as root.")


def _kept(former: Path | None) -> str:
    return f" The former store is kept in {former}." if former else ""


@contextmanager
def _reported() -> Iterator[None]:
    from orthanc_cbir.engine.errors import OperationalError

    with reported():
        try:
            yield
        except OperationalError as error:
            raise CommandError(str(error)) from None
