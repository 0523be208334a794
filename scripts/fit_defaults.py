"""Make the statistics that ship with the package: int8 ranges, cell axes, selections and means.

    .venv/bin/python scripts/fit_defaults.py DATA

Each sub-folder of DATA, and of DATA/dicom/series, is one kind of image. Labels are not read.
Sets with marked lesions are left out, so that nothing is fitted to what measures marked search.
"""

import json
import os
import sys
from pathlib import Path

import cv2
import numpy as np

from cbir_core.arrays import Picture, spread
from cbir_core.features import cells, marks, vgg16_openvino
from cbir_core.features.network import SIDE, Compute, as_rgb
from cbir_core.features.view import View
from cbir_core.features.weights import VGG16
from cbir_core.methods import Vgg16Dinov2, Vgg16Fft, Vgg16FftPaper, shipped
from cbir_core.methods.findings import Findings
from cbir_core.pixels import Frame, open_image
from cbir_core.pixels.framing import Box

PER_SET, PER_SERIES = 80, 12
HEADROOM = 1.1


def sample(data: Path) -> list[Frame]:
    tables = [
        t for t in sorted(data.glob("*/labels.csv")) if b",region" not in t.read_bytes()[:200]
    ]
    groups = [(table.with_name("images"), PER_SET) for table in tables]
    groups += [(folder, PER_SERIES) for folder in sorted(data.glob("dicom/series/*/"))]
    frames = []
    for folder, most in groups:
        paths = sorted(folder.glob("*"))
        for place in spread(len(paths), most):
            with paths[place].open("rb") as file:
                frames.append(open_image(file).frame(0))
    return frames


def activation_ranges(pictures: list[Picture]) -> list[float]:
    exact = vgg16_openvino.Precision.FLOAT32
    source, activations, _ = vgg16_openvino.build(VGG16.load(None), exact, {})
    network = vgg16_openvino.compile_for_cpu(source, activations[:-1], 1)
    peaks = [[out.max() for out in network(vgg16_openvino.framed(p)).values()] for p in pictures]
    return [255.0, *(round(float(peak) * HEADROOM, 1) for peak in np.max(peaks, axis=0))]


def fit_cell_axes(pictures: list[Picture]) -> None:
    exact = vgg16_openvino.Precision.FLOAT32
    source, activations, pools = vgg16_openvino.build(VGG16.load(None), exact, {})
    layers = [pools[2], activations[vgg16_openvino.CONV4_3]]
    network = vgg16_openvino.compile_for_cpu(source, layers, 1)
    random, found = np.random.default_rng(0), []
    for picture in pictures:
        # Air is most of many pictures, and would take the leading axes for itself.
        grey = cv2.resize(as_rgb(picture), (cells.GRID,) * 2, interpolation=cv2.INTER_AREA)
        chosen = random.random(cells.GRID**2) < np.where(grey.max(axis=2) > 8, 0.25, 0.04).ravel()
        outputs = network(vgg16_openvino.framed(picture)).values()
        found.append([maps[0].reshape(maps.shape[1], -1).T[chosen] for maps in outputs])
    axes = cells.fit_axes(*map(np.vstack, zip(*found, strict=True)))
    np.savez_compressed(cells.AXES, allow_pickle=False, **axes)


def fit_findings(frames: list[Frame], compute: Compute) -> None:
    """Fits the library's codec to marks of all sizes, placed at random."""
    random, marked = np.random.default_rng(0), []
    for frame in frames:
        side = np.exp(random.uniform(np.log(0.02), np.log(0.3)))
        x, y = random.uniform(0.25, 0.75, 2) - side / 2
        marked.append(marks.marked_pictures(frame, Box(x, y, side, side)))
    describe = Findings().encoder(compute).describe_marks
    assert describe
    rows = np.vstack([describe(marked[at : at + 16])[1] for at in range(0, len(marked), 16)])
    arrays = Findings().fit(rows).arrays()
    np.savez_compressed(shipped.FOLDER / Findings.name, allow_pickle=False, **arrays)


def main(data: Path) -> None:
    frames = sample(data)
    pictures = list(map(View(SIDE).of, frames))
    Path(str(vgg16_openvino.RANGES)).write_text(json.dumps(activation_ranges(pictures[::8])) + "\n")
    compute = Compute(threads=os.cpu_count() or 1, runtime="int8")
    fit_cell_axes(pictures)
    fit_findings(frames, compute)
    for method in Vgg16Fft(), Vgg16FftPaper(), Vgg16Dinov2():
        encoder = method.encoder(compute)
        features = np.vstack(
            [encoder.describe(pictures[at : at + 32]) for at in range(0, len(pictures), 32)]
        )
        arrays = method.fit(features).arrays()
        np.savez_compressed(shipped.FOLDER / method.name, allow_pickle=False, **arrays)
        print(f"{method.name}: fitted on {len(features)} images, by {encoder.runtime}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
