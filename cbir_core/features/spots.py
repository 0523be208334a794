"""The spots of a picture: places, of five sizes, that differ from what lies on every side of them.

Lesions are such places, and so are vessels and vertebrae, but edges and plain tissue are not.
Storing the spots well finds far more lesions than storing all cells coarsely in the same space.
With them goes the grey of each cell, since the network hardly tells blood from brain.
"""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from cbir_core.arrays import Codes, Features, Floats, Picture, Positions
from cbir_core.features import cells
from cbir_core.features.cells import GRID, VALUES

_SIDES = (1, 2, 3, 5, 8)
"""Of the squares that are pooled, in cells."""
_COUNTS = (56, 24, 18, 12, 6)
_FAINT = (0.5, 0.5, 0.1, 0.05, 0.05)
"""The detail, where the picture's mean is 1, at which a spot's contrast counts half. Cells have
unit length, so in air and dark lung mere noise sets them apart. Large lesions can be smooth."""
_OUTLINED_COUNTS = (10, 4, 3, 2, 1)
SIDES = np.repeat(_SIDES, _COUNTS)
"""The side of each of a picture's spots. Within a size, the most distinct come first."""
RANKS = np.concatenate([np.arange(count) / count for count in _COUNTS])
"""From 0 for the most distinct of its size to nearly 1 for the least."""
OUTLINED = np.concatenate(
    [np.flatnonzero(side == SIDES)[:n] for side, n in zip(_SIDES, _OUTLINED_COUNTS, strict=True)]
)
"""The spots that are also held in memory, by the signs of their leading values."""
OUTLINE_VALUES = 64
OUTLINE_BYTES = len(OUTLINED) * OUTLINE_VALUES // 8

