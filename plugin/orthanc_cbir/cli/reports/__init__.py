"""`orthanc-cbir reports import`, `export` and `listen`"""

import contextlib
import functools
import logging
import signal
from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.connection import DEFAULT_URL, Url, User, connect
from orthanc_cbir.cli.errors import CommandError, reported
from orthanc_cbir.cli.reports import options

app = typer.Typer(help="Bring reports in from a RIS.", no_args_is_help=True)


@app.command("import")
def import_(
    paths: Annotated[
        list[Path],
        typer.Argument(
            exists=True, metavar="FILE...", help="HL7 v2, FHIR, CSV or xlsx files, or folders."
        ),
    ],
    url: Url = DEFAULT_URL,
    user: User = None,
    accession: options.Accession = None,
    issuer: options.Issuer = None,
    encoding: options.Encoding = "utf-8",
    time_zone: options.TimeZone = None,
    statuses: options.Statuses = None,
    date_format: Annotated[
        str | None, typer.Option(help="Of a table's Issued, as in '%d/%m/%Y %H:%M'.")
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not resume an interrupted import.")
    ] = False,
) -> None:
    """Import reports from files. After an interruption, the same command resumes."""
    from orthanc_cbir.cli.reports.files import list_files
    from orthanc_cbir.cli.reports.importing import Bookmark, import_files, summary

    with reported():
        site = options.read_site(accession, issuer, encoding, time_zone, statuses, date_format)
        files, client = list_files(paths), connect(url, user)
        bookmark = Bookmark(url, files, site)
        if restart:
            bookmark.remove()
        try:
            counts = import_files(client, files, site, bookmark)
        except CommandError as error:
            raise CommandError(f"{error} To resume, run the same command again.") from None
    typer.echo(summary(counts))
    raise typer.Exit(counts["refused"] + counts["withheld"] > 0)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file, such as all.ndjson.")],
    url: Url = DEFAULT_URL,
    user: User = None,
) -> None:
    """Write every version of every report, as a backup that `import` restores."""
    from orthanc_cbir.cli.reports.exporting import export_reports

    with reported():
        written, forbidden = export_reports(connect(url, user), file)
    typer.echo(f"{written:,} versions of reports exported.", err=True)
    if forbidden:
        typer.echo(f"{forbidden:,} more are on studies that this user may not read.", err=True)
        raise typer.Exit(1)


@app.command()
def listen(
    port: Annotated[int, typer.Option(min=0, max=65535, help="HL7's usual one is 2575.")],
    bind: Annotated[
        str, typer.Option(help="The address to listen on. MLLP has no login and no encryption.")
    ] = "127.0.0.1",
    url: Url = DEFAULT_URL,
    user: User = None,
    accession: options.Accession = None,
    issuer: options.Issuer = None,
    encoding: options.Encoding = "utf-8",
    time_zone: options.TimeZone = None,
    statuses: options.Statuses = None,
) -> None:
    """Receive HL7 messages over MLLP, and acknowledge each once it is on the disk."""
    from orthanc_cbir.cli.reports.listener import Listener
    from orthanc_cbir.cli.reports.sending import refusals

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    with reported():
        site = options.read_site(accession, issuer, encoding, time_zone, statuses)
        store = functools.partial(refusals, connect(url, user))
        try:
            listener = Listener((bind, port), site, store)
        except OSError as error:
            raise CommandError(f"Cannot listen on {bind}, port {port}: {error.strerror}.") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, contextlib.suppress(KeyboardInterrupt):
        logging.info("Listening on %s, port %d.", *listener.server_address[:2])
        listener.serve_forever()
