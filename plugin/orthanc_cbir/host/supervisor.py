"""Starts the engine, passes on what it logs, and starts it again when it dies."""

from __future__ import annotations

import contextlib
import json
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orthanc

from .engine_client import EngineClient, UnixConnection
from .responses import STARTING

_FIRST_DELAY, _LONGEST_DELAY, _STEADY_AFTER = 0.25, 30.0, 10.0
_STOP_SECONDS = 4
_CRASHES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT}


class Supervisor:
    def __init__(self, python: object, launch: Callable[[], dict[str, Any]]) -> None:
        self._python = python
        self._launch = launch
        self._failure = STARTING
        self._socket = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self.engine = EngineClient(
            lambda timeout: UnixConnection(self._socket, timeout),
            lambda: self._failure,
            on_response=self._forget_failure,
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            if self._process:
                self._process.terminate()
        self._thread.join(_STOP_SECONDS)
        self.kill()
        self._thread.join(5)

    def kill(self) -> None:
        """Kills the engine. Its stores are made to survive that at any moment."""
        with self._lock:
            if self._process:
                self._process.kill()

    def _forget_failure(self) -> None:
        """Drops the last failure, which cannot explain an outage of an engine that has answered."""
        self._failure = STARTING

    def _supervise(self) -> None:
        delay, crashed, reported = _FIRST_DELAY, False, None
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                status, cause = self._run(crashed)
            except OSError as error:
                status, cause = 0, f"The engine cannot be started: {error}. Check Cbir.Python."
            if self._stopping.is_set():
                break
            cause = cause or f"The engine ended with status {status} and is starting again."
            self._failure = cause
            if time.monotonic() - began > _STEADY_AFTER or status == -signal.SIGKILL:
                delay, reported = _FIRST_DELAY, None
            if cause != reported:
                orthanc.LogError(f"CBIR: {(reported := cause)}")
            crashed = status in _CRASHES
            self._stopping.wait(delay)
            delay = min(2 * delay, _LONGEST_DELAY)
        self._failure = "Orthanc is stopping."

    def _run(self, crashed: bool) -> tuple[int, str | None]:
        """Runs the engine until it ends. Returns its exit status, and the cause that it gave."""
        if not isinstance(self._python, str):
            return 0, "Cbir.Python must name the interpreter that `orthanc-cbir config` prints."
        folder = tempfile.mkdtemp(prefix="orthanc-cbir-")  # private to Orthanc's user
        try:
            self._socket = str(Path(folder, "socket"))
            with self._lock:
                if self._stopping.is_set():
                    return 0, None
                # -I, because Orthanc's own PYTHONHOME would break another interpreter.
                process = self._process = subprocess.Popen(
                    [self._python, "-I", "-m", "orthanc_cbir.engine"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            cause = None
            with contextlib.suppress(BrokenPipeError), process:
                cause = self._read_log(process, crashed)
            return process.wait(), cause
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _read_log(self, process: subprocess.Popen[bytes], crashed: bool) -> str | None:
        """Sends the engine its settings, and passes on its log. Returns why it ended, if known."""
        assert process.stdin and process.stdout
        # Secrets travel by pipe, never by argument. The engine exits when the pipe closes.
        launch = {**self._launch(), "Socket": self._socket, "Crashed": crashed}
        with contextlib.suppress(OSError, ValueError):
            process.stdin.write(json.dumps(launch).encode() + b"\n")
            process.stdin.flush()
        cause = stray = None
        for line in process.stdout:
            level, _, text = (
                line.decode("ascii", "replace").replace("\0", "").strip().partition(" ")
            )
            if level == "CRITICAL":
                cause = text
            elif level == "ERROR":
                orthanc.LogError(f"CBIR: {text}")
            elif level in ("WARNING", "INFO"):
                # Orthanc shows nothing below a warning unless it is made verbose.
                orthanc.LogWarning(f"CBIR: {text}")
            else:
                stray = f"The engine failed: {level} {text}"
        return cause or (stray if process.wait() > 0 else None)
