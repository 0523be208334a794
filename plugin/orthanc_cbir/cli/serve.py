"""`orthanc-cbir serve`"""

import signal
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from orthanc_cbir.cli.configuration import (
    Configuration,
    build_configuration,
    read_overlay,
    write_configuration,
)
from orthanc_cbir.cli.errors import CommandError, reported
from orthanc_cbir.cli.orthanc import find_orthanc
from orthanc_cbir.cli.process import require_free_port, running, wait_until_listening

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def serve(
    data: Annotated[Path, typer.Option(file_okay=False, help="Folder for all state.")] = Path("data"),
    http_port: Annotated[int | None, typer.Option(min=1, max=65535)] = None,
    dicom_port: Annotated[int | None, typer.Option(min=1, max=65535)] = None,
    config: Annotated[Path | None, typer.Option(exists=True, dir_okay=False)] = None,
    orthanc: Annotated[Path | None, typer.Option()] = None,
) -> None:
    """Run Orthanc with the plugin."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reported(), suppress(KeyboardInterrupt):
        installation = find_orthanc(orthanc)
        overlay = read_overlay(config) if config else {}
        configuration = build_configuration(installation, data, http_port, dicom_port, overlay)
        require_free_port(configuration["HttpPort"], "HTTP", "--http-port")
        require_free_port(configuration["DicomPort"], "DICOM", "--dicom-port")
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = data.absolute() / "orthanc.generated.json"
        write_configuration(configuration, file)
        with running(installation.binary, file) as process:
            wait_until_listening(process, configuration["HttpPort"])
            typer.echo(f"Orthanc is running at http://localhost:{configuration['HttpPort']}/")
            if status := process.wait():
                raise CommandError(f"Orthanc stopped with status {status}.")
