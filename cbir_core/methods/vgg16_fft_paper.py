"""Ahmad, Muhammad and Baik 2017, as published: mean pool5 maps, selection, FFT code, Hamming."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Codes, Features, Floats
from cbir_core.codes import hamming
from cbir_core.codes.codec import Probe
from cbir_core.codes.fft import paper_code
from cbir_core.codes.selection import null_utilisation, select_maps
from cbir_core.features.descriptor import MAPS, unit
from cbir_core.features.network import SIDE, Compute, Maps
from cbir_core.features.view import View
from cbir_core.features.weights import VGG16
from cbir_core.methods.method import Encoder, Pretrained, Recipe
from cbir_core.methods.shipped import shipped


def means(features: Features) -> Floats:
    """(images, MAPS): the mean activation of each map."""
    return np.ascontiguousarray(features).view("<f2").astype(np.float32)


def _describe(maps: Maps) -> Features:
    return np.ascontiguousarray(maps.pool5.mean(axis=(1, 2)), "<f2").view(np.uint8)


@dataclass(frozen=True)
class PaperCodec:
    nulls: NDArray[np.float64]
    threshold: float
    bits: int

    @property
    def code_bytes(self) -> dict[str, int]:
        return {"code": self.bits // 8}

    def selected(self, features: Features) -> Floats:
        return means(features)[:, select_maps(self.nulls, self.threshold)]

    def encode(self, features: Features) -> dict[str, Codes]:
        return {"code": paper_code(self.selected(features), self.bits)}

    def probes(self, queries: Features) -> list[Probe]:
        return [hamming.hamming_probe("code", self.encode(queries)["code"])]

    def similarity(self, queries: Features, candidates: Features) -> Floats:
        """The share of equal bits."""
        differing = hamming.distances(self.encode(queries)["code"], self.encode(candidates)["code"])
        return (1 - differing / self.bits).astype(np.float32)

    def arrays(self) -> Arrays:
        return {"nulls": self.nulls}


@dataclass(frozen=True)
class Vgg16FftPaper(Pretrained):
    threshold: float = 0.25
    """The paper's t."""
    bits: int = 128

    name = "vgg16-fft-paper"
    has_regions = False
    view = View(SIDE)
    feature_bytes = 2 * MAPS

    @property
    def recipe(self) -> Recipe:
        settings = {"threshold": self.threshold, "bits": self.bits}
        return {"method": self.name, "version": 1, "weights": VGG16.sha256, **settings}

    @cached_property
    def default_codec(self) -> PaperCodec:
        return self.codec(shipped(self.name))

    def encoder(self, compute: Compute) -> Encoder:
        from cbir_core.features.vgg16 import load_vgg16

        network = load_vgg16(compute)
        return Encoder(lambda batch: _describe(network(batch)), network.description, network.batch)

    def vectors(self, features: Features) -> Floats:
        return unit(np.sqrt(means(features)))

    def fit(self, sample: Features) -> PaperCodec:
        return self.codec({"nulls": null_utilisation(means(sample))})

    def codec(self, arrays: Arrays) -> PaperCodec:
        return PaperCodec(arrays["nulls"], self.threshold, self.bits)
