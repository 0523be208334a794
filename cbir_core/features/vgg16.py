"""Choosing the fastest way to run VGG-16 that gives the right answer on this machine."""

import ctypes
from functools import partial
from itertools import product

import cv2
import numpy as np

from cbir_core.arrays import Arrays, Floats, Picture
from cbir_core.features.factoring import cached_factors
from cbir_core.features.network import SIDE, Compute, Maps, Network
from cbir_core.features.vgg16_openvino import OpenVinoVgg16, Precision, convolve
from cbir_core.features.weights import VGG16

LEAST_AGREEMENT = 0.99
"""The cosine to float32 that a faster runtime must reach. Processors without VNNI can saturate
their int8 sums, and then fall far below it."""


def load_vgg16(compute: Compute, *, may_factor: bool = False) -> Network:
    tensors, threads = VGG16.load(compute.weights), compute.threads
    exact = OpenVinoVgg16(tensors, threads, Precision.FLOAT32)
    if compute.runtime == "float32":
        return exact
    pictures = check_pictures()
    expected = exact(pictures)
    refusals = []

    def is_right(network: Network) -> bool:
        right = agreement(network(pictures), expected) >= LEAST_AGREEMENT
        if not right:
            refusals.append(f"{network.description} gives wrong features here")
        return right

    def fastest() -> Network:
        if compute.runtime == "cuda" or (compute.runtime == "auto" and has_gpu()):
            try:
                if is_right(on_gpu := _on_gpu(tensors)):
                    return on_gpu
            except (AssertionError, RuntimeError) as error:
                refusals.append(f"CUDA cannot be used: {str(error).splitlines()[0]}")
        forms: list[Arrays] = [{}]
        if may_factor and compute.runtime != "int8":
            try:
                forms.insert(0, cached_factors(tensors, partial(convolve, threads=threads)))
            except MemoryError:
                refusals.append("there is too little memory for factoring")
        kinds = product(forms, (Precision.INT8, Precision.NARROW))
        networks = (OpenVinoVgg16(tensors, threads, precision, form) for form, precision in kinds)
        return next(filter(is_right, networks), exact)

    network = fastest()
    if refusals:
        network.description += f" ({'; '.join(refusals)})"
    return network


def has_gpu() -> bool:
    """Ask the driver, since importing torch only to hear "no" takes seconds and 500 MB."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )


def check_pictures() -> list[Picture]:
    """Bright shapes with hard edges, one grey and one in colour, to drive the sums high."""
    noise = np.random.default_rng(0).integers(0, 256, (14, 14, 3), np.uint8)
    colour = cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).astype(np.uint8)
    return [np.where(colour[..., 0] > 128, 255, colour[..., 1]).astype(np.uint8), colour]


def agreement(maps: Maps, expected: Maps) -> float:
    """The least cosine between the mean activations of the two, over pictures and layers."""
    cosines = []
    for ours, theirs in (maps.pool4, expected.pool4), (maps.pool5, expected.pool5):
        a, b = ours.mean(axis=(1, 2)), theirs.mean(axis=(1, 2))
        cosines.append((a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1) + 1e-12))
    return float(np.min(cosines))


def _on_gpu(tensors: dict[str, Floats]) -> Network:
    import torch

    from cbir_core.features.vgg16_torch import TorchVgg16

    torch.backends.cudnn.benchmark = False  # batch sizes vary, and each new one would be tuned
    return TorchVgg16(tensors, "cuda", torch.float16)
