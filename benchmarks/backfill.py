"""How soon an archive of 200-slice series can be searched, and how well.

The times are from a real Orthanc and the real network, on small pictures, which cost the network
as much as large ones. An archive that can be encoded in minutes has too few studies for a top 10
to be a hard test, so that is measured again among many more, which are grown from real features.
"""

import base64
import datetime
import io
import os
import time
import zipfile

import cv2
import numpy as np
import pydicom

from benchmarks import grown
from benchmarks.common import report
from benchmarks.indexing import processor_seconds
from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
from cbir_core.features import descriptor
from cbir_core.features.network import Compute
from cbir_core.pixels import Facts, open_image
from cbir_core.search import Example, Query, search
from orthanc_cbir.engine.indexing.backfill import passes
from orthanc_cbir.engine.search.examples import IMAGES_PER_EXAMPLE
from tests.pacs import Pacs, eventually
from tests.pixels.build import ct, encode
from tests.shared import DATA

SLICES, SIDE, TOP = 200, 96, 10
QUERIES, GROWN_QUERIES, GROWN_SERIES = 8, 30, 300


def real_runs():
    """The files of each real run of CT slices, in order."""
    folders = sorted(each for each in DATA.glob("dicom/series/*-ct*") if each.is_dir())
    return [sorted(f.iterdir(), key=lambda p: pydicom.dcmread(p).InstanceNumber) for f in folders]


