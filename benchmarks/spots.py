"""What cells and spots add to encoding, against the same network without them."""

import statistics
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import ct_studies, report
from cbir_core.features import descriptor, spots
from cbir_core.features import vgg16_openvino as runtime
from cbir_core.features.factoring import cached_factors
from cbir_core.features.network import Maps
from cbir_core.features.openvino_runtime import ops
from cbir_core.features.weights import VGG16
from cbir_core.methods import Vgg16Fft
from cbir_core.pixels import open_image

SLICES, ROUNDS = 4, 25


def without_cells(tensors, factors):
    picture, _, pools = runtime.build(tensors, runtime.Precision.INT8, factors)
    outputs = [ops.transpose(pool, [0, 2, 3, 1]) for pool in pools[3:]]
    request = runtime.compile_for_cpu(picture, outputs, 1).create_infer_request()

    def network(pictures):
        found = [request.infer(runtime.framed(each)).to_tuple() for each in pictures]
        return Maps(*map(np.concatenate, zip(*found, strict=True)), cells=None)

    return network


def milliseconds(action):
    """Processor time for each slice."""
    began = time.process_time()
    action()
    return 1000 * (time.process_time() - began) / SLICES


@threadpool_limits.wrap(limits=1)
def run(scratch):
    pictures = []
    for path in ct_studies(scratch, SLICES):
        with path.open("rb") as file:
            pictures.append(Vgg16Fft.view.of(open_image(file).frame(0)))
    tensors = VGG16.load(None)
    factors = cached_factors(tensors, lambda maps, kernel: runtime.convolve(maps, kernel, 1))
    plain = without_cells(tensors, factors)
    network = runtime.OpenVinoVgg16(tensors, 1, runtime.Precision.INT8, factors)
    cells = network(pictures).cells
    actions = {
        "Without cells": lambda: descriptor.describe(plain(pictures)),
        "With cells": lambda: descriptor.describe(network(pictures)),
        "Finding the spots": lambda: spots.describe(pictures, cells),
    }
    rounds = [list(map(milliseconds, actions.values())) for _ in range(ROUNDS)]
    for name, median in zip(actions, np.median(rounds, axis=0), strict=True):
        report(f"{name}, ms for each slice", f"{median:.1f}")
    ratio = statistics.median((fine + found) / bare for bare, fine, found in rounds)
    report(f"Cells and spots against neither, median of {ROUNDS}", f"{ratio:.3f}")
