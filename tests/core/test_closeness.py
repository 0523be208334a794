"""Close is judged by how near the images around the query are to their own neighbours."""

import numpy as np
import pytest

from cbir_core.index import number_of
from cbir_core.search import Example, Hit
from cbir_core.search.closeness import Closeness, Landmark
from tests.core import toy


@pytest.fixture
def index(tmp_path):
    index = toy.open_index(tmp_path)
    yield index
    index.store.close()


@pytest.fixture
def alike(monkeypatch):
    """Makes pictures of a kind, any two of which have about the given similarity."""
    random, size = np.random.default_rng(0), toy.METHOD.feature_bytes
    codec = toy.METHOD.default_codec
    monkeypatch.setattr(type(codec), "centred", lambda _, rows: rows[:, :size] - np.float32(128))
    kind = random.normal(0, 1, size)

    def alike(similarity, count=1):
        values = similarity**0.5 * kind + (1 - similarity) ** 0.5 * random.normal(
            0, 1, (count, size)
        )
        return (128 + 25 * values).clip(0, 255).astype(np.uint8)

    return alike


def landmarks(index, name, rows, modality="CT"):
    keys = [
        toy.add(index, f"{name}{n}", row[None], toy.facts(modality))[0]
        for n, row in enumerate(rows)
    ]
    return [Landmark(key, modality, {number_of(f"{name}{n}")}) for n, key in enumerate(keys)]


def test_one_similarity_is_far_among_uniform_images_and_close_among_varied_ones(index, alike):
    uniform = landmarks(index, "u", alike(0.95, 5))
    varied = landmarks(index, "v", alike(0.45, 5), "MG")
    # Each query is about 0.55 like its hit.
    for query, hit, is_close in (alike(0.32), uniform[0], False), (alike(0.67), varied[0], True):
        closeness = Closeness(index, [Example(query, [None])], uniform + varied)
        assert closeness.is_close(hit.key, hit.partition) is is_close


def test_neither_a_patients_own_studies_nor_copies_are_neighbours(index, alike):
    [first, *_] = landmarks(index, "v", rows := alike(0.45, 5))
    nearly = (0.8 * rows[:1] + 0.2 * alike(0)).astype(np.uint8)
    toy.add(index, "copy", np.vstack([rows[:1], nearly]))
    toy.add(index, "prior", nearly)
    like = [Example(alike(0.67), ["CT"])]
    assert not Closeness(index, like, [first]).is_close(first.key, "CT")
    with_prior = Landmark(first.key, "CT", {*first.own_studies, number_of("prior")})
    assert Closeness(index, like, [with_prior]).is_close(first.key, "CT")


@pytest.mark.parametrize("stranger", [False, True])
def test_one_threshold_passes_as_many_hits_as_have_close_images(index, alike, stranger):
    marks = landmarks(index, "u", np.vstack([alike(0.9, 6), alike(0.1, 3)]))
    closeness = Closeness(index, [Example(alike(0.05 if stranger else 0.9), ["CT"])], marks[:5])
    # On the scale that is shown, a far image has a higher number than some close ones.
    shown = [0.6, 0.55, 0.5, 0.45, 0.3, 0.25, 0.4, 0.1, 0.0]
    hits = [Hit(s, s, m.key, "", 0, b"", None, 0) for s, m in zip(shown, marks, strict=True)]
    least = closeness.threshold([(hit, hit.key, "CT") for hit in hits])
    assert sum(s >= least for s in shown) == (0 if stranger else 6)
    assert closeness.threshold([]) is None


def test_an_archive_of_one_image_is_judged_too(index, alike):
    [only] = landmarks(index, "o", alike(0.8))
    for similarity, is_close in (0.8, True), (0.02, False):
        closeness = Closeness(index, [Example(alike(similarity), ["CT"])], [only])
        assert closeness.is_close(only.key, "CT") is is_close
    toy.remove(index, [only.key])
    assert Closeness(index, [Example(alike(0.8), ["CT"])], [only]).is_close(only.key, "CT") is None