def hounsfield(path):
    dataset = pydicom.dcmread(path)
    values = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset).clip(-1024, 3000)
    return cv2.resize(values.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def sweep(runs, random, count):
    """`count` steps through a part of one run and then of another, blending neighbours."""
    parts = [runs[number] for number in random.choice(len(runs), 2, replace=False)]
    cuts = [(random.integers(len(p) // 4), len(p) - random.integers(len(p) // 4)) for p in parts]
    joined = np.concatenate([p[start:end] for p, (start, end) in zip(parts, cuts, strict=True)])
    places = np.linspace(0, len(joined) - 1.001, count)
    return np.array([(1 - p % 1) * joined[int(p)] + p % 1 * joined[int(p) + 1] for p in places])


def series_files(runs, random, number, count=SLICES):
    """A made-up patient: a sweep that is turned, scaled and moved."""
    middle = SIDE * random.uniform(0.3, 0.7, 2)
    warp = cv2.getRotationMatrix2D(middle, random.uniform(-12, 12), random.uniform(0.8, 1.25))
    date = datetime.date(2015, 1, 1) + datetime.timedelta(int(random.integers(3000)))
    return [
        encode(
            ct(
                cv2.warpAffine(values, warp, (SIDE, SIDE), borderValue=-1000),
                PatientID=f"P{number}",
                StudyDate=f"{date:%Y%m%d}",
                StudyInstanceUID=f"1.2.{number}",
                SeriesInstanceUID=f"1.2.{number}.1",
                SOPInstanceUID=f"1.2.{number}.1.{place}",
                InstanceNumber=place + 1,
                ImagePositionPatient=[0, 0, -5 * place],
                ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            )
        )
        for place, values in enumerate(sweep(runs, random, count))
    ]


def store(pacs, files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for place, file in enumerate(files):
            archive.writestr(f"{place}.dcm", file)
    pacs.store(packed.getvalue())


def agreement(early, final):
    shared = [
        len({*ours[:TOP]} & {*theirs[:TOP]}) for ours, theirs in zip(early, final, strict=True)
    ]
    return f"{np.mean(shared) / TOP:.0%}"


def through_orthanc(folder, count):
    random = np.random.default_rng(0)
    runs = [np.array([hounsfield(path) for path in run]) for run in real_runs()]
    queries = [series_files(runs, random, count + n, IMAGES_PER_EXAMPLE) for n in range(QUERIES)]
    examples = [{"Images": [base64.b64encode(f).decode() for f in files]} for files in queries]

    def wait_until(is_reached):
        """The seconds, by the clock and of the processor, since the start."""
        while not is_reached(pacs.status()):
            time.sleep(0.25)
        return np.array([time.perf_counter(), sum(processor_seconds(pacs).values())]) - began

    with Pacs(folder, PythonScript=None, SyncStorageArea=False) as pacs:
        for number in range(count):
            store(pacs, series_files(runs, random, number))
        del pacs.settings["PythonScript"]
        pacs.restart()
        began = np.array([time.perf_counter(), 0])
        eventually(pacs.status)
        first = wait_until(lambda status: (status["Backfill"] or {}).get("Stage") == "FillIn")

        pacs.post("/cbir/admin/pause")
        eventually(lambda: not pacs.status()["Rate"])
        paused, indexed = wait_until(bool), pacs.status()["Indexed"]
        early = [pacs.found(example, Limit=TOP) for example in examples]
        findable = len(
            pacs.found(Filter={"Modality": "CT"}, Level="Series", Limit=min(count, 1000))
        )
        began += wait_until(bool) - paused
        pacs.post("/cbir/admin/resume")

        whole = wait_until(lambda status: not status["Pending"])
        assert pacs.status()["Indexed"] == count * SLICES
        final = [pacs.found(example, Limit=TOP) for example in examples]
    report(
        "The first pass from Orthanc's start, and all, seconds", f"{first[0]:.0f}, {whole[0]:.0f}"
    )
    for name, share in zip(("the clock", "processor time"), first / whole, strict=True):
        report(f"The first pass as a share, by {name}", f"{share:.3f}", "0.1 at most")
    report(f"Of {count} series, found then with {indexed} slices", str(findable), "all")
    report(f"The final top {TOP} studies found then", agreement(early, final), "at least 90%")


def among_grown(folder):
    random, compute = np.random.default_rng(0), Compute(threads=len(os.sched_getaffinity(0)))
    encoder, view = grown.METHOD.encoder(compute), grown.METHOD.view
    runs = [
        encoder.describe([view.of(open_image(io.BytesIO(p.read_bytes())).frame(0)) for p in run])
        for run in real_runs()
    ]
    template = runs[0][:1]
    runs = [run[:, : descriptor.BYTES].astype(np.float32) for run in runs]
    cache = FeatureCache(CACHE.expanduser(), compute)
    others = cache.describe(grown.METHOD, read_collection(DATA / "nodules")).features

    def features(count):
        """A sweep, moved by differences between real patients: one for all of it, one by level."""
        a, b, c, d = others[random.choice(len(others), 4), : descriptor.BYTES].astype(np.float32)
        values = sweep(runs, random, count) + 0.5 * (a - b)
        values += 0.5 * np.linspace(-1, 1, count)[:, None] * (c - d)
        rows = np.repeat(template, count, axis=0)
        rows[:, : descriptor.BYTES] = (values * random.uniform(0.95, 1.05, values.shape)).clip(
            0, 255
        )
        return rows

    def tops():
        examples = [Example(rows[:, : descriptor.BYTES], ["CT"] * len(rows)) for rows in queries]
        return [[hit.case for hit in search(index, Query([e]), TOP).hits] for e in examples]

    archive = [features(SLICES) for _ in range(GROWN_SERIES)]
    queries = [features(IMAGES_PER_EXAMPLE) for _ in range(GROWN_QUERIES)]
    folder.mkdir()
    index, numbers, found = grown.open_index(folder), np.array(passes(SLICES)), {}
    facts = Facts("CT", "CHEST", "F", datetime.date(2020, 1, 1), 50, "")
    for number in np.unique(numbers):
        places = np.flatnonzero(numbers == number)
        grown.add(index, [(n, (facts, rows[places])) for n, rows in enumerate(archive)], places)
        found[np.sum(numbers <= number)] = tops()
    final = found.pop(SLICES)
    for slices, early in found.items():
        what = (
            f"Among {GROWN_SERIES} grown series, the final top {TOP} with {slices} slices of each"
        )
        report(what, agreement(early, final))
    index.store.close()


def run(scratch, count):
    through_orthanc(scratch / "pacs", count)
    among_grown(scratch / "grown")
