"""From the scores of images to the order of cases."""

import copy
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbir_core.arrays import Floats, Mask, Positions
from cbir_core.search.comparison import ExampleRows
from cbir_core.search.shortlist import Candidates

_FEWEST_TO_TELL = 12
"""Cases from which it can be told what all of them meet."""


@dataclass(frozen=True)
class ScoredCandidates:
    """Candidate images with their similarities and scores, each (query images, candidates)."""

    candidates: Candidates
    visual: Floats
    scores: Floats

    def only(self, chosen: Mask | Positions) -> "ScoredCandidates":
        return ScoredCandidates(
            self.candidates[chosen], self.visual[:, chosen], self.scores[:, chosen]
        )

    @staticmethod
    def joined(parts: Sequence["ScoredCandidates"]) -> "ScoredCandidates":
        return ScoredCandidates(
            np.concatenate([part.candidates for part in parts]),
            np.hstack([part.visual for part in parts]),
            np.hstack([part.scores for part in parts]),
        )


@dataclass(frozen=True)
class RankedCase:
    score: float
    similarity: float
    case: int
    study: int
    key: int
    """The case's best image."""
    query_image: int
    """Which of all the query's images that one is most like."""


class CaseQueue:
    """Groups scored images into cases, and hands them out best first.

    An example of one image scores a case by the case's best image. An example of several is matched
    as a whole, so that neither one lucky slice nor the number of its slices lifts a case.
    """

    def __init__(
        self,
        compared: ScoredCandidates,
        parts: Sequence[ExampleRows],
        sampled: Mask,
        relevance: Mapping[int, float] | None,
    ) -> None:
        """Where there is a `relevance` for studies, it is half of the score."""
        order = np.lexsort((compared.candidates["key"], compared.candidates["case"]))
        self._compared, self._sampled = compared.only(order), sampled[order]
        self._parts, self._relevance = parts, relevance
        self._kept = np.ones(len(order), np.bool_)
        cases, starts = np.unique(self._compared.candidates["case"], return_index=True)
        self._bounds = np.append(starts, len(order))
        if sampled.any() and len(cases) >= _FEWEST_TO_TELL:
            self._compared = _discounted(self._compared, parts, starts)
        scores = self._score(np.arange(len(order)), starts)
        self.order = cases[np.argsort(-scores, kind="stable")]
        self._queue = list(zip((-scores).tolist(), cases.tolist(), range(len(cases)), strict=True))
        heapq.heapify(self._queue)

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def best_study(self) -> int:
        return int(self._compared.candidates["study"][self._bounds[self._queue[0][2]]])

    def best(self) -> RankedCase:
        negated, case, place = self._queue[0]
        rows = self._rows(place)
        liked = [part for part in self._parts if part.weight > 0]
        [similarity] = self._combine(self._compared.visual, liked, rows, np.zeros(1, np.int64))
        key = int(self._compared.candidates["key"][row := self._best_of(rows)])
        query_image = int(self._compared.visual[: liked[-1].images.stop, row].argmax())
        return RankedCase(-negated, float(similarity), case, self.best_study, key, query_image)

    def following(self) -> Iterator[int]:
        """Yield the best image of each case after the best, and leave the queue as it is."""
        rest = copy.copy(self)
        rest._queue = list(self._queue)
        while len(rest) > 1:
            rest.drop_case()
            yield rest.best().key

    def drop_case(self) -> None:
        heapq.heappop(self._queue)

    def drop_image(self) -> None:
        """Take the best case's best image away, and rank what is left of that case again."""
        _, case, place = heapq.heappop(self._queue)
        self._kept[self._best_of(self._rows(place))] = False
        if len(rows := self._rows(place)):
            [score] = self._score(rows, np.zeros(1, np.int64))
            heapq.heappush(self._queue, (-float(score), case, place))

    def _rows(self, place: int) -> Positions:
        rows = np.arange(self._bounds[place], self._bounds[place + 1])
        return rows[self._kept[rows]]

    def _best_of(self, rows: Positions) -> int:
        if len(rows) == 1:
            return int(rows[0])
        scores = self._compared.scores[:, rows]
        each = [part.weight * _finite(scores[part.images].max(axis=0)) for part in self._parts]
        return int(rows[np.sum(each, axis=0).argmax()])

    def _score(self, rows: Positions, starts: Positions) -> Floats:
        scores = self._combine(self._compared.scores, self._parts, rows, starts)
        if self._relevance is None:
            return scores
        studies = self._compared.candidates["study"][rows[starts]].tolist()
        return np.asarray((scores + [self._relevance.get(s, 0) for s in studies]) / 2, np.float32)

    def _combine(
        self, table: Floats, parts: Sequence[ExampleRows], rows: Positions, starts: Positions
    ) -> Floats:
        """One value for each of the cases that begin at `starts` within `rows`."""
        total = np.zeros(len(starts), np.float32)
        for part in parts if len(rows) else ():
            values = table[part.images, rows]
            if len(values) > 1:
                value = _as_sets(values, starts, self._sampled[rows])
            else:
                value = _finite(np.maximum.reduceat(values[0], starts))
            total += part.weight * value
        return total


def _discounted(
    compared: ScoredCandidates, parts: Sequence[ExampleRows], starts: Positions
) -> ScoredCandidates:
    """Takes its lead from each image that most cases meet better than the example's others.

    At the skull base all heads are alike, so a case that shows little else is no better a match.
    """
    scores = compared.scores.copy()
    for images in (part.images for part in parts if part.weight > 0):
        best = _finite(np.maximum.reduceat(compared.visual[images], starts, axis=1))
        usual = np.quantile(best, 0.25, axis=1)
        scores[images] -= np.maximum(usual - np.median(usual), 0)[:, None]
    return replace(compared, scores=scores)


def _as_sets(values: Floats, starts: Positions, sampled: Mask) -> Floats:
    """Scores the cases that begin at `starts` in a table of (example's images, cases' images).

    Half is how well an even sample of the case is met by the example. Half is how well the two pair
    off, with as many pairs as the shorter has images: a short case need not meet every slice, and
    the one lucky slice of a long case does not meet them all.
    """
    lengths = np.diff(starts, append=values.shape[1])
    case = np.repeat(np.arange(len(starts)), lengths)
    theirs = _finite(values.max(axis=0))
    ours = _finite(np.maximum.reduceat(values, starts, axis=1))

    # Before samples are drawn, the images at hand stand for their case.
    sampled = sampled | ~np.logical_or.reduceat(sampled, starts)[case]
    met = np.bincount(case, theirs * sampled) / np.bincount(case, sampled)

    # No pairing beats the best of either side, and the lesser of those is quick to find.
    pairs = np.minimum(lengths, len(values))
    our_best = np.cumsum(-np.sort(-ours, axis=0), axis=0)[pairs - 1, np.arange(len(starts))]
    is_paired = np.arange(len(case)) - starts[case] < pairs[case]
    their_best = np.bincount(case, theirs[np.lexsort((-theirs, case))] * is_paired)
    return np.asarray((met + np.minimum(our_best, their_best) / pairs) / 2, np.float32)


def _finite(values: Floats) -> Floats:
    """Replaces -inf by 0: an image with nothing to be compared with counts as unrelated."""
    return np.where(np.isfinite(values), values, np.float32(0))
