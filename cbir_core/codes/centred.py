"""The default codec: a centred FFT code to shortlist, and the centred cosine to re-rank."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cbir_core.arrays import Arrays, Codes, Features, Floats, Positions
from cbir_core.codes.codec import Probe
from cbir_core.codes.fft import centred_fft_code
from cbir_core.codes.hamming import hamming_probe
from cbir_core.codes.selection import null_utilisation, select_maps
from cbir_core.features.descriptor import lengths, unit

BITS = 256
NULL_THRESHOLD = 0.25

Vectors = Callable[[Features], Floats]


@dataclass(frozen=True)
class CentredCodec:
    """Codes and compares features after subtracting the partition's mean.

    Only selected maps shape the code. The re-rank sees all: a rare map may be the finding.
    """

    vectors: Vectors
    selection: Positions
    mean: Floats
    bits: int = BITS

    @classmethod
    def fit(cls, vectors: Vectors, sample: Features) -> Self:
        values = vectors(sample)
        selection = select_maps(null_utilisation(values), NULL_THRESHOLD, at_least=BITS + 2)
        return cls(vectors, selection, values.mean(axis=0))

    @classmethod
    def of(cls, vectors: Vectors, arrays: Arrays) -> Self:
        return cls(vectors, arrays["selection"], arrays["mean"])

    @property
    def code_bytes(self) -> dict[str, int]:
        return {"code": self.bits // 8}

    def centred(self, features: Features) -> Floats:
        values = self.vectors(features)
        values -= self.mean
        return values

    def code(self, features: Features) -> Codes:
        return centred_fft_code(self.centred(features)[:, self.selection], self.bits)

    def encode(self, features: Features) -> dict[str, Codes]:
        return {"code": self.code(features)}

    def probes(self, queries: Features) -> list[Probe]:
        return [hamming_probe("code", self.code(queries))]

    def similarity(self, queries: Features, candidates: Features) -> Floats:
        ours, theirs = self.centred(queries), self.centred(candidates)
        cosine = unit(ours) @ theirs.T / lengths(theirs).T
        return np.asarray(np.minimum(cosine, 1), np.float32)

    def arrays(self) -> Arrays:
        return {"selection": self.selection, "mean": self.mean}
