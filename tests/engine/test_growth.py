"""Everyday work makes no request whose cost grows with the archive, and is right all the same."""

import time
from collections import Counter
from unittest import mock

import pytest

from orthanc_cbir.engine.clean_stop import CleanStop, LeftOver
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.records.notes import Submission, patch_all
from orthanc_cbir.engine.settings import Settings
from tests.engine.site import give, shown_with
from tests.engine.stepped import image
from tests.engine.test_indexing import assert_equal_to_archive

GROWING = "POST /tools/lookup", "POST /tools/find", "GET /studies"


@pytest.fixture
def studies(engine, orthanc):
    stored = [orthanc.store(image(f"P{n}", f"1.{n}", AccessionNumber=f"A{n}")) for n in (1, 2, 3)]
    engine.settle()
    give(engine, "1.1", "gout")
    engine.settle()
    return [each.study for each in stored]


@pytest.fixture
def growing(orthanc, studies):
    """Counts the growing requests from now on."""
    counts = Counter()
    orthanc.after_answer = lambda request: counts.update({request} & {*GROWING})
    return counts


def test_hits_rows_and_purges_make_no_growing_request(engine, orthanc, studies, growing):
    new = orthanc.store(image("P4", "1.4", AccessionNumber="A4")).study
    rows = [Submission("1.2", ["cyst"], None), Submission("", None, "stone", "", "A4")]
    rows.append(Submission("1.9", None, "early"))
    receipts = patch_all(engine.access(), rows, dry_run=False)
    assert [bool(each.placement.shown) for each, _ in receipts] == [True, True, False]
    assert [shown_with(engine, each) for each in (studies[0], new)] == [{"gout"}, {"stone"}]
    orthanc.delete(studies[0])
    engine.settle()
    assert engine.purge(0) == 2
    assert not growing


@pytest.mark.parametrize("mishap", ["none", "cleared log", "restart", "lost file", "late row"])
def test_a_second_study_with_the_uid_withholds_the_diagnosis_at_once(
    engine, orthanc, studies, growing, mishap
):
    second = orthanc.store(image("stranger", "1.1")).study
    if mishap == "cleared log":
        orthanc.clear_log()
    elif mishap == "late row":
        late = orthanc._log.pop()
        orthanc.store(image("P5", "1.5"))
        shown_with(engine, studies[0])
        orthanc._log.insert(-2, late)
    elif mishap != "none":
        for file in engine.folder.glob("index/directory.*") if mishap == "lost file" else ():
            file.unlink()
        engine.restart()
    assert shown_with(engine, studies[0]) == shown_with(engine, second) == set()
    engine.settle()
    growing.clear()
    assert shown_with(engine, studies[0]) == set()
    orthanc.delete(second)
    assert shown_with(engine, studies[0]) == {"gout"}
    assert not growing


def test_a_clean_restart_reads_the_log_alone(engine, orthanc, studies, growing):
    orthanc.delete(studies[2])
    engine.settle()
    orthanc.store(image("P4", "1.4"))
    orthanc.store(image("P1", "1.1", pixels="overwritten"))
    engine.restart(clean=True)
    engine.settle()
    assert_equal_to_archive(engine)
    assert shown_with(engine, studies[0]) == {"gout"}
    assert not growing


@pytest.mark.parametrize("doubt", ["deletion", "cleared log", "other log", "rules"])
def test_a_clean_restart_walks_where_there_is_doubt(engine, orthanc, studies, growing, doubt):
    orthanc.store(image("P4", "1.4"))
    if doubt == "deletion":
        orthanc.delete(studies[1])
    elif doubt == "cleared log":
        orthanc.clear_log()
    elif doubt == "other log":
        orthanc._log = [row | {"ID": studies[0]} for row in orthanc._log]
    else:
        engine.settings = Settings(Exclude=[{"Modality": "US"}])
    engine.restart(clean=True)
    engine.settle()
    assert growing["GET /studies"]
    assert_equal_to_archive(engine)


def test_the_daily_walk_outlasts_restarts_and_leaves_nothing_pending(engine, orthanc, studies):
    start, pending = time.time(), []

    def watch(request):
        if request == "GET /studies":
            pending.append(engine.reconciler.counts()[State.PENDING])

    orthanc.after_answer = watch
    for hours, seen in (13, []), (25, [0]), (26, [0]):
        with mock.patch("time.time", lambda hours=hours: start + hours * 3600):
            engine.restart(clean=True)
            engine.settle()
            engine.reconciler.step()
        assert pending == seen


def test_the_note_of_a_clean_stop_serves_once_and_only_if_nothing_has_changed(engine, studies):
    stop, left = CleanStop(engine.folder, Settings()), LeftOver(studies, [], 1.0)
    stop.record(left)
    assert (stop.take(), stop.take()) == (left, None)
    stop.record(left)
    assert CleanStop(engine.folder, Settings(LabelPrefix="other-")).take() is None
    stop.record(left)
    (engine.folder / "diagnoses" / "diagnoses.sqlite").touch()
    assert stop.take() is None


def test_the_diagnosed_studies_follow_writes(engine, orthanc, studies):
    def count():
        engine.settle()
        return len(engine.texts.index.diagnosed([]))

    assert count() == 1
    give(engine, "1.2", "cyst")
    assert count() == 2
    orthanc.delete(studies[0])
    assert count() == 1
