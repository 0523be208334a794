"""The rules by which a case's picture is chosen, on made-up features."""

import numpy as np
import pytest

from cbir_core.features import marks, spots
from cbir_core.index import number_of
from cbir_core.search import Example, Filter, Query, search
from cbir_core.search.density import Density
from cbir_core.showing.kinship import kinship
from cbir_core.showing.lessons import Estimates, Known
from cbir_core.showing.overview import overview
from cbir_core.showing.stacks import stacks_of
from cbir_core.text.reading import Lexicon
from tests.core.toy import METHOD, add, facts, open_index, random_features, studies, with_spots


@pytest.fixture
def index(tmp_path):
    index = open_index(tmp_path)
    yield index
    index.store.close()


def filled(features, are_full):
    """The rows with spots, and with greys that show a body or nothing."""
    rows, body = with_spots(features), np.pad(np.full((20, 20), 120), 4).ravel()
    rows[:, -spots.BYTES : -spots.SPOT_BYTES] = np.outer(are_full, body)
    return rows


@pytest.mark.parametrize(
    ("series", "place"),
    [("#########", 4), ("########.", 4), (".......######", 9), ("###...###", 2), ("...", 1)],
)
def test_the_overview_is_the_middle_slice_unless_that_is_empty_or_at_an_edge(series, place):
    features = random_features(np.random.default_rng(0), len(series))
    assert overview(filled(features, [x == "#" for x in series]), METHOD)[0] == place


def test_an_empty_slice_that_was_stretched_to_white_is_still_empty():
    slices = filled(random_features(np.random.default_rng(0), 9), np.ones(9))
    slices[5:, -spots.BYTES : -spots.SPOT_BYTES] = 255 * np.tri(28).ravel()
    assert overview(slices, METHOD)[0] == 3


def test_narrower_broader_and_sister_labels_are_kin_but_lesions_of_other_organs_are_not():
    def akin(one, other):
        return kinship(one, other, Lexicon.shipped())

    assert akin("SDH", "subdural haematoma") == akin("Type Q", "type q") == 1
    assert 0 < akin("glioblastoma", "glioma") == akin("glioma", "glioblastoma") < 1
    assert 0 < akin("epidural haematoma", "subdural haematoma") < 1
    assert akin("hepatic neoplasm", "tumour in the liver") == 1
    assert akin("liver tumour", "renal tumour") == akin("liver tumour", "tumour") == 0
    assert akin("liver cyst", "renal cyst") == akin("Type Q", "Type R") == 0


def test_a_saved_mark_has_the_greys_of_its_picture():
    brain = np.full((4, 28, 28), 110, np.uint8)
    bleeding = brain[:2].copy()
    bleeding[0, 4:8, 18:22] = bleeding[1, 15:19, 6:10] = 125
    saved = np.zeros(1, marks._MARK)
    saved["box"] = np.array([18, 4, 4, 4]) / 28
    density = Density(saved.view(np.uint8)[None], brain, bleeding[0])
    assert density.anywhere(bleeding)[1] > 0.9 > 0.1 > density.anywhere(brain).max()
    row, column = np.divmod(density.places(bleeding)[1].argmax(), 28)
    assert 15 <= row < 19 and 6 <= column < 10


def test_labelled_and_normal_studies_teach_only_enough_of_them_and_only_their_anatomy(index):
    random = np.random.default_rng(1)
    [head], lesion = random_features(random, 1), random.normal(0, 14, METHOD.feature_bytes)

    def store(study, places=(), body_part="HEAD"):
        slices = random_features(random, 16, head) + np.isin(range(16), places)[:, None] * lesion
        return add(index, study, slices.clip(0, 255).astype(np.uint8), facts(body_part=body_part))

    ill, well = [f"ill{n}" for n in range(8)], [f"well{n}" for n in range(8)]
    for n in range(8):
        store(ill[n], range(2 + n, 6 + n))
        store(well[n])
    keys, _ = store("case", range(2, 6)), store("chest", range(2, 6), "CHEST")

    def estimate(study, labelled=ill, normal=well):
        def numbers(names):
            return np.array(list(map(number_of, names)), np.uint64)

        known = Known({}, lambda _: numbers(labelled), lambda: numbers(normal))
        [(number, stacks)] = stacks_of(index, [number_of(study)], Filter()).items()
        return Estimates(index, None, known, Lexicon.shipped()).of("bleed", number, stacks)

    key, box = estimate("case")
    assert key in keys[2:6] and box is None
    assert estimate("chest") is estimate("case", ill[:4]) is estimate("case", normal=[]) is None


def test_a_cases_empty_slices_do_not_set_it_back(index):
    random = np.random.default_rng(2)
    levels = random_features(random, 8)
    near, further = (
        np.vstack([random_features(random, 1, x, s) for x in levels]) for s in (10, 40)
    )
    padded = np.vstack([near, random_features(random, 8)])
    add(index, "padded", filled(padded, np.arange(16) < 8))
    add(index, "plain", filled(further, np.ones(8)))
    assert studies(search(index, Query([Example(levels, ["CT"] * 8)]), 2).hits)[0] == "padded"


def test_a_slice_at_which_all_cases_are_alike_does_not_lift_a_case_that_has_no_other(index):
    random = np.random.default_rng(3)
    levels = random_features(random, 8)

    def case(spread):
        return np.vstack([levels[:1], *(random_features(random, 1, x, spread) for x in levels[1:])])

    for n in range(12):
        add(index, f"other{n}", case(120))
    add(index, "alike", case(40))
    add(index, "base", levels[:1])
    assert studies(search(index, Query([Example(levels, ["CT"] * 8)]), 2).hits)[0] == "alike"
