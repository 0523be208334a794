"""Finding a marked lesion among the spots of pictures that nobody has marked."""

import numpy as np

from cbir_core.arrays import Features, Floats, Positions
from cbir_core.features import marks, spots
from cbir_core.features.cells import GRID, VALUES, axes
from cbir_core.features.descriptor import lengths, unit
from cbir_core.features.spots import Spots
from cbir_core.pixels.framing import Box
from cbir_core.search.density import Density

_RIDGE = 1.0
"""Added to the background's variances, as a share of their mean."""
_GAIN_POWER = 0.2
"""At 1 a score would be a cosine, and at 0 the most striking spot would win whatever its kind."""
_COST_PER_DOUBLING = 0.15
"""Of a spot whose size is not the mark's."""
_COST_OF_PLAINNESS = 0.1
"""Of the least distinct spot of a size."""
_GOOD_MATCH = 0.95
"""A quantile of the anatomy's pictures."""
_COST_OF_BLANK = 10
_NORMAL_WEIGHT = 0.6
"""The share of the best matches in normal studies that is taken off the mark."""
_SAME_SPOT = 0.85
"""A cosine that only the same place in nearly the same picture reaches."""
_NEARLY_AS_GOOD = 0.1
"""A spot that scores so much less than the best counts about a third as much in placing the box."""
POOR_BELOW = 0.3
"""A cosine that the best of a picture's spots reaches by chance."""
_FIT_OF_GREYS = 0.3
"""What the greys at a spot add to its cosine at most."""
_LEAST_BOX = 1.5 / GRID

_LIBRARY_WEIGHT = 4.0
"""Of what saved findings look like, beside 1 for the mark."""
_HALF_TRUSTED_AT = 4
"""So many findings, or normal pictures, earn half of their weight."""
_SAME_KIND = 0.1, 0.3
"""The cosines between the mark and the saved findings' mean at which that begins to count, and
counts fully. A mark on something else must not be drawn to what people happen to save."""

_SIGNS = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) - 1
_OUTLINE_CHUNK = 4096


def whitening(sample: Floats) -> tuple[Floats, Floats]:
    """The mean of (places, values), and the matrix that evens out their variances."""
    variances, vectors = np.linalg.eigh(np.cov(sample.T))
    spread = np.sqrt(variances + _RIDGE * variances.mean() + 1e-6)
    return sample.mean(axis=0), np.asarray(vectors / spread, np.float32)


def fit(cosines: Floats, greys: Floats) -> Floats:
    """How well places fit the mark, up to 1, by their looks and by how well their greys do."""
    return np.asarray(cosines + _FIT_OF_GREYS * (1 - cosines) * greys, np.float32)


