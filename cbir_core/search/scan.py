"""The nearest codes among the rows that pass a filter."""

import numpy as np

from cbir_core.arrays import Arrays, Positions
from cbir_core.codes.codec import Probe
from cbir_core.search.filters import RowFilter

_CHUNK = 1 << 17
"""Rows filtered at a time, so that the masks stay in the processor's cache."""
_SAMPLE = 2048
_GATHER_BELOW = 0.2
"""The share of rows under which copying the passing codes is cheaper than scanning all."""


def scan(columns: Arrays, probe: Probe, row_filter: RowFilter, count: int) -> list[Positions]:
    """For each query, the `count` nearest rows that pass, nearest first; fewer if that is all."""
    size = len(columns["key"])
    if not row_filter:
        return list(probe.nearest(columns, min(count, size)))
    share = row_filter.mask(columns, slice(None, None, max(size // _SAMPLE, 1))).mean()
    if share > _GATHER_BELOW:
        nearest = probe.nearest(columns, min(int(2 * count / share), size))
        passed = [rows[row_filter.mask(columns, rows)][:count] for rows in nearest]
        if all(len(rows) == count for rows in passed):
            return passed
    rows = passing(columns, row_filter)
    if len(rows) == 0:
        return [rows] * probe.queries
    gathered = {name: columns[name].take(rows, axis=0) for name in probe.columns}
    return list(rows[probe.nearest(gathered, min(count, len(rows)))])


def passing(columns: Arrays, row_filter: RowFilter) -> Positions:
    return np.concatenate(
        [
            start + np.flatnonzero(row_filter.mask(columns, slice(start, start + _CHUNK)))
            for start in range(0, len(columns["key"]) + 1, _CHUNK)
        ]
    )
