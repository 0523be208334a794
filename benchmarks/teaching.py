"""What learning gains on brain tumours from model-written reports, against their true labels.

Each fold of patients searches the others, which are described and learnt from.
"""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.common import report
from cbir_core.arrays import spread
from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
from cbir_core.evaluation.indexed import every_score, index_collection
from cbir_core.features.network import Compute
from cbir_core.index import number_of
from cbir_core.learning.training import learn
from cbir_core.learning.training_set import LabelledStudy, training_set_of
from cbir_core.methods import Vgg16Fft
from cbir_core.search import Ranking, search
from cbir_core.text.reading import Lexicon, read
from tests.shared import DATA
from tests.written_reports import NAMES, written_report

QUERIES = 200
"""Of each fold, for the first ten hits."""


def scores(indexed, labels, *, are_read):
    """Means over the folds. With no `labels`, those of looks alone."""
    index, items, found = indexed.index, indexed.items, defaultdict(list)
    truth, folds = (np.array([getattr(item, name) for item in items]) for name in ("label", "fold"))
    [name] = index.partitions
    for fold in np.unique(folds):
        known, asking = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        labelled = [
            LabelledStudy(number_of(str(n)), items[n].patient, labels[n], are_read)
            for n in known.tolist()
            if labels[n]
        ]
        training_set = training_set_of(index, index.partitions[name], labelled)
        index.recode(name, model=learn(training_set).model if training_set else None)
        table = every_score(index, indexed.features, indexed.partitions, asking)[:, known]
        right = truth[known][np.argsort(-table, axis=1)] == truth[asking, None]
        precision = right.cumsum(axis=1) / np.arange(1, len(known) + 1)
        found["Mean average precision, Learnt"] += list((precision * right).sum(1) / right.sum(1))
        found["Precision at 10, Learnt"] += list(precision[:, 9])
        among = indexed.only(folds != fold)
        for place in asking[spread(len(asking), QUERIES)].tolist():
            hits = search(
                index,
                replace(indexed.query(place), filter=among, ranking=Ranking.BALANCED),
                10,
                labels=lambda hit: labels[int(hit.instance)],
                are_read=lambda _: are_read,
            ).hits
            same = truth[[int(hit.instance) for hit in hits]] == truth[place]
            found["Precision at 10, Balanced"].append(same.mean())
            found["Right label absent, Balanced"].append(not same.any())
    return {score: np.mean(values) for score, values in found.items()}


def read_labels(items):
    lexicon = Lexicon.shipped()
    tumours = [next(name for name in NAMES if name in item.label.lower()) for item in items]
    return [
        read(written_report(tumour, item.patient, seed), lexicon).findings
        for seed, (tumour, item) in enumerate(zip(tumours, items, strict=True))
    ]


def run(scratch):
    collection, method = read_collection(DATA / "brain-tumours"), Vgg16Fft()
    cache = FeatureCache(CACHE.expanduser(), Compute(threads=len(os.sched_getaffinity(0))))
    items = collection.items
    with index_collection(method, items, cache.describe(method, collection).features) as indexed:
        looks = scores(indexed, [[] for _ in items], are_read=False)
        given = scores(indexed, [[item.label] for item in items], are_read=False)
        taught = scores(indexed, read_labels(items), are_read=True)
    report("By looks, from labels, from reports", "")
    for name, plain in looks.items():
        report(f"  {name}", f"{plain:.3f}, {given[name]:.3f}, {taught[name]:.3f}")
        if "absent" not in name:
            share = (taught[name] - plain) / (given[name] - plain)
            report("    Share of the gain", f"{share:.0%}", "at least 90%")
