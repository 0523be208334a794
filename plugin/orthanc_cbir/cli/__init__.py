"""The `orthanc-cbir` command. Each module defers its heavy imports until its command runs."""

import typer

from orthanc_cbir.cli import diagnoses, reports
from orthanc_cbir.cli.backup import backup, restore, start_afresh
from orthanc_cbir.cli.evaluate import evaluate
from orthanc_cbir.cli.images.import_ import import_
from orthanc_cbir.cli.server.config import config
from orthanc_cbir.cli.server.doctor import doctor
from orthanc_cbir.cli.server.engine import engine
from orthanc_cbir.cli.server.serve import serve
from orthanc_cbir.cli.server.weights import weights

app = typer.Typer(
    help="Find similar cases in the Orthanc PACS.",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks can print local variables, which hold passwords and patient data.
    pretty_exceptions_enable=False,
)
app.command()(serve)
app.command()(config)
app.command()(weights)
app.command("import")(import_)
app.add_typer(diagnoses.app, name="diagnoses")
app.add_typer(reports.app, name="reports")
app.command()(backup)
app.command()(restore)
app.command()(start_afresh)
app.command()(engine)
app.command()(evaluate)
app.command()(doctor)
