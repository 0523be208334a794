"""`orthanc-cbir import`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.errors import CommandError, reported


def import_(
    path: Annotated[
        Path, typer.Argument(exists=True, help="A file, or a folder of DICOM files or pictures.")
    ],
    url: Annotated[str, typer.Option(help="Orthanc's address.")] = "http://localhost:8042",
    user: Annotated[
        str | None,
        typer.Option(help="Orthanc user. The password comes from ORTHANC_PASSWORD or a prompt."),
    ] = None,
) -> None:
    """Load DICOM files, or a folder of pictures, into an Orthanc."""
    from orthanc_cbir.cli.client import Client
    from orthanc_cbir.cli.sources import find_sources
    from orthanc_cbir.cli.upload import upload

    with reported():
        client = Client(url, (user, _password(user)) if user else None)
        client.check()
        findings = find_sources(path)
        if not findings.sources and not findings.failures:
            raise CommandError(f"There are no DICOM files or pictures in {path}.")
        tally = upload(findings, client)
    typer.echo(tally)
    if tally.failed:
        raise typer.Exit(1)


def _password(user: str) -> str:
    if password := os.environ.get("ORTHANC_PASSWORD"):
        return password
    return str(typer.prompt(f"Password for {user}", hide_input=True, err=True))