class Matcher:
    """Scores spots by what sets the mark apart from the usual spots of its anatomy.

    That is a linear discriminant for one example (Hariharan et al. 2012).
    """

    def __init__(
        self, mark: Features, picture: Spots, background: Spots, saved: Features, normal: Spots
    ) -> None:
        """`mark` is one row, on `picture`. `saved` are those of the findings most like it, and
        `normal` pictures of its anatomy from studies that were reported normal."""
        self.density = Density(mark, background.greys[1:] if len(background) > 1 else picture.greys)
        sample = background.values().reshape(-1, VALUES)
        self._mean, self._whitening = whitening(sample)
        self._usual_gain = float(np.median(background.gains))

        self._usual_length = max(float(np.median(lengths(self._whitened(sample)))), 1e-6)

        self._box = marks.boxes(mark)[0]
        self.box = Box(*self._box.tolist())
        self.area = float(self._box[2:].prod())
        """The mark's share of its picture."""
        side = np.clip(np.sqrt(self.area) * marks.CORE * GRID, spots.SIDES.min(), spots.SIDES.max())
        doublings = np.log2(spots.SIDES / side)
        # Sizes come in steps, so that half a doubling either way is the same size.
        self._doublings = doublings - np.clip(doublings, -0.5, 0.5)
        costs = _COST_PER_DOUBLING * np.abs(self._doublings) + _COST_OF_PLAINNESS * spots.RANKS
        self._costs = costs.astype(np.float32)

        own = self._whitened(marks.cell_values(mark))[0]
        if len(normal):
            alike = normal.values(self._by_looks(normal, unit(own)).argmax(axis=1))
            trust = len(normal) / (len(normal) + _HALF_TRUSTED_AT)
            own = own - np.float32(_NORMAL_WEIGHT * trust) * self._whitened(alike).mean(axis=0)
        self._own = unit(own)
        self._direction = self._taught(self._own, saved) if len(saved) else self._own
        self.taught = float(1 - self._own @ self._direction)
        """From 0 to 1: how far saved findings have moved what is looked for."""
        self._at_spot, self._anywhere = self.density.weights * (1 - self.taught) ** 2

        own_best = self._scores(picture)[0].argmax(axis=1)
        self._own_spot = unit(self._whitened(picture.values(own_best)))[0]
        self._own_centre = picture.centres[0, own_best[0]]

        # The greys reorder pictures, and must not lift them all above the saved findings.
        self._lift = np.float32(0)
        by_looks = self._by_looks(background, self._direction).max(axis=1)
        good = np.quantile([self.match(background)[1], by_looks], _GOOD_MATCH, axis=1)
        self._lift = np.float32(good[0] - good[1])

    def match(self, candidates: Spots) -> tuple[Floats, Floats]:
        """How well each picture's best spot fits, from 0 to 1, and the picture's score."""
        scores, greys = self._scores(candidates)
        best = scores.argmax(axis=1)
        # Spots miss what lies along an edge, as blood does under the skull.
        anywhere = self._anywhere * self.density.anywhere(candidates.greys)
        return self._fit(candidates, best, greys), scores.max(axis=1) + anywhere - self._lift

    def box_in(self, picture: Spots) -> Box | None:
        """Where the lesion lies in one picture. None if its best spot is a poor match."""
        [scores], greys = self._scores(picture)
        centres, size = picture.centres[0], self._box[2:]
        best = scores.argmax()
        is_poor = self._fit(picture, best[None], greys)[0] < POOR_BELOW
        if is_poor or scores[best] < -_COST_OF_BLANK / 2:
            return None
        if self._sameness(picture, best[None])[0] >= _SAME_SPOT:
            # The mark then lies beside that spot as it does in the query.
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
        weights = self._weights(self._direction) * axes()["deviations"]
        weights *= 0.8 * self._usual_gain
        shares = weights[: spots.OUTLINE_VALUES].reshape(-1, 8) @ _SIGNS.T
        codes, costs = outlines.reshape(len(outlines), -1, len(shares)), self._costs
        parts = (codes[at : at + _OUTLINE_CHUNK] for at in range(0, len(codes), _OUTLINE_CHUNK))
        return np.concatenate(
            [(spots.summed(shares, part) - costs[spots.OUTLINED]).max(axis=1) for part in parts]
        )

    def _scores(self, pictures: Spots) -> tuple[Floats, Floats]:
        """Each spot's score, and how well its greys fit: both (images, spots)."""
        greys = pictures.at_spots(self.density.places(pictures.greys))
        blank = pictures.at_spots(self.density.blank(pictures.greys))
        scores = self._by_looks(pictures, self._direction) + self._at_spot * greys
        return scores - np.float32(_COST_OF_BLANK) * blank, greys

    def _fit(self, pictures: Spots, which: Positions, greys: Floats) -> Floats:
        cosines = unit(self._whitened(pictures.values(which))) @ self._direction
        same = self._sameness(pictures, which)
        return np.where(same >= _SAME_SPOT, same, fit(cosines, greys[np.arange(len(which)), which]))

    def _sameness(self, pictures: Spots, which: Positions) -> Floats:
        return np.asarray(unit(self._whitened(pictures.values(which))) @ self._own_spot)

    def _weights(self, direction: Floats) -> Floats:
        return np.asarray(self._whitening @ direction / self._usual_length, np.float32)

    def _by_looks(self, pictures: Spots, direction: Floats) -> Floats:
        weights = self._weights(direction)
        products = pictures.products(weights) - weights @ self._mean
        evened = (self._usual_gain / np.maximum(pictures.gains, 1e-2)) ** _GAIN_POWER
        scores: Floats = products * evened - self._costs
        return scores

    def _whitened(self, values: Floats) -> Floats:
        return np.asarray((values - self._mean) @ self._whitening, np.float32)

    def _taught(self, own: Floats, saved: Features) -> Floats:
        """The mark's direction, moved towards what lesions of its kind have in common."""
        common = unit(self._whitened(marks.cell_values(saved)).mean(axis=0))
        trust = len(saved) / (len(saved) + _HALF_TRUSTED_AT)
        weight = _LIBRARY_WEIGHT * trust * np.interp(own @ common, _SAME_KIND, (0, 1))
        return unit(own + np.float32(weight) * common)
