"""How long a cohort takes to count, and to take away in a browser."""

import csv
import io
import shutil
import statistics
import time
import zipfile
from functools import partial

import psutil
import pydicom
from playwright.sync_api import expect, sync_playwright
from pydicom.uid import generate_uid

from benchmarks.common import ct_studies, report
from tests.pacs import Pacs
from tests.request_count import requests_during

TARGET_CASES, TARGET_SECONDS = 1000, 60
NOTE = "Nodule of 12 mm in the right upper lobe, as seen by Dr. Okafor on 4 March 2021."
_WAIT_MILLISECONDS = 600_000


def fill(pacs, folder, size):
    """Studies of one real 512 × 512 chest slice each, all with one label."""
    rows = []
    for number, path in enumerate(ct_studies(folder, size)):
        source = pydicom.dcmread(path)
        source.PatientID = f"P{number:06}"
        source.StudyInstanceUID, source.SeriesInstanceUID = generate_uid(), generate_uid()
        source.save_as(path)
        pacs.store(path.read_bytes())
        rows.append({"StudyInstanceUID": source.StudyInstanceUID, "Labels": ["nodule"]})
    pacs.settled(120 + size)
    pacs.post("/cbir/diagnoses", {"Rows": [row | {"Text": NOTE} for row in rows]})
    pacs.settled()


def measure_counting(pacs):
    def search(**options):
        began = time.perf_counter()
        pacs.search(Filter={"Labels": ["nodule"]}, **options)
        return time.perf_counter() - began

    rounds = [(search(CountUpTo=0), search()) for _ in range(7)]
    plain, counting = map(statistics.median, zip(*rounds, strict=True))
    report("A search for 20 cases, without counting", f"{1000 * plain:.0f} ms")
    report("With the default count", f"{1000 * counting:.0f} ms", f"{counting / plain:.1f} times")
    # The background's requests are in the log too, now and then.
    requests = min(len(requests_during(pacs, search)) for _ in range(3))
    report("Its requests to Orthanc", requests, "at most 25")


def processor_seconds():
    """Of this process and all under it: Orthanc, the engine with its workers, and the browser."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children(recursive=True)))


def measure_exports(pacs, page, size):
    page.goto(f"{pacs.url}/cbir/app/?Labels=nodule")
    expect(page.locator("#cohort strong")).to_have_text(
        f"{size:,} cases fit", timeout=_WAIT_MILLISECONDS
    )
    page.wait_for_load_state("networkidle", timeout=_WAIT_MILLISECONDS)  # the cards' pictures
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Take away").click()

    def save(kind):
        with page.expect_download(timeout=_WAIT_MILLISECONDS) as download:
            page.get_by_role("button", name=f"Save as {kind}").click()
        path = download.value.path()
        table = zipfile.Path(path, "cases.csv") if kind == "ZIP" else path
        assert len(list(csv.DictReader(io.StringIO(table.read_text("utf-8-sig"))))) == size

    def label():
        page.get_by_role("dialog").get_by_role("textbox").fill("cohort")
        page.get_by_role("button", name="Set Orthanc label").click()
        page.get_by_text(f"was set on {size:,} studies").wait_for(timeout=_WAIT_MILLISECONDS)

    target = f"under {TARGET_SECONDS * size / TARGET_CASES:g} s"
    ways = {"ZIP": partial(save, "ZIP"), "CSV": partial(save, "CSV"), "label": label}
    for name, work in ways.items():
        began, used = time.perf_counter(), processor_seconds()
        work()
        report(f"{size:,} cases as a {name}", f"{time.perf_counter() - began:.1f} s", target)
        report("  processor time, of server and browser", f"{processor_seconds() - used:.1f} s")
        print("   ", page.locator("#cohort-dialog .notice").inner_text())


def run(scratch, size):
    with Pacs(scratch / "pacs") as pacs, sync_playwright() as playwright:
        fill(pacs, scratch / "files", size)
        measure_counting(pacs)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure_exports(pacs, browser.new_page(), size)
