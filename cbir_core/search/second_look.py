"""Looks again at the leading hits of a marked search, from their pixels.

The index holds only some spots of a picture, and those coarsely. Here every cell counts, and CT is
seen in a window around the mark's density.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import cv2
import numpy as np

from cbir_core.arrays import Features, Floats, Picture
from cbir_core.features import cells, marks, spots
from cbir_core.features.cells import GRID
from cbir_core.features.descriptor import unit
from cbir_core.pixels.framing import Box
from cbir_core.pixels.render import SOFT_TISSUE_GREYS
from cbir_core.search.marked import MarkedExample
from cbir_core.search.matcher import POOR_BELOW, fit, whitening
from cbir_core.search.query import Hit

LEADERS = 12
"""A number and not a time, so that every page sees the same order."""
_WEIGHT = 1.0
"""Of a cosine of this look, in the units of a spot's score."""
_GREYS_WEIGHT, _FIRST_LOOK_WEIGHT = 0.2, 0.3
"""In placing the box, beside 1 for the cosine."""
_GOOD_ALONE = 0.45
"""The fit that overrules a first look which found nothing. More places give chance more tries."""
_NEARLY_AS_GOOD = 0.05
_WINDOW, _WINDOW_STEP = 48, 8
"""In greys: about 150 HU. It moves in steps, so that like marks see the same pictures."""
_CLEARER = 1.1
"""So many times better must a neighbouring slice have the mark's greys, to be shown instead."""

SliceChoice = Callable[[Hit, Sequence[Picture]], int]
"""Given the pictures of a hit with a box and then of slices beside it, says which to look at."""


@dataclass(frozen=True)
class Pixels:
    """Gives the second look what the index does not hold."""

    example: Picture
    """The picture with the mark, as the network sees it."""
    is_ct: bool
    pictures: Callable[[Sequence[Hit]], Iterable[tuple[Hit, Picture]]]
    """For each hit the picture that it is shown on, or none."""
    patches: Callable[[Sequence[Picture]], Floats | None]
    """(pictures, side, side, values), or None if the network does not run."""
    choose_slices: Callable[[Sequence[Hit], SliceChoice], None] = lambda *_: None
    """Has each hit in a thin series shown on the chosen slice, which the index need not hold."""


def looked_again(hits: Iterable[Hit], marked: MarkedExample, pixels: Pixels) -> Iterator[Hit]:
    """The same cases, with the leaders in a new order. Each place keeps its score."""
    hits = iter(hits)
    leaders = list(islice(hits, LEADERS))
    pixels.choose_slices(leaders, partial(_clearest, marked))
    best = {hit.case: hit for hit in (*leaders, *_rescored(leaders, marked, pixels))}
    ordered = sorted(best.values(), key=lambda hit: -hit.score)
    yield from (replace(hit, score=old.score) for hit, old in zip(ordered, leaders, strict=True))
    yield from hits


def _rescored(leaders: Sequence[Hit], marked: MarkedExample, pixels: Pixels) -> list[Hit]:
    """Those whose pictures are at hand. Their scores move about the median, so others stay put."""
    if not (seen := list(pixels.pictures(leaders))):
        return []
    pictures = [pixels.example, pixels.example[:, ::-1], *(picture for _, picture in seen)]
    table = _window(marked.mark) if pixels.is_ct else np.arange(256, dtype=np.uint8)
    if (patches := pixels.patches([table[picture] for picture in pictures])) is None:
        return []
    cosines = _cosines(patches, marked.matcher.box)
    greys = np.array([spots.greys(picture) for _, picture in seen])
    density = marked.matcher.density
    found = [
        _located(hit, marked, *maps)
        for (hit, _), *maps in zip(
            seen, cosines, density.places(greys), density.blank(greys), strict=True
        )
    ]
    usual, weight = np.median([cosine for _, cosine in found]), _WEIGHT / (1 + marked.weight)
    return [replace(hit, score=hit.score + weight * float(c - usual)) for hit, c in found]


def _clearest(marked: MarkedExample, hit: Hit, pictures: Sequence[Picture]) -> int:
    """Which slice best has the mark's greys in the hit's box. It takes no pass of the network."""
    assert hit.region
    places = marked.matcher.density.places(np.array(list(map(spots.greys, pictures))))
    rows, columns = hit.framing.to_network(hit.region).slices(GRID, GRID)
    fits = places[:, rows, columns].max(axis=(1, 2))
    return int(fits.argmax()) if fits.max() > _CLEARER * fits[0] else 0


def _window(mark: Features) -> Picture:
    """A table of greys that shows a mark in soft tissue as a radiologist would look at it."""
    greys = np.arange(256)
    median = marks.greys(mark).mean(axis=0).cumsum().searchsorted(0.5)
    centre = _WINDOW_STEP * round(median / _WINDOW_STEP)
    if not SOFT_TISSUE_GREYS[0] < centre < SOFT_TISSUE_GREYS[1]:
        return greys.astype(np.uint8)
    ends = [0, centre - _WINDOW / 2, centre + _WINDOW / 2, 255]
    return np.asarray(np.interp(greys, ends, [0, 24, 232, 255]), np.uint8)


def _cosines(patches: Floats, box: Box) -> Floats:
    """(hits, GRID, GRID). The first two pictures are the example and its mirror image."""
    side, values = patches.shape[2:]
    mean, whitener = whitening(patches[:, ::2, ::2].reshape(-1, values))
    core = marks.middle(box, marks.CORE)
    own = cells.mean_within(patches[0] + patches[1, :, ::-1], core) / 2
    pool = spots.band(max(1, side * (core.width * core.height) ** 0.5), side)
    pooled = np.einsum("ay,bx,nyxv->nabv", pool, pool, patches[2:], optimize=True)
    whitened = unit((np.vstack([own, pooled.reshape(-1, values)], dtype="f4") - mean) @ whitener)
    cosines = whitened[1:] @ whitened[0]
    return np.array([cv2.resize(each, (GRID, GRID)) for each in cosines.reshape(-1, side, side)])


def _located(
    hit: Hit, marked: MarkedExample, cosines: Floats, greys: Floats, blank: np.ndarray
) -> tuple[Hit, float]:
    """The hit with its box where both looks put it, and the cosine there."""
    centres = (np.indices((GRID, GRID))[::-1].reshape(2, -1).T + 0.5) / GRID
    scores = (cosines + _GREYS_WEIGHT * greys - 2 * blank).ravel()
    size = np.array(marked.matcher.box[2:])
    # Only the first look knows what saved findings have taught.
    vouched = marked.matcher.taught if hit.region else 0
    if hit.region:
        first = np.array(hit.framing.to_network(hit.region))
        size = first[2:]
        apart = ((centres - first[:2] - size / 2) / size) ** 2
        scores += (_FIRST_LOOK_WEIGHT + vouched) * np.exp(-apart.sum(axis=1))
    best = scores.argmax()
    cosine = float(cosines.flat[best])
    least = POOR_BELOW - vouched if hit.region else _GOOD_ALONE
    is_poor = fit(cosines, greys).flat[best] < least
    if is_poor or blank.flat[best] or not marked.is_same_anatomy(hit.key):
        return replace(hit, region=None), cosine
    weights = np.exp((scores - scores[best]) / _NEARLY_AS_GOOD)
    weights *= (np.abs(centres - centres[best]) <= size).all(axis=1)
    corner = np.clip(np.average(centres, axis=0, weights=weights) - size / 2, 0, 1 - size)
    return replace(hit, region=hit.framing.to_stored(Box(*corner.tolist(), *size.tolist()))), cosine
