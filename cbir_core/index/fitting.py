"""Fitting each partition's codec to the images that it holds."""

import numpy as np

from cbir_core.arrays import Positions, spread
from cbir_core.index.index import Index, Partition
from cbir_core.index.table import DELETED, place_in_group

LEAST_SERIES = 50
"""With fewer, a mean would describe those few patients rather than the modality."""
SAMPLE = 4096
_CHEAP_BELOW = 50_000
_POOL = 200_000


def is_due(partition: Partition, *, at_rest: bool) -> bool:
    """Whether the partition's codec should be fitted again.

    Once it has doubled or halved; or grown by a tenth, while that is cheap and all is quiet.
    """
    size, fitted_on = len(partition.table), partition.fitted_on
    growth = 1.1 if at_rest and size < _CHEAP_BELOW else 2
    if size < LEAST_SERIES:
        return fitted_on > 0
    return not fitted_on / 2 <= size < fitted_on * growth


def fit(index: Index, partition: Partition) -> None:
    """Fits the codec and recodes the partition. One that is too small gets the shipped codec."""
    size = len(partition.table)
    keys, series = sample_by_series(partition)
    if series >= LEAST_SERIES:
        codec = index.method.fit(index.features(keys.tolist())[0])
        index.recode(partition.name, codec=codec, fitted_on=size)
    elif partition.fitted_on:
        index.recode(partition.name, codec=index.method.default_codec, fitted_on=0)


def sample_by_series(partition: Partition) -> tuple[Positions, int]:
    """The keys of a sample in which each series counts the same, and how many series there are."""
    columns = partition.table.columns
    rows = np.random.default_rng(0).permutation(spread(len(columns["key"]), _POOL))
    rows = rows[columns["study"][rows] != DELETED]
    places = place_in_group(columns["study"][rows] ^ columns["series"][rows])
    series = int(np.count_nonzero(places == 0))
    # Each gives as many images as the middle series has, so that long ones do not outweigh it.
    depth = np.count_nonzero(np.bincount(places) >= series / 2)
    chosen = np.argsort(places, kind="stable")[: min(np.count_nonzero(places < depth), SAMPLE)]
    return np.sort(columns["key"][rows[chosen]]).astype(np.int64), series
