"""`orthanc-cbir engine`"""

import socket
import ssl
from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.errors import CommandError, reported
from orthanc_cbir.cli.server.configuration import read_section


def engine(
    config: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="JSON with a Cbir section.")
    ],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8043,
    certificate: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="PEM file with certificate and key."),
    ] = None,
    plain_http: Annotated[
        bool, typer.Option("--plain-http", help="Allow a network address without TLS.")
    ] = False,
) -> None:
    """Run the engine as a service of its own, for one Orthanc or several."""
    from orthanc_cbir.engine.__main__ import prepare_process

    prepare_process("%(asctime)s %(levelname)s %(message)s")
    from orthanc_cbir.cli.server.standalone import ListenOptions, run_service
    from orthanc_cbir.engine.errors import OperationalError
    from orthanc_cbir.engine.settings import read_settings

    with reported():
        try:
            settings = read_settings(read_section(config), config.parent)
            if certificate:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate)
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            socket.create_server((host, port), family=family).close()
            run_service(settings, ListenOptions(host, port, certificate, plain_http))
        except ssl.SSLError:
            raise CommandError(f"{certificate} must hold a certificate and its key.") from None
        except OperationalError as error:
            raise CommandError(str(error)) from None
