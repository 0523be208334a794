"""Estimates where a label shows in a series, from findings or from whole studies that have it."""

from collections.abc import Sequence
from itertools import compress
from typing import Protocol

import cv2
import numpy as np

from cbir_core.arrays import Features, Floats
from cbir_core.features import descriptor, marks, spots
from cbir_core.features.cells import GRID, VALUES
from cbir_core.features.descriptor import unit
from cbir_core.features.spots import Spots
from cbir_core.methods import Method, Vgg16Fft
from cbir_core.pixels.framing import Box
from cbir_core.search.density import Density
from cbir_core.showing.overview import off_centre

_VGG16 = Vgg16Fft()
_RIDGE, _STUDY_RIDGE = 1.0, 20.0
"""Added to the variances of the usual spots and of normal slices, as shares of their means."""
_WHOLE_WEIGHT = 0.3
"""Of a slice's likeness to the findings' slices, beside 1 for its best spot."""
_COST_PER_DOUBLING = 0.15
"""Of a spot whose size is not the findings'."""
_TRUST, _HALF_TRUSTED = 3.0, 8
"""How much the score of very many findings counts, and how many findings earn half of that."""
_STUDY_TRUST = 0.05
"""How much a standard deviation of the studies' score counts."""
_MOST_DENSITIES, _LEADING = 4, 12
"""The greys of so many findings are looked for too, in so many of a series' slices."""
_SURE = 0.25
"""The cosine under which a spot gets no box."""
_ELSEWHERE, _LEAD = 0.2, 0.05
"""Nor does one that fails to score so much more than all spots so far away in its picture."""
_SMOOTHED_SHARE, _SMOOTHED_SLICES = 1 / 40, 1.2
"""A lesion goes on in the next slices, and a chance likeness does not. So scores are smoothed with
a deviation of this share of the series, up to so many slices."""
_LESION_SHARE = 4
"""One in so many slices of a labelled study is taken to show the label."""


class Lesson(Protocol):
    """What was learnt of one label."""

    def likeness(self, slices: Features) -> float:
        """Return how like what it was learnt from the most like of these slices is."""

    def scores(self, slices: Features) -> Floats:
        """Return how far each slice speaks for the label, where an end slice starts 0.25 behind."""

    def box(self, picture: Features) -> Box | None:
        """Return where the label shows in the network's picture, which is one row, if sure."""


def estimate(lessons: Sequence[Lesson], slices: Features, method: Method) -> tuple[int, Box | None]:
    """Return the place of the slice that is likeliest to show the label, and a box if sure.

    `slices` are in their order, with spots if the method has them. The less that the lessons
    tell them apart, the nearer it is to the overview.
    """
    scores = np.sum([lesson.scores(slices) for lesson in lessons], axis=0)
    deviation = min(_SMOOTHED_SHARE * len(slices), _SMOOTHED_SLICES)
    [smooth] = cv2.GaussianBlur(scores[None], (5, 1), deviation, borderType=cv2.BORDER_REPLICATE)
    place = int((smooth - off_centre(slices, method) ** 2).argmax())
    return place, next(filter(None, (each.box(slices[place, None]) for each in lessons)), None)


