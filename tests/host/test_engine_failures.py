"""What the host says when the engine does not answer, with a stand-in for Orthanc's module."""

import importlib
import json
import queue
import socket
import sys
from types import SimpleNamespace

import pytest

from orthanc_cbir.host.engine_client import EngineClient, UnixConnection
from orthanc_cbir.host.responses import STARTING, HttpError

# Fails in its first life. In the second it stops listening, answers one request, and lives on.
ENGINE = """\
import json, pathlib, socket, sys
launch = json.loads(sys.stdin.readline())
if not (failed := pathlib.Path(launch["Marker"])).exists():
    failed.touch()
    sys.exit(print("CRITICAL The disk is full."))
listener = socket.socket(socket.AF_UNIX)
listener.bind(launch["Socket"])
listener.listen()
print("ERROR Listening.", flush=True)
connection, _ = listener.accept()
listener.close()
connection.recv(4096)
connection.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
sys.stdin.read()
"""


def error_of(client, timeout=30):
    with pytest.raises(HttpError) as raised:
        client.request("GET", "/cbir/status", b"", {}, timeout)
    return json.loads(raised.value.response.body)


@pytest.fixture
def errors_logged(monkeypatch):
    """Stands in for the `orthanc` module."""
    logged = queue.Queue()
    monkeypatch.setitem(sys.modules, "orthanc", SimpleNamespace(LogError=logged.put))
    yield logged
    sys.modules.pop("orthanc_cbir.host.supervisor", None)


def test_an_engine_that_stays_silent_is_a_timeout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("socket")
        silent.listen()
        client = EngineClient(lambda timeout: UnixConnection("socket", timeout), lambda: "Down.")
        assert error_of(client, timeout=0.01)["Error"] == "Timeout"


def test_a_timeout_is_one_where_python_has_a_class_of_its_own_for_it(monkeypatch):
    before_python_3_10 = type("timeout", (OSError,), {})
    monkeypatch.setattr(socket, "timeout", before_python_3_10)

    def connect(_):
        raise before_python_3_10

    assert error_of(EngineClient(connect, lambda: "Down."))["Error"] == "Timeout"


def test_a_failure_is_given_as_the_cause_until_the_engine_has_answered(tmp_path, errors_logged):
    (script := tmp_path / "engine.py").write_text(ENGINE)
    (python := tmp_path / "python").write_text(f"#!/bin/sh\nexec '{sys.executable}' '{script}'\n")
    python.chmod(0o700)
    module = importlib.import_module("orthanc_cbir.host.supervisor")
    supervisor = module.Supervisor(str(python), lambda: {"Marker": str(tmp_path / "failed")})
    supervisor.start()
    try:
        assert errors_logged.get(timeout=30) == "CBIR: The disk is full."
        assert errors_logged.get(timeout=30) == "CBIR: Listening."
        assert supervisor._failure == "The disk is full."
        assert supervisor.engine.request("GET", "/cbir/status", b"", {}, 30).status == 200
        assert error_of(supervisor.engine) == {"Error": "EngineUnavailable", "Message": STARTING}
    finally:
        supervisor.stop()
