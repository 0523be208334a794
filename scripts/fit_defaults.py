"""Make the statistics that ship with the package: int8 ranges, cell axes, selections and means.

    .venv/bin/python scripts/fit_defaults.py DATA

Each sub-folder of DATA, and of DATA/dicom/series, is one kind of image. Labels are not read.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from cbir_core.arrays import Picture, spread
from cbir_core.features import cells, vgg16_openvino
from cbir_core.features.network import SIDE, Compute
from cbir_core.features.vgg16 import load_vgg16
from cbir_core.features.view import View
from cbir_core.features.weights import VGG16
from cbir_core.methods import Vgg16Dinov2, Vgg16Fft, Vgg16FftPaper, shipped
from cbir_core.pixels import open_image

PER_SET, PER_SERIES = 80, 12
HEADROOM = 1.1


def sample(data: Path) -> list[Picture]:
    groups = [(folder, PER_SET) for folder in sorted(data.glob("*/images"))]
    groups += [(folder, PER_SERIES) for folder in sorted(data.glob("dicom/series/*/"))]
    pictures = []
    for folder, most in groups:
        paths = sorted(folder.glob("*"))
        for place in spread(len(paths), most):
            with paths[place].open("rb") as file:
                pictures.append(View(SIDE).of(open_image(file).frame(0)))
    return pictures


def activation_ranges(pictures: list[Picture]) -> list[float]:
    exact = vgg16_openvino.Precision.FLOAT32
    source, activations, _ = vgg16_openvino.build(VGG16.load(None), exact, {})
    network = vgg16_openvino.compile_for_cpu(source, activations[:-1], 1)
    peaks = [[out.max() for out in network(vgg16_openvino.framed(p)).values()] for p in pictures]
    return [255.0, *(round(float(peak) * HEADROOM, 1) for peak in np.max(peaks, axis=0))]


def main(data: Path) -> None:
    pictures = sample(data)
    Path(str(vgg16_openvino.RANGES)).write_text(json.dumps(activation_ranges(pictures[::8])) + "\n")
    compute = Compute(threads=os.cpu_count() or 1, runtime="int8")
    maps = load_vgg16(compute)(pictures)
    axes = cells.fit_axes(np.vstack(list(cells.activations(maps.pool4))))
    np.savez_compressed(cells.AXES, allow_pickle=False, **axes)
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
