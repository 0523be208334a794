"""Choosing the fastest way to run VGG-16 that gives the right answer on this machine."""

import ctypes

import cv2
import numpy as np

from cbir_core.arrays import Floats, Picture
from cbir_core.features.network import SIDE, Compute, Maps, Network
from cbir_core.features.vgg16_openvino import OpenVinoVgg16
from cbir_core.features.weights import VGG16

LEAST_AGREEMENT = 0.99
"""The cosine to float32 that a faster runtime must reach. Processors without VNNI can saturate
their int8 sums, and then fall far below it."""


def load_vgg16(compute: Compute) -> Network:
    tensors = VGG16.load(compute.weights)
    if compute.runtime == "float32":
        return OpenVinoVgg16(tensors, compute.threads, int8=False)
    pictures = check_pictures()
    exact = OpenVinoVgg16(tensors, compute.threads, int8=False)
    expected = exact(pictures)
    refusals = []
    network: Network
    if compute.runtime == "cuda" or (compute.runtime == "auto" and has_gpu()):
        try:
            network = _on_gpu(tensors)
            if agreement(network(pictures), expected) >= LEAST_AGREEMENT:
                return network
            refusals.append("the GPU gives wrong features")
        except (AssertionError, RuntimeError) as error:
            refusals.append(f"CUDA cannot be used: {str(error).splitlines()[0]}")
    network = OpenVinoVgg16(tensors, compute.threads, int8=True)
    if not agreement(network(pictures), expected) >= LEAST_AGREEMENT:
        refusals.append("int8 gives wrong features on this processor")
        network = exact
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
