"""C-STORE of real CT slices while they are being indexed, against the same Orthanc alone."""

import os
import shutil
import statistics
import subprocess
import time

from benchmarks.common import ct_studies, report
from tests.pacs import Pacs

SLICES, ROUNDS = 800, 5


def rate(folder, files, *, plugin):
    with Pacs(folder, **({} if plugin else {"PythonScript": None})) as pacs:
        if plugin:
            pacs.settled()
        os.sync()
        began = time.perf_counter()
        command = ["storescu", "127.0.0.1", str(pacs.dicom_port), *files]
        subprocess.run(command, check=True, env={**os.environ, "TCP_NODELAY": "1"})
        seconds = time.perf_counter() - began
        indexed = pacs.status()["Indexed"] if plugin else 0
    shutil.rmtree(folder)
    return len(files) / seconds, indexed / seconds


def run(scratch):
    files = ct_studies(scratch / "files", SLICES)
    rounds = [
        (
            rate(scratch / "pacs", files, plugin=False)[0],
            *rate(scratch / "pacs", files, plugin=True),
        )
        for _ in range(ROUNDS)
    ]
    alone, beside, indexing = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(with_plugin / without for without, with_plugin, _ in rounds)
    report("Stored a second, without the plugin", f"{alone:.0f}")
    report("Stored a second, while indexing", f"{beside:.0f}")
    report("Indexed a second meanwhile", f"{indexing:.0f}")
    spread = f"from {ratios[0]:.2f} to {ratios[-1]:.2f}"
    report(
        f"Ratio, median of {ROUNDS} ({spread})", f"{statistics.median(ratios):.2f}", "at least 0.85"
    )
