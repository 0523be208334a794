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
from cbir_core.features.weights import VGG16
from tests.pacs import Pacs, eventually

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


def run(scratch):
    files = ct_studies(scratch / "files", SLICES)
    plain, rounds = plain_loop(files[:PLAIN_SLICES]), []
    with Pacs(scratch / "pacs") as pacs:
        report("Runtime", pacs.settled()["Runtime"])
        plain()
        for _ in range(ROUNDS):
            baseline, plain_seconds = plain()
            backlog(pacs, files)
            began, before = time.perf_counter(), processor_seconds(pacs)
            while (status := pacs.status())["Pending"]:
                time.sleep(0.05 if status["Pending"] < 50 else 0.5)
            rounds.append((baseline, SLICES / (time.perf_counter() - began)))
            assert status["Indexed"] == SLICES
            spent = {role: value - before[role] for role, value in processor_seconds(pacs).items()}
        baseline, ours = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(fast / slow for slow, fast in rounds)
        report("pydicom, resize and float32 torchvision, slices a second", f"{baseline:.1f}")
        report("The plugin, slices a second", f"{ours:.1f}")
        spread = f"from {ratios[0]:.1f} to {ratios[-1]:.1f}"
        report(
            f"Ratio, median of {ROUNDS} ({spread})",
            f"{statistics.median(ratios):.1f}",
            "at least 6 with VNNI, 3 without",
        )
        report("Processor time for each slice in the loop, ms", f"{1000 * plain_seconds:.1f}")
        for role, seconds in spent.items():
            report(f"Processor time for each slice in {role}, ms", f"{1000 * seconds / SLICES:.1f}")

        backlog(pacs, files)
        time.sleep(1)
        arrived = [pacs.store(f.read_bytes())["ID"] for f in ct_studies(scratch / "new", ARRIVING)]
        began = time.perf_counter()
        for instance in arrived:
            eventually(lambda i=instance: pacs.get(f"/instances/{i}/cbir")["State"] == "Indexed")
        waited = time.perf_counter() - began
        ahead = pacs.status()["Pending"]
        report(f"A new study of {ARRIVING} slices passes {ahead} waiting, seconds", f"{waited:.1f}")
