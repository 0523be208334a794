"""The methods as they serve an index of the first release, until its successor takes over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.codes.centred import CentredCodec
from cbir_core.features.network import Compute
from cbir_core.features.view import View
from cbir_core.methods.method import Encoder, Method, Pretrained
from cbir_core.methods.shipped import shipped

TRAILING_BYTES = {"vgg16-fft": 0, "vgg16-dinov2": 384}
"""The methods that stored cells, and how many bytes came after those."""
_LEADING_BYTES, _CELL_BYTES = 1024, 784
_CELLS = slice(_LEADING_BYTES, _LEADING_BYTES + _CELL_BYTES)


@dataclass(frozen=True)
class WithoutCells(Pretrained):
    """A method for features whose cells are left unread, so that it compares whole pictures."""

    current: Method
    recipe: Mapping[str, Any]
    has_regions = False

    @property
    def name(self) -> str:
        return self.current.name

    @property
    def view(self) -> View:
        return self.current.view

    @property
    def feature_bytes(self) -> int:
        return _LEADING_BYTES + _CELL_BYTES + TRAILING_BYTES[self.name]

    @cached_property
    def default_codec(self) -> CentredCodec:
        return self.codec(shipped(self.name))

    def encoder(self, compute: Compute) -> Encoder:
        encoder = self.current.encoder(compute)

        def describe(pictures: Sequence[Picture]) -> Features:
            features = encoder.describe(pictures)
            trailing = features[:, _LEADING_BYTES : self.current.feature_bytes]
            cells = np.zeros((len(features), _CELL_BYTES), np.uint8)
            return np.hstack([features[:, :_LEADING_BYTES], cells, trailing])

        return replace(encoder, describe=describe, describe_marks=None)

    def vectors(self, features: Features) -> Floats:
        return self.current.vectors(np.delete(features, _CELLS, axis=1))

    def fit(self, sample: Features) -> CentredCodec:
        return CentredCodec.fit(self.vectors, sample)

    def codec(self, arrays: Arrays) -> CentredCodec:
        return CentredCodec.of(self.vectors, arrays)
