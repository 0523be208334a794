"""`orthanc-cbir doctor`"""

from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.connection import User


def doctor(
    url: Annotated[str | None, typer.Option(help="Also check the Orthanc at this address.")] = None,
    user: User = None,
    config: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="Orthanc JSON with a Cbir section to check."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="The folder that `serve` was given."),
    ] = None,
) -> None:
    """Check this installation, and say how to mend what is wrong."""
    from orthanc_cbir.cli.server.checks import Checks

    failed = False
    for name, passed, message in Checks(config, data, url, user).run():
        mark = typer.style("ok  ", "green") if passed else typer.style("FAIL", "red", bold=True)
        typer.echo(f"{mark}  {name:<10}{message}")
        failed |= not passed
    raise typer.Exit(failed)
