"""`orthanc-cbir serve`"""

from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.errors import CommandError, reported
from orthanc_cbir.cli.server.configuration import (
    Configuration,
    build_configuration,
    read_overlay,
    write_configuration,
)
from orthanc_cbir.cli.server.orthanc import find_orthanc
from orthanc_cbir.cli.server.process import (
    lock_data_folder,
    require_free_ports,
    run_orthanc,
    until_signalled,
    wait_until_listening,
)

DEFAULT_DATA = Path("data")


def serve(
    data: Annotated[
        Path, typer.Option(file_okay=False, help="Folder for the archive and the index.")
    ] = DEFAULT_DATA,
    http_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="8042, unless --config sets another.")
    ] = None,
    dicom_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="4242, unless --config sets another.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Orthanc JSON to lay over the defaults."),
    ] = None,
    orthanc: Annotated[Path | None, typer.Option(help="The Orthanc program to run.")] = None,
    load: Annotated[
        Path | None, typer.Option(exists=True, help="Files to import once Orthanc answers.")
    ] = None,
    samples: Annotated[
        bool, typer.Option("--samples", help="Load sample images if the archive is empty.")
    ] = False,
) -> None:
    """Run Orthanc with the plugin, until interrupted."""
    with reported(), until_signalled():
        installation = find_orthanc(orthanc)
        overlay = read_overlay(config) if config else {}
        configuration = build_configuration(installation, data, http_port, dicom_port, overlay)
        require_free_ports(configuration)
        for key in "StorageDirectory", "IndexDirectory", "PythonScript":
            if key in overlay:
                typer.echo(f"Note: {config} replaces our {key} with {overlay[key]}.", err=True)
        port = configuration["HttpPort"]
        scheme = "https" if configuration.get("SslEnabled") else "http"
        with lock_data_folder(data):
            file = data.absolute() / "orthanc.generated.json"
            write_configuration(configuration, file)
            with run_orthanc(installation.binary, file) as process:
                wait_until_listening(process, port)
                address = f"Orthanc is running at {scheme}://localhost:{port}/"
                typer.echo(address)
                if load or samples:
                    _load(load, f"{scheme}://127.0.0.1:{port}", configuration)
                    typer.echo(address)
                if status := process.wait():
                    how = f"status {status}" if status > 0 else f"signal {-status}"
                    raise CommandError(f"Orthanc stopped with {how}.")


def _load(path: Path | None, url: str, configuration: Configuration) -> None:
    """Imports `path`, or without one the samples. A failure leaves Orthanc running."""
    from orthanc_cbir.cli.client import Client
    from orthanc_cbir.cli.images.samples import find_samples
    from orthanc_cbir.cli.images.sources import find_sources
    from orthanc_cbir.cli.images.upload import upload

    users = configuration.get("RegisteredUsers", {})
    client = Client(url, next(iter(users.items()), None))
    try:
        if path:
            typer.echo(f"{path}: {upload(find_sources(path), client)}")
        elif client.is_empty():
            typer.echo(f"Sample images: {upload(find_samples(), client)}")
    except (CommandError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
