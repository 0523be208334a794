"""Precision and recall. Each image is a query against the images of all other patients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Floats, Mask, Positions

RANKS = (1, 5, 10, 20, 50, 100)
RECALLS = np.linspace(0.05, 1, 20)
_CHUNK = 256
_RESAMPLES = 1000

Scorer = Callable[[Positions], Floats]
"""Queries -> (queries, images), higher for nearer, and -inf for what cannot be found at all."""


@dataclass(frozen=True)
class GroundTruth:
    labels: Positions
    patients: Positions
    queries: Positions
    among: Mask | None = None
    """The images that are searched, if not all."""

    def right(self, queries: Positions) -> Mask:
        """(queries, images)"""
        right: Mask = (self.labels[queries, None] == self.labels) & self.others(queries)
        return right

    def others(self, queries: Positions) -> Mask:
        others: Mask = self.patients[queries, None] != self.patients
        return others if self.among is None else others & self.among

    def chance(self) -> float:
        shares = [
            self.right(some).sum(axis=1) / np.maximum(self.others(some).sum(axis=1), 1)
            for some in self.chunks()
        ]
        return float(np.concatenate(shares).mean())

    def chunks(self) -> list[Positions]:
        return [self.queries[at : at + _CHUNK] for at in range(0, len(self.queries), _CHUNK)]

    def estimate(self, values: NDArray[np.floating]) -> "Estimate":
        """The mean over the queries, with a bootstrap interval.

        Patients are resampled, not images, since one patient's images are not independent.
        """
        _, patients = np.unique(self.patients[self.queries], return_inverse=True)
        sums, counts = np.bincount(patients, values), np.bincount(patients)
        draws = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
        means = sums[draws].sum(axis=1) / counts[draws].sum(axis=1)
        low, high = np.percentile(means, [2.5, 97.5])
        return Estimate(float(values.mean()), float(low), float(high))


@dataclass(frozen=True)
class Estimate:
    """A mean, with its 95% confidence interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Quality:
    precision_at: dict[int, Estimate]
    recall_at: dict[int, float]
    mean_average_precision: Estimate
    curve: list[float]
    """The mean precision at each of `RECALLS`."""
    right_label_absent: float
    """The share of queries with no right hit among the first ten."""


def measure(truth: GroundTruth, scorer: Scorer) -> Quality:
    """Ranks the images for each query by `scorer`, and scores that. Ties are broken at random."""
    shuffled = np.random.default_rng(0).permutation(len(truth.labels))
    rows = []
    for queries in truth.chunks():
        scores = np.where(truth.others(queries), scorer(queries), -np.inf)[:, shuffled]
        order = np.argsort(-scores, axis=1, kind="stable")
        right = truth.right(queries)[:, shuffled]
        found = np.take_along_axis(right & np.isfinite(scores), order, axis=1)
        rows.append(_per_query(found, np.maximum(right.sum(axis=1, keepdims=True), 1)))
    hits, recalls, averages, curves = map(np.concatenate, zip(*rows, strict=True))
    return Quality(
        {rank: truth.estimate(hits[:, at] / rank) for at, rank in enumerate(RANKS)},
        dict(zip(RANKS, recalls.mean(axis=0).tolist(), strict=True)),
        truth.estimate(averages),
        curves.mean(axis=0).tolist(),
        float(np.mean(hits[:, RANKS.index(10)] == 0)),
    )


def average_precisions(scores: Floats, right: Mask) -> NDArray[np.floating]:
    """One for each row of (queries, images). What scores -inf is never found."""
    order = np.argsort(-scores, axis=1, kind="stable")
    found = np.take_along_axis(right & np.isfinite(scores), order, axis=1)
    return _per_query(found, np.maximum(right.sum(axis=1, keepdims=True), 1))[2]


def _per_query(found: Mask, relevant: Positions) -> tuple[NDArray[np.floating], ...]:
    """`found` says for each rank whether it is right; `relevant` is how many could be."""
    count = found.shape[1]
    so_far = found.cumsum(axis=1)
    precision = so_far / np.arange(1, count + 1)
    hits = so_far[:, np.minimum(RANKS, count) - 1].astype(np.float64)
    needed = np.ceil(RECALLS * relevant - 1e-9)
    reached = np.stack([np.searchsorted(row, n) for row, n in zip(so_far, needed, strict=True)])
    curves = np.take_along_axis(np.pad(precision, ((0, 0), (0, 1))), reached, axis=1)
    return hits, hits / relevant, (precision * found).sum(axis=1) / relevant[:, 0], curves
