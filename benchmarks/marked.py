"""The first page of a marked search among a million images, grown from real nodules' slices."""

import os
import time
from itertools import islice

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import grown
from benchmarks.common import report
from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
from cbir_core.features.marks import marked_pictures
from cbir_core.features.network import Compute
from cbir_core.index import fitting
from cbir_core.search import Example, Query, search
from tests.shared import DATA

IMAGES, FITTED_AT, CASES, TIMED = 1_000_000, 10_000, 20, 20


def grow(folder, sets):
    index, source = grown.open_index(folder), enumerate(grown.studies(sets=sets))
    for size in FITTED_AT, IMAGES:
        while len(index) < size:
            grown.add(index, list(islice(source, 100)))
        if size == FITTED_AT:
            fitting.fit(index, index.partitions["CT"])
    index.store.close()


def first_pages(index, items, encoder):
    """Milliseconds for each: to describe the mark from its file, and to search."""
    times = []
    for item in items:
        began = time.perf_counter()
        features, [mark] = encoder.describe_marks(
            [marked_pictures(item.frame(), item.lesion.region)]
        )
        described = time.perf_counter()
        with threadpool_limits(1):
            hits = search(index, Query([Example(features, ["CT"], mark)]), CASES + 1).hits
        assert len(hits) == CASES + 1
        times.append((described - began, time.perf_counter() - described))
    return 1000 * np.array(times)


def measure(folder, items, compute):
    faiss.omp_set_num_threads(1)
    used, index = grown.start_up(folder)[1], grown.open_index(folder)
    report(
        f"Anonymous bytes for each of {len(index):,} images",
        f"{used / len(index):.0f}",
        "300 at most",
    )
    times = first_pages(index, items, grown.METHOD.encoder(compute))
    report(
        "Describing the mark and searching, median ms",
        "{:.0f}, {:.0f}".format(*np.median(times, axis=0)),
    )
    report(
        f"Both, the slowest of {len(items)}, ms", f"{times.sum(axis=1).max():.0f}", "2,000 at most"
    )


def run(scratch):
    compute = Compute(threads=len(os.sched_getaffinity(0)))
    cache = FeatureCache(CACHE.expanduser(), compute)
    collections = [read_collection(DATA / name) for name in ("nodules", "brain-tumours")]
    grow(scratch, [cache.describe(grown.METHOD, each).features for each in collections])
    held_out = [item for item in collections[0].items[::10] if item.lesion.is_query]
    measure(scratch, held_out[:TIMED], compute)
