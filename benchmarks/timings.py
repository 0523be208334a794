"""Each feature by each way that users reach it, on a small and a large input."""

import contextlib
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.common import report
from tests.hl7_messages import answer, framed, message, obr, obx
from tests.pacs import COMMAND, Pacs, eventually, free_ports
from tests.pixels.build import ct, encode
from tests.scenes import MOTIFS, picture, scene

SIZES = {"small": (12, 30), "large": (120, 600)}
"""The studies of one image, and the slices of one CT of 0.625 mm."""
_CONNECTIONS = 3
"""As many as the page uses for pictures."""


def run(scratch):
    columns = [_timed(scratch / name, *size) for name, size in SIZES.items()]
    report("Seconds", " ".join(f"{name:>7}" for name in SIZES))
    for feature in columns[0]:
        report(feature, " ".join(f"{column[feature]:7.2f}" for column in columns))


def _timed(folder, studies, slices):
    seconds = {}

    def timed(feature, action):
        began = time.perf_counter()
        result = action()
        seconds[feature] = time.perf_counter() - began
        return result

    def command(*words):
        subprocess.run(
            [COMMAND, *map(str, words), "--url", pacs.url], check=True, capture_output=True
        )

    def fetch_all(routes):
        with ThreadPoolExecutor(_CONNECTIONS) as clients:
            list(clients.map(lambda route: pacs.http.get(route).raise_for_status(), routes))

    uids = _write_inputs(folder, studies, slices)
    with Pacs(folder / "pacs") as pacs:
        pacs.settled()
        timed("Command: start", lambda: command("backup", "--help"))
        timed(
            "Command: import, until searchable",
            lambda: (command("import", folder / "images"), pacs.settled(900)),
        )
        timed(
            "Command: reports import", lambda: command("reports", "import", folder / "reports.hl7")
        )
        with _listener(pacs) as connection:
            for_each = [
                message(obr(f"A{n}", "C"), obx("Cyst."), patient=f"P{n}") for n in range(studies)
            ]
            timed(
                "MLLP: a report for each study",
                lambda: [(connection.sendall(framed(m)), answer(connection)) for m in for_each],
            )
        rows = [{"StudyInstanceUID": uid, "Labels": [MOTIFS[n % 4]]} for n, uid in enumerate(uids)]
        timed(
            "REST: a diagnosis for each study", lambda: pacs.post("/cbir/diagnoses", {"Rows": rows})
        )
        pacs.settled()
        timed(
            "REST: one diagnosis",
            lambda: pacs.http.put(f"/cbir/diagnoses/{uids[0]}", json={"Labels": ["rings"]}),
        )
        timed("REST: status", pacs.status)
        timed("REST: learn", lambda: pacs.post("/cbir/admin/learn"))
        timed("Command: backup", lambda: command("backup", folder / "backup"))
        timed(
            "Command: diagnoses export", lambda: command("diagnoses", "export", folder / "all.csv")
        )
        hits = timed("REST: search by word", lambda: pacs.search(Text="cyst"))["Results"]
        timed("REST: search by study", lambda: pacs.search({"Study": hits[0]["Study"]}))
        marked = {"Instance": hits[0]["Instance"], "Region": [0.4, 0.4, 0.2, 0.2]}
        timed("REST: search by mark", lambda: pacs.search(marked))
        timed(
            "Page: the first page's pictures",
            lambda: fetch_all(f"/instances/{each['Instance']}/cbir/thumbnail" for each in hits),
        )
        [series] = pacs.post("/tools/find", {"Level": "Series", "Query": {"Modality": "CT"}})
        timed("Page: open the CT", lambda: pacs.get(f"/series/{series}/cbir/slices"))
        every = pacs.get(f"/series/{series}")["Instances"]
        timed(
            "Page: scroll through the CT",
            lambda: fetch_all(f"/instances/{each}/cbir/values" for each in every),
        )
    return seconds


def _write_inputs(folder, studies, slices):
    (images := folder / "images").mkdir(parents=True)
    files = [
        scene(MOTIFS[n % 4], PatientID=f"P{n}", AccessionNumber=f"A{n}") for n in range(studies)
    ]
    uids = [each.StudyInstanceUID for each in files]
    tags = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4", "PatientID": "CT"}
    tags["ImageOrientationPatient"] = [1, 0, 0, 0, 1, 0]
    for n in range(slices):
        units = 4.0 * picture("blobs", n // 8, side=512).astype(np.float32) - 500
        place = {"ImagePositionPatient": [0, 0, 0.625 * n], "InstanceNumber": n + 1}
        files.append(ct(units, SOPInstanceUID=f"1.2.3.4.{n + 1}", **tags, **place))
    for n, each in enumerate(files):
        (images / f"{n}.dcm").write_bytes(encode(each))
    reports = (message(obr(f"A{n}"), obx("Nodule."), patient=f"P{n}") for n in range(studies))
    (folder / "reports.hl7").write_text("".join(reports), newline="")
    return uids


@contextlib.contextmanager
def _listener(pacs):
    [port] = free_ports(1)
    words = [COMMAND, "reports", "listen", f"--port={port}", f"--url={pacs.url}"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as listener, socket.socket() as sender:
        try:
            eventually(lambda: sender.connect_ex(("127.0.0.1", port)) == 0)
            yield sender
        finally:
            listener.terminate()
