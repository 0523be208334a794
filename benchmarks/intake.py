"""What large and slow requests cost Orthanc's memory, the status and a diagnosis's write."""

import base64
import itertools
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from benchmarks.common import report
from tests.pacs import Pacs
from tests.scenes import scene

VERSIONS, MB, SECONDS = ["1.10", "1.12", "1.13"], 1 << 20, 10


def slow_pdf():
    """A small file whose pages each draw 200,000 lines, and one sentence."""
    drawing = b"BT /F 9 Tf 9 9 Td (A lipoma.) Tj ET " + b"0 0 m 9 9 l S " * 200_000
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    packed, pages = zlib.compress(drawing), range(4, 24)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 20/Kids[%s]>>" % b" ".join(b"%d 0 R" % page for page in pages),
        b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(packed), packed),
        *(b"<</Type/Page/Parent 2 0 R/Contents 3 0 R/Resources%s>>" % font for _ in pages),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return base64.b64encode(b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>").decode()


def memory(pacs):
    """Orthanc's memory in MB at first, and after each 200 MB, of which half are refused."""
    orthanc, body = psutil.Process(pacs.process.pid), b"[" + b" " * 20 * MB + b"]"
    headers, sizes = {"Content-Type": "application/json"}, [orthanc.memory_info().rss]
    for _ in range(3):
        for route, status in [("/cbir/reports", 200), ("/cbir/search", 400)] * 5:
            assert pacs.http.post(route, content=body, headers=headers).status_code == status
        sizes.append(orthanc.memory_info().rss)
    return ", ".join(str(size // MB) for size in sizes)


def waits(pacs, uid, batch):
    """The median and worst ms of the status and of a write, while two senders send batches."""
    until, numbers = time.monotonic() + SECONDS, itertools.count()

    def send():
        with pacs.client() as client:
            while time.monotonic() < until:
                keyed = [{"AccessionNumber": f"A{next(numbers)}", **each} for each in batch]
                answer = client.post("/cbir/reports", json=keyed).raise_for_status().json()
                assert {each["State"] for each in answer["Reports"]} == {"Waiting"}, answer

    def timed(*request, **options):
        began = time.perf_counter()
        pacs.http.request(*request, **options).raise_for_status()
        return 1000 * (time.perf_counter() - began)

    with ThreadPoolExecutor(2) as senders:
        sending, times = [senders.submit(send) for _ in range(2)], []
        while time.monotonic() < until:
            write = timed("PUT", f"/cbir/diagnoses/{uid}", json={"Text": f"Note {len(times)}"})
            times.append([timed("GET", "/cbir/status"), write])
            time.sleep(0.1)
        for each in sending:
            each.result()
    return ["{:.0f}, {:.0f}".format(*each) for each in np.percentile(times, [50, 100], axis=0).T]


def run(scratch):
    batches = {
        "slow PDFs": [{"PatientID": "P", "PDF": slow_pdf()}],
        "batches of 1,000 texts": [{"PatientID": "P", "Text": "No effusion. " * 150}] * 1000,
    }
    for version in VERSIONS:
        with Pacs(scratch / version, version) as pacs:
            pacs.store(source := scene())
            pacs.settled()
            report(f"Orthanc {version}: MB at first and after each 200 MB", memory(pacs), "flat")
            for name, batch in batches.items() if version == VERSIONS[-1] else ():
                status, write = waits(pacs, source.StudyInstanceUID, batch)
                report(f"The status beside {name}: median and worst, ms", status, "under 1,000")
                report(f"A write beside {name}", write, "under 1,000")
