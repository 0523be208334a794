"""Marked searches for real nodules and brain tumours, through a real Orthanc.

Mean average precision needs every rank, so `evaluate`'s code supplies it.
"""

import os
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.common import report
from cbir_core.arrays import spread
from cbir_core.evaluation import marked
from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
from cbir_core.evaluation.indexed import index_collection
from cbir_core.features.network import Compute
from cbir_core.methods import Vgg16Fft
from tests.lesions import LesionArchive, shares
from tests.pacs import Pacs
from tests.shared import DATA

DRAWS = 5


def sample(instances, most):
    return [instances[place] for place in spread(len(instances), most or len(instances))]


def nodules(pacs, most):
    archive = LesionArchive(pacs, DATA / "nodules", read_collection(DATA / "nodules").items)
    pacs.store_all(path.read_bytes() for path in sorted(DATA.glob("dicom/series/*ct*/*.dcm")))
    images = pacs.settled(3600)["Indexed"]
    queries = sample([i for i, item in archive.items.items() if item.lesion.is_query], most)
    on_nodule = shares(archive.pages(queries))[1]
    report(
        f"{len(queries)} nodules among {images} slices: on the nodule",
        f"{on_nodule:.3f}",
        "at least 0.45",
    )
    pages = []
    for draw in range(min(DRAWS, len(queries))):
        others = sorted(set(archive.items) - archive.of_patients(asking := queries[draw::DRAWS]))
        archive.save_only(
            saved := np.random.default_rng(draw).permutation(others)[: marked.FEW].tolist()
        )
        pages += archive.pages(asking, left_out=archive.of_patients(saved))
    report(
        f"With {marked.FEW} saved, in unmarked slices", f"{shares(pages)[1]:.3f}", "at least 0.70"
    )


def brain_tumours(pacs, collection, most):
    archive = LesionArchive(pacs, DATA / "brain-tumours", collection.items)
    pacs.settled(3600)
    queries, pages = sample(list(archive.items), most), defaultdict(list)
    rounds = []
    for fold in sorted({archive.items[instance].fold for instance in queries}):
        own = {instance for instance, item in archive.items.items() if item.fold == fold}
        rounds.append(([instance for instance in queries if instance in own], own))
    for asking, own in rounds:
        pages[marked.NO_MARK] += archive.pages(asking, marked=False, left_out=own)
        pages[marked.NONE_SAVED] += archive.pages(asking, left_out=own)
    for asking, own in rounds:
        archive.save_only(set(archive.items) - own, labelled=True)
        pages[marked.ALL_SAVED] += archive.pages(asking, left_out=own, Ranking="Looks")
        pacs.http.post("/cbir/admin/learn", json={}, timeout=3600).raise_for_status()
        pages[marked.LEARNT] += archive.pages(asking, left_out=own, Ranking="Learnt")
    report(
        f"{len(queries)} tumours among {len(archive.items)} slices: precision, on the lesion", ""
    )
    targets = {marked.NONE_SAVED: "at least 0.82, 0.50", marked.ALL_SAVED: "at least 0.87"}
    for name, found in pages.items():
        report(f"  {name}", "{:.3f}, {:.3f}".format(*shares(found)), targets.get(name, ""))


def without_last_letter(items):
    """Takes IDs that differ only by a last letter for one patient, in the fold of their first."""
    folds, merged = {}, []
    for item in items:
        patient = re.sub(r"[A-Za-z]$", "", item.patient)
        merged.append(replace(item, patient=patient, fold=folds.setdefault(patient, item.fold)))
    return merged


def all_ranks(collection, most):
    method = Vgg16Fft()
    cache = FeatureCache(CACHE.expanduser(), Compute(threads=len(os.sched_getaffinity(0))))
    features, marks = (
        cache.describe(method, collection).features,
        cache.describe_marks(method, collection),
    )
    merged = replace(collection, items=without_last_letter(collection.items))
    for split, each, target in (
        ("given folds", collection, "over 0.947"),
        ("no last letter", merged, ""),
    ):
        with index_collection(method, each.items, features) as indexed:
            results = marked.measure_marked(indexed, each.truth(), marks, most or len(marks))
        average = results.searches[marked.LEARNT].mean_average_precision
        report(f"Mean average precision, Learnt, {split}", f"{average.mean:.3f}", target)


def run(scratch, most=None, every=1):
    with Pacs(scratch / "nodules") as pacs:
        nodules(pacs, most)
    whole = read_collection(DATA / "brain-tumours")
    collection = replace(whole, items=whole.items[::every])
    with Pacs(scratch / "brain") as pacs:
        brain_tumours(pacs, collection, most)
    all_ranks(collection, most)
