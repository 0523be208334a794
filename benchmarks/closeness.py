"""How often "Nothing is close" is said wrongly, and how often it is wrongly left unsaid.

An archive is a random sample of some kinds of image. It is asked with images of those kinds, where
it has another patient's, and with images of other kinds.
"""

import os
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.common import report
from cbir_core.evaluation.collection import Item, read_collection
from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
from cbir_core.evaluation.indexed import index_collection
from cbir_core.features.network import Compute
from cbir_core.index import number_of
from cbir_core.methods import Vgg16Fft
from cbir_core.search import Example, Query, search
from cbir_core.search.closeness import LANDMARKS, Closeness, Landmark
from tests.shared import DATA

QUERIES, FIRST = 60, 10
SETS = "brain-tumours", "nodules", "knees", "histology", "radiographs", "teaching"
KINDS = {"skull": "head", "face": "head", "lung": "trunk", "heart": "trunk"}
KINDS |= {"gastrointestinal": "trunk", "genitourinary": "trunk"}
MIXED = "histology hand head knees", "nodules hip trunk"
TRIALS = [
    # What the archive holds, the strangers that it is asked with, its size, and the kind of query.
    ("knees", "hand hip shoulder", 400, "image"),
    ("hand leg", "hip shoulder", 400, "image"),
    ("histology", "head hand", 400, "image"),
    ("nodules", "brain-tumours head", 400, "image"),
    ("brain-tumours", "nodules spine knees", 400, "image"),
    ("trunk", "head", 250, "image"),
    ("trunk spine musculoskeletal", "head", 400, "image"),
    (*MIXED, 400, "image"),
    (*MIXED, 40, "image"),
    (*MIXED, 8, "image"),
    ("brain-tumours", "nodules", 400, "series"),
    ("nodules", "brain-tumours", 400, "mark"),
    ("brain-tumours", "nodules", 400, "mark"),
]


@dataclass(frozen=True)
class Image:
    item: Item
    kind: str
    features: np.ndarray
    mark: np.ndarray | None


def read_images():
    method = Vgg16Fft()
    cache = FeatureCache(CACHE.expanduser(), Compute(threads=len(os.sched_getaffinity(0))))
    for name in SETS:
        collection = read_collection(DATA / name)
        features = cache.describe(method, collection).features
        marks = cache.describe_marks(method, collection)
        for place, item in enumerate(collection.items):
            yield image_of(name, item, features[place], marks.get(place))


def image_of(name, item, features, mark):
    """All share one partition, as pictures without a modality do."""
    kind = item.label.split("-")[0] if name in ("radiographs", "teaching") else name
    item = replace(item, patient=name + item.patient, facts=replace(item.facts, modality="OT"))
    return Image(item, KINDS.get(kind, kind), features, mark)


def close_hits(indexed, asked, marked):
    """For each of the first hits of these images, as one example, whether it is close."""

    def studies_of(patient):
        return {number_of(str(n)) for n, i in enumerate(indexed.items) if i.patient == patient}

    size = None if marked else indexed.index.method.feature_bytes
    rows = np.stack([image.features[:size] for image in asked])
    like = [Example(rows, ["OT"] * len(rows), asked[0].mark if marked else None)]
    own = studies_of(asked[0].item.patient)
    hits = search(indexed.index, Query(like, excluded_studies=frozenset(own)), 30).hits
    nearest = {}
    for hit in hits:
        nearest.setdefault(indexed.items[int(hit.instance)].patient, hit)
    landmarks = [Landmark(hit.key, "OT", own | studies_of(p)) for p, hit in nearest.items()]
    closeness = Closeness(indexed.index, like, landmarks[:LANDMARKS])
    return [
        closeness.is_close(hit.key, "OT") and (not marked or hit.region is not None)
        for hit in hits[:FIRST]
    ]


def trial(images, held, strangers, size, query):
    """Whether each query has a close hit: of those of the archive's kinds, and of the strangers."""
    random = np.random.default_rng(1)

    def sample(kinds, count):
        pool = [image for image in images if image.kind in kinds.split()]
        return [pool[n] for n in random.permutation(len(pool))[:count]]

    def has_close(indexed, image):
        same = [each for each in images if each.item.patient == image.item.patient]
        return any(
            close_hits(indexed, same[:16] if query == "series" else [image], query == "mark")
        )

    known, strange = [], []
    archives = 1 if size > 100 else 6
    for _ in range(archives):
        archive = sample(held, size)
        features = np.stack([each.features for each in archive])
        with index_collection(Vgg16Fft(), [each.item for each in archive], features) as indexed:
            for image in sample(held, QUERIES // archives):
                if any(
                    o.kind == image.kind and o.item.patient != image.item.patient for o in archive
                ):
                    known.append(has_close(indexed, image))
            strange += [has_close(indexed, each) for each in sample(strangers, QUERIES // archives)]
    return known, strange


def measure(images):
    report("Archive; strangers; query", "Said wrongly, left unsaid")
    for held, strangers, size, query in TRIALS:
        known, strange = trial(images, held, strangers, size, query)
        errors = f"{known.count(False)} of {len(known)}, {sum(strange)} of {len(strange)}"
        report(f"{size} {held}; {strangers}; {query}", errors)


def run(scratch):
    measure(list(read_images()))
