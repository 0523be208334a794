"""`orthanc-cbir diagnoses import` and `export`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.connection import DEFAULT_URL, Url, User, connect
from orthanc_cbir.cli.errors import reported

app = typer.Typer(help="Move diagnoses in and out as CSV.", no_args_is_help=True)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A CSV file.")],
    url: Url = DEFAULT_URL,
    user: User = None,
) -> None:
    """Put labels and text on studies, each named by StudyInstanceUID or AccessionNumber."""
    from orthanc_cbir.cli.diagnosis_rows import send
    from orthanc_cbir.cli.diagnosis_table import read_table

    with reported():
        rows = read_table(file)
        raise typer.Exit(send(rows, connect(url, user)))


@app.command()
def export(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, help="By default, standard output.")
    ] = None,
    url: Url = DEFAULT_URL,
    user: User = None,
) -> None:
    """Write all diagnoses that were given, in the form that `import` reads."""
    from orthanc_cbir.cli.diagnosis_rows import fetch
    from orthanc_cbir.cli.diagnosis_table import write_table

    with reported():
        # Fetched whole first, so that a failure cannot leave half a backup over a good one.
        items, forbidden = fetch(connect(url, user))
        items = [item for item in items if item["Labels"] or item["Text"]]
        table = write_table(items).encode("utf-8-sig")
        if file:
            with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                stream.write(table)
        else:
            sys.stdout.buffer.write(table)
    typer.echo(f"{len(items)} diagnoses exported.", err=True)
    if forbidden:
        typer.echo(f"{forbidden} more are on studies that this user may not read.", err=True)
        raise typer.Exit(1)
