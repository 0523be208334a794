"""Whether a hit is close, by how near the archive's images of its kind are to their neighbours."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from cbir_core.arrays import Features
from cbir_core.index import Index, Partition
from cbir_core.index.table import DELETED
from cbir_core.search.matcher import POOR_BELOW
from cbir_core.search.query import Example, Hit

LANDMARKS = 5
"""So many of a query's nearest cases tell what is usual around it."""
_METHOD = "vgg16-fft"
"""The one whose scale these numbers are on. docs/reference/methods.md says how they were chosen."""
_BASE, _SHARE = 0.15, 0.6
"""A close hit's similarity is at least the first, plus that share of the usual one."""
_SLACK_IF_MARKED = 0.1
"""A lesion may lie at any level of its organ."""
_USUAL_IF_ALONE = 0.4
"""For an archive in which no landmark has a neighbour."""
_COPY = 0.98
_NEWEST = 131_072
"""Of a partition's images, so many are looked through for neighbours."""
_REACH, _COMPARED = 2048, 48
"""Codes taken from the scan, many of them the landmark's own slices; and images compared."""


@dataclass(frozen=True)
class Landmark:
    """An image near the query."""

    key: int
    partition: str
    own_studies: Collection[int]
    """Its patient's and the query's, which are no neighbours."""


class Closeness:
    """Compares by the shipped codec. A fitted one is centred on the archive's mix, so that in an
    archive of knees alone two knees would be as unlike as a knee and a hand."""

    def __init__(
        self, index: Index, like: Sequence[Example], landmarks: Sequence[Landmark]
    ) -> None:
        method = index.method
        self._index, self._codec = index, method.default_codec
        self._applies = method.name == _METHOD
        self._images = np.concatenate([each.features[:, : method.feature_bytes] for each in like])
        self._is_marked = any(each.mark is not None for each in like)
        self._usual: dict[str, list[float]] = {}
        for name, partition in index.partitions.items() if self._applies else ():
            own = [each for each in landmarks if each.partition == name]
            if own and (usual := self._neighbours(partition, own)):
                self._usual[name] = usual

    def is_close(self, key: int, partition: str) -> bool | None:
        """Whether this image is close to one of the query's. None if that cannot be told."""
        similarity = self._similarity(key)
        return None if similarity is None else similarity >= self._least(partition)

    def threshold(self, nearest: Sequence[tuple[Hit, int, str]]) -> float | None:
        """The least `Hit.similarity` that is close, from the nearest hits with their images.

        One number judges all hits, so that none is close while a more similar one is not. As many
        of the nearest reach it as are close by their images and, to a marked query, have a box.
        Within that, it is the bound on the images, carried over to the scale of the hits.
        """
        shown, carried, close = [], [], 0
        for hit, key, partition in nearest:
            if (own := self._similarity(key)) is not None and hit.similarity is not None:
                least = self._least(partition)
                shown.append(hit.similarity)
                close += own >= least and (hit.region is not None or not self._is_marked)
                # The two scales differ in their centre, which stretches all distances alike.
                carried.append(1 - (1 - least) * (1 - hit.similarity) / (1 - min(own, _COPY)))
        if not shown:
            return None
        bounds = [math.inf, *sorted(shown, reverse=True), 0.0]
        lowest = max(math.nextafter(bounds[close + 1], 2), POOR_BELOW * self._is_marked)
        return min(max(median(carried), lowest), bounds[close])

    def _similarity(self, key: int) -> float | None:
        image, _ = self._index.features([key])
        if not self._applies or len(image) == 0:
            return None
        return float(self._codec.similarity(self._images, image).max())

    def _least(self, partition: str) -> float:
        usual = self._usual.get(partition) or [s for each in self._usual.values() for s in each]
        slack = _SLACK_IF_MARKED * self._is_marked
        return _BASE + _SHARE * median(usual or [_USUAL_IF_ALONE]) - slack

    def _neighbours(self, partition: Partition, landmarks: list[Landmark]) -> list[float]:
        """How like its nearest neighbour each landmark is, for those that have one."""
        images, held = self._index.features([each.key for each in landmarks])
        columns = {name: column[-_NEWEST:] for name, column in partition.table.columns.items()}
        if not (len(images) and len(columns["key"])):
            return []
        [probe] = partition.codec.probes(images)
        nearest = probe.nearest(columns, min(_REACH, len(columns["key"])))
        found = []
        for place, image, rows in zip(np.flatnonzero(held), images, nearest, strict=True):
            own = np.array([DELETED, *landmarks[place].own_studies], np.uint64)
            others = rows[~np.isin(columns["study"][rows], own)][:_COMPARED]
            found += self._best(image, columns["key"][others].tolist(), columns["study"][others])
        return found

    def _best(self, image: Features, keys: list[int], studies: np.ndarray) -> list[float]:
        """The highest similarity, if any. A study that holds a copy of the image is passed over."""
        others, held = self._index.features(keys)
        if len(others) == 0:
            return []
        similarity, studies = self._codec.similarity(image[None], others)[0], studies[held]
        similarity = similarity[~np.isin(studies, studies[similarity >= _COPY])]
        return [float(similarity.max())] if len(similarity) else []
