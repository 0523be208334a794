"""VGG-16 on the processor, in int8 or float32, built straight from the weights."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from cbir_core.arrays import Floats, Picture
from cbir_core.features.network import IMAGENET_DEVIATION, IMAGENET_MEAN, SIDE, Maps, as_rgb
from cbir_core.features.openvino_runtime import openvino, ops

# The convolutions of each block, by their place in torchvision's `vgg16().features`.
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
RANGES = files("cbir_core.features") / "vgg16_ranges.json"


class OpenVinoVgg16:
    """One picture to a core at a time, which wastes less than sharing each among all cores."""

    def __init__(self, tensors: dict[str, Floats], threads: int, *, int8: bool) -> None:
        self.description = f"OpenVINO {'int8' if int8 else 'float32'}"
        self.batch = 4 * threads
        picture, _, pools = build(tensors, json.loads(RANGES.read_text()) if int8 else None)
        outputs = [ops.transpose(pool, [0, 2, 3, 1]) for pool in pools[3:]]
        self._requests = openvino.AsyncInferQueue(compile_for_cpu(picture, outputs, threads))

    def __call__(self, pictures: Sequence[Picture]) -> Maps:
        count, cells = len(pictures), SIDE // 16
        maps = Maps(
            np.empty((count, cells, cells, 512), np.float32),
            np.empty((count, cells // 2, cells // 2, 512), np.float32),
        )

        def collect(request: Any, place: int) -> None:
            maps.pool4[place] = request.get_output_tensor(0).data[0]
            maps.pool5[place] = request.get_output_tensor(1).data[0]

        self._requests.set_callback(collect)
        for place, picture in enumerate(pictures):
            self._requests.start_async(framed(picture), place)
        self._requests.wait_all()
        return maps


def framed(picture: Picture) -> Picture:
    """(1, SIDE + 2, SIDE + 2, 3): the first layer's padding, in the colour that normalises to 0."""
    frame = np.empty((1, SIDE + 2, SIDE + 2, 3), np.uint8)
    frame[0, [0, -1]] = frame[0, :, [0, -1]] = IMAGENET_MEAN.round()
    frame[0, 1:-1, 1:-1] = as_rgb(picture)
    return frame


def build(
    tensors: dict[str, Floats], ranges: list[float] | None
) -> tuple[Any, list[Any], list[Any]]:
    """The input, each convolution's activations, and each block's pooled output.

    `ranges` holds the largest input that each convolution should expect, and asks for int8.
    """
    picture = ops.parameter([1, SIDE + 2, SIDE + 2, 3], np.uint8)
    node = ops.transpose(ops.convert(picture, "f32"), [0, 3, 1, 2])
    if ranges:
        node = _quantised(node, 0, ranges[0], 256)
    activations: list[Any] = []
    pools = []
    for block in BLOCKS:
        for layer in block:
            kernel, bias = tensors[f"features.{layer}.weight"], tensors[f"features.{layer}.bias"]
            padding = [1, 1]
            if layer == 0:
                # With the normalisation folded in, the pixels' own bytes are the int8 input.
                kernel = kernel / IMAGENET_DEVIATION[:, None, None]
                bias = bias - (kernel * IMAGENET_MEAN[:, None, None]).sum(axis=(1, 2, 3))
                padding = [0, 0]
            weights = ops.constant(kernel)
            if ranges:
                largest = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True)
                weights = _quantised(weights, -largest, largest, 255)
                if layer == 0:
                    # Rounding errors would be multiplied by the mean, which is far from 0.
                    error = (kernel / largest * 127).round() * largest / 127 - kernel
                    bias = bias - (error * IMAGENET_MEAN[:, None, None]).sum(axis=(1, 2, 3))
            node = ops.convolution(node, weights, [1, 1], padding, padding, [1, 1])
            node = ops.relu(ops.add(node, bias.reshape(1, -1, 1, 1)))
            activations.append(node)
            if ranges and len(activations) < len(ranges):
                node = _quantised(node, 0, ranges[len(activations)], 256)
        node = ops.max_pool(node, [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]).output(0)
        pools.append(node)
    return picture, activations, pools


def compile_for_cpu(picture: Any, outputs: list[Any], threads: int) -> Any:
    model = openvino.Model([ops.result(output) for output in outputs], [picture])
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    return openvino.Core().compile_model(model, "CPU", settings)


def _quantised(node: Any, low: float | Floats, high: float | Floats, levels: int) -> Any:
    bounds = [ops.constant(np.asarray(bound, np.float32)) for bound in (low, high)]
    return ops.fake_quantize(node, *bounds, *bounds, levels)
