"""Finding a marked part of one picture anywhere in others."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cbir_core.arrays import Codes, Features, Floats, Positions
from cbir_core.codes import hamming
from cbir_core.codes.codec import Probe
from cbir_core.features import cells, descriptor
from cbir_core.features.descriptor import lengths, unit
from cbir_core.pixels.framing import Box

COLUMN = "regions"
_WINDOW_BYTES = cells.VALUES // 8
_SCALES = (0.7, 1.0, 1.4)
_LEAST_SIDE = 1 / cells.GRID


def _placed(width: float, height: float, across: int, down: int) -> list[Box]:
    xs, ys = np.linspace(0, 1 - width, across).tolist(), np.linspace(0, 1 - height, down).tolist()
    return [Box(x, y, width, height) for y in ys for x in xs]


_CODED = [*_placed(1 / 3, 1 / 3, 4, 4), *_placed(0.6, 0.6, 2, 2)]
"""The windows of each picture that have a code. They overlap, so that no finding falls between."""
CODE_BYTES = len(_CODED) * _WINDOW_BYTES


@dataclass(frozen=True)
class Regions:
    mean: Floats
    """(cells, values): what is usual in each cell, and so no finding."""

    @classmethod
    def fit(cls, sample: Features) -> "Regions":
        """Where pictures share a layout, as slices of a chest do, each cell has its own mean, or
        the anatomy around a finding would outweigh it. Where they do not, all share one."""
        values = _cells(sample)
        overall = values.mean(axis=(0, 1))
        by_place = values.mean(axis=0) - overall
        explained = np.mean(by_place**2) / max(np.mean((values - overall) ** 2), 1e-12)
        return cls(np.asarray(overall + min(2 * explained, 1) * by_place, np.float32))

    def encode(self, features: Features) -> Codes:
        """The signs of each window's components."""
        return np.packbits(self._pooled(features, _CODED) > 0).reshape(len(features), CODE_BYTES)

    def probe(self, features: Features, box: Box) -> Probe:
        code = np.packbits(self._pooled(features, [box])[0] > 0, axis=1)
        return Probe(COLUMN, 1, partial(_nearest_windows, code))

    def match(self, features: Features, box: Box, candidates: Features) -> tuple[Floats, Floats]:
        """For each candidate, the cosine of its best window of about that size, and the window."""
        wanted = self._pooled(features, [box])[0, 0]
        windows = [box, *(window for scale in _SCALES for window in _sliding(box, scale))]
        pooled = self._pooled(candidates, windows)
        cosines = pooled @ unit(wanted) / lengths(pooled)[..., 0]
        best = cosines.argmax(axis=1)
        similarity = np.minimum(cosines[np.arange(len(best)), best], 1, dtype=np.float32)
        return similarity, np.array(windows, np.float32)[best]

    def _pooled(self, features: Features, boxes: list[Box]) -> Floats:
        """(images, boxes, values)"""
        x, y, width, height = np.array(boxes, np.float32).T
        weights = _overlap(y, height)[:, :, None] * _overlap(x, width)[:, None, :]
        weights = weights.reshape(len(boxes), -1)
        pooled: Floats = weights @ _cells(features)
        pooled -= weights @ self.mean
        return pooled


def _cells(features: Features) -> Floats:
    return cells.vectors(features[:, descriptor.BYTES : descriptor.BYTES + cells.BYTES])


def _overlap(starts: Floats, sizes: Floats) -> Floats:
    """(spans, GRID): the share of each span that lies in each cell."""
    edges = np.linspace(0, 1, cells.GRID + 1, dtype=np.float32)
    inside = np.diff(np.clip(edges, starts[:, None], (starts + np.maximum(sizes, 1e-4))[:, None]))
    return np.asarray(inside / np.maximum(inside.sum(axis=1, keepdims=True), 1e-9), np.float32)


def _sliding(box: Box, scale: float) -> list[Box]:
    width, height = (min(max(side * scale, _LEAST_SIDE), 1) for side in (box.width, box.height))
    across, down = (int(np.ceil((1 - side) * cells.GRID)) + 1 for side in (width, height))
    return _placed(width, height, across, down)


def _nearest_windows(query: Codes, codes: Codes, count: int) -> Positions:
    """Images in the order of their nearest window."""
    windows = codes.reshape(-1, _WINDOW_BYTES)
    for reach in 3 * count, len(_CODED) * count:
        images = hamming.nearest(query, windows, min(reach, len(windows)))[0] // len(_CODED)
        firsts = np.sort(np.unique(images, return_index=True)[1])
        if len(firsts) >= count:
            break
    return np.asarray(images[firsts[:count]][None])
