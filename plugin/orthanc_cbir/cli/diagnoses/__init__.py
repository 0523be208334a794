"""`orthanc-cbir diagnoses import` and `export`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cbir_core.files import is_stream, write_atomically
from orthanc_cbir.cli.connection import DEFAULT_URL, Url, User, connect
from orthanc_cbir.cli.errors import CommandError, reported

app = typer.Typer(help="Move diagnoses and saved findings in and out as CSV.", no_args_is_help=True)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A CSV or xlsx file.")],
    url: Url = DEFAULT_URL,
    user: User = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what would be added, replaced or refused.")
    ] = False,
) -> None:
    """Put labels and text on studies, each named by StudyInstanceUID or AccessionNumber."""
    from orthanc_cbir.cli.diagnoses.diagnosis_rows import send
    from orthanc_cbir.cli.diagnoses.diagnosis_table import is_finding, read_table
    from orthanc_cbir.cli.diagnoses.finding_rows import restore_findings

    with reported():
        rows = read_table(file)
        client = connect(url, user)
        faulty = send([row for row in rows if not is_finding(row)], client, dry_run=dry_run)
        if findings := list(filter(is_finding, rows)):
            faulty |= restore_findings(findings, client, dry_run=dry_run)
        raise typer.Exit(faulty)


@app.command()
def export(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, help="By default, standard output.")
    ] = None,
    url: Url = DEFAULT_URL,
    user: User = None,
) -> None:
    """Write all diagnoses that were given, and all saved findings, as `import` reads."""
    from orthanc_cbir.cli.diagnoses.diagnosis_rows import fetch
    from orthanc_cbir.cli.diagnoses.diagnosis_table import write_table
    from orthanc_cbir.cli.diagnoses.finding_rows import fetch_findings

    with reported():
        items, forbidden = fetch(client := connect(url, user))
        items = [item for item in items if item["Labels"] or item["Text"]]
        findings, forbidden_findings = fetch_findings(client)
        forbidden, count = forbidden + forbidden_findings, len(items) + len(findings)
        what = "diagnoses and findings" if findings or forbidden_findings else "diagnoses"
        if file and (before := _count_rows(file)) and (forbidden or count < before / 2):
            cause = (
                f"{forbidden} {what} are on studies that this user may not read"
                if forbidden
                else f"Orthanc has {count or 'no'} {what}, and the file has {before}"
            )
            raise CommandError(f"{cause}, so {file} is left as it is. Export to a new file.")
        table = write_table(items, findings)
        if file:
            write_atomically(file, table)
        else:
            sys.stdout.buffer.write(table)
            sys.stdout.buffer.flush()
    also = f" and {len(findings)} findings" if findings else ""
    typer.echo(f"{len(items)} diagnoses{also} exported.", err=True)
    if forbidden:
        typer.echo(f"{forbidden} more are on studies that this user may not read.", err=True)
        raise typer.Exit(1)


def _count_rows(file: Path) -> int:
    """How many rows replacing `file` would lose, apart from a header."""
    if is_stream(file) or not file.exists():
        return 0
    unquoted = b"-".join(file.read_bytes().split(b'"')[::2])
    return max(len(unquoted.strip().splitlines()) - 1, 0)
