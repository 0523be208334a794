"""Made-up features in which looks vary much, and the disease shows only a little."""

import numpy as np
import pytest

from cbir_core.index import fitting, number_of
from cbir_core.learning.lessons import Labelled, lesson_of
from cbir_core.learning.training import learn
from cbir_core.search import Example, Query, search
from tests.core.toy import METHOD, add, open_index, studies

LABELLED, KNEES, OTHERS = 240, 3000, 200


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """More knees than a shortlist holds, each of one of four grades, and some other anatomy."""
    random, size = np.random.default_rng(0), METHOD.feature_bytes
    grades = np.arange(KNEES) % 4
    looks, signs = random.normal(0, 12, (6, size)), random.normal(0, 2.5, (4, size))
    knees = random.normal(128, 30, size) + random.normal(size=(KNEES, 6)) @ looks + signs[grades]
    others = random.normal(128, 30, (2, size))[np.arange(OTHERS) % 2]
    features = np.vstack([knees, others]) + random.normal(0, 6, (KNEES + OTHERS, size))
    features = features.clip(0, 255).astype(np.uint8)
    index = open_index(tmp_path_factory.mktemp("ward"))
    for number, row in enumerate(features):
        # One long series, which must count as no more than one study.
        add(index, str(number), np.repeat(row[None], 300 if number == 0 else 1, axis=0))
    fitting.fit(index, index.partitions["CT"])
    return index, features, grades


def taught(index, labels):
    labelled = [Labelled(number_of(str(n)), f"p{n}", names) for n, names in enumerate(labels)]
    return learn(lesson_of(index, index.partitions["CT"], labelled))


def found(index, features, number):
    own = frozenset({number_of(str(number))})
    query = Query([Example(features[number, None], ["CT"])], excluded_studies=own)
    return [int(study) for study in studies(search(index, query, 10).hits)]


def test_labels_lift_unlabelled_cases_and_leave_other_anatomy_alone(ward):
    index, features, grades = ward

    def measure():
        knees = [grades[found(index, features, n)] == grades[n] for n in range(1000, 1030)]
        return np.mean(knees), [found(index, features, n) for n in range(KNEES, KNEES + 10)]

    before, others = measure()
    labels = [[f"grade {grades[n]}", "reviewed", f"rare {n}"] for n in range(LABELLED)]
    finding = taught(index, labels)
    assert (finding.studies, finding.labels) == (LABELLED, 4)
    assert finding.after.mean_average_precision > finding.before.mean_average_precision + 0.2
    index.recode("CT", model=finding.model)
    after, others_after = measure()
    index.recode("CT", model=None)
    assert after > before + 0.2
    assert others_after == others
    assert measure() == (before, others)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_take_no_effect(ward, seed):
    index, _, grades = ward
    shuffled = np.random.default_rng(seed).permutation(grades[:LABELLED])
    finding = taught(index, [[str(grade)] for grade in shuffled])
    assert finding.model is None and finding.before is not None


def test_two_labels_are_enough_and_too_few_are_named(ward):
    index, _, grades = ward
    assert taught(index, [[str(grade < 2)] for grade in grades[:LABELLED]]).model
    assert "Too few" in taught(index, [[str(grade)] for grade in grades[:12]]).verdict
