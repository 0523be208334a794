"""A real Orthanc with the plugin, for tests and benchmarks to drive as a user would."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
import pytest

from orthanc_cbir.cli.server.configuration import build_configuration, write_configuration
from orthanc_cbir.cli.server.orthanc import find_orthanc
from tests.pixels.build import encode

ORTHANCS = Path(__file__).resolve().parents[1] / ".cache" / "orthanc"
COMMAND = Path(sys.executable).with_name("orthanc-cbir")
VERSIONS = ["1.10", "1.12"]
NEWEST = VERSIONS[-1]
every_version = pytest.mark.parametrize("pacs", VERSIONS, indirect=True)
"""Marks a test of what Orthanc's versions may do differently."""
STARTED = "Orthanc has started"


def free_ports(count=2):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def eventually(condition, seconds=60):
    """The first true value of `condition`, which may raise until then."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while True:
        try:
            value = condition()
            assert value, f"still {value!r} after {seconds} s"
            return value
        except (AssertionError, LookupError, httpx.HTTPError, psutil.Error):
            if time.monotonic() > deadline:
                raise
        time.sleep(pause := min(1.2 * pause, 0.25))  # asking takes time from the indexer


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Pacs:
    def __init__(self, folder, version=NEWEST, *, login=None, **settings):
        """`settings` is Orthanc configuration. It can be changed between starts."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.version = folder, version
        self.data = folder / "cbir"
        self.settings = {"OverwriteInstances": True, "Cbir": {}, **settings}
        self.environment = {}
        self.http_port, self.dicom_port = free_ports()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.http = self.client(login)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()  # an orderly stop takes seconds, and has its own tests
        self.http.close()

    def client(self, login=None):
        # Orthanc drops a connection that has been idle for a second.
        limits = httpx.Limits(keepalive_expiry=0.5)
        return httpx.Client(
            base_url=self.url, auth=login, timeout=120, limits=limits, trust_env=False
        )

    def configure(self):
        installation = find_orthanc(ORTHANCS / self.version / "bin" / "Orthanc")
        configuration = build_configuration(
            installation, self.folder, self.http_port, self.dicom_port, self.settings
        )
        configuration = {key: value for key, value in configuration.items() if value is not None}
        write_configuration(configuration, self.folder / "orthanc.json")
        return [installation.binary, self.folder / "orthanc.json"]

    def start(self):
        with (self.folder / "log").open("a") as log:
            environment = {**os.environ, "TCP_NODELAY": "1", **self.environment}
            self.process = subprocess.Popen(
                self.configure(), stdout=log, stderr=log, env=environment
            )
        eventually(lambda: self.process.poll() is not None or self.http.get("/system").is_success)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def reset(self):
        """Orthanc answers for a moment after `/tools/reset`, and only then goes down and up."""
        starts = self.log.count(STARTED)
        self.post("/tools/reset")
        eventually(lambda: self.log.count(STARTED) > starts and self.get("/system"))

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def children(self, role=""):
        """Our living processes: `engine`, `encoder`, `decoder`, or all."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if is_running(child) and any(word.endswith(role) for word in child.cmdline()):
                    found.append(child)
        return found

    def get(self, route, **arguments):
        return self._json(self.http.get(route, params=arguments or None))

    def post(self, route, body=None):
        return self._json(self.http.post(route, json={} if body is None else body))

    def delete(self, route):
        self.http.delete(route).raise_for_status()

    def store(self, source):
        """Orthanc's answer, with `ID`, `ParentSeries` and `ParentStudy`."""
        content = source if isinstance(source, bytes) else encode(source)
        return self._json(self.http.post("/instances", content=content))

    def store_all(self, sources):
        """Orthanc's answer for the first."""
        answers = [self.store(source) for source in sources]
        return answers[0]

    def import_folder(self, folder, *options):
        subprocess.run([COMMAND, "import", folder, "--url", self.url, *options], check=True)

    def status(self):
        return self.get("/cbir/status")

    def settled(self, seconds=90):
        """The status, once everything stored is searchable."""

        def done():
            status = self.status()
            pending = status["Pending"] or status["PendingText"]
            assert status["Ready"] and not pending, f"{status}\n{self.log[-3000:]}"
            return status

        return eventually(done, seconds)

    def search(self, *like, **options):
        return self.post("/cbir/search", {"Like": list(like), **options})

    def found(self, *like, field="Study", **options):
        return [result[field] for result in self.search(*like, **options)["Results"]]

    def excerpts(self, *like, **options):
        """The recorded labels and the text that each result shows."""
        shown = self.found(*like, field="Diagnosis", **options)
        return [{"Labels": each["Labels"], "Text": each["Text"]} for each in shown]

    def empty(self):
        for patient in self.get("/patients"):
            self.delete(f"/patients/{patient}")

    @staticmethod
    def _json(response):
        assert response.status_code == 200, f"{response.status_code} {response.text}"
        return response.json()