class FromFindings:
    """Looks for the spot that has what sets the findings apart from the usual spots around them."""

    def __init__(self, findings: Features, weights: Floats, series: Features) -> None:
        """`findings` are rows of marks, the nearest kin first.

        `series` are slices of theirs with spots: first one for each finding, which shows it.
        """
        self._pictures, self._weights = findings[:, : descriptor.BYTES], weights / weights.sum()
        self._trust = _TRUST * weights.sum() / (weights.sum() + _HALF_TRUSTED)
        self._codec, usual = _VGG16.fit(series), Spots(series)
        sample = usual.values().reshape(-1, VALUES)
        variances, vectors = np.linalg.eigh(np.cov(sample.T, dtype=np.float32))
        self._mean = sample.mean(axis=0)
        self._whitening = vectors / np.sqrt(variances + _RIDGE * variances.mean() + 1e-6)
        self._usual_length = np.median(descriptor.lengths(self._whitened(sample[::7])))
        self._directions = unit(self._whitened(marks.cell_values(findings)))
        self._densities = [
            Density(each[None], usual.greys, usual.greys[n])
            for n, each in enumerate(findings[:_MOST_DENSITIES])
        ]
        boxes = marks.boxes(findings)
        sides = np.sqrt(boxes[:, 2:].prod(axis=1)) * marks.CORE * GRID
        doublings = np.log2(spots.SIDES[:, None] / sides.clip(spots.SIDES.min(), spots.SIDES.max()))
        self._costs = _COST_PER_DOUBLING * np.maximum(np.abs(doublings) - 0.5, 0)
        found = [self._others_find(n, series[n, None], box) for n, box in enumerate(boxes)]
        self._finds_its_own = np.mean(found) >= 0.5

    def likeness(self, slices: Features) -> float:
        return float(_VGG16.default_codec.similarity(self._pictures, slices).max())

    def scores(self, slices: Features) -> Floats:
        whole = _WHOLE_WEIGHT * self._weights @ self._codec.similarity(self._pictures, slices)
        looks = self._by_looks(Spots(slices), self._weights).max(axis=1)
        # Greys are slow to weigh, so the slices that do not lead get the least of those that do.
        behind = off_centre(slices, _VGG16) ** 2 - self._trust * (looks + whole)
        leading = Spots(slices[rows := np.argsort(behind)[:_LEADING]])
        gains = self._spot_scores(leading, self._weights).max(axis=1) - looks[rows]
        gains += np.mean([each.anywhere(leading.greys) for each in self._densities], axis=0)
        greys = np.full(len(slices), gains.min())
        greys[rows] = gains
        return np.asarray(self._trust * (looks + greys + whole), np.float32)

    def box(self, picture: Features) -> Box | None:
        """It is sure if the spot fits, has no rival, and the findings mostly find each other."""
        held = Spots(picture)
        scores = self._spot_scores(held, self._weights)
        best = scores.argmax(axis=1)
        elsewhere = (np.abs(held.centres - held.centres[0, best]) > _ELSEWHERE).any(axis=2)
        has_rival = (scores[elsewhere] > scores.max() - _LEAD).any()
        cosine = unit(self._whitened(held.values(best)))[0] @ unit(self._weights @ self._directions)
        if cosine < _SURE or has_rival or not self._finds_its_own:
            return None
        side = float(max(spots.SIDES[best[0]] / marks.CORE, 2) / GRID)
        x, y = np.clip(held.centres[0, best[0]] - side / 2, 0, 1 - side).tolist()
        return Box(x, y, side, side)

    def _others_find(self, finding: int, picture: Features, box: Floats) -> bool:
        others, held = self._weights * (np.arange(len(self._weights)) != finding), Spots(picture)
        if not others.any():
            return False
        centre = held.centres[0, self._spot_scores(held, others / others.sum()).argmax()]
        return bool(((box[:2] <= centre) & (centre <= box[:2] + box[2:])).all())

    def _spot_scores(self, held: Spots, weights: Floats) -> Floats:
        """Return (images, spots), as the findings teach by these weights."""
        taught = compress(self._densities, weights)
        greys = held.at_spots(np.mean([each.places(held.greys) for each in taught], axis=0))
        return np.asarray(self._by_looks(held, weights) + greys, np.float32)

    def _by_looks(self, held: Spots, weights: Floats) -> Floats:
        looks = self._whitening @ unit(weights @ self._directions) / self._usual_length
        scores = held.products(looks) - looks @ self._mean - self._costs @ weights
        return np.asarray(scores, np.float32)

    def _whitened(self, values: Floats) -> Floats:
        return np.asarray((values - self._mean) @ self._whitening, np.float32)


class Normals:
    """The slices of some studies of one anatomy that were reported normal."""

    def __init__(self, method: Method, studies: Sequence[Features]) -> None:
        self.method, self.studies = method, list(map(method.vectors, studies))
        self._rows = np.vstack(self.studies) - _mean(self.studies)
        products = self._rows @ self._rows.T
        ridge = _STUDY_RIDGE * np.trace(products) / self._rows.shape[1] + 1e-6
        self._inverse = np.linalg.inv(products + ridge * np.eye(len(products), dtype=np.float32))

    def unusual(self, difference: Floats) -> Floats:
        """Return its direction, less the ways in which normal slices differ among themselves."""
        return unit(difference - self._rows.T @ (self._inverse @ (self._rows @ difference)))


class FromStudies:
    """Looks for the slice that has what sets labelled studies apart from normal ones."""

    def __init__(self, labelled: Sequence[Features], normals: Normals) -> None:
        """Each of `labelled` is some slices of one series, in any order."""
        self._method = normals.method
        both = list(map(self._method.vectors, labelled)), normals.studies
        first = normals.unusual(_mean(both[0]) - _mean(both[1]))
        # Most slices of a labelled study are normal, so learn again from those that stand out.
        ours, theirs = (_mean([_leading(study, first) for study in each]) for each in both)
        direction = first + normals.unusual(ours - theirs)
        deviation = float((np.vstack([*both[0], *both[1]]) @ direction).std())
        self._direction = _STUDY_TRUST * direction / max(deviation, 1e-6)
        self._pictures = np.stack(
            [each[(v @ direction).argmax()] for each, v in zip(labelled, both[0], strict=True)]
        )

    def likeness(self, slices: Features) -> float:
        return float(self._method.default_codec.similarity(self._pictures, slices).max())

    def scores(self, slices: Features) -> Floats:
        return np.asarray(self._method.vectors(slices) @ self._direction, np.float32)

    def box(self, picture: Features) -> None:
        """Whole studies do not tell where in a slice to look."""


def _leading(vectors: Floats, direction: Floats) -> Floats:
    return vectors[np.argsort(-vectors @ direction)[: len(vectors) // _LESION_SHARE + 1]]


def _mean(studies: Sequence[Floats]) -> Floats:
    return np.asarray(np.mean([each.mean(axis=0) for each in studies], axis=0), np.float32)
