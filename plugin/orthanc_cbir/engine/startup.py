"""What an engine's process does first, before NumPy is imported."""

import contextlib
import logging
import os
import resource
import sys
from pathlib import Path


def prepare_process(log_format: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold tokens and images
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")  # killed before Orthanc would be
    # Searches run side by side, each on one thread.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

    # Only our own log is passed on: those of libraries can quote tags and addresses.
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter(log_format))
    logger = logging.getLogger("orthanc_cbir")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logging.root.addHandler(logging.NullHandler())
