"""VGG-16 on the processor, in int8 or float32, built straight from the weights."""

import enum
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from importlib.resources import files
from typing import Any

import numpy as np

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.features import cells
from cbir_core.features.network import BLOCKS, IMAGENET_DEVIATION, IMAGENET_MEAN, SIDE, Maps, as_rgb
from cbir_core.features.openvino_runtime import openvino, ops

RANGES = files("cbir_core.features") / "vgg16_ranges.json"
"""The largest input that each convolution should expect."""
POOL3, CONV4_3 = 6, 9
"""The places in `build`'s activations of those that pool3 is taken from, and of conv4_3's."""


class Precision(enum.StrEnum):
    FLOAT32 = "float32"
    INT8 = "int8"
    INT8_7_BIT_WEIGHTS = "int8 with 7-bit weights"
    """Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights can overflow."""


class OpenVinoVgg16:
    """Runs VGG-16 with one picture on each core, which is faster than all cores on one picture."""

    def __init__(
        self,
        tensors: dict[str, Floats],
        threads: int,
        precision: Precision,
        factors: Arrays | None = None,
    ) -> None:
        self.description = f"OpenVINO {precision}{', factored' if factors else ''}"
        self.batch = 4 * threads
        picture, activations, pools = build(tensors, precision, factors or {})
        fine = _cells(pools[2], activations[CONV4_3], precision)
        outputs = [ops.transpose(node, [0, 2, 3, 1]) for node in (*pools[3:], fine)]
        self._requests = openvino.AsyncInferQueue(compile_for_cpu(picture, outputs, threads))

    def __call__(self, pictures: Sequence[Picture]) -> Maps:
        count, side = len(pictures), SIDE // 16
        maps = Maps(
            np.empty((count, side, side, 512), np.float32),
            np.empty((count, side // 2, side // 2, 512), np.float32),
            np.empty((count, cells.GRID, cells.GRID, cells.VALUES), np.float32),
        )

        def collect(request: Any, place: int) -> None:
            for number, output in enumerate((maps.pool4, maps.pool5, maps.cells)):
                output[place] = request.get_output_tensor(number).data[0]

        self._run(pictures, collect)
        return maps

    def describe_each(
        self, pictures: Sequence[Picture], describe: Callable[[Sequence[Picture], Maps], Features]
    ) -> Features:
        """`describe` each picture on the core that made its maps, so that no other core waits."""
        rows: list[Future[Features]] = [Future() for _ in pictures]

        def collect(request: Any, place: int) -> None:
            outputs = (np.array(request.get_output_tensor(number).data) for number in range(3))
            try:
                rows[place].set_result(describe([pictures[place]], Maps(*outputs)))
            except Exception as error:  # inside OpenVINO, it would abort the process
                rows[place].set_exception(error)

        self._run(pictures, collect)
        return np.vstack([row.result() for row in rows])

    def _run(self, pictures: Sequence[Picture], on_done: Callable[[Any, int], None]) -> None:
        self._requests.set_callback(on_done)
        for place, picture in enumerate(pictures):
            self._requests.start_async(framed(picture), place)
        self._requests.wait_all()


def framed(picture: Picture) -> Picture:
    """Add the first layer's padding, in the colour that normalises to 0: (1, 226, 226, 3)."""
    frame = np.empty((1, SIDE + 2, SIDE + 2, 3), np.uint8)
    frame[0, [0, -1]] = frame[0, :, [0, -1]] = IMAGENET_MEAN.round()
    frame[0, 1:-1, 1:-1] = as_rgb(picture)
    return frame


def build(
    tensors: dict[str, Floats], precision: Precision, factors: Arrays
) -> tuple[Any, list[Any], list[Any]]:
    """Build the graph. Return its input, each convolution's activations and each block's pool."""
    picture = ops.parameter([1, SIDE + 2, SIDE + 2, 3], np.uint8)
    ranges = iter(json.loads(RANGES.read_text()))

    def in_bytes(node: Any, low: float, high: float | None) -> Any:
        exact = precision is Precision.FLOAT32 or high is None
        return node if exact else _quantised(node, low, high, 256)

    node = in_bytes(ops.transpose(ops.convert(picture, "f32"), [0, 3, 1, 2]), 0, next(ranges))
    activations, pools = [], []
    for block in BLOCKS:
        for layer in block:
            kernel, bias = tensors[f"features.{layer}.weight"], tensors[f"features.{layer}.bias"]
            if layer == 0:
                # With the normalisation folded in, the pixels' own bytes are the int8 input.
                # It is rounded first, or its errors would be multiplied by the mean.
                kernel = _rounded(kernel / IMAGENET_DEVIATION[:, None, None], precision)
                bias = bias - (kernel * IMAGENET_MEAN[:, None, None]).sum(axis=(1, 2, 3))
            elif f"{layer}.vertical" in factors:
                node = _convolution(node, factors[f"{layer}.vertical"], precision)
                largest = float(factors[f"{layer}.range"])
                node = in_bytes(node, -largest * 128 / 127, largest)
                kernel, bias = factors[f"{layer}.horizontal"], factors[f"{layer}.bias"]
            node = _convolution(node, kernel, precision, padded=layer > 0)
            node = ops.relu(ops.add(node, bias.reshape(1, -1, 1, 1)))
            activations.append(node := in_bytes(node, 0, next(ranges, None)))
        node = ops.max_pool(node, [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]).output(0)
        pools.append(node)
    return picture, activations, pools


def _cells(pool3: Any, conv4_3: Any, precision: Precision) -> Any:
    """The cells of `cells.py`. The length of a cell's square roots is the root of their sum."""
    axes, ranges = cells.axes(), json.loads(RANGES.read_text())[1:]
    total = ops.constant(axes["offset"].reshape(1, -1, 1, 1))
    for name, maps, place in ("pool3", pool3, POOL3), ("conv4_3", conv4_3, CONV4_3):
        roots = ops.sqrt(maps)
        if precision is not Precision.FLOAT32:
            roots = _quantised(roots, 0, ranges[place] ** 0.5, 256)
        projected = _convolution(roots, axes[name].T[..., None, None], precision)
        sums = ops.add(ops.reduce_sum(maps, [1], keep_dims=True), np.float32(cells.LEAST_SUM))
        total = ops.add(total, ops.divide(projected, ops.sqrt(sums)))
    return total


def convolve(maps: Floats, kernel: Floats, threads: int) -> Floats:
    """One convolution in float32, an image at a time."""
    source = ops.parameter([1, *maps.shape[1:]], np.float32)
    model = compile_for_cpu(source, [_convolution(source, kernel, Precision.FLOAT32)], threads)
    requests = openvino.AsyncInferQueue(model)
    result = np.empty((len(maps), len(kernel), *maps.shape[2:]), np.float32)
    requests.set_callback(lambda done, at: np.copyto(result[at], done.get_output_tensor().data[0]))
    for place, image in enumerate(maps):
        requests.start_async(np.ascontiguousarray(image[None]), place)
    requests.wait_all()
    return result


def compile_for_cpu(picture: Any, outputs: list[Any], threads: int) -> Any:
    model = openvino.Model([ops.result(output) for output in outputs], [picture])
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    return openvino.Core().compile_model(model, "CPU", settings)


def _convolution(node: Any, kernel: Floats, precision: Precision, *, padded: bool = True) -> Any:
    weights = ops.constant(np.ascontiguousarray(kernel), shared_memory=True)
    if precision is not Precision.FLOAT32:
        bound = 127 * _step(kernel, precision)
        weights = _quantised(weights, -bound, bound, 255)
    padding = [side // 2 if padded else 0 for side in kernel.shape[2:]]
    return ops.convolution(node, weights, [1, 1], padding, padding, [1, 1])


def _step(kernel: Floats, precision: Precision) -> Floats:
    """The quantisation step of each filter's weights."""
    largest = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True)
    return np.asarray(largest / (64 if precision is Precision.INT8_7_BIT_WEIGHTS else 127))


def _rounded(kernel: Floats, precision: Precision) -> Floats:
    step = _step(kernel, precision)
    return kernel if precision is Precision.FLOAT32 else (kernel / step).round() * step


def _quantised(node: Any, low: object, high: object, levels: int) -> Any:
    bounds = [ops.constant(np.asarray(bound, np.float32)) for bound in (low, high)]
    return ops.fake_quantize(node, *bounds, *bounds, levels)
