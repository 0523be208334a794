"""Finding a marked lesion among the spots of pictures that nobody has marked."""

from dataclasses import dataclass

import numpy as np

from cbir_core.arrays import Features, Floats, Mask
from cbir_core.features import marks, spots
from cbir_core.features.cells import GRID, VALUES, axes
from cbir_core.features.descriptor import lengths, unit
from cbir_core.features.spots import Spots

_RIDGE = 1.0
"""Added to the background's variances, as a share of their mean."""
_GAIN_POWER = 0.4
"""At 1 a score would be a cosine, and at 0 the most striking spot would win whatever its kind."""
_COST_PER_DOUBLING = 0.15
"""Of a spot whose size is not the mark's."""
_POOR_BELOW = 0.3
"""A cosine that the best of a picture's spots reaches by chance."""
_LEAST_BOX = 1.5 / GRID

_LIBRARY_WEIGHT, _LIBRARY_HALF_AT = 3.0, 4
"""Of what saved findings look like, beside 1 for the mark; and how many earn half of that."""
_SAME_KIND = 0.15, 0.35
"""The cosines between the mark and the saved findings' mean at which that begins to count, and
counts fully. A mark on something else must not be drawn to what people happen to save."""

_SIGNS = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) - 1
_OUTLINE_CHUNK = 4096


@dataclass(frozen=True)
class Matches:
    """The best spot of each of some pictures."""

    scores: Floats
    cosines: Floats
    boxes: Floats
    """(images, 4), in the network's picture."""

    @property
    def is_good(self) -> Mask:
        return self.cosines >= _POOR_BELOW


class Matcher:
    """Scores spots by what sets the mark apart from the usual spots of its anatomy.

    That is a linear discriminant for one example (Hariharan et al. 2012).
    """

    def __init__(self, mark: Features, background: Spots, saved: Features) -> None:
        """`mark` is (1, bytes). `saved` are the marks of the findings that are most like it."""
        sample = background.values().reshape(-1, VALUES)
        self._mean = sample.mean(axis=0)
        variances, vectors = np.linalg.eigh(np.cov(sample.T))
        spread = np.sqrt(variances + _RIDGE * variances.mean() + 1e-6)
        self._whitening = np.asarray(vectors / spread, np.float32)
        self._usual_gain = float(np.median(background.gains))

        own = unit(self._whitened(marks.cell_values(mark)))[0]
        self._direction = self._taught(own, saved) if len(saved) else own
        self._weights: Floats = self._whitening @ self._direction
        self._weights /= max(float(np.median(lengths(self._whitened(sample)))), 1e-6)

        self._shape = marks.shapes(mark)[0]
        self.area = float(self._shape.prod())
        """The mark's share of its picture."""
        self._side = max(np.sqrt(self.area) * marks.CORE * GRID, 1.0)
        doublings = np.abs(np.log2(spots.SIDES / min(self._side, spots.SIDES.max())))
        self._size_costs = (_COST_PER_DOUBLING * np.maximum(doublings - 0.5, 0)).astype(np.float32)

    def match(self, candidates: Spots) -> Matches:
        products = candidates.products(self._weights) - self._weights @ self._mean
        scores = products * (self._usual_gain / candidates.gains) ** _GAIN_POWER - self._size_costs
        best = scores.argmax(axis=1)
        cosines = unit(self._whitened(candidates.values(best))) @ self._direction
        # A spot tells its size only roughly, so its box lies halfway between that and the mark's.
        scales = np.sqrt(spots.SIDES[best] / self._side)[:, None]
        sizes = np.clip(self._shape * scales, _LEAST_BOX, 1)
        corners = np.clip(candidates.centres(best) - sizes / 2, 0, 1 - sizes)
        return Matches(scores.max(axis=1), cosines, np.hstack([corners, sizes], dtype=np.float32))

    def estimate(self, outlines: Features) -> Floats:
        """Roughly each picture's score, from the little that is held in memory."""
        # 0.8 is the mean size of a value that is normally distributed.
        weights = (0.8 * self._usual_gain * self._weights * axes()["deviations"]).astype(np.float32)
        shares = weights[: spots.OUTLINE_VALUES].reshape(-1, 8) @ _SIGNS.T
        codes, costs = outlines.reshape(len(outlines), -1, len(shares)), self._size_costs
        parts = (codes[at : at + _OUTLINE_CHUNK] for at in range(0, len(codes), _OUTLINE_CHUNK))
        return np.concatenate(
            [(spots.summed(shares, part) - costs[spots.OUTLINED]).max(axis=1) for part in parts]
        )

    def _whitened(self, values: Floats) -> Floats:
        return np.asarray((values - self._mean) @ self._whitening, np.float32)

    def _taught(self, own: Floats, saved: Features) -> Floats:
        """The mark's direction, moved towards what lesions of its kind have in common."""
        common = unit(self._whitened(marks.cell_values(saved)).mean(axis=0))
        trust = len(saved) / (len(saved) + _LIBRARY_HALF_AT)
        weight = _LIBRARY_WEIGHT * trust * np.interp(own @ common, _SAME_KIND, (0, 1))
        return unit(own + np.float32(weight) * common)
