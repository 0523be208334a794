"""Nearest binary codes, by FAISS."""

import faiss
import numpy as np

from cbir_core.arrays import Codes, Floats, Positions
from cbir_core.codes.codec import Probe


def hamming_probe(column: str, queries: Codes) -> Probe:
    return Probe(
        (column,), len(queries), lambda table, count: nearest(queries, table[column], count)
    )


def nearest(queries: Codes, codes: Codes, count: int) -> Positions:
    """Scan `codes` in place: with no FAISS index object there is no copy and nothing to lock."""
    # By counting: a heap of tens of thousands would take half as long again as the scan.
    positions: Positions = faiss.knn_hamming(np.ascontiguousarray(queries), codes, count, "mc")[1]
    return positions


def distances(queries: Codes, codes: Codes) -> Floats:
    """(queries, codes), for sets small enough to compare in full."""
    ours, theirs = (np.unpackbits(c, axis=1).astype(np.float32) for c in (queries, codes))
    differing: Floats = ours @ (1 - theirs).T + (1 - ours) @ theirs.T
    return differing
