"""Which slices of a series are encoded, while they come and go in any order."""

import contextlib
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from cbir_core.pixels.framing import WHOLE
from cbir_core.search import Example, Level, Query, search
from orthanc_cbir.engine.indexing.queue import Lane, Stage, State
from orthanc_cbir.engine.search.exclusions import QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.search.request import Search
from orthanc_cbir.engine.search.second_look import SecondLooks
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.files import Files
from tests.engine.memory_orthanc import MemoryOrthanc, caller_of
from tests.engine.stepped import (
    UNSEARCHABLE,
    HashingDecoders,
    SteppedEngine,
    digest_of,
    features_of,
    image,
)


def cut(number, depth, **tags):
    placed = {
        "ImagePositionPatient": f"0\\0\\{depth:.3f}",
        "ImageOrientationPatient": "1\\0\\0\\0\\1\\0",
    }
    return image(number=number, **placed | tags)


def stack(count, spacing=0.625, start=0.0, **tags):
    return [cut(n + 1, start + n * spacing, **tags) for n in range(count)]


@pytest.fixture
def engine(tmp_path):
    with contextlib.closing(SteppedEngine(MemoryOrthanc(), tmp_path)) as engine:
        engine.settle()
        yield engine


def settle(engine):
    for _ in range(10):
        engine.settle()
        if not engine.generation.counts()[State.PENDING]:
            return
    pytest.fail("Slices stay pending")


def index(engine, datasets):
    files = [engine.orthanc.store(each) for each in datasets]
    settle(engine)
    return files


def depths(engine, wanted):
    files = engine.orthanc.files.values()
    found = (file for file in files if wanted(engine.generation.entry(file.id)))
    return sorted(float(file.dataset.ImagePositionPatient[2]) for file in found)


def encoded(engine):
    return depths(engine, lambda entry: entry.frames)


def assert_covered(engine, step=3):
    kept, passed = encoded(engine), depths(engine, lambda entry: entry.is_passed_over)
    for file in engine.orthanc.files.values():
        assert engine.generation.entry(file.id).version == file.uuid
    for depth in passed:
        assert min(abs(depth - each) for each in kept) < step
    for low, high in pairwise(kept):
        assert high - low <= 1.5 * step + 0.001 or not any(low < each < high for each in passed)
    with engine.generation.queue() as view:
        assert (view.passed_over(), view.awaiting_neighbour()) == (len(passed), 0)
        assert view.count(State.INDEXED) == len(kept) + len(passed)
    assert len(engine.generation.index) == len(kept)


def test_a_thin_series_is_listed_once_and_only_the_chosen_files_are_fetched(engine):
    for each in stack(96):
        engine.orthanc.store(each)
    engine.follow()
    requests = []
    engine.orthanc.after_answer = requests.append
    engine.process()
    engine.commit()
    assert len(encoded(engine)) == sum(each.endswith("/file") for each in requests) == 21
    assert len(requests) == 21 + 3
    assert_covered(engine)


@pytest.mark.parametrize("seed", range(6))
def test_no_nodule_falls_between_slices_whatever_comes_and_goes(engine, seed):
    rng, orthanc = random.Random(seed), engine.orthanc
    spacing = rng.choice([0.5, 0.625, 1, 1.25, 2])
    slices = stack(70, spacing * rng.choice([1, -1]), rng.uniform(-300, 300))
    parts = [engine.follow, engine.process, engine.commit]
    for each in rng.sample(slices, len(slices)) if seed % 3 else slices:
        orthanc.store(each)
        for part in parts * (rng.random() < seed / 5):
            part()
    settle(engine)
    assert_covered(engine)
    assert abs(len(encoded(engine)) - 70 * spacing / 3) < 2
    piecemeal = encoded(engine)
    orthanc.delete(orthanc.studies[0])
    settle(engine)
    index(engine, slices)
    assert encoded(engine) == piecemeal

    def disturb():
        file = rng.choice(list(orthanc.files.values()))
        number, depth = file.dataset.InstanceNumber, file.dataset.ImagePositionPatient[2]
        if rng.random() < 0.5:
            return orthanc.delete(file.id)
        return orthanc.store(cut(int(number), depth, ImageComments=rng.choice(["", UNSEARCHABLE])))

    for _ in range(60):
        rng.choice([disturb, disturb, *parts])()
    engine.restart()
    settle(engine)
    assert_covered(engine)


