"""Runs Orthanc as a child process."""

import errno
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orthanc_cbir.cli.errors import CommandError

# Orthanc may upgrade its database at start, and finishes running requests and jobs at exit.
_START_SECONDS = 600
_STOP_SECONDS = 60


def require_free_port(port: int, purpose: str, remedy: str) -> None:
    with socket.socket() as probe:
        # As Orthanc does, so that the closing connections of a previous run do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError as error:
            busy = error.errno == errno.EADDRINUSE
            cause = "is in use, perhaps by another Orthanc" if busy else f"is closed to us: {error}"
            raise CommandError(
                f"The {purpose} port {port} {cause}. Choose another with {remedy}."
            ) from error


@contextmanager
def running(binary: Path, configuration: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Orthanc, logging to our own streams, and stopped when the block ends."""
    process = subprocess.Popen(
        [binary, configuration],
        # Without it DCMTK waits on every packet, and receives a tenth as many images a second.
        env={**os.environ, "TCP_NODELAY": "1"},
        stdin=subprocess.DEVNULL,
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if process.poll() is not None:
            raise CommandError("Orthanc stopped while starting. Its log, above, gives the cause.")
        try:
            socket.create_connection(("127.0.0.1", port), timeout=1).close()
        except OSError:
            time.sleep(0.05)
        else:
            return
    raise CommandError(f"Orthanc did not open port {port} within {_START_SECONDS} seconds.")
