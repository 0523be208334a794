"""A real index over made-up features, so that search can be checked against brute force."""

import hashlib

import numpy as np

from cbir_core.features import spots
from cbir_core.index import TABLES, EncodedInstance, Index, Store
from cbir_core.methods import Vgg16Fft
from cbir_core.pixels import Facts

METHOD = Vgg16Fft()


def open_index(folder):
    return Index(Store(folder, TABLES), METHOD)


def facts(modality="CT", body_part="", sex="", study_date=None, age=None):
    return Facts(modality, body_part, sex, study_date, age, "")


def random_features(random, count, around=None, spread=12):
    if around is None:
        return random.integers(0, 256, (count, METHOD.feature_bytes), np.uint8)
    noisy = around + random.normal(0, spread, (count, METHOD.feature_bytes))
    return noisy.clip(0, 255).astype(np.uint8)


def with_spots(features):
    """Rows as the encoder gives them. Those that lack spots get plain ones."""
    missing = METHOD.feature_bytes + spots.BYTES - features.shape[1]
    return np.pad(features, ((0, 0), (0, missing)), constant_values=1)


def add(index, study, features, about=None, series="s"):
    """One instance for each row, named `study/series/row`. Returns their keys."""
    instances = [
        (
            f"{study}/{series}/{place}",
            f"{study}/{series}",
            study,
            EncodedInstance(
                about or facts(), [0], [hashlib.md5(row).digest()], with_spots(row[None])
            ),
        )
        for place, row in enumerate(features)
    ]
    return [keys[0] for keys in index.store.write(lambda change: index.add(change, instances))]


def remove(index, keys):
    index.store.write(lambda change: index.remove(change, keys))


def studies(hits):
    return [hit.instance.split("/")[0] for hit in hits]
