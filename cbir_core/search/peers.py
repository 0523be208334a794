"""Samples the studies of the same anatomy as some hits, to tell what chance would give."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbir_core.arrays import Positions
from cbir_core.index import Index, Partition
from cbir_core.index.table import DELETED
from cbir_core.search.marked import SAME_ANATOMY

_MOST_ROWS, _MOST_STUDIES = 16_384, 400
"""Looked at, evenly spread over a partition; and drawn from those. Neither grows with it."""
_QUARTILES = np.array([1, 2, 3])


class Peers(NamedTuple):
    """Some hits of one anatomy, by their places, and a sample of that anatomy's studies."""

    places: list[int]
    studies: list[int]


def peers_of(index: Index, images: Sequence[tuple[int, str]]) -> Iterator[Peers]:
    """Groups images, each a key and a partition, by modality and BodyPartExamined.

    Where that tag is empty, a study must look like one of the images to be of their anatomy.
    """
    partitions, groups = index.partitions, defaultdict(list)
    for place, (key, name) in enumerate(images):
        columns = partitions[name].table.columns
        row = int(np.searchsorted(columns["key"], np.uint32(key)))
        [body_part] = columns["body_part"][row : row + 1].tolist() or [0]
        groups[name, body_part].append(place)
    for (name, body_part), places in groups.items():
        studies, keys = _sample(partitions[name], body_part)
        if not body_part:
            studies = studies[_look_like(index, keys, [images[place][0] for place in places])]
        yield Peers(places, studies.tolist())


def _sample(partition: Partition, body_part: int) -> tuple[np.ndarray, Positions]:
    """Returns studies, and for each the keys of three images. Their numbers are hashes, so the
    lowest are a fair sample."""
    columns = partition.table.columns
    every = slice(None, None, len(columns["key"]) // _MOST_ROWS + 1)
    studies, keys = columns["study"][every], columns["key"][every]
    rows = np.flatnonzero((columns["body_part"][every] == body_part) & (studies != DELETED))
    rows = rows[np.argsort(studies[rows], kind="stable")]
    numbers, starts, counts = (
        each[:_MOST_STUDIES]
        for each in np.unique(studies[rows], return_index=True, return_counts=True)
    )
    return numbers, keys[rows[starts[:, None] + counts[:, None] * _QUARTILES // 4]]


def _look_like(index: Index, keys: Positions, examples: list[int]) -> np.ndarray:
    """Whether most images of each row of `keys` show the anatomy of one of the examples."""
    distinct, places = np.unique(keys, return_inverse=True)
    (theirs, held), (ours, _) = index.features(distinct.tolist()), index.features(examples)
    similarity = np.zeros(len(distinct))
    if len(theirs) and len(ours):
        similarity[held] = index.method.default_codec.similarity(ours, theirs).max(axis=0)
    return np.asarray(np.median(similarity[places.reshape(keys.shape)], axis=1) >= SAME_ANATOMY)
