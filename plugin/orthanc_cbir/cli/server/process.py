"""Runs Orthanc as a child process."""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.server.configuration import Configuration
from orthanc_cbir.cli.waiting import poll

# Orthanc may upgrade its database at start, and finishes running requests and jobs at exit.
_START_SECONDS = 600
_STOP_SECONDS = 60
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1


def require_free_ports(configuration: Configuration) -> None:
    ports = {"HTTP": configuration["HttpPort"]}
    if configuration.get("DicomServerEnabled", True):
        ports["DICOM"] = configuration["DicomPort"]
    if ports["HTTP"] == ports.get("DICOM"):
        raise CommandError(f"HTTP and DICOM cannot share port {ports['HTTP']}.")
    problems = [
        f"The {name} port {port} {problem}. Choose another with --{name.lower()}-port, "
        f"or 'make run {name}_PORT=...'."
        for name, port in ports.items()
        if (problem := _port_problem(port))
    ]
    if problems:
        raise CommandError("\n".join(problems))


@contextmanager
def lock_data_folder(data: Path) -> Iterator[None]:
    """Creates the data folder, and keeps a second `serve` out of it."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                f"Another Orthanc is running on {data}. Stop it, or choose another with --data."
            ) from None
        yield


@contextmanager
def until_signalled() -> Iterator[None]:
    """SIGINT or SIGTERM ends the block. Further ones cannot cut its clean-up short."""

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in _STOP_SIGNALS}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def run_orthanc(binary: Path, configuration: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Orthanc, logging to our own streams, and stopped when the block ends."""
    process = subprocess.Popen(
        [binary, configuration],
        # Without it DCMTK waits on every packet, and receives a tenth as many images a second.
        env={**os.environ, "TCP_NODELAY": "1"},
        stdin=subprocess.DEVNULL,
        # Ctrl-C must reach Orthanc once, through us: a second signal aborts its shutdown.
        process_group=0,
        preexec_fn=_stop_with_parent,
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    def is_listening() -> bool:
        if process.poll() is not None:
            raise CommandError("Orthanc stopped while starting. Its log, above, gives the cause.")
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return True
        return False

    if not poll(is_listening, until=bool, seconds=_START_SECONDS, interval=0.05):
        raise CommandError(f"Orthanc did not open port {port} within {_START_SECONDS} seconds.")


def _port_problem(port: int) -> str | None:
    with socket.socket() as probe:
        # As Orthanc does, so that the closing connections of a previous run do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return "is in use, perhaps by another Orthanc"
            return f"cannot be opened ({error.strerror})"
    return None


def _stop_with_parent() -> None:
    """Has Linux stop Orthanc should `serve` be killed, or its terminal closed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
