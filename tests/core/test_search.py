import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_core.index import number_of
from cbir_core.search import Example, Filter, HitDecision, Level, Query, search
from tests.core.toy import METHOD, add, facts, open_index, random_features, remove, studies

STUDIES = 300


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Several shortlists' worth of images, with (study, facts, features) for each study."""
    random = np.random.default_rng(1)
    index = open_index(tmp_path_factory.mktemp("crowd"))
    kinds = random_features(random, 5)
    held = []
    for number in range(STUDIES):
        about = facts(
            modality=["CR", "DX"][number % 2],
            body_part=["CHEST", "HAND", ""][number % 3],
            sex=["M", "F", "", "F"][number % 4],
            study_date=datetime.date(2000 + number % 20, 6, 1) if number % 7 else None,
            age=number % 90 if number % 11 else None,
        )
        centre = random_features(random, 1, kinds[number % 5], spread=random.uniform(10, 80))
        features = random_features(random, 20, centre[0])
        add(index, f"study{number}", features, about)
        held.append((f"study{number}", about, features))
    return index, kinds, held


@pytest.fixture
def index(tmp_path):
    return open_index(tmp_path)


def like(features, partition=None):
    features = np.atleast_2d(features)
    return [Example(features, [partition] * len(features))]


def test_the_best_cases_are_those_of_an_exhaustive_search(crowd):
    index, kinds, held = crowd
    for kind in kinds:
        best = {s: METHOD.default_codec.similarity(kind[None], f).max() for s, _, f in held}
        hits = search(index, Query(like(kind)), 10).hits
        assert studies(hits) == sorted(best, key=best.get, reverse=True)[:10]
        assert [hit.score for hit in hits] == pytest.approx(
            [best[s] for s in studies(hits)], abs=1e-5
        )


def span(low, high):
    return st.none() | st.tuples(st.integers(low, high), st.integers(low, high)).map(sorted).map(
        tuple
    )


@settings(max_examples=25)
@given(
    st.builds(
        Filter,
        modality=st.sampled_from([None, ("CR",), ("cr", "DX"), ("MR",)]),
        body_part=st.sampled_from([None, ("CH*",), ("?AND",), ("*",)]),
        sex=st.sampled_from([None, ("F",)]),
        dates=span(20000101, 20200101),
        ages=span(0, 300),
    )
)
def test_a_filter_finds_exactly_the_cases_that_meet_it(crowd, wanted):
    index, kinds, held = crowd
    spelled = {"CH*": {"CHEST"}, "?AND": {"HAND"}, "*": {"CHEST", "HAND"}}

    def meets(about):
        date = about.study_date and int(about.study_date.strftime("%Y%m%d"))
        ranges = [(date, wanted.dates), (about.age, wanted.ages)]
        return (
            (not wanted.modality or about.modality in map(str.upper, wanted.modality))
            and (not wanted.body_part or about.body_part in spelled[wanted.body_part[0]])
            and (not wanted.sex or about.sex in wanted.sex)
            and all(not r or (v is not None and r[0] <= v <= r[1]) for v, r in ranges)
        )

    outcome = search(index, Query(like(kinds[0]), wanted), STUDIES + 1)
    assert outcome.complete
    assert sorted(studies(outcome.hits)) == sorted(s for s, about, _ in held if meets(about))


@pytest.mark.parametrize("level", list(Level))
def test_asking_for_more_only_adds_to_the_end(crowd, level):
    index, kinds, _ = crowd
    short, long = (search(index, Query(like(kinds[1]), level=level), n).hits for n in (30, 250))
    assert long[:30] == short
    assert len({hit.instance for hit in long}) == 250


def test_the_page_is_full_though_nearly_everything_is_refused(crowd):
    index, kinds, _ = crowd
    allowed = {f"study{number}" for number in range(3, STUDIES, 25)}

    def hit_filter(hit):
        return HitDecision.TAKE if studies([hit])[0] in allowed else HitDecision.DROP_STUDY

    assert (
        set(studies(search(index, Query(like(kinds[0])), 12, hit_filter=hit_filter).hits))
        == allowed
    )


def test_a_spent_budget_is_reported(crowd):
    index, kinds, _ = crowd
    looks = iter(range(100))
    outcome = search(index, Query(like(kinds[0])), 10, out_of_budget=lambda: next(looks) >= 4)
    assert (len(outcome.hits), outcome.complete) == (4, False)


def test_long_series_do_not_crowd_out_other_cases(index):
    random = np.random.default_rng(2)
    [query] = random_features(random, 1)
    add(index, "own", random_features(random, 5000, query, 2))
    add(index, "long", random_features(random, 5000, query, 4))
    for number in range(8):
        add(index, f"other{number}", random_features(random, 1, query, 20 + 10 * number))
    asked = Query(like(query), excluded_studies=frozenset({number_of("own")}))
    assert studies(search(index, asked, 5).hits) == ["long", *(f"other{n}" for n in range(4))]


def test_every_one_of_a_few_long_series_is_found(index):
    random = np.random.default_rng(7)
    for number, centre in enumerate(random_features(random, 60)):
        add(index, f"study{number}", random_features(random, 150, centre))
    for images in 1, 8:
        outcome = search(index, Query(like(random_features(random, images))), 100)
        assert (len(set(studies(outcome.hits))), outcome.complete) == (60, True)


