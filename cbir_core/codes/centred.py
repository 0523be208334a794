"""The default codec: a mended FFT code to shortlist, and the centred cosine to re-rank."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbir_core.arrays import Arrays, Codes, Features, Floats, Positions
from cbir_core.codes.codec import Probe
from cbir_core.codes.fft import mended_code
from cbir_core.codes.hamming import hamming_probe
from cbir_core.codes.selection import select_maps
from cbir_core.features.descriptor import lengths

BITS = 256
NULL_THRESHOLD = 0.25


@dataclass(frozen=True)
class CentredCodec:
    """Only selected maps shape the code. The re-rank sees all: a rare map may be the finding."""

    vectors: Callable[[Features], Floats]
    selection: Positions
    mean: Floats
    bits: int = BITS

    @classmethod
    def fit(
        cls, vectors: Callable[[Features], Floats], sample: Features, bits: int = BITS
    ) -> "CentredCodec":
        values = vectors(sample)
        selection = select_maps(values, NULL_THRESHOLD, at_least=bits + 2)
        return cls(vectors, selection, values.mean(axis=0), bits)

    @property
    def code_bytes(self) -> dict[str, int]:
        return {"code": self.bits // 8}

    def centred(self, features: Features) -> Floats:
        values = self.vectors(features)
        values -= self.mean
        return values

    def encode(self, features: Features) -> dict[str, Codes]:
        return {"code": mended_code(self.centred(features)[:, self.selection], self.bits)}

    def probes(self, queries: Features) -> list[Probe]:
        return [hamming_probe("code", self.encode(queries)["code"])]

    def similarity(self, queries: Features, candidates: Features) -> Floats:
        ours, theirs = self.centred(queries), self.centred(candidates)
        cosine = (ours / lengths(ours)) @ theirs.T / lengths(theirs).T
        return np.asarray(np.minimum(cosine, 1), np.float32)

    def arrays(self) -> Arrays:
        return {"selection": self.selection, "mean": self.mean}
