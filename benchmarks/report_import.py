"""`reports import` of real report texts as HL7 messages, with and without their studies stored."""

import csv
import itertools
import resource
import subprocess
import time

from benchmarks.common import report
from tests.engine.stepped import image
from tests.hl7_messages import message, obr, obx
from tests.pacs import COMMAND, Pacs, eventually
from tests.shared import DATA

REPORTS, STUDIES = 100_000, 3000


def write_messages(path, count):
    with (DATA / "reports/indiana.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["impression"]]
    with path.open("w", newline="") as file:
        for number, row in zip(range(count), itertools.cycle(rows)):
            lines = [
                obx(sentence, name=name)
                for name in ("indication", "findings", "impression")
                for sentence in row[name].split(". ")
            ]
            file.write(message(obr(f"A{number}", f32="1&Roe&Ann"), *lines, patient=f"P{number}"))


def run(scratch):
    until_searchable(scratch)
    without_studies(scratch)


def until_searchable(scratch, count=STUDIES):
    write_messages(file := scratch / "stored.hl7", count)
    with Pacs(scratch / "stored", StableAge=1) as pacs:
        pacs.settled()
        pacs.post("/cbir/admin/pause")
        for n in range(count):
            pacs.store(image(f"P{n}", f"1.{n}", AccessionNumber=f"A{n}", PatientName=f"Roe{n}^Ann"))
        time.sleep(3)
        eventually(lambda: not pacs.status()["PendingText"], 600)
        began = time.perf_counter()
        subprocess.check_output([COMMAND, "reports", "import", file, "--url", pacs.url])
        eventually(lambda: not pacs.status()["PendingText"], 600)
        seconds = time.perf_counter() - began
        assert pacs.status()["Reports"] == {"Waiting": 0, "Withheld": []}
    report(
        f"Searchable a second, of {count:,} with their studies",
        f"{count / seconds:.0f}",
        "at least 500",
    )


def without_studies(scratch, count=REPORTS):
    write_messages(file := scratch / "reports.hl7", count)
    with Pacs(scratch / "pacs") as pacs:
        pacs.settled()
        [engine] = pacs.children("engine")

        def times():
            command = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            used = (sum(process.cpu_times()[:2]) for process in (engine, engine.parent()))
            return time.perf_counter(), command, sum(used)

        before = times()
        command = [COMMAND, "reports", "import", file, "--url", pacs.url]
        printed = subprocess.check_output(command, text=True)
        seconds, reading, storing = (b - a for a, b in zip(before, times(), strict=True))
    assert f"{count:,} added" in printed, printed
    report(f"Reports imported a second, of {count:,}", f"{count / seconds:.0f}", "at least 500")
    report("Processor time for each, in the command", f"{1000 * reading / count:.2f} ms")
    report("Processor time for each, in Orthanc and the engine", f"{1000 * storing / count:.2f} ms")
