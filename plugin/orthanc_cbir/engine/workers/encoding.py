"""What runs in the encoder process: pictures in, features out."""

from collections.abc import Iterator, Sequence

from cbir_core.arrays import Arrays, Features, Picture
from cbir_core.features.network import Compute
from cbir_core.methods import Encoder, Method

_loaded: list[Encoder] = []


def load(method: Method, compute: Compute) -> Iterator[tuple[str, int]]:
    """The runtime that was chosen, and the batch size that suits it."""
    _loaded[:] = [encoder := method.encoder(compute)]
    yield encoder.runtime, encoder.batch


def train(method: Method, pictures: Sequence[Picture], threads: int) -> Iterator[str | Arrays]:
    yield from method.train(pictures, threads)


def describe(pictures: Sequence[Picture]) -> Iterator[Features]:
    yield _loaded[0].describe(pictures)
