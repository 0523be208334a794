"""Marked search in the core, with the real network on drawn pictures."""

import io
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cbir_core.features import cells, marks, spots
from cbir_core.features.network import Compute
from cbir_core.index import EncodedInstance, Store, library, number_of
from cbir_core.pixels import open_image
from cbir_core.pixels.facts import FrameFacts
from cbir_core.pixels.framing import Box
from cbir_core.pixels.weighting import Weighting
from cbir_core.search import Example, Filter, HitDecision, Level, Query, search
from cbir_core.search.second_look import Pixels
from tests.core.toy import METHOD, add, facts, open_index, remove, studies
from tests.scenes import picture

SIDE, RADIUS = 448, 11
PLACES = {"query": (120, 130), "elsewhere": (330, 300), "below": (200, 350)}


def scene(seed, nodule=None, motif="blobs", radius=RADIUS):
    image = (picture(motif, seed, SIDE) // 3).astype(np.uint8)
    if nodule:
        cv2.circle(image, nodule, radius, 230, -1)
    return open_image(io.BytesIO(cv2.imencode(".png", image)[1].tobytes())).frame(0)


def around(x, y, reach=RADIUS + 2):
    return Box((x - reach) / SIDE, (y - reach) / SIDE, 2 * reach / SIDE, 2 * reach / SIDE)


def centre(box):
    return pytest.approx((SIDE * (box.x + box.width / 2), SIDE * (box.y + box.height / 2)), abs=10)


@pytest.fixture(scope="module")
def encoder(weights):
    return METHOD.encoder(Compute(threads=2))


@pytest.fixture(scope="module")
def cases():
    """Each one's frame, and where it is marked. A plain one is marked where the query is."""
    found = {name: (scene(n, at), at) for n, (name, at) in enumerate(PLACES.items())}
    return found | {f"plain {n}": (scene(n), PLACES["query"]) for n in range(3)}


@pytest.fixture(scope="module")
def described(encoder, cases):
    """For each case its picture's row, and its mark's."""
    marked = [marks.marked_pictures(frame, around(*at)) for frame, at in cases.values()]
    return dict(zip(cases, zip(*encoder.describe_marks(marked), strict=True), strict=True))


@pytest.fixture
def index(tmp_path, described):
    index = open_index(tmp_path / "images")
    for name, (row, _) in described.items():
        if name != "query":
            add(index, name, row[None])
    return index


@pytest.fixture
def saved(tmp_path):
    return library.Library(Store(tmp_path / "findings", library.TABLES))


def save(saved, index, described, name, finding=None):
    [record] = [r for r in map(index.record, range(len(index))) if r.study == number_of(name)]
    encoded = EncodedInstance(facts(), [0], [record.digest], described[name][1][None])
    region = around(*PLACES[name])
    saved.put(finding or name, record.instance, f"{name}/s", name, "1", region, encoded)


def asked(described, name="query", *, mark=True, **more):
    row, marked = described[name]
    return Query([Example(row[None], ["CT"], marked if mark else None)], **more)


def test_a_small_lesion_is_found_wherever_it_lies(index, described):
    hits = search(index, asked(described), 5).hits
    assert set(studies(hits[:2])) == {"elsewhere", "below"}
    for hit, name in zip(hits[:2], studies(hits), strict=False):
        assert PLACES[name] == centre(hit.region)
    # The query's own background wins without the mark.
    assert studies(search(index, asked(described, mark=False), 1).hits) == ["plain 0"]


def test_a_picture_without_the_lesion_gets_no_box(index, described):
    hits = search(index, asked(described), 5).hits
    assert [hit.region for hit in hits[2:]] == [None] * 3


def test_a_second_look_finds_the_lesion_and_does_without_a_picture(
    index, described, encoder, cases
):
    pictures = {name: METHOD.view.of(frame) for name, (frame, _) in cases.items()}

    def found(patches=encoder.patches):
        def at_hand(hits):
            named = zip(hits, studies(hits), strict=True)
            return [(hit, pictures[name]) for hit, name in named if name != "below"]

        pixels = Pixels(pictures["query"], False, at_hand, patches)
        hits = search(index, asked(described), 5, second_look=pixels).hits
        return dict(zip(studies(hits), hits, strict=True))

    first, second = found(lambda _: None), found()
    assert list(first.values()) == search(index, asked(described), 5).hits
    assert set(list(second)[:2]) == {"elsewhere", "below"} and len(second) == 5
    assert [hit.region for hit in second.values()][2:] == [None] * 3
    assert second["below"].region == first["below"].region
    assert second["elsewhere"].region != first["elsewhere"].region
    assert PLACES["elsewhere"] == centre(second["elsewhere"].region)


def test_a_second_look_takes_the_slice_that_shows_the_lesion_clearly(index, described, cases):
    at, chosen = PLACES["elsewhere"], []
    grazed, whole = scene(1, at, radius=4), cases["elsewhere"][0]

    def choose_slices(hits, choose):
        [hit] = [h for h, name in zip(hits, studies(hits), strict=True) if name == "elsewhere"]
        for slices in [grazed, scene(1, PLACES["below"]), whole], [whole, grazed, whole]:
            chosen.append(choose(hit, list(map(METHOD.view.of, slices))))

    pixels = Pixels(None, False, lambda _: [], None, choose_slices)
    search(index, asked(described), 5, second_look=pixels)
    assert chosen == [2, 0]


def test_the_same_mr_sequence_comes_first(tmp_path, described, encoder, cases):
    index, row = open_index(tmp_path), described["below"][0][None]
    for name, weighting in ("t1", Weighting.T1), ("flair", Weighting.FLAIR), ("t2", Weighting.T2):
        encoded = EncodedInstance(facts(), [0], [bytes(16)], row, [FrameFacts(None, weighting)])
        index.store.write(lambda t, each=(name, name, name, encoded): index.add(t, [each]))
    marked = marks.marked_pictures(cases["query"][0], around(*PLACES["query"]))
    whole, [mark] = encoder.describe_marks([replace(marked, weighting=Weighting.FLAIR)])
    hits = search(index, Query([Example(whole, ["CT"], mark)]), 3).hits
    assert hits[0].instance == "flair" and hits[0].score > hits[1].score == hits[2].score


def test_what_matches_in_normal_studies_counts_for_less(index, described):
    def lead(**more):
        hits = search(index, asked(described, **more), 5).hits
        scores = dict(zip(studies(hits), (hit.score for hit in hits), strict=True))
        return scores["below"] - scores["plain 1"]

    assert lead(normal_studies=[number_of("elsewhere")]) < lead()


def test_an_index_without_greys_still_finds_the_lesion(index, described):
    def drop_greys(transaction):
        for key in range(len(index)):
            transaction.delete("greys", key.to_bytes(4))

    index.store.write(drop_greys)
    hits = search(index, asked(described), 5).hits
    assert set(studies(hits[:2])) == {"elsewhere", "below"} and hits[0].region


def test_what_is_in_memory_brings_the_lesion_into_a_short_shortlist(index, described, monkeypatch):
    for number in range(40):
        add(index, f"copy {number}", described[f"plain {number % 3}"][0][None])
    monkeypatch.setattr("cbir_core.search.rounds._MARKED_SHORTLIST", 8)
    assert set(studies(search(index, asked(described), 2).hits)) == {"elsewhere", "below"}


@pytest.mark.parametrize("level", Level)
def test_a_saved_finding_stands_for_its_image(index, saved, described, level):
    save(saved, index, described, "below")
    save(saved, index, described, "below", "drawn twice")
    hits = search(index, asked(described, level=level), 9, library=saved).hits
    found = dict(zip(studies(hits), hits, strict=True))
    assert len(hits) == len(found) == 5
    assert found["below"].finding and found["below"].region == around(*PLACES["below"])
    assert found["elsewhere"].finding is None
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("mark", [True, False])
def test_the_filter_keeps_to_saved_findings(index, saved, described, mark):
    query = asked(described, mark=mark, filter=Filter(marked=True))
    assert search(index, query, 9, library=saved).hits == []
    save(saved, index, described, "below")
    assert [hit.finding for hit in search(index, query, 9, library=saved).hits] == ["below"]


def test_the_callers_filter_sees_the_finding_and_can_refuse_it(index, saved, described):
    save(saved, index, described, "below")

    def no_findings(hit):
        return HitDecision.DROP_STUDY if hit.finding else HitDecision.TAKE

    hits = search(index, asked(described), 9, library=saved, hit_filter=no_findings).hits
    assert len(hits) == 4 and "below" not in studies(hits)


def test_the_library_replaces_and_removes_findings(index, saved, described):
    for name in "below", "below", "elsewhere":
        save(saved, index, described, name)
    assert len(saved.index) == 2 and saved.of_study("below") == {"below": "1"}
    saved.remove(["below", "never saved"])
    assert saved.studies() == {"elsewhere"} and saved.key_of("below") is None
    assert len(saved.index) == 1


def test_spots_outlast_a_recoding_and_go_with_their_image(index, described):
    before = index.partitions["CT"].table.columns["outlines"].copy()
    index.recode("CT")
    assert before.any() and (index.partitions["CT"].table.columns["outlines"] == before).all()
    remove(index, [0])
    features, held = index.features([0, 1], with_spots=True)
    assert held.tolist() == [False, True] and (features[0] == described["below"][0]).all()


def test_stored_spots_give_the_products_of_their_values():
    random = np.random.default_rng(0)
    shape = 2, cells.GRID, cells.GRID, cells.VALUES
    pictures = [picture(motif, side=224) for motif in ("blobs", "rings")]
    stored = spots.Spots(spots.describe(pictures, random.normal(0, 0.2, shape).astype(np.float32)))
    weights = random.normal(size=cells.VALUES).astype(np.float32)
    assert stored.products(weights) == pytest.approx(stored.values() @ weights, abs=1e-3)


@pytest.mark.parametrize("region", [Box(0.5, 0.5, 0, 0.1), Box(1.0, 0.2, 0.1, 0.1)])
def test_a_region_of_no_area_in_the_picture_is_refused(region):
    with pytest.raises(marks.MarkOutside):
        marks.marked_pictures(scene(0), region)


@pytest.mark.parametrize("reach", [8, 60, 200])
def test_a_cut_out_is_centred_on_its_mark(reach):
    cut_out = marks.marked_pictures(scene(0, (210, 230)), around(210, 230, reach)).cut_out
    assert np.argwhere(cut_out > 180).mean(axis=0) == pytest.approx([111.5] * 2, abs=1 + 32 / reach)
