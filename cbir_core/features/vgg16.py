"""Choosing the fastest way to run VGG-16 that gives the right answer on this machine."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from itertools import product

import cv2
import numpy as np

from cbir_core.arrays import Arrays, Floats, Picture
from cbir_core.features.cache import cached_arrays
from cbir_core.features.descriptor import unit
from cbir_core.features.factoring import cached_factors
from cbir_core.features.gpu import load_preferring_gpu
from cbir_core.features.network import SIDE, Compute, Maps, Network
from cbir_core.features.vgg16_openvino import OpenVinoVgg16, Precision, convolve
from cbir_core.features.weights import VGG16

LEAST_AGREEMENT = 0.99
"""The cosine to float32 that a faster runtime must reach. Processors without VNNI can saturate
their int8 sums, and then fall far below it."""


def load_vgg16(compute: Compute, *, may_factor: bool = False) -> Network:
    """Load the fastest runtime that `compute` allows and that agrees with float32."""
    tensors, threads = VGG16.load(compute.weights), compute.threads
    exact = cache(partial(OpenVinoVgg16, tensors, threads, Precision.FLOAT32))
    if compute.runtime == "float32":
        return exact()
    pictures = check_pictures()
    expected = _reference(pictures, exact)

    def is_right(network: Network) -> bool:
        return _least_cosine(_means(network(pictures)), expected) >= LEAST_AGREEMENT

    def on_processor() -> Network:
        notes, refused = [], []
        forms: list[Arrays] = [{}]
        if may_factor and compute.runtime != "int8":
            try:
                forms.insert(0, cached_factors(tensors, partial(convolve, threads=threads)))
            except MemoryError:
                notes.append("there is too little memory for factoring")
        for factors, precision in product(forms, (Precision.INT8, Precision.INT8_7_BIT_WEIGHTS)):
            if is_right(network := OpenVinoVgg16(tensors, threads, precision, factors)):
                break
            refused.append(network.description)
        else:
            network = exact()
        if refused:
            notes.append(
                f"the fastest that is accurate on this processor, of {len(refused) + 1} tried"
            )
        if notes:
            network.description += f" ({'; '.join(notes)})"
        return network

    return load_preferring_gpu(compute.runtime, partial(_on_gpu, tensors), on_processor, is_right)


def check_pictures() -> list[Picture]:
    """Draw two pictures, grey and in colour, whose bright shapes and hard edges drive sums high."""
    noise = np.random.default_rng(0).integers(0, 256, (14, 14, 3), np.uint8)
    colour = cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).astype(np.uint8)
    return [np.where(colour[..., 0] > 128, 255, colour[..., 1]).astype(np.uint8), colour]


def agreement(maps: Maps, expected: Maps) -> float:
    """The least cosine between the mean activations of the two, over pictures and layers."""
    return _least_cosine(_means(maps), _means(expected))


def _reference(pictures: list[Picture], exact: Callable[[], Network]) -> Floats:
    """The mean activations in float32. They are cached, which saves compiling a second network."""
    key = hashlib.sha256(b"".join([VGG16.sha256.encode(), *(p.tobytes() for p in pictures)]))
    name = f"vgg16-reference-{key.hexdigest()[:16]}"
    return cached_arrays(name, lambda: {"means": _means(exact()(pictures))})["means"]


def _means(maps: Maps) -> Floats:
    """(layers, images, maps)"""
    return np.stack([layer.mean(axis=(1, 2)) for layer in (maps.pool4, maps.pool5)])


def _least_cosine(ours: Floats, theirs: Floats) -> float:
    return float((unit(ours) * unit(theirs)).sum(axis=-1).min())


def _on_gpu(tensors: dict[str, Floats]) -> Network:
    import torch

    from cbir_core.features.vgg16_torch import TorchVgg16

    torch.backends.cudnn.benchmark = False  # batch sizes vary, and each new one would be tuned
    return TorchVgg16(tensors, "cuda", torch.float16)
