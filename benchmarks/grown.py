"""Large indexes, grown from the features of real images.

A made-up study starts at one real image, moved by the difference between two others of the same
set, so that it varies as real images do. Its slices then drift along two more such differences.
Every tenth real image seeds nothing, and serves as a query.
"""

import datetime
import hashlib
import multiprocessing
import os
import time
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import anonymous_bytes
from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
from cbir_core.features import descriptor
from cbir_core.features.network import Compute
from cbir_core.index import TABLES, EncodedInstance, Index, Store
from cbir_core.methods import Vgg16Fft
from cbir_core.pixels import Facts
from tests.shared import DATA

METHOD = Vgg16Fft()
SETS = ["radiographs", "teaching", "histology", "knees"]
LENGTHS = [1, 2, 4, 20, 40, 120, 300]
"""Slices in a study, each as likely as the others."""
BODY_PARTS = [f"PART{number}" for number in range(100)]


@cache
def real():
    """The features of each set."""
    feature_cache = FeatureCache(CACHE.expanduser(), Compute(threads=len(os.sched_getaffinity(0))))
    return [feature_cache.describe(METHOD, read_collection(DATA / name)).features for name in SETS]


def held_out():
    return np.vstack([features[::10] for features in real()])


def studies(seed=0, sets=None):
    """(facts, features) without end. All slices of a study have the spots of its real image."""
    random = np.random.default_rng(seed)
    pools = [np.delete(features, np.s_[::10], axis=0) for features in sets or real()]
    while True:
        pool = pools[random.integers(len(pools))]
        chosen = pool[random.choice(len(pool), 7, replace=False)]
        start, *others = chosen[:, : descriptor.BYTES].astype(np.float32)
        count = random.choice(LENGTHS)
        along = np.linspace(-1, 1, count, dtype=np.float32)[:, None] * (count > 1)
        values = start + 0.3 * (others[0] - others[1])
        values = (
            values
            + 0.3 * along * (others[2] - others[3])
            + 0.2 * along**2 * (others[4] - others[5])
        )
        values *= 1 + 0.1 * (random.random(values.shape, np.float32) - 0.5)
        features = np.repeat(chosen[:1], count, axis=0)
        features[:, : descriptor.BYTES] = values.clip(0, 255)
        date = datetime.date(2005, 1, 1) + datetime.timedelta(int(random.integers(7300)))
        sex, part = "MF"[random.integers(2)], BODY_PARTS[random.integers(100)]
        yield Facts("CT", part, sex, date, int(random.integers(100)), ""), features


def open_index(folder: Path):
    return Index(Store(folder, TABLES), METHOD)


def start_up(folder):
    """The seconds and the anonymous bytes that opening takes, in a process that has freed none."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_open_and_measure, [folder])


def _open_and_measure(folder):
    before, began = anonymous_bytes(), time.perf_counter()
    index = open_index(folder)
    return time.perf_counter() - began, anonymous_bytes() - before if len(index) else 0


def add(index, numbered, places=None):
    """Adds (number, (facts, features)) as studies of one series, all in one partition.

    `places` tells which slices they are, where a series is added in parts.
    """
    instances = []
    for number, (facts, features) in numbered:
        for place in range(len(features)):
            name = f"{number}/{place if places is None else places[place]}".ljust(44)
            digest = hashlib.md5(name.encode()).digest()
            described = EncodedInstance(facts, [0], [digest], features[place : place + 1])
            instances.append((name, str(number), str(number), described))
    index.store.write(lambda transaction: index.add(transaction, instances))
