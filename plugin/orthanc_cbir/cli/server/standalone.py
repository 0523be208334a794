"""The engine as a service of its own, shared by Orthanc nodes over TCP."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from orthanc_cbir.engine.api import serve
from orthanc_cbir.engine.app import start_engine
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.settings import Settings, SettingsError, is_loopback


@dataclass(frozen=True)
class ListenOptions:
    host: str
    port: int
    certificate: Path | None
    """PEM, with the private key."""
    plain_http: bool


def run_service(settings: Settings, listen: ListenOptions) -> None:
    if settings.EngineSecret is None:
        raise SettingsError("Set Cbir.EngineSecret: whoever reaches the engine is trusted.")
    if settings.DataDirectory is None:
        raise SettingsError("Set Cbir.DataDirectory to the folder for the index and the diagnoses.")
    if not (listen.certificate or listen.plain_http or is_loopback(listen.host)):
        raise SettingsError(
            "Callers' credentials would cross the network unencrypted. Give --certificate, or "
            "--plain-http if the network is private or a proxy adds TLS."
        )
    # With no host to tell of a crash, any end but an orderly one counts as one.
    running = settings.DataDirectory / "running"
    crashed = os.path.lexists(running)
    # Opening a damaged index can itself crash. The engine makes the folder, or says why it cannot.
    with contextlib.suppress(OSError):
        running.touch()
    engine = start_engine(settings, Nodes(settings), settings.DataDirectory, after_crash=crashed)
    running.touch()

    def stop(*_: object) -> None:
        running.unlink(missing_ok=True)
        engine.exit()

    # The server hands a signal on to these once it has answered what is under way.
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    certificate = listen.certificate and str(listen.certificate)
    serve(
        engine.app,
        settings.EngineSecret,
        host=listen.host,
        port=listen.port,
        ssl_certfile=certificate,
    )
