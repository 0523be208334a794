"""Runs `orthanc-cbir serve` with an empty script, so that the commands are tested on their own."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

ORTHANCS = Path(__file__).resolve().parents[2] / ".cache" / "orthanc"
COMMAND = Path(sys.executable).with_name("orthanc-cbir")
LOGIN = ("alice", "sésame: ouvre-toi")


def free_ports():
    with socket.create_server(("", 0)) as first, socket.create_server(("", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


class Server:
    def __init__(self, folder, version, settings, options):
        (folder / "empty.py").touch()
        overlay = {
            "PythonScript": "empty.py",
            "AuthenticationEnabled": True,
            "RegisteredUsers": dict([LOGIN]),
            **settings,
        }
        (folder / "site.json").write_text("// A site's settings\n" + json.dumps(overlay))
        self.version = version
        self.binary = ORTHANCS / version / "bin" / "Orthanc"
        self.login = LOGIN
        self.data = folder / "data"
        self.log = folder / "log"
        self.http_port, self.dicom_port = free_ports()
        self.url = f"http://127.0.0.1:{self.http_port}"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    *(COMMAND, "serve", "--data", self.data, "--config", folder / "site.json"),
                    *("--http-port", str(self.http_port), "--dicom-port", str(self.dicom_port)),
                    *("--orthanc", self.binary, *options),
                ],
                stdout=log,
                stderr=log,
            )

    def wait_for(self, text, while_running=True):
        deadline = time.monotonic() + 60
        while True:
            alive = self.process.poll() is None or not while_running
            if text in self.log.read_text():
                return
            assert alive and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.05)

    def get(self, route):
        return httpx.get(self.url + route, auth=LOGIN, trust_env=False).raise_for_status()


@contextmanager
def serving(folder, version="1.12", settings=None, options=()):
    server = Server(folder, version, settings or {}, options)
    try:
        yield server
    finally:
        server.process.terminate()
        server.process.wait(90)


@pytest.fixture
def start(tmp_path):
    """Starts a server of the test's own."""
    with ExitStack() as stack:
        yield lambda **arguments: stack.enter_context(serving(tmp_path, **arguments))


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    """A server that tests share."""
    with serving(tmp_path_factory.mktemp("served")) as server:
        server.wait_for("Orthanc is running")
        yield server
