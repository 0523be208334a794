"""The engine as Orthanc's child. The host sends one line of JSON, and reads the log."""

import contextlib
import ctypes
import json
import logging
import os
import resource
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.workers import PR_SET_PDEATHSIG

logger = logging.getLogger("orthanc_cbir")


def main() -> None:
    launch = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_host, args=[Path(launch["Socket"])], daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for Orthanc, which then stops us
    # Should Orthanc die while we are suspended, wake up to see the pipe close.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGCONT)
    prepare_process("%(levelname)s %(message)s")
    _serve(launch)


def prepare_process(log_format: str) -> None:
    """Set limits and logging. It must be called before NumPy is imported."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold tokens and images
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")  # killed before Orthanc would be
    # Searches run side by side, each on one thread.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

    # Only our own log is passed on: those of libraries can quote tags and addresses.
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter(log_format))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logging.root.addHandler(logging.NullHandler())


def _serve(launch: dict[str, Any]) -> None:
    from orthanc_cbir.engine.api import serve
    from orthanc_cbir.engine.app import start_engine
    from orthanc_cbir.engine.errors import explain
    from orthanc_cbir.engine.orthanc.node import Node
    from orthanc_cbir.engine.orthanc.nodes import Nodes
    from orthanc_cbir.engine.records.file import expect
    from orthanc_cbir.engine.settings import read_settings

    try:
        settings = read_settings(launch["Settings"], Path(launch["Base"]))
        nodes = Nodes(settings)
        nodes.add(Node(launch["Url"], launch["Token"], settings))
        data = settings.DataDirectory or Path(launch["Storage"], "cbir")
        if launch["Expected"]:
            with contextlib.suppress(OSError):  # The engine says why the folder is unusable.
                expect(data)
        engine = start_engine(settings, nodes, data, after_crash=launch["Crashed"])
        # The server hands the signal on once it has answered what is under way.
        signal.signal(signal.SIGTERM, lambda *_: engine.exit())
        serve(engine.app, None, uds=launch["Socket"])
    except Exception as error:
        logger.critical("%s", explain(error))
    os._exit(1)


def _end_with_host(socket: Path) -> None:
    """Exit when the host dies. Every change is committed whole, or is still queued."""
    while os.read(sys.stdin.fileno(), 4096):
        pass
    shutil.rmtree(socket.parent, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
