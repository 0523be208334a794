"""What a retrieval method must provide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from cbir_core.arrays import Arrays, Features, Picture
from cbir_core.codes.codec import Codec
from cbir_core.features.network import Compute
from cbir_core.features.view import View


@dataclass(frozen=True)
class Encoder:
    """A loaded method. It is heavy, and lives in a process of its own."""

    describe: Callable[[Sequence[Picture]], Features]
    runtime: str
    batch: int


class Method(Protocol):
    """Light, and can be pickled: nothing heavy is loaded before `encoder` is called."""

    @property
    def name(self) -> str: ...

    @property
    def recipe(self) -> dict[str, str | int | float]:
        """All that shapes stored features and codes. Those of different recipes never mix."""

    @property
    def view(self) -> View: ...

    @property
    def feature_bytes(self) -> int: ...

    @property
    def default_codec(self) -> Codec:
        """For a partition too small to fit, and for comparing hits from several partitions."""

    def encoder(self, compute: Compute) -> Encoder: ...

    def fit(self, sample: Features) -> Codec: ...

    def codec(self, arrays: Arrays) -> Codec:
        """The codec whose `arrays()` these are."""
