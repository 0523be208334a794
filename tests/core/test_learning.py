"""Made-up features in which looks vary much, and the disease shows only a little."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from cbir_core.index import fitting, number_of
from cbir_core.learning.balance import CaseLabels, balanced
from cbir_core.learning.model import LabelModel, label_number
from cbir_core.learning.training import learn
from cbir_core.learning.training_set import LabelledStudy, training_set_of
from cbir_core.search import Example, Filter, HitDecision, Level, Query, Ranking, search
from tests.core.toy import METHOD, add, facts, open_index, remove, studies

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


def trained(index, labels):
    labelled = [LabelledStudy(number_of(str(n)), f"p{n}", names) for n, names in enumerate(labels)]
    return learn(training_set_of(index, index.partitions["CT"], labelled))


def found(index, features, number):
    own = frozenset({number_of(str(number))})
    query = Query(
        [Example(features[number, None], ["CT"])], excluded_studies=own, ranking=Ranking.LEARNT
    )
    return [int(study) for study in studies(search(index, query, 10).hits)]


def test_labels_lift_unlabelled_cases_and_leave_other_anatomy_alone(ward):
    index, features, grades = ward

    def measure():
        knees = [grades[found(index, features, n)] == grades[n] for n in range(1000, 1030)]
        return np.mean(knees), [found(index, features, n) for n in range(KNEES, KNEES + 10)]

    before, others = measure()
    labels = [[f"grade {grades[n]}", "reviewed", f"rare {n}"] for n in range(LABELLED)]
    result = trained(index, labels)
    assert (result.studies, result.labels) == (LABELLED, 4)
    assert result.after.mean_average_precision > result.before.mean_average_precision + 0.2
    index.recode("CT", model=result.model)
    after, others_after = measure()
    index.recode("CT", model=None)
    assert after > before + 0.2
    assert others_after == others
    assert measure() == (before, others)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_take_no_effect(ward, seed):
    index, _, grades = ward
    shuffled = np.random.default_rng(seed).permutation(grades[:LABELLED])
    result = trained(index, [[str(grade)] for grade in shuffled])
    assert result.model is None and result.before is not None


def test_two_labels_are_enough_and_too_few_are_named(ward):
    index, _, grades = ward
    assert trained(index, [[str(grade < 2)] for grade in grades[:LABELLED]]).model
    assert "Too few" in trained(index, [[str(grade)] for grade in grades[:12]]).conclusion


def reported(index, labels):
    """As read from reports: with a label that nearly all have, and eight that come by chance."""
    random = np.random.default_rng(1)
    labelled = []
    for n, own in enumerate(labels):
        chance = [f"incidental {k}" for k in range(8) if random.random() < 0.3]
        names = [*own, *["knee"] * (n > 9), *chance]
        labelled.append(LabelledStudy(number_of(str(n)), f"p{n}", names, is_read=True))
    return learn(training_set_of(index, index.partitions["CT"], labelled))


def test_incidental_findings_and_silent_reports_drown_no_label(ward, graded):
    index, features, grades = ward
    result = reported(index, [[f"grade {grades[n]}"] * (n % 7 > 0) for n in range(LABELLED)])
    assert set(result.model.labels) == set(graded.model.labels)
    assert set(result.model.incidental) >= {label_number(f"incidental {k}") for k in range(8)}
    assert result.balanced.precision_at_10 > result.before.precision_at_10
    ours, given = (
        each.model.label_probabilities(METHOD.vectors(features[1000:1200])).max(axis=1).mean()
        for each in (result, graded)
    )
    assert ours > given - 0.05


def test_each_label_of_a_study_is_learnt_on_its_own(ward):
    index, features, grades = ward
    labels = [["low"] * int(grade < 2) + ["odd"] * (grade % 2) for grade in grades[:LABELLED]]
    model = LabelModel.of(reported(index, labels).model.arrays())
    columns = [model.labels.tolist().index(label_number(name)) for name in ("low", "odd")]
    rows = model.label_probabilities(METHOD.vectors(features[1000:1200]))
    means = [rows[grade::4, columns].mean(axis=0) > 0.55 for grade in range(4)]
    assert np.array_equal(means, [[1, 0], [1, 1], [0, 0], [0, 1]])
    assert (rows @ rows.T).max() <= 1.0001


def test_single_labels_all_count_alike_however_little_they_show(graded):
    assert set(graded.model.groups) == {0} and set(graded.model.strengths) == {1}


def test_recorded_labels_come_first_where_there_are_too_many(ward, monkeypatch):
    monkeypatch.setattr("cbir_core.learning.training_set.MOST_STUDIES", 12)
    labelled = [LabelledStudy(number_of(str(n)), f"p{n}", ["x"], n >= 10) for n in range(100)]
    drawn = training_set_of(ward[0], ward[0].partitions["CT"], labelled)
    assert set(drawn.patients[:10]) == {f"p{n}" for n in range(10)} and drawn.read == {10, 11}


@pytest.fixture(scope="module")
def graded(ward):
    index, _, grades = ward
    return trained(index, [[f"Grade {grade}"] for grade in grades[:LABELLED]])


def test_validation_tells_how_often_the_right_label_is_absent(graded):
    assert graded.balanced.right_label_absent <= graded.before.right_label_absent
    assert graded.before.right_label_absent > 0
    assert graded.balanced.precision_at_10 > graded.before.precision_at_10


@pytest.fixture
def learnt(ward, graded):
    index = ward[0]
    index.recode("CT", model=graded.model)
    yield ward
    index.recode("CT", model=None)


def number_in(hit):
    return int(hit.instance.split("/")[0])


@pytest.mark.parametrize(
    ("level", "examples"), [(Level.STUDY, [1001]), (Level.INSTANCE, [1002, 1003])]
)
def test_a_balanced_page_shows_every_label_that_looks_would(learnt, level, examples):
    index, features, grades = learnt

    def labels(hit):
        number = number_in(hit)
        return [f"grade {grades[number]}", *["rare"] * (number % 7 == 0)] if number % 3 else []

    def hit_filter(hit):
        return HitDecision.DROP_STUDY if number_in(hit) % 5 == 0 else HitDecision.TAKE

    def run(ranking, wanted=30):
        like = [Example(features[number, None], ["CT"]) for number in examples]
        query = Query(like, level=level, ranking=ranking)
        outcome = search(index, query, wanted, hit_filter=hit_filter, labels=labels)
        assert outcome.complete and outcome.ranking is ranking
        by_looks[ranking, wanted] = outcome.by_looks and list(islice(outcome.by_looks, 30))
        return outcome.hits

    by_looks = {}
    looks, merged = run(Ranking.LOOKS), run(Ranking.BALANCED)
    assert studies(merged) != studies(looks) and len(set(studies(merged))) == 30
    assert all(hit_filter(hit) is HitDecision.TAKE for hit in merged)
    assert merged == sorted(merged, key=lambda hit: -hit.score)
    assert run(Ranking.BALANCED, 13) == merged[:13]
    for end in range(1, 31):
        shown = {label for hit in merged[:end] for label in labels(hit)}
        assert shown >= {label for hit in looks[:end] for label in labels(hit)}
    assert len({grades[number_in(hit)] for hit in run(Ranking.LEARNT, 10)}) == 1
    assert by_looks[Ranking.BALANCED, 13] == by_looks[Ranking.LOOKS, 30] == looks
    assert by_looks[Ranking.LEARNT, 10] is None


def test_only_a_read_label_that_pictures_do_not_show_holds_no_place(learnt):
    index, features, grades = learnt
    numbers = np.array([label_number(f"scar {k}") for k in range(7)], np.uint64)
    index.recode("CT", model=replace(index.partitions["CT"].model, incidental=numbers))

    def page(other, read):
        def labels(hit):
            return [f"grade {grades[number_in(hit)]}", other.format(number_in(hit) % 7)]

        query = Query([Example(features[1001, None], ["CT"])])
        return studies(search(index, query, 20, labels=labels, are_read=lambda _: read).hits)

    assert page("scar {}", read=True) == page("scar", read=True)
    assert page("scar {}", read=False) == page("rare {}", read=True) != page("scar", read=True)


@pytest.mark.parametrize("seed", range(50))
def test_merging_keeps_every_case_and_hides_no_label(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 45)
    cases = [
        CaseLabels(n, set(random.integers(6, size=random.integers(3))), random.integers(6))
        for n in range(count)
    ]
    merged = list(balanced(range(count), random.permutation(count), cases.__getitem__))
    assert sorted(merged) == list(range(count)) and merged[0] == 0
    for end in range(1, count):
        shown = set().union(*(cases[n].recorded for n in merged[:end]))
        assert all(case.recorded <= shown for case in cases[:end])
        expected = shown | {cases[n].likely for n in merged[:end] if not cases[n].recorded}
        assert all(case.recorded or case.likely in expected for case in cases[:end])


@pytest.mark.parametrize("ranking", [Ranking.BALANCED, Ranking.LEARNT])
def test_a_model_counts_for_no_query_unlike_its_own(learnt, ranking):
    index, features, _ = learnt
    knee, other = features[1001, None], features[KNEES, None]
    keys = add(index, "9999", features[1001, None], facts("MR"))
    only_ct = Filter(modality=("CT",))
    strangers = [
        Query([Example(other, ["CT"])]),
        Query([Example(other, [None])], only_ct),
        Query([Example(knee, [None])]),
        Query([Example(knee, [None], origins=["MR"])], only_ct),
        Query([Example(knee, ["CT"]), Example(other, ["CT"])]),
        Query([Example(other, ["CT"])], unlike=[Example(knee, ["CT"])]),
    ]
    outcomes = [search(index, replace(query, ranking=ranking), 20) for query in strangers]
    own = search(index, Query([Example(knee, [None])], only_ct, ranking=ranking), 20)
    index.recode("CT", model=None)
    unlearnt = [search(index, query, 20) for query in strangers]
    remove(index, keys)
    assert outcomes == unlearnt and own.ranking is ranking
    assert {outcome.ranking for outcome in outcomes} == {Ranking.LOOKS}
