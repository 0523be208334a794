"""A backfill takes a few slices of every series, newest studies first, and then fills in."""

from itertools import pairwise

import pytest

from orthanc_cbir.engine.api.status import backfill_progress
from orthanc_cbir.engine.indexing import backfill, reconciler
from orthanc_cbir.engine.indexing.backfill import FIRST_SLICES, passes
from orthanc_cbir.engine.indexing.queue import Lane
from tests import annotations as build
from tests.engine.stepped import image

SLICES = 20


def store_before_the_plugin(orthanc, sources):
    files = [orthanc.store(source) for source in sources]
    orthanc.events.clear()
    orthanc.clear_log()
    return files


def series(date, count=SLICES):
    return [image(f"P{date}", f"1.{date or 1}", n + 1, StudyDate=date) for n in range(count)]


def walk(engine):
    engine.follow()
    engine.walk()


def waiting(engine):
    with engine.generation.queue() as view:
        return [engine.orthanc.files[instance] for instance in view.due(Lane.BACKLOG)]


def index(engine, count):
    for _ in range(count):
        [instance] = engine.generation.claim(1, Lane.BACKLOG)
        engine.outcomes[instance] = engine.processor.process(instance)
        engine.commit()


def stages(engine, unlisted=0):
    found = backfill_progress(engine.generation, unlisted, 2)
    return found and (
        found.Stage,
        *(tuple(dict(s).values()) for s in (found.FirstPass, found.FillIn)),
    )


def test_each_pass_leaves_the_slices_evenly_spread_and_about_doubles_them():
    for count in [*range(1, 70), 200, 3001]:
        numbers = passes(count)
        assert numbers.count(1) == min(count, FIRST_SLICES)
        for number in range(1, max(numbers) + 1):
            taken = [place for place, own in enumerate(numbers) if own <= number]
            assert len(taken) <= FIRST_SLICES * 2 ** (number - 1) + 1
            gaps = [after - before for before, after in pairwise([-1, *taken, count])]
            assert max(gaps) <= count / FIRST_SLICES / 2 ** (number - 1) + 1


def test_the_order_is_pass_by_pass_and_newest_first_and_outlasts_a_restart(engine, orthanc):
    dates = ["20240301", "20190101", "20991231"]  # one that has not come is a typing error
    store_before_the_plugin(orthanc, [each for n in (1, 0, 2) for each in series(dates[n])])
    walk(engine)
    order = waiting(engine)
    first = [(file.dataset.StudyDate, file.dataset.InstanceNumber) for file in order[:24]]
    assert first == [(date, n) for date in dates for n in (2, 4, 7, 9, 12, 14, 17, 19)]
    assert [file.dataset.StudyDate for file in order[24:51]] == [d for d in dates for _ in range(9)]
    assert stages(engine) == ("FirstPass", (0, 24, 12), (0, 36, 30))

    index(engine, 24)
    engine.restart()
    walk(engine)
    assert waiting(engine) == order[24:]
    assert stages(engine) == ("FillIn", (24, 0, 0), (0, 36, 18))
    assert stages(engine, unlisted=60) == ("FirstPass", (24, 25, 12), (0, 71, 48))

    arrival = orthanc.store(image("New", "1.5", StudyDate="19990101"))
    engine.follow()
    assert waiting(engine)[0] == arrival
    orthanc.delete(order[0].study)
    engine.settle()
    assert stages(engine) is None


def test_slices_without_numbers_are_spread_by_their_positions(engine, orthanc):
    slices = build.slices(SLICES)
    for each in slices:
        each.InstanceNumber = None
    files = store_before_the_plugin(orthanc, slices)
    walk(engine)
    assert sorted(map(files.index, waiting(engine)[:8])) == [1, 3, 6, 8, 11, 13, 16, 18]


def test_annotations_and_the_slices_that_they_mark_belong_to_the_first_pass(engine, orthanc):
    slices, drawn = build.slices(SLICES), build.graphic("POLYLINE", build.square(32, 64, 16))
    late = slices[passes(SLICES).index(3)]
    states = [build.presentation_state(slices, drawn, on=[late]) for _ in range(10)]
    for each in states:
        each.SeriesInstanceUID = states[0].SeriesInstanceUID
    [file, *_] = store_before_the_plugin(orthanc, slices + states)
    walk(engine)
    while stages(engine)[0] == "FirstPass" or not engine.cases.findings.of_study(file.study):
        index(engine, 1)
    assert stages(engine)[2][:2] == (1, SLICES - FIRST_SLICES - 1)


@pytest.mark.parametrize("find_limit", [None, 1])
def test_a_large_archive_is_read_by_date_and_wholly(engine, orthanc, monkeypatch, find_limit):
    monkeypatch.setattr(reconciler, "_LEAST_BY_DATE", 1)
    monkeypatch.setattr(backfill, "_PAGE", 4)
    dates = ["20150101", "20240301", "", "20190101", "20240302", "19600101"]
    files = store_before_the_plugin(orthanc, [series(date, 1)[0] for date in dates])
    requests = []
    orthanc.after_answer, orthanc.find_limit = requests.append, find_limit
    walk(engine)
    read = sorted(files, key=lambda file: requests.index(f"GET /studies/{file.study}/instances"))
    assert read[0].dataset.StudyDate.startswith("2024")
    assert {file.dataset.StudyDate for file in read[-2:]} <= {"", "19600101"} or find_limit
    assert len(waiting(engine)) == len(files) and requests.count("POST /tools/find") < 30
