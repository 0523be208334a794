"""The default method: selected VGG-16 maps and the centred FFT code, re-ranked."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.codes.centred import BITS, CentredCodec
from cbir_core.features import descriptor, marks, spots
from cbir_core.features.marks import MarkedPictures
from cbir_core.features.network import SIDE, Compute, Maps, Network
from cbir_core.features.view import View
from cbir_core.features.weights import VGG16
from cbir_core.methods.method import Encoder, Pretrained, Recipe
from cbir_core.methods.shipped import shipped


def describe(pictures: Sequence[Picture], maps: Maps) -> Features:
    return np.hstack([descriptor.describe(maps), spots.describe(pictures, maps.cells)])


def describe_marks(network: Network, marked: Sequence[MarkedPictures]) -> tuple[Features, Features]:
    maps = network(marks.pictures_of(marked))
    return describe([mark.whole for mark in marked], maps[: len(marked)]), marks.describe(
        marked, maps
    )


class Vgg16Fft(Pretrained):
    name = "vgg16-fft"
    has_regions = True
    view = View(SIDE)
    feature_bytes = descriptor.BYTES

    @property
    def recipe(self) -> Recipe:
        return {"method": self.name, "version": 3, "weights": VGG16.sha256, "bits": BITS}

    @cached_property
    def default_codec(self) -> CentredCodec:
        return self.codec(shipped(self.name))

    def encoder(self, compute: Compute) -> Encoder:
        from cbir_core.features.vgg16 import load_vgg16
        from cbir_core.features.vgg16_openvino import OpenVinoVgg16

        network = load_vgg16(compute, may_factor=True)
        return Encoder(
            partial(network.describe_each, describe=describe)
            if isinstance(network, OpenVinoVgg16)
            else lambda pictures: describe(pictures, network(pictures)),
            network.description,
            network.batch,
            partial(describe_marks, network),
            lambda pictures: network(pictures).cells,
        )

    def vectors(self, features: Features) -> Floats:
        return descriptor.vectors(features)

    def fit(self, sample: Features) -> CentredCodec:
        return CentredCodec.fit(descriptor.vectors, sample)

    def codec(self, arrays: Arrays) -> CentredCodec:
        return CentredCodec.of(descriptor.vectors, arrays)
