"""Finds a mark's greys among the stored greys of pictures. On CT they are densities."""

import cv2
import numpy as np

from cbir_core.arrays import Features, Floats, Mask, Picture
from cbir_core.features import marks
from cbir_core.features.cells import GRID
from cbir_core.features.spots import band

_GREYS = np.arange(256, dtype=np.float32)
_NO_CONTRAST = 128
_GREY_TOLERANCE, _CONTRAST_TOLERANCE, _SURROUND_TOLERANCE = 2, 4, 20
"""In greys, each about 3 HU in soft tissue. An organ's density varies most, with its contrast."""
_EVEN_WITHIN = 8
_ODDS_AGAINST = 3
"""A grey counts half if it is so many times as common in the mark as in the anatomy."""
_WIDEST_POOL = 0.15
_BLACK = 12
_MOST_WEIGHT, _WORTHLESS_AT = 3.0, 0.7
"""In the units of a spot's score. Greys count for nothing if the usual picture fits so well."""


class Density:
    """Weighs each grey by how much commoner it is in the mark than in its anatomy.

    Blood in a head counts for much. A nodule's greys do not, since every lung has vessels.
    """

    def __init__(self, mark: Features, background: Picture, picture: Picture | None = None) -> None:
        """`mark` is one row, and `background` (images, GRID, GRID) of its anatomy.

        The library keeps no greys, so a saved mark needs those of its `picture`.
        """
        box = marks.boxes(mark)[0]
        core, around = marks.greys(mark) if picture is None else _shares(picture, box)
        self._step = marks.surround_step(box)
        self._pool = band(max(1, GRID * min(marks.HEART * np.sqrt(box[2:].prod()), _WIDEST_POOL)))
        self._surround = band(marks.SURROUND * self._step)
        level = _median(around)
        contrasts = np.bincount((np.arange(256) - level + _NO_CONTRAST).clip(0, 255), core, 256)
        usual = _contrast(background, self._levels(background))
        self._by_grey = _posterior(core, background, _GREY_TOLERANCE)
        self._by_contrast = _posterior(contrasts, usual, _CONTRAST_TOLERANCE)
        self._by_level = _bell(level, _SURROUND_TOLERANCE)
        self._by_evenness = _bell(_NO_CONTRAST, _EVEN_WITHIN)
        self._by_evenness /= max(float(_bell(level, _EVEN_WITHIN) @ around), 0.01)
        self._avoids_black = _median(core) > _BLACK and bool(background.any())
        fits = self.places(background).max(axis=(1, 2)), self.anywhere(background)
        rarity = np.maximum(1 - np.mean(fits, axis=1) / _WORTHLESS_AT, 0) * background.any()
        self.weights: Floats = (_MOST_WEIGHT * rarity).astype(np.float32)
        """Of `places` and of `anywhere`."""

    def anywhere(self, greys: Picture) -> Floats:
        """From 0 to 1 for each picture: how well any place in it has the mark's own greys."""
        return np.asarray(_pooled(self._by_grey, greys, self._pool).max(axis=(1, 2)))

    def places(self, greys: Picture) -> Floats:
        """From 0 to 1 for each cell: how well it stands out as the mark does, from like tissue."""
        levels = self._levels(greys)
        contrast = _contrast(greys, levels)
        evenness = np.minimum(_pooled(self._by_evenness, contrast, self._surround), 1)
        tissue = _looked_up(self._by_level, levels) * evenness
        return np.asarray(_pooled(self._by_contrast, contrast, self._pool) * tissue)

    def blank(self, greys: Picture) -> Mask:
        """The cells in which all is black, as the mark is not."""
        lit = _pooled(np.asarray(_GREYS > _BLACK, np.float32), greys, band(3))
        return np.asarray((lit == 0) & self._avoids_black)

    def _levels(self, greys: Picture) -> Picture:
        """The median around each cell. OpenCV takes all pictures as one, with margins between."""
        step, margin = self._step, marks.SURROUND // 2
        apart = np.pad(greys[:, ::step, ::step], ((0, 0), (margin, margin), (0, 0)), mode="edge")
        side_by_side = cv2.transpose(apart.reshape(-1, apart.shape[2]))  # long rows are quick
        medians = cv2.transpose(cv2.medianBlur(side_by_side, marks.SURROUND))
        levels = medians.reshape(apart.shape)[:, margin:-margin]
        return np.asarray(levels.repeat(step, axis=1).repeat(step, axis=2), np.uint8)


def _shares(picture: Picture, box: Floats) -> Floats:
    """(2, 256): as `marks.greys`, from a picture's stored greys."""
    sides = np.array(
        [marks.HEART * GRID * box[2:], [marks.SURROUND * marks.surround_step(box)] * 2]
    )
    apart = np.abs(np.arange(GRID)[:, None] + 0.5 - GRID * (box[:2] + box[2:] / 2))
    covered = np.clip(sides.clip(1)[:, None] / 2 + 0.5 - apart, 0, 1)
    counts = np.array(
        [np.bincount(picture.ravel(), np.outer(y, x).ravel(), 256) for x, y in covered.mT]
    )
    return np.asarray(counts / counts.sum(axis=1, keepdims=True), np.float32)


def _contrast(greys: Picture, levels: Picture) -> Picture:
    ours, theirs = greys.reshape(len(greys), -1), levels.reshape(len(greys), -1)
    contrast = cv2.addWeighted(ours, 1, theirs, -1, _NO_CONTRAST)
    return np.asarray(contrast, np.uint8).reshape(greys.shape)


def _median(shares: Floats) -> int:
    return int(np.searchsorted(shares.cumsum(), shares.sum() / 2))


def _bell(centre: float, deviation: float) -> Floats:
    return np.asarray(np.exp(-0.5 * ((_GREYS - centre) / deviation) ** 2), np.float32)


def _posterior(own: np.ndarray, usual: Picture, tolerance: float) -> Floats:
    """For each grey, the chance that it is the mark's, which has the shares `own` of them."""
    both = np.stack([own, np.bincount(usual.ravel(), minlength=256) / usual.size])
    ours, theirs = cv2.GaussianBlur(both.astype(np.float32), (0, 1), tolerance)
    return np.asarray(ours / (ours + _ODDS_AGAINST * theirs + 1e-4), np.float32)


def _looked_up(table: Floats, greys: Picture) -> Floats:
    return np.asarray(cv2.LUT(greys.reshape(len(greys), -1), table), np.float32).reshape(
        greys.shape
    )


def _pooled(table: Floats, greys: Picture, weights: Floats) -> Floats:
    across = _looked_up(table, greys).reshape(-1, GRID) @ weights.T
    return np.asarray(weights @ across.reshape(greys.shape))