_SPOT = np.dtype([("levels", "u1", (VALUES // 4,)), ("gain", "u1"), ("centre", "u1", (2,))])
GREY_BYTES = GRID * GRID
SPOT_BYTES = len(SIDES) * _SPOT.itemsize
"""With its checksum, this just fits one page of LMDB."""
BYTES = GREY_BYTES + SPOT_BYTES

# The best four levels for a normal distribution, and the bounds between them (Max 1960).
_LEVELS = np.array([-1.51, -0.453, 0.453, 1.51], np.float32)
_BOUND = 0.982
_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_UNPACKED = _LEVELS[(np.arange(256)[:, None] >> _SHIFTS) & 3]
_GAIN_STEPS = 64
_SHARPENING = 0.6
_COMPARED_VALUES = 64
"""The leading values are enough to tell where the spots are."""


def describe(pictures: Sequence[Picture], all_cells: Floats) -> Features:
    """From the pictures and their (images, GRID, GRID, VALUES) of cells to (images, BYTES)."""
    spots = np.empty((len(pictures), len(SIDES)), _SPOT)
    for row, picture, own in zip(spots, pictures, all_cells, strict=True):
        detail = _detail(picture)
        found = [_find(own, detail, *size) for size in zip(_SIDES, _COUNTS, _FAINT, strict=True)]
        values, centres = map(np.concatenate, zip(*found, strict=True))
        values /= cells.axes()["deviations"]
        gains = np.sqrt(np.mean(values**2, axis=1, keepdims=True))
        levels = (values > -_BOUND * gains).astype(np.uint8) + (values > 0)
        levels += values > _BOUND * gains
        row["levels"] = (levels.reshape(len(SIDES), -1, 4) << _SHIFTS).sum(axis=2)
        row["gain"] = np.rint(gains[:, 0] * _GAIN_STEPS).clip(1, 255)
        row["centre"] = np.rint(255 * centres).clip(0, 255)
    sampled = np.array([greys(picture) for picture in pictures], np.uint8)
    return np.hstack(
        [sampled.reshape(-1, GREY_BYTES), spots.view(np.uint8).reshape(-1, SPOT_BYTES)]
    )


def greys(picture: Picture, count: int = GRID) -> Picture:
    """(count, count) evenly spread greys. A mean over a cell would make blood of brain and bone."""
    step = len(picture) // count
    return np.asarray(cv2.medianBlur(_grey(picture), 3)[step // 2 :: step, step // 2 :: step])


class Spots:
    """The stored spots of some pictures."""

    def __init__(self, features: Features) -> None:
        """`features` is (images, bytes), with the greys and the spots last."""
        self._spots = np.ascontiguousarray(features[:, -SPOT_BYTES:]).view(_SPOT)
        self.greys = features[:, -BYTES:-SPOT_BYTES].reshape(-1, GRID, GRID)

    def __len__(self) -> int:
        return len(self._spots)

    def at_spots(self, maps: np.ndarray) -> np.ndarray:
        """From (images, GRID, GRID) to (images, spots): the value of each spot's own cell."""
        cell = self._spots["centre"].astype(np.intp) * GRID // 256
        return np.take_along_axis(
            maps.reshape(len(self), -1), cell[..., 1] * GRID + cell[..., 0], 1
        )

    @property
    def gains(self) -> Floats:
        """(images, spots): how far each lies from the mean of all cells, where 1 is usual."""
        return np.asarray(self._spots["gain"] / np.float32(_GAIN_STEPS), np.float32)

    def values(self, which: Positions | None = None) -> Floats:
        """(images, spots, VALUES), or (images, VALUES) for `which` spot of each."""
        spots = self._spots if which is None else self._spots[np.arange(len(which)), which]
        values: Floats = _UNPACKED.take(spots["levels"], axis=0).reshape(*spots.shape, VALUES)
        values *= cells.axes()["deviations"] / _GAIN_STEPS
        values *= spots["gain"][..., None]
        return values

    @property
    def centres(self) -> Floats:
        """(images, spots, 2): x and y, in fractions of the picture."""
        return np.asarray(self._spots["centre"] / np.float32(255), np.float32)

    def products(self, weights: Floats) -> Floats:
        """`values() @ weights`, from a table of each byte's share, which is much quicker."""
        shares = (weights * cells.axes()["deviations"]).reshape(-1, 4) @ _UNPACKED.T
        return summed(shares, self._spots["levels"]) * self.gains

    def outlines(self) -> Codes:
        """(images, OUTLINE_BYTES)"""
        signs = _UNPACKED[self._spots["levels"][:, OUTLINED, : OUTLINE_VALUES // 4]] > 0
        return np.packbits(signs.reshape(len(signs), 8 * OUTLINE_BYTES), axis=1)


def summed(shares: Floats, codes: Codes) -> Floats:
    """Adds up `shares[n][codes[..., n]]` over the last axis of `codes`."""
    total: Floats = shares[0].take(codes[..., 0])
    for place in range(1, len(shares)):
        total += shares[place].take(codes[..., place])
    return total


def _grey(picture: Picture) -> Picture:
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return np.asarray(grey, np.uint8)


def _detail(picture: Picture) -> Floats:
    """(GRID, GRID): how much fine structure the pixels of each cell show, where the mean is 1."""
    grey = _grey(picture)
    fine = cv2.absdiff(grey, cv2.GaussianBlur(grey, (9, 9), 2)).astype(np.float32)
    detail = cv2.resize(fine, (GRID, GRID), interpolation=cv2.INTER_AREA)
    return np.asarray(detail / (detail.mean() + 1e-6), np.float32)


def _find(
    pooled: Floats, detail: Floats, side: int, count: int, faint: float
) -> tuple[Floats, Floats]:
    """The values and the centres of the most distinct spots of one size among a picture's cells."""
    if side > 1:
        mean = band(side)
        pooled = mean @ (mean @ pooled.reshape(GRID, -1)).reshape(pooled.shape)
        detail = mean @ detail @ mean.T
    contrast = _contrast(pooled[..., :_COMPARED_VALUES], side) * detail / (detail + faint)
    is_peak = contrast >= cv2.dilate(contrast, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    around = cv2.blur(contrast, (3, 3), borderType=cv2.BORDER_REPLICATE)
    # Larger squares show much the same as their neighbours, so that there only peaks add anything.
    peaks_first = np.where(is_peak, contrast, (contrast - around) / 1000).ravel()
    worth = (contrast - _SHARPENING * around).ravel() if side == 1 else peaks_first
    chosen = np.argsort(-worth, kind="stable")[:count]
    rows, columns = np.divmod(chosen[np.argsort(-peaks_first[chosen], kind="stable")], GRID)

    # Between cells, a spot lies towards its more distinct neighbour.
    padded = cv2.copyMakeBorder(contrast, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    centres = []
    for place, down, across in (columns, 0, 1), (rows, 1, 0):
        before, own, after = (
            padded[rows + 1 + n * down, columns + 1 + n * across] for n in (-1, 0, 1)
        )
        centres.append((place + 0.5 + (after - before) / (before + own + after + 1e-9)) / GRID)
    return pooled[rows, columns], np.stack(centres, axis=1)


def _contrast(pooled: Floats, reach: int) -> Floats:
    """How far each cell lies from the mean of two opposite neighbours, in its plainest direction.

    Along an edge that is nothing.
    """
    padded = cv2.copyMakeBorder(pooled, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    twice, least = 2 * pooled, np.full((GRID, GRID), np.inf, np.float32)
    for down, across in (0, reach), (reach, 0), (reach, reach), (reach, -reach):
        difference = cv2.subtract(twice, padded[reach + down :, reach + across :][:GRID, :GRID])
        cv2.subtract(difference, padded[reach - down :, reach - across :][:GRID, :GRID], difference)
        np.minimum(least, np.einsum("yxv,yxv->yx", difference, difference), out=least)
    return least


@functools.lru_cache(64)
def band(side: float, count: int = GRID) -> Floats:
    """(count, count): the weights that average `side` cells around each."""
    apart = np.abs(np.arange(count)[:, None] - np.arange(count))
    weights = np.clip(side / 2 + 0.5 - apart, 0, 1)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
