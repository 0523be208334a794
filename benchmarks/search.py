"""Whole searches for 20 cases in grown indexes of full records, against an exact FAISS scan.

No Orthanc holds these images, so what Orthanc's checks and HTTP add is measured on a small archive
in the same run, and added.
"""

import multiprocessing
import os
import threading
import time
from itertools import islice

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import grown
from benchmarks.common import report
from cbir_core.arrays import spread
from cbir_core.features.descriptor import unit
from cbir_core.features.network import Compute
from cbir_core.features.vgg16 import check_pictures
from cbir_core.index import fitting, number_of
from cbir_core.search import Example, Query, search
from tests.pacs import Pacs
from tests.scenes import MOTIFS, scene

SIZES = [10_000, 100_000, 1_000_000]
CASES, TIMED = 20, 100


def timed(index, examples):
    """The median and 95th percentile in milliseconds."""
    times = []
    for example in examples:
        began = time.perf_counter()
        assert len(search(index, Query([example]), CASES + 1).hits) == CASES + 1
        times.append(1000 * (time.perf_counter() - began))
    return np.percentile(times, [50, 95])


def singles(queries):
    return [Example(query[None], ["CT"]) for query in queries]


def exact_scan(index):
    """Every stored vector in FAISS, and the study of each."""
    partition = index.partitions["CT"]
    columns, chunks = partition.table.columns, range(0, len(partition.table), 4096)
    vectors = np.empty((len(partition.table), len(partition.codec.mean)), np.float32)
    for at in chunks:
        features, _ = index.features(columns["key"][at : at + 4096].tolist())
        vectors[at : at + 4096] = unit(partition.codec.centred(features))
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    return flat, columns["study"]


def recall(index, queries, flat, studies):
    vectors = unit(index.partitions["CT"].codec.centred(queries))
    nearest = flat.search(vectors, min(10 * max(grown.LENGTHS), flat.ntotal))[1]
    found = 0
    for example, rows in zip(singles(queries), nearest, strict=True):
        best = list(dict.fromkeys(studies[rows].tolist()))[:10]
        hits = search(index, Query([example]), CASES + 1).hits
        hits = sorted(hits[:CASES], key=lambda hit: -hit.score)[:10]
        found += len(set(best) & {number_of(hit.instance.split("/")[0]) for hit in hits})
    return found / (10 * len(queries))


def orthanc_overhead(scratch):
    with Pacs(scratch / "pacs") as pacs:
        stored = [pacs.store(scene(motif))["ID"] for motif in MOTIFS * 8]
        pacs.settled()
        times = []
        for instance in stored:
            began = time.perf_counter()
            assert len(pacs.get(f"/instances/{instance}/similar")["Results"]) == CASES
            times.append(1000 * (time.perf_counter() - began))
    return float(np.median(times))


def encode_for_ever(ready):
    os.nice(19)
    encoder = grown.METHOD.encoder(Compute(threads=len(os.sched_getaffinity(0))))
    while True:
        encoder.describe(check_pictures() * encoder.batch)
        ready.set()


def while_indexing(index, source, examples):
    """With the network running beside it as in the engine, and 50 images a second being added."""
    context, done = multiprocessing.get_context("spawn"), threading.Event()
    encoder = context.Process(target=encode_for_ever, args=[ready := context.Event()], daemon=True)

    def write():
        for key, (number, (facts, features)) in enumerate(source):
            grown.add(index, [(number, (facts, np.resize(features, (25, features.shape[1]))))])
            index.store.write(lambda transaction, key=key: index.remove(transaction, [key]))
            if done.wait(0.5):
                return

    encoder.start()
    ready.wait()
    (writer := threading.Thread(target=write)).start()
    try:
        return timed(index, examples)
    finally:
        done.set()
        writer.join()
        encoder.kill()


def on_real_images(folder, queries):
    folder.mkdir()
    index, facts = grown.open_index(folder), next(grown.studies())[0]
    features = np.vstack([np.delete(each, np.s_[::10], axis=0) for each in grown.real()])
    grown.add(index, [(number, (facts, row[None])) for number, row in enumerate(features)])
    fitting.fit(index, index.partitions["CT"])
    report(
        f"Recall of the top 10 among the {len(features):,} real images",
        f"{recall(index, queries, *exact_scan(index)):.3f}",
    )


@threadpool_limits.wrap(limits=1)
def run(scratch):
    faiss.omp_set_num_threads(1)
    queries, overhead = grown.held_out(), orthanc_overhead(scratch)
    examples = singles(queries[spread(len(queries), TIMED)])
    on_real_images(scratch / "real", queries)
    (folder := scratch / "grown").mkdir()
    source = enumerate(grown.studies())
    index = grown.open_index(folder)
    for size in SIZES:
        while len(index) < size:
            grown.add(index, list(islice(source, 10 if size < 1e5 else 100)))
        if size < 1e6:
            fitting.fit(index, index.partitions["CT"])
        index.store.close()
        used = grown.start_up(folder)[1] / 1e6
        index = grown.open_index(folder)
        timed(index, examples[:20])
        median, worst = timed(index, examples)
        report(
            f"{len(index):,} images, {used:.0f} MB: median and 95th percentile, ms",
            f"{median:.0f}, {worst:.0f}",
        )

    flat, studies = exact_scan(index)
    times = []
    for vector in unit(index.partitions["CT"].codec.centred(queries[:7])):
        began = time.perf_counter()
        flat.search(vector[None], 100)
        times.append(1000 * (time.perf_counter() - began))
    report("One exact float32 scan, ms", f"{np.median(times):.0f}")
    report("Orthanc's checks and HTTP for 20 cases, ms", f"{overhead:.0f}")
    report(
        "The search with those, as a share of the scan",
        f"{(median + overhead) / np.median(times):.2f}",
        "0.25 at most",
    )
    report(
        "Recall of the scan's top 10 studies",
        f"{recall(index, queries, flat, studies):.3f}",
        "at least 0.95",
    )
    del flat

    long = [f for _, f in islice(grown.studies(seed=1), 200) if len(f) >= 20]
    series = [Example(f[spread(len(f), 16)], ["CT"] * 16) for f in long[:15]]
    both = [
        np.vstack([a[spread(len(a), 8)], b[spread(len(b), 8)]])
        for a, b in zip(long[:15], long[15:], strict=False)
    ]
    report("A series as the query, ms", "{:.0f}, {:.0f}".format(*timed(index, series)))
    report(
        "A study of two series as the query, ms",
        "{:.0f}, {:.0f}".format(*timed(index, [Example(f, ["CT"] * 16) for f in both])),
    )
    quiet, busy = timed(index, examples)[1], while_indexing(index, source, examples)[1]
    report(
        f"95th percentile while indexing: {busy:.0f} ms against {quiet:.0f}",
        f"{busy / quiet:.2f}",
        "2 at most",
    )
