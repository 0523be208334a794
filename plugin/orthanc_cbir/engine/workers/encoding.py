"""What runs in the encoder process: pictures in, features out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.features import gpu
from cbir_core.features.marks import MarkedPictures
from cbir_core.features.network import Compute
from cbir_core.methods import Encoder, Method

T = TypeVar("T")

_loaded: list[tuple[Encoder, Method, Compute]] = []


@dataclass(frozen=True)
class RuntimeInfo:
    description: str
    batch: int
    """How many pictures at a time suit this runtime."""


def load(method: Method, compute: Compute) -> Iterator[RuntimeInfo]:
    """Load the method's network, and yield the runtime that was chosen."""
    encoder = method.encoder(compute)
    _loaded[:] = [(encoder, method, compute)]
    warning = f". {compute.warning}" if compute.warning else ""
    yield RuntimeInfo(encoder.runtime + warning, encoder.batch)


def train(method: Method, pictures: Sequence[Picture], threads: int) -> Iterator[str | Arrays]:
    yield from method.train(pictures, threads)


def describe(pictures: Sequence[Picture]) -> Iterator[tuple[Features, RuntimeInfo | None]]:
    """Yield the pictures' features, with the new runtime if the GPU failed on them."""
    yield _encoded(lambda encoder: encoder.describe(pictures))


def describe_marks(
    marks: Sequence[MarkedPictures],
) -> Iterator[tuple[list[tuple[Features, Features]], RuntimeInfo | None]]:
    """As `describe`, with the whole picture's row and the mark's for each."""

    def encode(encoder: Encoder) -> list[tuple[Features, Features]]:
        assert encoder.describe_marks
        return list(zip(*encoder.describe_marks(marks), strict=True))

    yield _encoded(encode)


def patches(pictures: Sequence[Picture]) -> Iterator[tuple[Floats, RuntimeInfo | None]]:
    """As `describe`, with each picture's patches."""

    def encode(encoder: Encoder) -> Floats:
        assert encoder.patches
        return encoder.patches(pictures)

    yield _encoded(encode)


def _encoded(encode: Callable[[Encoder], T]) -> tuple[T, RuntimeInfo | None]:
    [(encoder, method, compute)] = _loaded
    earlier_failure = gpu.failure
    features = encode(encoder)
    # Loading again moves all of the method's networks off the GPU, not only the one that failed.
    return features, None if gpu.failure == earlier_failure else next(load(method, compute))
