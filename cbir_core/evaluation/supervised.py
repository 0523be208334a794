"""What labels add: a model learnt from other patients, and one round of feedback."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from cbir_core.arrays import spread
from cbir_core.evaluation.indexed import IndexedCollection
from cbir_core.evaluation.metrics import Estimate, GroundTruth, measure
from cbir_core.index import number_of
from cbir_core.learning.training import RetrievalScores, learn
from cbir_core.learning.training_set import LabelledStudy, training_set_of
from cbir_core.search import Ranking

_SHOWN = 10
_FOLDS, _MOST_QUERIES = 5, 1000


@dataclass(frozen=True)
class FirstTen:
    """Means over the queries."""

    precision: float
    right_label_absent: float
    commonest_label_right: float
    """A tie goes to the label that comes first."""
    all_agree: float
    similarity: float


@dataclass(frozen=True)
class LearningGain:
    """Retrieval before and after learning.

    Half the patients are labelled, and the other half search among themselves. Then the halves
    change places.
    """

    before: RetrievalScores
    after: RetrievalScores
    """With `Ranking.LEARNT`."""
    took_effect: int
    """In how many of the two rounds."""


@dataclass(frozen=True)
class FeedbackGain:
    """Precision of the next ten unseen hits, once the first ten are marked right or wrong."""

    without: Estimate
    with_it: Estimate


def measure_learning(indexed: IndexedCollection, truth: GroundTruth) -> LearningGain:
    halves = np.random.default_rng(0).permutation(truth.patients.max() + 1)[truth.patients] % 2
    rounds, took_effect = [], 0
    for half in 0, 1:
        rest = halves != half
        asked = replace(truth, queries=truth.queries[rest[truth.queries]], among=rest)
        if len(asked.queries):
            before = _scores(indexed, asked)
            took_effect += _train_on(indexed, np.flatnonzero(~rest).tolist())
            rounds.append([before, _scores(indexed, asked)])
            _train_on(indexed, [])
    before, after = np.mean(rounds, axis=0).tolist()
    return LearningGain(RetrievalScores(*before), RetrievalScores(*after), took_effect)


def measure_rankings(indexed: IndexedCollection, truth: GroundTruth) -> dict[str, FirstTen]:
    """Each ranking's first page, where each fifth of the patients searches the labelled rest."""
    folds = np.random.default_rng(0).permutation(truth.patients.max() + 1)[truth.patients] % _FOLDS
    pages: dict[Ranking, list[list[float]]] = {
        Ranking.LOOKS: [],
        Ranking.BALANCED: [],
        Ranking.LEARNT: [],
    }
    queries = truth.queries[spread(len(truth.queries), _MOST_QUERIES)]
    for fold in tqdm(np.unique(folds[queries]).tolist(), "Rankings", leave=False, delay=2):
        _train_on(indexed, np.flatnonzero(folds != fold).tolist())
        labelled = indexed.only(folds != fold)
        for place in queries[folds[queries] == fold].tolist():
            for ranking, rows in pages.items():
                query = replace(indexed.query(place), filter=labelled, ranking=ranking)
                hits = indexed.hits(place, query, _SHOWN)
                counts = Counter(truth.labels[int(hit.instance)] for hit in hits)
                right = counts[own := truth.labels[place]]
                leads = any(label == own for label, _ in counts.most_common(1))
                similarity = sum(hit.similarity or 0 for hit in hits) / max(len(hits), 1)
                rows.append([right / _SHOWN, right == 0, leads, len(counts) == 1, similarity])
    _train_on(indexed, [])
    return {r.value: FirstTen(*np.mean(rows, axis=0).tolist()) for r, rows in pages.items()}


def measure_feedback(indexed: IndexedCollection, truth: GroundTruth) -> FeedbackGain:
    precisions = []
    for place in tqdm(truth.queries.tolist(), "Feedback", leave=False, delay=2):
        right = truth.labels == truth.labels[place]
        page, query = indexed.page(place), indexed.query(place)
        shown = page[:_SHOWN]
        steered = replace(
            query,
            like=[*query.like, *(indexed.example(hit) for hit in shown if right[hit])],
            unlike=[indexed.example(hit) for hit in shown if not right[hit]],
            excluded_studies=query.excluded_studies | {number_of(str(hit)) for hit in shown},
        )
        following = page[_SHOWN : 2 * _SHOWN], indexed.page(place, steered, _SHOWN)
        precisions.append([right[hits].sum() / _SHOWN for hits in following])
    return FeedbackGain(*map(truth.estimate, np.array(precisions).T))


def _scores(indexed: IndexedCollection, truth: GroundTruth) -> list[float]:
    quality = measure(truth, lambda queries: indexed.ranking(queries, truth.among))
    precision, average = quality.precision_at[10], quality.mean_average_precision
    return [precision.mean, average.mean, quality.right_label_absent]


def _train_on(indexed: IndexedCollection, places: list[int]) -> bool:
    """Learns from these images' labels as the engine does. Returns whether a model is in force."""
    index, items = indexed.index, indexed.items
    indexed.labelled = set(places)
    labelled = [
        LabelledStudy(number_of(str(n)), items[n].patient, [items[n].label]) for n in places
    ]
    for name, partition in index.partitions.items():
        training_set = training_set_of(index, partition, labelled)
        model = learn(training_set).model if training_set else None
        if model or partition.model:
            index.recode(name, model=model)
    return any(partition.model for partition in index.partitions.values())
