"""The default codec: a centred FFT code to shortlist, and the centred cosine to re-rank."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cbir_core.arrays import Arrays, Codes, Features, Floats, Positions
from cbir_core.codes import regions
from cbir_core.codes.codec import Probe
from cbir_core.codes.fft import centred_fft_code
from cbir_core.codes.hamming import hamming_probe
from cbir_core.codes.regions import Regions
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
    regions: Regions | None = None
    bits: int = BITS

    @classmethod
    def fit(cls, vectors: Vectors, sample: Features) -> "CentredCodec":
        return replace(cls.fit_whole(vectors, sample), regions=Regions.fit(sample))

    @classmethod
    def fit_whole(cls, vectors: Vectors, sample: Features) -> "CentredCodec":
        """A codec for whole pictures alone."""
        values = vectors(sample)
        selection = select_maps(null_utilisation(values), NULL_THRESHOLD, at_least=BITS + 2)
        return cls(vectors, selection, values.mean(axis=0))

    @classmethod
    def of(cls, vectors: Vectors, arrays: Arrays) -> "CentredCodec":
        return cls(vectors, arrays["selection"], arrays["mean"], Regions(arrays["cell_mean"]))

    @property
    def code_bytes(self) -> dict[str, int]:
        local = {regions.COLUMN: regions.CODE_BYTES} if self.regions else {}
        return {"code": self.bits // 8, **local}

    def centred(self, features: Features) -> Floats:
        values = self.vectors(features)
        values -= self.mean
        return values

    def code(self, features: Features) -> Codes:
        return centred_fft_code(self.centred(features)[:, self.selection], self.bits)

    def encode(self, features: Features) -> dict[str, Codes]:
        local = {regions.COLUMN: self.regions.encode(features)} if self.regions else {}
        return {"code": self.code(features), **local}

    def probes(self, queries: Features) -> list[Probe]:
        return [hamming_probe("code", self.code(queries))]

    def similarity(self, queries: Features, candidates: Features) -> Floats:
        ours, theirs = self.centred(queries), self.centred(candidates)
        cosine = unit(ours) @ theirs.T / lengths(theirs).T
        return np.asarray(np.minimum(cosine, 1), np.float32)

    def arrays(self) -> Arrays:
        local = {"cell_mean": self.regions.mean} if self.regions else {}
        return {"selection": self.selection, "mean": self.mean, **local}
