"""Every measurement, for each collection and method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from cbir_core.arrays import Features, spread
from cbir_core.codes.centred import CentredCodec
from cbir_core.codes.product import ProductCodec
from cbir_core.evaluation import codes
from cbir_core.evaluation.collection import MOST_QUERIES, Collection, together
from cbir_core.evaluation.feature_cache import CollectionFeatures, FeatureCache
from cbir_core.evaluation.indexed import IndexedCollection, index_collection
from cbir_core.evaluation.marked import MarkedResults, measure_marked
from cbir_core.evaluation.metrics import GroundTruth, Quality, measure
from cbir_core.evaluation.supervised import (
    FeedbackGain,
    FirstTen,
    LearningGain,
    measure_feedback,
    measure_learning,
    measure_rankings,
)
from cbir_core.features import spots
from cbir_core.methods import Method, Vgg16Fft
from cbir_core.methods.vgg16_fft_paper import PaperCodec

_EXAMPLES, _HITS = 6, 10

CodeResults = codes.PaperCodeResults | codes.CentredCodeResults | codes.FisherCodeResults


@dataclass(frozen=True)
class Cost:
    """Time and space for each image."""

    runtime: str
    encode_milliseconds: float
    search_milliseconds: float
    feature_bytes: int
    """On disk, with the spots."""
    code_bytes: int
    """In memory, with the spots' outlines."""


@dataclass(frozen=True)
class MethodResult:
    quality: Quality
    cost: Cost
    examples: dict[str, list[str]]
    """Some queries and their hits, by file name."""
    codes: CodeResults | None
    learning: LearningGain | None = None
    rankings: dict[str, FirstTen] | None = None
    feedback: FeedbackGain | None = None
    in_one_archive: Quality | None = None
    """The same queries, with all the other collections in the same archive."""
    marked: MarkedResults | None = None
    """Where the collection has regions, and the method can search for them."""


@dataclass(frozen=True)
class CollectionResult:
    name: str
    images: int
    queries: int
    labels: int
    patients: int
    chance: float
    left_out: dict[str, str]
    methods: dict[str, MethodResult]


def evaluate(
    collections: Sequence[Collection], methods: Sequence[Method], feature_cache: FeatureCache
) -> list[CollectionResult]:
    """Measures each method on each collection.

    Labels are used only to score, except where learning and feedback are measured.
    """
    found: list[dict[str, MethodResult]] = [{} for _ in collections]
    for method in methods:
        descriptions = [feature_cache.describe(method, collection) for collection in collections]
        marks = [
            feature_cache.describe_marks(method, c) if method.has_regions else {}
            for c in collections
        ]
        results = list(map(_alone, collections, descriptions, marks))
        # A trained method would have to be trained again, and to describe every image again.
        if len(collections) > 1 and not method.training_images:
            mixed = _in_one_archive(collections, descriptions)
            results = [replace(r, in_one_archive=q) for r, q in zip(results, mixed, strict=True)]
        for by_method, result in zip(found, results, strict=True):
            by_method[method.name] = result
    return list(map(_summary, collections, found))


def _summary(collection: Collection, methods: dict[str, MethodResult]) -> CollectionResult:
    truth = collection.truth()
    sizes = (
        len(collection.items),
        len(truth.queries),
        len(set(truth.labels)),
        len(set(truth.patients)),
    )
    return CollectionResult(collection.name, *sizes, truth.chance(), collection.left_out, methods)


# Thousands of small products run faster on one thread than shared among several.
@threadpool_limits.wrap(limits=1)
def _alone(
    collection: Collection, description: CollectionFeatures, marks: Mapping[int, Features]
) -> MethodResult:
    truth, items = collection.truth(), collection.items
    with index_collection(description.method, items, description.features) as indexed:
        quality = measure(truth, indexed.ranking)
        examples = {
            items[place].name: [items[hit].name for hit in indexed.page(place, size=_HITS)]
            for place in np.argsort(truth.labels)[spread(len(items), _EXAMPLES)].tolist()
        }
        cost = _cost(indexed, description)
        result = MethodResult(quality, cost, examples, _codes(truth, description))
        if marks:
            result = replace(result, marked=measure_marked(indexed, truth, marks))
        if description.method.name != Vgg16Fft.name:
            return result
        feedback = measure_feedback(indexed, truth)
        learning, rankings = measure_learning(indexed, truth), measure_rankings(indexed, truth)
        return replace(result, feedback=feedback, learning=learning, rankings=rankings)


def _cost(indexed: IndexedCollection, description: CollectionFeatures) -> Cost:
    method = description.method
    return Cost(
        description.runtime,
        1000 * description.seconds_per_image,
        1000 * indexed.seconds / indexed.searches,
        description.features.shape[1],
        sum(method.default_codec.code_bytes.values()) + method.has_regions * spots.OUTLINE_BYTES,
    )


def _codes(truth: GroundTruth, description: CollectionFeatures) -> CodeResults | None:
    features = description.features
    match codec := description.method.fit(features):
        case PaperCodec():
            return codes.measure_paper_codes(truth, codec, features)
        case CentredCodec() if description.method.name == Vgg16Fft.name:
            return codes.measure_centred_codes(truth, codec, features)
        case ProductCodec() if description.uncompressed is not None:
            return codes.measure_fisher_codes(truth, codec, features, description.uncompressed)
    return None


@threadpool_limits.wrap(limits=1)
def _in_one_archive(
    collections: Sequence[Collection], descriptions: Sequence[CollectionFeatures]
) -> list[Quality]:
    everything = together(collections)
    features = np.vstack([description.features for description in descriptions])
    truth, start, qualities = everything.truth(), 0, []
    with index_collection(descriptions[0].method, everything.items, features) as indexed:
        for collection in collections:
            queries = start + spread(len(collection.items), MOST_QUERIES)
            qualities.append(measure(replace(truth, queries=queries), indexed.ranking))
            start += len(collection.items)
    return qualities
