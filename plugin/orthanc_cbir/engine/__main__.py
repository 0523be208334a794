"""The engine as Orthanc's child. The host sends one line of JSON, and reads the log."""

import ctypes
import json
import logging
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from orthanc_cbir.engine.startup import prepare_process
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


def _serve(launch: dict[str, Any]) -> None:
    from cbir_core.features.weights import fall_back_to_cache
    from orthanc_cbir.engine.api import serve
    from orthanc_cbir.engine.archive import Archive
    from orthanc_cbir.engine.background import explain
    from orthanc_cbir.engine.engine import Engine
    from orthanc_cbir.engine.settings import read_settings

    try:
        settings = read_settings(launch["Settings"], Path(launch["Base"]))
        archive = Archive(settings)
        archive.nodes.add(launch["Url"], launch["Token"])
        data = settings.DataDirectory or Path(launch["Storage"], "cbir")
        fall_back_to_cache(data / "downloads")
        serve(
            Engine(settings, archive, data, crashed=launch["Crashed"]), None, uds=launch["Socket"]
        )
    except Exception as error:
        logger.critical("%s", explain(error))
    os._exit(1)


def _end_with_host(socket: Path) -> None:
    """Nothing needs saving: every change is committed whole, or is still in the queue."""
    while os.read(sys.stdin.fileno(), 4096):
        pass
    shutil.rmtree(socket.parent, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
