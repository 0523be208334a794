"""What labels add: a model learnt from other patients, and one round of feedback."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from cbir_core.evaluation.archive import Archive
from cbir_core.evaluation.metrics import Estimate, Truth, measure
from cbir_core.index import number_of
from cbir_core.learning.lessons import Labelled, lesson_of
from cbir_core.learning.training import Scores, learn

_SHOWN = 10


@dataclass(frozen=True)
class Learning:
    """Half the patients are labelled, and the other half search among themselves. Then the halves
    change places."""

    before: Scores
    after: Scores
    took_effect: int
    """In how many of the two rounds."""


@dataclass(frozen=True)
class Feedback:
    """Precision of the next ten unseen hits, once the first ten are marked right or wrong."""

    without: Estimate
    with_it: Estimate


def study_learning(archive: Archive, truth: Truth) -> Learning:
    halves = np.random.default_rng(0).permutation(truth.patients.max() + 1)[truth.patients] % 2
    rounds, took_effect = [], 0
    for half in 0, 1:
        rest = halves != half
        asked = replace(truth, queries=truth.queries[rest[truth.queries]], among=rest)
        if len(asked.queries):
            before = _scores(archive, asked)
            took_effect += _teach(archive, np.flatnonzero(~rest).tolist())
            rounds.append([before, _scores(archive, asked)])
            _teach(archive, [])
    before, after = np.mean(rounds, axis=0).tolist()
    return Learning(Scores(*before), Scores(*after), took_effect)


def study_feedback(archive: Archive, truth: Truth) -> Feedback:
    precisions = []
    for place in tqdm(truth.queries.tolist(), "Feedback", leave=False, delay=2):
        right = truth.labels == truth.labels[place]
        page, query = archive.page(place), archive.query(place)
        shown = page[:_SHOWN]
        steered = replace(
            query,
            like=[*query.like, *(archive.example(hit) for hit in shown if right[hit])],
            unlike=[archive.example(hit) for hit in shown if not right[hit]],
            excluded_studies=query.excluded_studies | {number_of(str(hit)) for hit in shown},
        )
        following = page[_SHOWN : 2 * _SHOWN], archive.page(place, steered, _SHOWN)
        precisions.append([right[hits].sum() / _SHOWN for hits in following])
    return Feedback(*map(truth.estimate, np.array(precisions).T))


def _scores(archive: Archive, truth: Truth) -> list[float]:
    quality = measure(truth, lambda queries: archive.ranking(queries, truth.among))
    return [quality.precision_at[10].mean, quality.mean_average_precision.mean]


def _teach(archive: Archive, places: list[int]) -> bool:
    """As the engine does it, validation included. Returns whether any model is in force."""
    index, items = archive.index, archive.items
    labelled = [Labelled(number_of(str(n)), items[n].patient, [items[n].label]) for n in places]
    for name, partition in index.partitions.items():
        lesson = lesson_of(index, partition, labelled)
        model = learn(lesson).model if lesson else None
        if model or partition.model:
            index.recode(name, model=model)
    return any(partition.model for partition in index.partitions.values())
