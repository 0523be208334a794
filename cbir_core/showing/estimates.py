"""Estimates where a label shows in a series, from findings or from whole studies that have it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from cbir_core.arrays import Features, Floats
from cbir_core.features import descriptor, marks, spots
from cbir_core.features.cells import GRID, VALUES
from cbir_core.features.descriptor import unit
from cbir_core.features.spots import Spots
from cbir_core.methods import Method, Vgg16Fft
from cbir_core.pixels.framing import Box
from cbir_core.showing.overview import off_centre

_VGG16 = Vgg16Fft()
_RIDGE, _STUDY_RIDGE = 1.0, 20.0
"""Added to the variances of the usual spots and of normal slices, as shares of their means."""
_WHOLE_WEIGHT = 0.4
"""Of a slice's likeness to the findings' slices, beside 1 for its best spot."""
_COST_PER_DOUBLING = 0.15
"""Of a spot whose size is not the findings'."""
_TRUST, _HALF_TRUSTED = 2.0, 6
"""How much the score of very many findings counts, and how many findings earn half of that."""
_STUDY_TRUST = 0.05
"""How much a standard deviation of the studies' score counts."""
_SURE = 0.4
"""The cosine from which a spot gets a box."""
_NEIGHBOURS = np.array([1, 2, 3, 2, 1], np.float32) / 9
"""A lesion goes on in the next slices, and a chance likeness does not."""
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
    smooth = np.convolve(np.pad(scores, len(_NEIGHBOURS) // 2, "edge"), _NEIGHBOURS, "valid")
    place = int((smooth - off_centre(slices, method) ** 2).argmax())
    return place, next(filter(None, (each.box(slices[place, None]) for each in lessons)), None)


class FromFindings:
    """Looks for the spot that has what sets the findings apart from the usual spots around them."""

    def __init__(self, findings: Features, weights: Floats, usual: Features) -> None:
        """`findings` are rows of marks, and `usual` some slices of their series, with spots."""
        self._pictures, self._weights = findings[:, : descriptor.BYTES], weights / weights.sum()
        self._trust = _TRUST * weights.sum() / (weights.sum() + _HALF_TRUSTED)
        self._codec = _VGG16.fit(usual)
        sample = Spots(usual).values().reshape(-1, VALUES)
        variances, vectors = np.linalg.eigh(np.cov(sample.T, dtype=np.float32))
        self._mean = sample.mean(axis=0)
        self._whitening = vectors / np.sqrt(variances + _RIDGE * variances.mean() + 1e-6)
        self._direction = unit(self._weights @ unit(self._whitened(marks.cell_values(findings))))
        usual_length = np.median(descriptor.lengths(self._whitened(sample[::7])))
        self._filter = self._whitening @ self._direction / usual_length
        sides = np.sqrt(marks.boxes(findings)[:, 2:].prod(axis=1)) * marks.CORE * GRID
        doublings = np.log2(spots.SIDES[:, None] / sides.clip(spots.SIDES.min(), spots.SIDES.max()))
        self._costs = _COST_PER_DOUBLING * np.maximum(np.abs(doublings) - 0.5, 0) @ self._weights

    def likeness(self, slices: Features) -> float:
        return float(_VGG16.default_codec.similarity(self._pictures, slices).max())

    def scores(self, slices: Features) -> Floats:
        whole = self._weights @ self._codec.similarity(self._pictures, slices)
        best = self._spot_scores(Spots(slices)).max(axis=1)
        return np.asarray(self._trust * (best + _WHOLE_WEIGHT * whole), np.float32)

    def box(self, picture: Features) -> Box | None:
        held = Spots(picture)
        best = self._spot_scores(held).argmax(axis=1)
        if unit(self._whitened(held.values(best)))[0] @ self._direction < _SURE:
            return None
        side = float(max(spots.SIDES[best[0]] / marks.CORE, 2) / GRID)
        x, y = np.clip(held.centres[0, best[0]] - side / 2, 0, 1 - side).tolist()
        return Box(x, y, side, side)

    def _spot_scores(self, held: Spots) -> Floats:
        products = held.products(self._filter) - self._filter @ self._mean
        return np.asarray(products - self._costs, np.float32)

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
