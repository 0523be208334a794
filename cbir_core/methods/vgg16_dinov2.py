"""The default's features joined with those of DINOv2-small, under the default's codec."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.codes.centred import BITS, CentredCodec
from cbir_core.features import descriptor, extras
from cbir_core.features.marks import MarkedPictures
from cbir_core.features.network import SIDE, Compute
from cbir_core.features.view import View
from cbir_core.features.weights import DINOV2, VGG16
from cbir_core.methods import vgg16_fft
from cbir_core.methods.method import Encoder, Pretrained, Recipe
from cbir_core.methods.shipped import shipped

_TOKEN = slice(descriptor.BYTES, descriptor.BYTES + 384)
_PATCHES = SIDE // 14
_TOKEN_WEIGHT = 0.7
"""The weight of DINOv2's class token, where VGG-16's descriptor has 1."""


def vectors(features: Features) -> Floats:
    token = descriptor.unit(features[:, _TOKEN].view(np.int8).astype(np.float32))
    return np.hstack([descriptor.vectors(features), _TOKEN_WEIGHT * token], dtype=np.float32)


def _as_bytes(tokens: Floats) -> Features:
    scaled = tokens * (127 / np.abs(tokens).max(axis=1, keepdims=True))
    return np.asarray(np.rint(scaled), np.int8).view(np.uint8)


class Vgg16Dinov2(Pretrained):
    name = "vgg16-dinov2"
    has_regions = True
    view = View(SIDE)
    feature_bytes = _TOKEN.stop

    @property
    def recipe(self) -> Recipe:
        weights = f"{VGG16.sha256} {DINOV2.sha256}"
        return {"method": self.name, "version": 3, "weights": weights, "bits": BITS}

    @cached_property
    def default_codec(self) -> CentredCodec:
        return self.codec(shipped(self.name))

    def encoder(self, compute: Compute) -> Encoder:
        if extra := extras.lacking_for(self.name):
            raise extras.MissingExtra(f"{self.name} cannot run, as {extras.how_to_install(extra)}")
        from cbir_core.features.dinov2 import load_dinov2
        from cbir_core.features.vgg16 import load_vgg16

        vgg16, dinov2 = load_vgg16(compute), load_dinov2(compute)

        def with_tokens(rows: Features, pictures: Sequence[Picture]) -> Features:
            whole, spots = np.hsplit(rows, [_TOKEN.start])
            return np.hstack([whole, _as_bytes(dinov2(pictures)[:, 0]), spots])

        def describe(pictures: Sequence[Picture]) -> Features:
            return with_tokens(vgg16_fft.describe(pictures, vgg16(pictures)), pictures)

        def describe_marks(marked: Sequence[MarkedPictures]) -> tuple[Features, Features]:
            rows, marks = vgg16_fft.describe_marks(vgg16, marked)
            return with_tokens(rows, [mark.whole for mark in marked]), marks

        def patches(pictures: Sequence[Picture]) -> Floats:
            return dinov2(pictures)[:, 1:].reshape(len(pictures), _PATCHES, _PATCHES, -1)

        runtime = f"{vgg16.description} and {dinov2.description}"
        return Encoder(describe, runtime, vgg16.batch, describe_marks, patches)

    def vectors(self, features: Features) -> Floats:
        return vectors(features)

    def fit(self, sample: Features) -> CentredCodec:
        return CentredCodec.fit(vectors, sample)

    def codec(self, arrays: Arrays) -> CentredCodec:
        return CentredCodec.of(vectors, arrays)
