"""A worker process: runs the generators that the engine sends, and sends back what they yield."""

import contextlib
import ctypes
import os
import resource
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from orthanc_cbir.engine.workers import PR_SET_PDEATHSIG


def confine(parent: int, niceness: int, memory_bytes: int) -> None:
    # The kernel ends us with the engine, even while a codec hangs with the GIL held.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit()
    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold a patient's image
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if memory_bytes and (soft == resource.RLIM_INFINITY or memory_bytes < soft):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, hard))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # killed before Orthanc would be


def serve(connection: Connection) -> None:
    while True:
        task, arguments = connection.recv()
        try:
            for value in task(*arguments):
                connection.send(("value", value))
        except Exception as error:
            connection.send(("error", error))
        else:
            connection.send(("end", None))


if __name__ == "__main__":
    descriptor, *limits = map(int, sys.argv[2:])
    confine(*limits)
    with contextlib.suppress(EOFError):
        serve(Connection(descriptor))
