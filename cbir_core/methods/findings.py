"""The method of the library, whose entries are marks and not pictures."""

from dataclasses import dataclass
from functools import cached_property

from cbir_core.arrays import Arrays, Features, Floats
from cbir_core.codes.centred import CentredCodec
from cbir_core.features import descriptor, marks
from cbir_core.features.network import Compute
from cbir_core.methods.method import Encoder, Pretrained, Recipe
from cbir_core.methods.shipped import shipped
from cbir_core.methods.vgg16_fft import Vgg16Fft


@dataclass(frozen=True)
class MarkCodec(CentredCodec):
    """Compares marks by their cut-outs, sizes and whole pictures."""

    def centred(self, features: Features) -> Floats:
        values = super().centred(features)
        values[~marks.has_mark(features), descriptor.BYTES :] = 0
        return values


class Findings(Pretrained):
    name = "findings"
    has_regions = False
    view = Vgg16Fft.view
    feature_bytes = marks.BYTES

    @property
    def recipe(self) -> Recipe:
        return {**Vgg16Fft().recipe, "method": self.name}

    def encoder(self, compute: Compute) -> Encoder:
        """Its `describe_marks` gives this method's features."""
        return Vgg16Fft().encoder(compute)

    @cached_property
    def default_codec(self) -> MarkCodec:
        return self.codec(shipped(self.name))

    def vectors(self, features: Features) -> Floats:
        return marks.vectors(features)

    def fit(self, sample: Features) -> MarkCodec:
        return MarkCodec.fit(marks.vectors, sample)

    def codec(self, arrays: Arrays) -> MarkCodec:
        return MarkCodec.of(marks.vectors, arrays)