@pytest.mark.parametrize("bystanders", [0, 3000])
def test_a_series_is_matched_whole_and_not_by_one_lucky_slice(index, bystanders):
    random = np.random.default_rng(3)
    [anatomy] = random_features(random, 1)
    query = random_features(random, 16, anatomy, 10)
    add(index, "lucky", np.vstack([query[:1], random_features(random, 60)]))
    add(index, "alike", random_features(random, 60, anatomy, 45))
    add(index, "bystanders", random_features(random, bystanders))
    assert studies(search(index, Query(like(query)), 2).hits) == ["alike", "lucky"]
    assert studies(search(index, Query(like(query[1])), 2).hits) == ["lucky", "alike"]


@pytest.mark.parametrize("bystanders", [0, 3000])
def test_a_case_of_few_images_is_not_outranked_for_being_short(index, bystanders):
    random = np.random.default_rng(8)
    levels = random_features(random, 16, random_features(random, 1)[0], 50)
    add(index, "long", np.vstack([random_features(random, 4, level, 60) for level in levels]))
    for count in 1, 2, 4:
        slices = [random_features(random, 1, level, 35) for level in levels[:count]]
        add(index, f"short{count}", np.vstack(slices))
    add(index, "bystanders", random_features(random, bystanders))
    hits = search(index, Query(like(levels)), 4).hits
    assert studies(hits)[-1] == "long"
    assert hits[0].score == pytest.approx(hits[2].score, abs=0.03)


@pytest.mark.parametrize("level", list(Level))
@pytest.mark.parametrize(
    ("forbidden", "diagnosed", "shown"),
    [("", "", "a"), ("", "c", "c"), ("a", "", "b"), ("c", "c", "a"), ("ab", "ab", "c")],
)
def test_copies_take_one_card_by_the_best_that_may_be_read(
    index, level, forbidden, diagnosed, shown
):
    random = np.random.default_rng(9)
    [query] = random_features(random, 1)
    copied = random_features(random, 1, query)
    for study in "abc":
        add(index, study, copied)
    add(index, "other", random_features(random, 1, query, 40))
    for wanted in 1, 5:
        hits = search(
            index,
            Query(like(query), level=level, fold_copies=True),
            wanted,
            hit_filter=lambda hit: (
                HitDecision.DROP_STUDY if hit.instance[0] in forbidden else HitDecision.TAKE
            ),
            is_diagnosed=lambda hit: hit.instance[0] in diagnosed,
        ).hits
        assert studies(hits) == [shown, "other"][:wanted]


def test_copies_of_a_study_take_one_card_by_whichever_slice_they_match(index):
    random = np.random.default_rng(10)
    [query] = random_features(random, 1)
    slices = np.vstack([random_features(random, 1, query, spread) for spread in (10, 20, 30)])
    add(index, "a", slices)
    add(index, "b", slices)
    add(index, "borrower", np.vstack([slices[2], random_features(random, 1, query, 25)[0]]))

    def hit_filter(hit):
        return HitDecision.DROP_IMAGE if hit.instance == "b/s/0" else HitDecision.TAKE

    hits = search(index, Query(like(query), fold_copies=True), 5, hit_filter=hit_filter).hits
    assert studies(hits) == ["a", "borrower"]


def test_a_dropped_image_no_longer_counts_for_its_case(index):
    random = np.random.default_rng(4)
    [query] = random_features(random, 1)
    add(index, "a", np.vstack([query, random_features(random, 1, query, 60)]))
    add(index, "b", random_features(random, 1, query, 20))

    def hit_filter(hit):
        return HitDecision.DROP_IMAGE if hit.instance == "a/s/0" else HitDecision.TAKE

    hits = search(index, Query(like(query)), 5, hit_filter=hit_filter).hits
    assert [hit.instance for hit in hits] == ["b/s/0", "a/s/1"]


def test_each_image_searches_its_own_partition(index):
    random = np.random.default_rng(5)
    [query] = random_features(random, 1)
    for modality in "CT", "CR", "DX":
        add(index, modality, random_features(random, 1, query), facts(modality))
    assert set(studies(search(index, Query(like(query, "DX")), 5).hits)) == {"CR", "DX"}
    assert len(search(index, Query(like(query)), 5).hits) == 3
    assert search(index, Query(like(query, "MR")), 5).hits == []
    assert search(index, Query(like([query, query], "MR")), 5).hits == []


def test_a_removed_image_is_not_found_and_an_identical_one_scores_one(index):
    features = random_features(np.random.default_rng(6), 2)
    [gone], _ = add(index, "gone", features[:1]), add(index, "kept", features)
    remove(index, [gone])
    [hit] = search(index, Query(like(features[0])), 5).hits
    assert (hit.instance, hit.similarity) == ("kept/s/0", pytest.approx(1, abs=1e-5))


def test_a_rejected_hit_takes_its_own_kind_down_and_lifts_nothing(index):
    random = np.random.default_rng(2)
    [query] = random_features(random, 1)
    rejected, cousin = random_features(random, 2, query, spread=40)
    add(index, "its kind", random_features(random, 1, rejected))
    add(index, "cousin", random_features(random, 1, cousin))
    add(index, "unrelated", 255 - rejected[None])
    before, after = (
        dict(zip(studies(hits), (hit.score for hit in hits), strict=True))
        for unlike in ([], like(rejected))
        for hits in [search(index, Query(like(query), unlike=unlike), 3).hits]
    )
    assert after["its kind"] < before["its kind"] - 0.05
    assert after["cousin"] == pytest.approx(before["cousin"], abs=1e-5)
    assert after["unrelated"] <= before["unrelated"] + 1e-5
