"""What a retrieval method must provide."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.codes.codec import Codec
from cbir_core.features.marks import MarkedPictures
from cbir_core.features.network import Compute
from cbir_core.features.view import View

Recipe = Mapping[str, object]


@dataclass(frozen=True)
class Encoder:
    """A loaded method. It is heavy, and lives in a process of its own."""

    describe: Callable[[Sequence[Picture]], Features]
    """Gives a row for each: `feature_bytes`, and then its spots if the method has regions."""
    runtime: str
    batch: int
    describe_marks: Callable[[Sequence[MarkedPictures]], tuple[Features, Features]] | None = None
    """Gives the whole pictures' rows and the marks', if the method has regions."""
    patches: Callable[[Sequence[Picture]], Floats] | None = None
    """Gives (pictures, side, side, values) for a second look, if the method has regions."""


class Method(Protocol):
    """A way to turn pictures into features and codes.

    Light, and can be pickled: nothing heavy is loaded before `encoder` is called.
    """

    @property
    def name(self) -> str: ...

    @property
    def recipe(self) -> Recipe:
        """All that shapes stored features and codes. Those of different recipes never mix."""

    @property
    def view(self) -> View: ...

    @property
    def feature_bytes(self) -> int: ...

    @property
    def has_regions(self) -> bool:
        """Whether it stores spots and describes marks. If not, a marked region is cropped out."""

    @property
    def default_codec(self) -> Codec:
        """For a partition too small to fit, and for comparing hits from several partitions."""

    @property
    def training_images(self) -> int:
        """How many of the archive's pictures it should be trained on before it is used."""

    def train(self, pictures: Sequence[Picture], threads: int) -> Iterator[str | Arrays]:
        """Trains it. Yields the name of each step as it begins, and lastly the model."""

    def trained(self, model: Arrays) -> "Method": ...

    def encoder(self, compute: Compute) -> Encoder: ...

    def vectors(self, features: Features) -> Floats:
        """The whole picture as a point, for learning from labels."""

    def fit(self, sample: Features) -> Codec: ...

    def codec(self, arrays: Arrays) -> Codec:
        """The codec whose `arrays()` these are."""


class Pretrained:
    """For methods that have nothing to learn before they can describe a picture."""

    training_images = 0

    def train(self, pictures: Sequence[Picture], threads: int) -> Iterator[str | Arrays]:
        yield {}

    def trained(self, model: Arrays) -> Self:
        return self
