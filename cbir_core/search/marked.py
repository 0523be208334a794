"""How a marked example is compared with images: by its lesion, among those of its anatomy."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Features, Floats, Positions, spread
from cbir_core.codes import hamming
from cbir_core.codes.codec import Codec, Probe
from cbir_core.features import marks
from cbir_core.features.spots import Spots
from cbir_core.index import Index, Partition
from cbir_core.index.index import OUTLINES
from cbir_core.index.library import Library
from cbir_core.index.table import WEIGHTINGS
from cbir_core.pixels.framing import Box
from cbir_core.search.matcher import Matcher

_NEIGHBOURS, _BACKGROUND = 2000, 96
"""The usual spots of an anatomy are those of a sample of the query's nearest pictures."""
_NORMAL_NEIGHBOURS, _NORMAL_TEACHERS = 400, 48
_SAVED_NEIGHBOURS, _SAVED_TEACHERS = 256, 32
_MOST_ESTIMATED = 250_000
"""Of a partition's images, so many of the nearest are searched for the lesion."""

_WHOLE_WEIGHTS = 0.02, 1.8
_WHOLE_WEIGHT_PER_AREA = 120
"""A small lesion can lie anywhere in its organ, but where a large one lies is much of what it is.
So the whole picture counts by the mark's share of it, between those bounds, beside 1 for the spot.
"""
SAME_ANATOMY, _OTHER_ANATOMY = 0.3, 0.15
"""Cosines of whole pictures under the shipped codec, which no archive's mix shifts. Below the first
a picture falls behind by the difference, and below the second no spot in it is the lesion."""
_COST_OF_OTHER_SEQUENCE = 1.0


class MarkedExample:
    def __init__(
        self,
        index: Index,
        library: Library | None,
        partitions: Sequence[Partition],
        picture: Features,
        mark: Features,
        normal_studies: Sequence[int] | NDArray[np.uint64],
    ) -> None:
        """`picture` and `mark` are one row each, and `partitions` are those that it searches."""
        self._picture, self._shipped = picture, index.method.default_codec
        self._index, self.mark = index, mark
        self._weighting = WEIGHTINGS.index(marks.weighting(mark))

        def sample(keys: Positions, most: int) -> Features:
            return index.features(keys[spread(len(keys), most)].tolist(), with_spots=True)[0]

        nearest, studies = _nearest(partitions, picture, _NEIGHBOURS)
        is_normal = np.isin(studies, np.asarray(normal_studies, np.uint64))
        normal = sample(nearest[is_normal][:_NORMAL_NEIGHBOURS], _NORMAL_TEACHERS)
        background = np.vstack([picture, sample(nearest, _BACKGROUND)])
        saved = _nearest_saved(library, partitions, mark) if library else mark[:0]
        self.matcher = Matcher(mark, Spots(picture), Spots(background), saved, Spots(normal))
        least, most = _WHOLE_WEIGHTS
        self.weight = min(least + _WHOLE_WEIGHT_PER_AREA * self.matcher.area, most)
        # Saved findings teach what a lesion is, but not of which kind. Its place tells that.
        self.weight *= 1 + self.matcher.taught

    def probe(self, partition: Partition) -> Probe:
        code = partition.codec.encode(self._picture)["code"]
        return Probe(("code", OUTLINES), 1, partial(self._nearest, code))

    def compare(
        self, codec: Codec, candidates: Features, weightings: Features
    ) -> tuple[Floats, Floats]:
        """Each candidate's similarity and score. `weightings` are places in `WEIGHTINGS`."""
        whole = self.weight * codec.similarity(self._picture, candidates)[0]
        behind = np.maximum(SAME_ANATOMY - self._anatomy(candidates), 0)
        similarity, scores = (
            np.asarray((local + whole) / (1 + self.weight) - behind, np.float32)
            for local in self.matcher.match(Spots(candidates))
        )
        is_other = (weightings != self._weighting) & (weightings > 0) & (self._weighting > 0)
        return similarity, scores - np.float32(_COST_OF_OTHER_SEQUENCE) * is_other

    def box_in(self, candidate: Features) -> Box | None:
        """Where the network sees the lesion in one picture. None if the match is poor."""
        is_same_anatomy = self._anatomy(candidate)[0] >= _OTHER_ANATOMY
        return self.matcher.box_in(Spots(candidate)) if is_same_anatomy else None

    def is_same_anatomy(self, key: int) -> bool:
        return bool((self._anatomy(self._index.features([key])[0]) >= _OTHER_ANATOMY).any())

    def _anatomy(self, candidates: Features) -> Floats:
        return np.asarray(self._shipped.similarity(self._picture, candidates)[0])

    def _nearest(self, code: Features, columns: Arrays, count: int) -> Positions:
        codes = columns["code"]
        rows = np.arange(len(codes))
        if len(rows) > (most := max(_MOST_ESTIMATED, count)):
            rows = np.sort(hamming.nearest(code, codes, most)[0])
        differing = np.bitwise_count(
            codes.take(rows, axis=0).view(np.uint64) ^ code.view(np.uint64)
        )
        whole = np.cos(np.pi / (8 * code.size) * differing.sum(axis=1, dtype=np.float32))
        scores = self.matcher.estimate(columns[OUTLINES].take(rows, axis=0)) + self.weight * whole
        return rows[np.argsort(-scores, kind="stable")[None, :count]]


def _nearest(
    partitions: Sequence[Partition], features: Features, count: int
) -> tuple[Positions, NDArray[np.uint64]]:
    """The keys and studies of about `count` entries that are nearest by their codes."""
    keys, studies = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    for partition in partitions:
        columns = partition.table.columns
        if share := min(-(-count // len(partitions)), len(columns["key"])):
            [probe] = partition.codec.probes(features)
            [rows] = probe.nearest(columns, share)
            keys.append(columns["key"][rows])
            studies.append(columns["study"][rows])
    return np.concatenate(keys), np.concatenate(studies)


def _nearest_saved(library: Library, partitions: Sequence[Partition], mark: Features) -> Features:
    """The marks of the saved findings that are most like this one."""
    held = library.index.partitions
    own = [held[partition.name] for partition in partitions if partition.name in held]
    saved, _ = library.index.features(_nearest(own, mark, _SAVED_NEIGHBOURS)[0].tolist())
    if len(saved) == 0:
        return saved
    similarity = library.index.method.default_codec.similarity(mark, saved)[0]
    order = np.argsort(-similarity, kind="stable")[:_SAVED_TEACHERS]
    return np.asarray(saved[order[similarity[order] >= _OTHER_ANATOMY]])
