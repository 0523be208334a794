"""Whether a hit is close, by how near the archive's images of its kind are to their neighbours."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from cbir_core.arrays import Features
from cbir_core.index import Index, Partition
from cbir_core.index.table import DELETED
from cbir_core.search.query import Example

LANDMARKS = 5
"""So many of a query's nearest cases tell what is usual around it."""
_METHOD = "vgg16-fft"
"""The one whose scale these numbers are on. docs/methods.md says how they were chosen."""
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
        self._slack = _SLACK_IF_MARKED if any(e.mark is not None for e in like) else 0
        self._usual: dict[str, list[float]] = {}
        for name, partition in index.partitions.items() if self._applies else ():
            own = [each for each in landmarks if each.partition == name]
            if own and (usual := self._neighbours(partition, own)):
                self._usual[name] = usual

    def is_close(self, key: int, partition: str) -> bool | None:
        """Whether this image is close to one of the query's. None if that cannot be told."""
        image, _ = self._index.features([key])
        if not self._applies or len(image) == 0:
            return None
        usual = self._usual.get(partition) or [s for each in self._usual.values() for s in each]
        least = _BASE + _SHARE * median(usual or [_USUAL_IF_ALONE]) - self._slack
        return bool(self._codec.similarity(self._images, image).max() >= least)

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
