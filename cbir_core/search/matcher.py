"""Finding a marked lesion among the spots of pictures that nobody has marked."""

import numpy as np

from cbir_core.arrays import Features, Floats
from cbir_core.features import marks, spots
from cbir_core.features.cells import GRID, VALUES, axes
from cbir_core.features.descriptor import lengths, unit
from cbir_core.features.spots import Spots
from cbir_core.pixels.framing import Box

_RIDGE = 1.0
"""Added to the background's variances, as a share of their mean."""
_GAIN_POWER = 0.2
"""At 1 a score would be a cosine, and at 0 the most striking spot would win whatever its kind."""
_COST_PER_DOUBLING = 0.15
"""Of a spot whose size is not the mark's."""
_COST_OF_PLAINNESS = 0.1
"""Of the least distinct spot of a size."""
_SAME_SPOT = 0.85
"""A cosine that only the same place in nearly the same picture reaches."""
_NEARLY_AS_GOOD = 0.1
"""A spot that scores so much less than the best counts about a third as much in placing the box."""
POOR_BELOW = 0.3
"""A cosine that the best of a picture's spots reaches by chance."""
_COST_OF_POORNESS = 0.2
"""So that a picture which shows no box seldom comes before one that does."""
_LEAST_BOX = 1.5 / GRID

_LIBRARY_WEIGHT, _LIBRARY_HALF_AT = 4.0, 4
"""Of what saved findings look like, beside 1 for the mark; and how many earn half of that."""
_SAME_KIND = 0.1, 0.3
"""The cosines between the mark and the saved findings' mean at which that begins to count, and
counts fully. A mark on something else must not be drawn to what people happen to save."""

_SIGNS = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) - 1
_OUTLINE_CHUNK = 4096


class Matcher:
    """Scores spots by what sets the mark apart from the usual spots of its anatomy.

    That is a linear discriminant for one example (Hariharan et al. 2012).
    """

    def __init__(self, mark: Features, picture: Spots, background: Spots, saved: Features) -> None:
        """`mark` is one row, on `picture`. `saved` are those of the findings most like it."""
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

        self._box = marks.boxes(mark)[0]
        self.area = float(self._box[2:].prod())
        """The mark's share of its picture."""
        side = np.clip(np.sqrt(self.area) * marks.CORE * GRID, spots.SIDES.min(), spots.SIDES.max())
        doublings = np.log2(spots.SIDES / side)
        # Sizes come in steps, so that half a doubling either way is the same size.
        self._doublings = doublings - np.clip(doublings, -0.5, 0.5)
        costs = _COST_PER_DOUBLING * np.abs(self._doublings) + _COST_OF_PLAINNESS * spots.RANKS
        self._costs = costs.astype(np.float32)

        own_best = self._scores(picture).argmax(axis=1)
        self._own_spot = unit(self._whitened(picture.values(own_best)))[0]
        self._own_centre = picture.centres[0, own_best[0]]

    def match(self, candidates: Spots) -> tuple[Floats, Floats]:
        """The cosine and the score of each picture's best spot."""
        scores = self._scores(candidates)
        best = unit(self._whitened(candidates.values(scores.argmax(axis=1))))
        same = best @ self._own_spot
        cosines = np.where(same >= _SAME_SPOT, same, best @ self._direction)
        return cosines, scores.max(axis=1) - np.float32(_COST_OF_POORNESS) * (cosines < POOR_BELOW)

    def box_in(self, picture: Spots) -> Box | None:
        """Where the lesion lies in one picture. None if its best spot is a poor match."""
        [cosine], _ = self.match(picture)
        if cosine < POOR_BELOW:
            return None
        scores, centres, size = self._scores(picture)[0], picture.centres[0], self._box[2:]
        best = scores.argmax()
        if cosine >= _SAME_SPOT:  # The mark then lies beside that spot as it does in the query.
            corner = self._box[:2] + centres[best] - self._own_centre
        else:
            weights = np.exp((scores - scores[best]) / _NEARLY_AS_GOOD)
            size = np.clip(size * 2 ** self._doublings[best], _LEAST_BOX, 1)
            weights *= (np.abs(centres - centres[best]) <= size).all(axis=1)
            corner = np.average(centres, axis=0, weights=weights) - size / 2
        return Box(*np.clip(corner, 0, 1 - size).tolist(), *size.tolist())

    def estimate(self, outlines: Features) -> Floats:
        """Roughly each picture's score, from the little that is held in memory."""
        # 0.8 is the mean size of a value that is normally distributed.
        weights = (0.8 * self._usual_gain * self._weights * axes()["deviations"]).astype(np.float32)
        shares = weights[: spots.OUTLINE_VALUES].reshape(-1, 8) @ _SIGNS.T
        codes, costs = outlines.reshape(len(outlines), -1, len(shares)), self._costs
        parts = (codes[at : at + _OUTLINE_CHUNK] for at in range(0, len(codes), _OUTLINE_CHUNK))
        return np.concatenate(
            [(spots.summed(shares, part) - costs[spots.OUTLINED]).max(axis=1) for part in parts]
        )

    def _scores(self, pictures: Spots) -> Floats:
        """(images, spots)"""
        products = pictures.products(self._weights) - self._weights @ self._mean
        scores: Floats = products * (self._usual_gain / pictures.gains) ** _GAIN_POWER - self._costs
        return scores

    def _whitened(self, values: Floats) -> Floats:
        return np.asarray((values - self._mean) @ self._whitening, np.float32)

    def _taught(self, own: Floats, saved: Features) -> Floats:
        """The mark's direction, moved towards what lesions of its kind have in common."""
        common = unit(self._whitened(marks.cell_values(saved)).mean(axis=0))
        trust = len(saved) / (len(saved) + _LIBRARY_HALF_AT)
        weight = _LIBRARY_WEIGHT * trust * np.interp(own @ common, _SAME_KIND, (0, 1))
        return unit(own + np.float32(weight) * common)
