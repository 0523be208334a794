"""The shortlist over 10 million grown codes, on one thread, against a bare FAISS flat scan."""

import statistics
import time
from functools import partial
from itertools import islice

import faiss
import numpy as np
import scipy.fft

from benchmarks import grown
from benchmarks.common import report
from cbir_core.features import spots
from cbir_core.search import Filter, Level
from cbir_core.search.filters import RowFilter
from cbir_core.search.rounds import SHORTLIST
from cbir_core.search.shortlist import PartitionScanner, Visited

CODES, PATTERNS, QUERIES = 10_000_000, 3000, 15
FILTERS = {
    "no filter": (Filter(), "1.3 at most"),
    "a body part, 1%": (Filter(body_part=("PART7",)), "under 1"),
    "a range of ages, 5%": (Filter(ages=(40, 44)), "3 at most"),
    "a range of dates, 15%": (Filter(dates=(20100101, 20121231)), "3 at most"),
    "a range of ages, 25%": (Filter(ages=(40, 64)), "3 at most"),
    "a sex, 50%": (Filter(sex=("F",)), "3 at most"),
    "all five, 9%": (
        Filter(("CT",), ("PART*",), ("F",), (20100101, 20191231), (30, 64)),
        "3 at most",
    ),
}


def grow(folder):
    """Writes codes without features. Each study is a grown one, moved by two others."""
    index, random = grown.open_index(folder), np.random.default_rng(0)
    patterns = list(islice(grown.studies(), PATTERNS))
    grown.add(index, [(n, (facts, features[:1])) for n, (facts, features) in enumerate(patterns)])
    index.recode("CT", codec=grown.METHOD.fit(np.vstack([f[:1] for _, f in patterns])))
    partition = index.partitions["CT"]
    codec, columns = partition.codec, partition.table.columns

    def spectrum(features):
        low = scipy.fft.rfft(codec.centred(features)[:, codec.selection])[
            :, 1 : codec.bits // 2 + 1
        ]
        return np.hstack([low.real, low.imag])

    spectra = [spectrum(features) for _, features in patterns]
    count = PATTERNS
    while count < CODES:
        chosen = random.integers(PATTERNS, size=(2000, 4))
        codes = [
            np.packbits(spectra[a] + 0.3 * (spectra[b][0] - spectra[c][0]) > 0, 1)
            for a, b, c, _ in chosen
        ]
        lengths = list(map(len, codes))
        rows = np.zeros(sum(lengths), partition.table.row_type)
        for name in "date", "age", "modality", "body_part", "sex":
            rows[name] = np.repeat(columns[name][chosen[:, 3]], lengths)
        rows["study"] = np.repeat(random.integers(1, 2**63, len(codes)), lengths)
        rows["key"], rows["code"] = count + np.arange(len(rows)), np.vstack(codes)
        rows = rows[: CODES - count]
        index.store.write(partial(partition.blocks.append, rows=rows))
        count += len(rows)
    index.store.close()


def milliseconds(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def run(scratch):
    faiss.omp_set_num_threads(1)
    grow(scratch)
    seconds, used = grown.start_up(scratch)
    report("Start-up, seconds", f"{seconds:.1f}")
    index, each = grown.open_index(scratch), used / CODES
    report(
        "Anonymous bytes for each image, without outlines of spots",
        f"{each - spots.OUTLINE_BYTES:.0f}",
        "80 at most",
    )
    report("The same with them", f"{each:.0f}", "300 at most, with 32 for a learnt model")

    partition = index.partitions["CT"]
    columns, queries = partition.table.columns, grown.held_out()[::20][:QUERIES, None]
    bare = faiss.IndexBinaryFlat(partition.codec.bits)
    bare.add(columns["code"])
    for name, (wanted, target) in FILTERS.items():
        matcher, times = RowFilter(wanted, index.vocabulary), []
        for query in queries:
            source = PartitionScanner(
                0, columns, partition.codec.probes(query), matcher, Level.STUDY
            )
            flat = milliseconds(partial(bare.search, partition.codec.code(query), 100))
            times.append((flat, milliseconds(partial(source.shortlist, SHORTLIST, Visited()))))
        flat, ours = map(statistics.median, zip(*times, strict=True))
        report(f"With {name}: {ours:.0f} ms against {flat:.0f}", f"{ours / flat:.2f}", target)
