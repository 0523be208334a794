"""A child process that may crash or hang without harm, and is replaced when it does."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from orthanc_cbir.engine.errors import OperationalError

T = TypeVar("T")

BACKGROUND = 19
"""The niceness at which Orthanc keeps nearly all of its speed."""
_START_SECONDS = 60
# A worker is killed when the thread that started it ends, so one lasting thread starts them all.
_STARTER = ThreadPoolExecutor(1, "starter")


class WorkerLost(OperationalError):
    """The process died or hung during a task."""

    def __init__(self, message: str, *, killed: bool = False) -> None:
        super().__init__(message)
        self.killed = killed
        """From outside, so that the task is probably not to blame."""


class Worker:
    """Runs tasks in a child process, which starts with the first. For one thread at a time."""

    def __init__(self, role: str, niceness: int, memory_bytes: int = 0) -> None:
        self._role = role
        self._limits = niceness, memory_bytes
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    @property
    def alive(self) -> bool:
        child = self._child
        return child is not None and child[0].poll() is None

    def run(self, seconds: float, task: Callable[..., Iterator[T]], *arguments: object) -> list[T]:
        return list(self.stream(seconds, task, *arguments))

    def stream(
        self, seconds: float, task: Callable[..., Iterator[T]], *arguments: object
    ) -> Iterator[T]:
        """What `task` yields in the worker, which has `seconds` for each value. Take it all."""
        allowance = seconds
        if not self.alive:
            self.stop()
            self._child = _STARTER.submit(self._start).result()
            allowance += _START_SECONDS
        assert self._child
        process, connection = self._child
        try:
            connection.send((task, arguments))
            while True:
                if not _answers(process.pid, connection, allowance):
                    self.stop()
                    raise WorkerLost(f"The {self._role} did not finish within {seconds:g} seconds")
                kind, value = connection.recv()
                if kind != "value":
                    break
                yield value
                allowance = seconds
        except (EOFError, OSError):
            self.stop()
            raise WorkerLost(
                f"The {self._role} {_ending(process.returncode)}",
                killed=process.returncode == -signal.SIGKILL,
            ) from None
        if kind == "error":
            raise value

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child[0].kill()
            child[0].wait()
            child[1].close()

    def renice(self, niceness: int) -> None:
        """Set the niceness of all its threads, since Linux keeps one for each."""
        for thread in Path(f"/proc/{self._child[0].pid}/task").glob("*") if self._child else ():
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), niceness)

    def interrupt(self) -> None:
        """From another thread: make the task under way fail."""
        if child := self._child:
            child[0].kill()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = socket.socketpair()
        numbers: list[Any] = [theirs.fileno(), os.getpid(), *self._limits]
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-m", __package__, self._role, *map(str, numbers)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                # What parsers and codecs print can quote a patient's tags.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},
            )
        return process, Connection(ours.detach())


def _answers(pid: int, connection: Connection, seconds: float) -> bool:
    """Wait for an answer. Time that the worker spends queueing for a processor does not count."""
    if connection.poll(first := min(seconds / 2, 1.0)):
        return True
    began, queued = time.monotonic(), _seconds_queued(pid)
    remaining = seconds = seconds - first
    while remaining > 0:
        if connection.poll(remaining):
            return True
        remaining = seconds - (time.monotonic() - began) + (_seconds_queued(pid) - queued)
    return False


def _seconds_queued(pid: int) -> float:
    try:
        threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return max((int(each.read_text().split()[1]) for each in threads), default=0) / 1e9
    except OSError:
        return 0.0


def _ending(status: int) -> str:
    if status < 0:
        return f"died ({signal.strsignal(-status)})"
    return f"ended with status {status}"
