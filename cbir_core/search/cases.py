"""From the similarity of images to the order of cases."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbir_core.arrays import Floats, Mask, Positions
from cbir_core.search.shortlist import Candidates


@dataclass(frozen=True)
class Ranked:
    score: float
    similarity: float
    case: int
    study: int
    key: int
    """The case's best image."""


class Cases:
    """The cases among some candidates, best first.

    An example of one image scores a case by the case's best image. An example of several is
    matched as a whole and in both directions: how well each of its images is met by the case,
    and how well each of an even sample of the case's images is met by the example. One lucky
    slice lifts neither mean far. Several examples are averaged.
    """

    def __init__(
        self, candidates: Candidates, similarity: Floats, examples: Sequence[slice], sampled: Mask
    ) -> None:
        """`similarity` is (query images, candidates), with -inf between images not to compare."""
        order = np.lexsort((candidates["key"], candidates["case"]))
        self._candidates = candidates[order]
        self._similarity = similarity[:, order]
        self._sampled = sampled[order]
        self._examples = examples
        self._kept = np.ones(len(order), np.bool_)
        self.cases, starts = np.unique(self._candidates["case"], return_index=True)
        self._bounds = np.append(starts, len(order))
        self.scores = self._score(np.arange(len(order)), starts)
        self._queue = list(
            zip((-self.scores).tolist(), self.cases.tolist(), range(len(starts)), strict=True)
        )
        heapq.heapify(self._queue)

    def __len__(self) -> int:
        return len(self._queue)

    def best(self) -> Ranked:
        negated, case, place = self._queue[0]
        rows = self._rows(place)
        row = self._candidates[rows[self._image_scores(rows).argmax()]]
        return Ranked(-negated, -negated, case, int(row["study"]), int(row["key"]))

    def drop_case(self) -> None:
        heapq.heappop(self._queue)

    def drop_image(self) -> None:
        """Take the best case's best image away, and rank what is left of that case again."""
        _, case, place = heapq.heappop(self._queue)
        rows = self._rows(place)
        self._kept[rows[self._image_scores(rows).argmax()]] = False
        if len(rows) > 1:
            score = self._score(self._rows(place), np.zeros(1, np.int64))
            heapq.heappush(self._queue, (-float(score[0]), case, place))

    def _rows(self, place: int) -> Positions:
        rows = np.arange(self._bounds[place], self._bounds[place + 1])
        return rows[self._kept[rows]]

    def _image_scores(self, rows: Positions) -> Floats:
        scores: Floats = np.sum(
            [_finite(self._similarity[images, rows].max(axis=0)) for images in self._examples], 0
        )
        return scores

    def _score(self, rows: Positions, starts: Positions) -> Floats:
        total = np.zeros(len(starts), np.float32)
        if len(rows) == 0:
            return total
        for images in self._examples:
            similarity = self._similarity[images, rows]
            score = _finite(np.maximum.reduceat(similarity, starts, axis=1)).mean(axis=0)
            if len(similarity) > 1:
                sampled = self._sampled[rows].astype(np.float32)
                met = np.add.reduceat(_finite(similarity.max(axis=0)) * sampled, starts)
                counts = np.add.reduceat(sampled, starts)
                score = np.where(counts > 0, (score + met / np.maximum(counts, 1)) / 2, score)
            total += score / len(self._examples)
        return total


def _finite(similarity: Floats) -> Floats:
    """An image with nothing to be compared with counts as unrelated."""
    return np.where(np.isfinite(similarity), similarity, np.float32(0))
