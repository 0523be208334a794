"""Real 512 × 512 CT slices from Orthanc to searchable, against a plain PyTorch loop."""

import statistics
import time

import cv2
import numpy as np
import psutil
import pydicom
import torch
from torchvision.models import vgg16

from benchmarks.common import ct_studies, report
from benchmarks.thin import THIN_MM, chests, resliced
from cbir_core.features.weights import VGG16
from tests.pacs import Pacs, eventually
from tests.pixels.build import encode

SLICES, PLAIN_SLICES, ROUNDS, ARRIVING = 600, 40, 3, 24


def plain_loop(files):
    network = vgg16().features.eval()
    tensors = VGG16.load(None)
    network.load_state_dict(
        {n.removeprefix("features."): torch.tensor(v) for n, v in tensors.items()}
    )

    def rate():
        """Slices a second by the clock, and the processor's seconds for each."""
        began, used = time.perf_counter(), time.process_time()
        for file in files:
            pixels = pydicom.dcmread(file).pixel_array.astype(np.float32)
            small = cv2.resize(pixels, (224, 224), interpolation=cv2.INTER_AREA)
            scaled = (small - small.min()) / np.ptp(small)
            with torch.inference_mode():
                network(torch.from_numpy(scaled).expand(1, 3, 224, 224)).mean((2, 3))
        return len(files) / (time.perf_counter() - began), (time.process_time() - used) / len(files)

    return rate


def processor_seconds(pacs):
    parts = {role: pacs.children(role) for role in ("encoder", "decoder", "engine")}
    parts["Orthanc"] = [psutil.Process(pacs.process.pid)]
    return {role: sum(sum(p.cpu_times()[:2]) for p in found) for role, found in parts.items()}


def backlog(pacs, files):
    pacs.empty()
    pacs.post("/cbir/admin/pause")
    for file in files:
        pacs.store(file.read_bytes())
    status = pacs.status()
    assert (status["Pending"] - status["Reconciling"], status["Indexed"]) == (len(files), 0), status
    pacs.post("/cbir/admin/resume")


def ct_files(folder, count, spacing):
    """One series of so many slices, which goes to and fro through a real chest."""
    folder.mkdir()
    for place, source in enumerate(resliced(chests()[0], 0, count, spacing)):
        (folder / f"{place:06}.dcm").write_bytes(encode(source))
    return sorted(folder.iterdir())


def indexed(pacs, files):
    """The seconds by the clock, each part's of the processor, and how many were encoded."""
    backlog(pacs, files)
    began, before = time.perf_counter(), processor_seconds(pacs)
    while (status := pacs.status())["Pending"]:
        time.sleep(0.05 if status["Pending"] < 100 else 0.5)
    seconds = time.perf_counter() - began
    assert status["Indexed"] == len(files)
    spent = {role: value - before[role] for role, value in processor_seconds(pacs).items()}
    return seconds, spent, len(files) - status["PassedOver"]


def run(scratch, slices=None, rounds=None):
    slices, rounds = slices or SLICES, rounds or ROUNDS
    files = ct_files(scratch / "thick", slices, 8 * THIN_MM)
    thin, eighth = ct_files(scratch / "thin", slices, THIN_MM), files[: slices // 8]
    plain, ratios = plain_loop(files[: min(PLAIN_SLICES, slices // 8)]), []
    with Pacs(scratch / "pacs") as pacs:
        report("Runtime", pacs.settled()["Runtime"])
        plain()
        indexed(pacs, eighth)
        for _ in range(rounds):
            baseline, plain_seconds = plain()
            thick_seconds, spent, _ = indexed(pacs, files)
            thin_seconds, thin_spent, encoded = indexed(pacs, thin)
            ratios.append(
                (
                    slices / thin_seconds / baseline,
                    slices / thick_seconds / baseline,
                    thin_seconds / indexed(pacs, eighth)[0],
                )
            )
        report("pydicom, resize and float32 torchvision, slices a second", f"{baseline:.1f}")
        report(f"Of {slices} slices of {THIN_MM} mm, encoded", str(encoded))
        targets = {
            "Ratio per stored thin slice": "at least 12",
            "Ratio per encoded slice": "at least 6 with VNNI, 3 without",
            "Cost of eight times the slices": "3 at most",
        }
        for (name, target), each in zip(targets.items(), zip(*ratios, strict=True), strict=True):
            spread = f"median of {rounds}, from {min(each):.1f} to {max(each):.1f}"
            report(f"{name} ({spread})", f"{statistics.median(each):.1f}", target)
        report("Processor time for each slice in the loop, ms", f"{1000 * plain_seconds:.1f}")
        for role in spent:
            both = (f"{1000 * each[role] / slices:.1f}" for each in (spent, thin_spent))
            report(f"Processor time for each thick and thin slice in {role}, ms", ", ".join(both))

        backlog(pacs, files)
        time.sleep(1)
        arrived = [pacs.store(f.read_bytes())["ID"] for f in ct_studies(scratch / "new", ARRIVING)]
        began = time.perf_counter()
        for instance in arrived:
            eventually(lambda i=instance: pacs.get(f"/instances/{i}/cbir")["State"] == "Indexed")
        waited = time.perf_counter() - began
        ahead = pacs.status()["Pending"]
        report(f"A new study of {ARRIVING} slices passes {ahead} waiting, seconds", f"{waited:.1f}")