def test_a_series_that_trickles_in_in_order_has_no_slice_encoded_in_vain(engine):
    requests = []
    engine.orthanc.after_answer = requests.append
    for each in stack(24):
        index(engine, [each])
    assert sum(each.endswith("/file") for each in requests) == len(encoded(engine)) == 6


def test_a_slice_that_is_overwritten_while_its_series_is_listed_is_read_again(engine):
    slices = stack(70)
    for each in slices:
        engine.orthanc.store(each)
    engine.follow()

    def overwrite(request):
        if request.endswith("/instances"):
            engine.orthanc.after_answer = lambda _: None
            for each in slices[10:20]:
                engine.orthanc.store(each)
            engine.follow()

    engine.orthanc.after_answer = overwrite
    settle(engine)
    assert_covered(engine)


UNTHINNED = {
    "thick": stack(12, 3, start=1.5),
    "without positions": [image(number=n) for n in range(12)],
    "cines": stack(12, NumberOfFrames=2),
    "phases": [cut(n + 1, n % 6 * 0.625) for n in range(12)],
    "phases a little apart": [cut(n + 1, n % 6 * 0.625 + n // 6 * 0.3) for n in range(12)],
    "echoes": [cut(n + 1, n // 2 * 0.625) for n in range(12)],
    "one place over time": stack(12, 0),
    "radiographs": stack(12, Modality="DX"),
}


@pytest.mark.parametrize("name", UNTHINNED)
def test_what_is_no_single_pass_of_thin_slices_is_encoded_whole(engine, name):
    index(engine, UNTHINNED[name][:6])
    index(engine, UNTHINNED[name][6:])
    assert len(engine.generation.index) == 12


def test_a_changed_step_applies_to_what_is_indexed(engine):
    index(engine, stack(48))
    for step, count in (0, 48), (6, 6), (3, 11):
        engine.settings = Settings(SliceStepMm=step)
        engine.restart(clean=True)
        settle(engine)
        assert count <= len(encoded(engine)) <= count + 2
        assert_covered(engine, step)


def test_a_slice_that_the_rules_leave_out_is_not_passed_over(engine):
    engine.settings = Settings(Exclude=[{"ImageType": "DERIVED"}])
    engine.restart()
    index(engine, [cut(n + 1, n * 0.625, ImageType="DERIVED" if n % 2 else "A") for n in range(24)])
    assert engine.generation.counts()[State.SKIPPED] == 12
    assert_covered(engine)


def test_a_backfill_still_begins_with_eight_slices_of_each_series(engine):
    for each in stack(96):
        engine.orthanc.store(each)
    engine.walk()
    while len(engine.generation.index) < 8:
        [instance] = engine.generation.claim(1, Lane.BACKLOG)
        assert engine.generation.entry(instance).stage is Stage.FIRST_PASS
        engine.outcomes[instance] = engine.processor.process(instance)
        engine.commit()
    assert all(abs(high - low - 7.5) < 3 for low, high in pairwise(encoded(engine)))
    settle(engine)
    assert_covered(engine)


@pytest.mark.parametrize("obstacle", [None, "forbidden", "overwritten", "level"])
def test_a_second_look_lands_on_a_passed_over_slice_that_the_caller_may_read(engine, obstacle):
    files, generation = index(engine, stack(15)), engine.generation
    before, own, after = files[7], files[5], files[3]  # as a reader scrolls
    if obstacle == "forbidden":
        engine.orthanc.forbidden = {after.id}
    if obstacle == "overwritten":
        engine.orthanc.store(cut(4, 50))
    caller, level = (
        caller_of(engine.orthanc),
        Level.INSTANCE if obstacle == "level" else Level.STUDY,
    )
    hit_filter = HitFilter(
        *(Search([], level=level), caller, Freshness(generation, id, engine.cases.findings, None)),
        QueryExclusions(engine.archive, generation.index, [], bool),
        *(engine.cases.reader(caller), 3600),
    )
    like = Example(features_of([digest_of(own.content)]), ["CT"])
    [hit] = search(generation.index, Query([like]), 1, hit_filter=hit_filter).hits
    assert hit.instance == own.id
    looks = SecondLooks(Files(engine.archive, engine.folder, id), HashingDecoders())
    boxed = [replace(hit, region=WHOLE)]
    looks._choose_slices(None, hit_filter, boxed, lambda _, pictures: len(pictures) - 1)
    [(_, picture)] = looks._pictures(None, hit_filter, boxed)
    shown = {None: after, "level": own}.get(obstacle, before)
    assert (hit_filter.authorised(hit).instance.id, picture) == (shown.id, digest_of(shown.content))
