"""The experiments on codes: by length, by threshold, against distance, and against baselines.

These scan a whole collection as one pool, with no shortlist and no re-ranking.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from cbir_core.arrays import Codes, Features, Floats, Positions
from cbir_core.codes.centred import CentredCodec
from cbir_core.codes.product import ProductCodec
from cbir_core.evaluation.baselines import Baselines, by_hamming
from cbir_core.evaluation.metrics import GroundTruth, Quality, Scorer, measure
from cbir_core.features.descriptor import unit
from cbir_core.methods.vgg16_fft_paper import PaperCodec

LENGTHS = (16, 32, 64, 128, 256)
BASELINE_LENGTHS = (32, 64, 128, 256)
THRESHOLDS = (0.1, 0.25, 0.35, 0.5, 1.0)
_PAIRS, _PAIRS_KEPT = 20_000, 400

BaselineResults = dict[str, dict[int, Quality]]


@dataclass(frozen=True)
class Threshold:
    maps: int
    uncompressed: Quality
    code: Quality


@dataclass(frozen=True)
class Locality:
    """Hamming against Euclidean distance, over random pairs of images."""

    correlation: float
    euclidean: list[float]
    hamming: list[int]


@dataclass(frozen=True)
class PaperCodeResults:
    uncompressed: Quality
    """The selected maps, by Manhattan distance."""
    by_length: dict[int, Quality]
    by_threshold: dict[float, Threshold]
    null_utilisation: list[float]
    locality: dict[int, Locality]
    rivals: BaselineResults


@dataclass(frozen=True)
class CentredCodeResults:
    uncompressed: Quality
    by_length: dict[int, Quality]
    locality: dict[int, Locality]
    rivals: BaselineResults


@dataclass(frozen=True)
class FisherCodeResults:
    uncompressed: Quality
    projected: Quality
    code: Quality
    """By asymmetric distance alone."""


def measure_paper_codes(
    truth: GroundTruth, codec: PaperCodec, features: Features
) -> PaperCodeResults:
    def codes(bits: int, threshold: float = codec.threshold) -> Codes:
        return replace(codec, bits=bits, threshold=threshold).encode(features)["code"]

    def at(threshold: float) -> Threshold:
        kept = replace(codec, threshold=threshold).selected(features)
        uncompressed = measure(truth, lambda queries: -cdist(kept[queries], kept, "cityblock"))
        return Threshold(
            kept.shape[1], uncompressed, measure(truth, _scan(codes(codec.bits, threshold)))
        )

    by_threshold = {
        threshold: at(threshold) for threshold in sorted({*THRESHOLDS, codec.threshold})
    }
    selected = codec.selected(features)
    return PaperCodeResults(
        by_threshold[codec.threshold].uncompressed,
        {bits: measure(truth, _scan(codes(bits))) for bits in LENGTHS},
        by_threshold,
        codec.nulls.tolist(),
        _locality(selected, codes),
        _baseline_results(truth, selected),
    )


def measure_centred_codes(
    truth: GroundTruth, codec: CentredCodec, features: Features
) -> CentredCodeResults:
    def codes(bits: int) -> Codes:
        return replace(codec, bits=bits).code(features)

    centred = codec.centred(features)
    return CentredCodeResults(
        measure(truth, lambda queries: codec.similarity(features[queries], features)),
        {bits: measure(truth, _scan(codes(bits))) for bits in LENGTHS},
        _locality(unit(centred), codes),
        _baseline_results(truth, centred[:, codec.selection]),
    )


def measure_fisher_codes(
    truth: GroundTruth, codec: ProductCodec, features: Features, whole: Floats
) -> FisherCodeResults:
    projected = codec.vectors(features)
    decoded = codec.decode(codec.encode(features)["code"])

    def asymmetric(queries: Positions) -> Floats:
        return np.asarray(
            2 * projected[queries] @ decoded.T - np.sum(decoded**2, axis=1), np.float32
        )

    return FisherCodeResults(
        measure(truth, lambda queries: whole[queries] @ whole.T),
        measure(truth, lambda queries: projected[queries] @ projected.T),
        measure(truth, asymmetric),
    )


def _scan(codes: Codes) -> Scorer:
    return by_hamming(np.unpackbits(codes, axis=1).astype(np.bool_))


def _baseline_results(truth: GroundTruth, vectors: Floats) -> BaselineResults:
    if vectors.shape[1] == 0:
        return {}
    return {
        name: {
            bits: measure(truth, scorer) for bits in BASELINE_LENGTHS if (scorer := baseline(bits))
        }
        for name, baseline in Baselines(vectors).all().items()
    }


def _locality(vectors: Floats, codes: Callable[[int], Codes]) -> dict[int, Locality]:
    random = np.random.default_rng(0)
    first = random.integers(len(vectors), size=_PAIRS)
    second = (first + random.integers(1, len(vectors), size=_PAIRS)) % len(vectors)
    euclidean = np.linalg.norm(vectors[first] - vectors[second], axis=1)
    found = {}
    for bits in BASELINE_LENGTHS:
        coded = codes(bits)
        hamming = np.bitwise_count(coded[first] ^ coded[second]).sum(axis=1)
        varies = np.ptp(hamming) and np.ptp(euclidean)
        correlation = float(np.corrcoef(euclidean, hamming)[0, 1]) if varies else 0.0
        found[bits] = Locality(
            correlation, euclidean[:_PAIRS_KEPT].tolist(), hamming[:_PAIRS_KEPT].tolist()
        )
    return found
