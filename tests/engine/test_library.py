"""The library follows the findings, and a search shows only those that the caller may see now."""

import shutil
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cbir_core.features import marks
from cbir_core.index import number_of
from cbir_core.pixels import NotSearchable
from cbir_core.pixels.facts import FrameFacts
from cbir_core.pixels.framing import Box
from cbir_core.search import Example, Filter, Level, Query, search
from orthanc_cbir.engine.indexing.library.describer import FindingDescriber
from orthanc_cbir.engine.indexing.library.updater import LibraryUpdater
from orthanc_cbir.engine.indexing.queue import Lane, State
from orthanc_cbir.engine.indexing.rules import EXCLUDED, InclusionRules
from orthanc_cbir.engine.indexing.throttle import Throttle
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.records.finding_source import Finding
from orthanc_cbir.engine.search.exclusions import QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.search.request import Search
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.decoding import DecodedMark, NoSuchFrame
from orthanc_cbir.engine.workers.process import WorkerLost
from tests.core import toy
from tests.engine.memory_orthanc import caller_of
from tests.engine.stepped import digest_of, features_of, image

BOX = Box(0.25, 0.25, 0.5, 0.5)


class Shelf:
    """An updater without threads, with the findings and the workers that it needs."""

    def __init__(self, engine):
        self.engine, self.findings, self.described = engine, {}, 0
        self.paused, self.failure = False, None
        self.start()

    def start(self):
        engine = self.engine
        describer = FindingDescriber(engine.processor, self, self.encode)
        throttle = Throttle(lambda: self.paused, lambda: Lane.BACKLOG, lambda: 4, lambda: False)
        self.updater = LibraryUpdater(engine.generation, self, describer, throttle, lambda: None)
        self.updater._threads = self
        engine.generation._on_changed = self.updater.images_changed

    def restart(self):
        self.updater.library.store.close()
        self.start()

    def submit(self, work, *arguments):
        future = Future()
        try:
            future.set_result(work(*arguments))
        except ArchiveDown as error:
            future.set_exception(error)
        return future

    def marks(self, content, wanted):
        if self.failure:
            raise self.failure
        decoded = DecodedMark(0, digest_of(content), None, FrameFacts())
        each = [NoSuchFrame("No frame") if frame else decoded for frame, _ in wanted]
        return SimpleNamespace(facts=toy.facts()), each

    def encode(self, pictures):
        self.described += len(pictures)
        return None, marks.without_mark(
            toy.random_features(np.random.default_rng(0), len(pictures))
        )

    def get(self, finding):
        return self.findings.get(finding)

    def of_study(self, study):
        return [each for each in self.findings.values() if each.study == study]

    def studies(self):
        return {each.study for each in self.findings.values()}

    def save(self, name, file, **fields):
        where = {"study": file.study, "instance": file.id, "frame": 0, "region": BOX}
        self.findings[name] = Finding(id=name, **where | fields)
        self.updater.studies_changed([file.study])

    def settle(self):
        self.engine.settle()
        for _ in range(4):
            self.updater.step()
        return {state.value: count for state, count in self.updater.counts().items() if count}

    def hit_filter(self, **options):
        engine, index = self.engine, self.engine.generation.index
        exclusions = QueryExclusions(engine.archive, index, [], engine.settings.identifies)
        freshness = Freshness(engine.generation, lambda _: None, self, self.updater)
        return HitFilter(
            *(Search([], **options), caller_of(engine.orthanc), freshness, exclusions),
            *(engine.reader(), 3600),
        )

    def found(self):
        index, hit_filter = self.engine.generation.index, self.hit_filter()
        example = Example(features_of([b""])[:, : toy.METHOD.feature_bytes], ["CT"])
        query = Query([example], Filter(marked=True), Level.INSTANCE)
        hits = search(index, query, 100, library=self.updater.library, hit_filter=hit_filter).hits
        return sorted(hit.finding for hit in hits)


@pytest.fixture
def shelf(engine):
    shelf = Shelf(engine)
    yield shelf
    shelf.updater.library.store.close()


@pytest.fixture
def file(orthanc, shelf):
    """An image whose finding `a` is in the library."""
    shelf.save("a", file := orthanc.store(image()))
    assert shelf.settle() == {"Indexed": 1}
    return file


def test_a_finding_is_pending_until_it_can_be_found_and_waits_out_a_pause(shelf, file, orthanc):
    shelf.paused = True
    shelf.save("b", orthanc.store(image(number=2)))
    assert shelf.updater.counts()[State.PENDING] == 1
    del shelf.findings["a"]
    assert (shelf.settle(), shelf.found()) == ({"Pending": 1}, [])
    shelf.paused = False
    assert (shelf.settle(), shelf.found()) == ({"Indexed": 1}, ["b"])


def test_a_restart_asks_orthanc_nothing_and_sees_what_changed_untold(shelf, file, orthanc):
    shelf.restart()
    orthanc.outage = 1000
    for _ in "scan", "compare":
        shelf.updater.step()
    assert (shelf.updater.counts()[State.PENDING], orthanc.outage) == (0, 1000)
    orthanc.outage = 0
    shelf.findings = {"b": replace(shelf.findings["a"], id="b")}
    shelf.restart()
    assert (shelf.settle(), shelf.found()) == ({"Indexed": 1}, ["b"])


def test_only_new_pixels_or_a_new_region_are_described_again(shelf, file, orthanc):
    shelf.save("a", file, labels=["cyst"])
    shelf.settle()
    assert shelf.described == 1
    for change in (
        lambda: shelf.save("a", file, region=Box(0, 0, 0.5, 0.5)),
        lambda: orthanc.store(image(pixels="other")),
    ):
        change()
        assert shelf.found() == []
        assert (shelf.settle(), shelf.found()) == ({"Indexed": 1}, ["a"])
    assert shelf.described == 3
    orthanc.delete(file.id)
    assert (shelf.found(), shelf.settle()) == ([], {})


@pytest.mark.parametrize("old_first", [True, False])
def test_a_finding_moves_to_another_study(shelf, file, orthanc, old_first):
    shelf.updater.studies_changed([file.study] * old_first)
    shelf.save("a", orthanc.store(image("P2", "1.2")))
    shelf.updater.studies_changed([file.study])
    assert (shelf.settle(), shelf.found()) == ({"Indexed": 1}, ["a"])
    assert shelf.updater.backlog.known().keys() == {"a"}


def test_a_finding_that_cannot_be_described_is_listed_and_holds_up_nothing(shelf, file):
    shelf.save("missing", file, frame=3)
    shelf.save("b", file)
    assert shelf.settle() == {"Indexed": 2, "Failed": 1}
    [task] = shelf.updater.backlog.problems(State.FAILED)
    assert (task.mark.id, task.reason) == ("missing", "No frame")

    shelf.failure = NotSearchable("Blank")
    shelf.save("c", file)
    assert shelf.settle() == {"Indexed": 2, "Failed": 1, "Skipped": 1}


def test_a_crashing_decoder_is_tried_three_times_and_again_on_request(shelf, file):
    shelf.failure = WorkerLost("The decoder died")
    shelf.save("b", file)
    for _ in range(2):
        assert shelf.settle() == {"Indexed": 1, "Pending": 1}
        shelf.updater.backlog.task("b").due = 0
    assert shelf.settle() == {"Indexed": 1, "Failed": 1}
    shelf.failure = None
    shelf.updater.backlog.retry_failed()
    assert shelf.settle() == {"Indexed": 2}


def test_an_outage_fails_no_finding(shelf, file, orthanc):
    shelf.save("b", file)
    orthanc.outage = 1
    shelf.updater.step()
    with pytest.raises(ArchiveDown):
        shelf.updater.step()
    assert shelf.settle() == {"Indexed": 2}


def test_a_finding_leaves_with_an_image_that_the_rules_exclude(shelf, file, engine):
    rules = InclusionRules(Settings(Exclude=[{"Modality": "CT"}]), engine.archive)
    engine.processor._rules = engine.reconciler._rules = rules
    engine.walk()
    assert shelf.settle() == {"Skipped": 1}
    assert shelf.updater.backlog.task("a").reason == EXCLUDED


def test_a_lost_or_damaged_library_is_built_again(shelf, file, engine):
    shutil.rmtree(folder := engine.generation.folder / "findings")
    assert (shelf.settle(), shelf.found()) == ({"Indexed": 1}, ["a"])
    shelf.updater.library.store.close()
    (folder / "data.mdb").write_bytes(b"not a database" * 1000)
    shelf.start()
    assert (shelf.settle(), shelf.found(), shelf.described) == ({"Indexed": 1}, ["a"], 3)


def test_a_hit_needs_its_finding_and_the_right_to_its_image_and_source(shelf, file, orthanc):
    source = orthanc.store(image(number=2))
    shelf.save("a", file, source=source.id)
    shelf.settle()
    for forbidden in file.id, file.series, file.study, source.id:
        orthanc.forbidden = {forbidden}
        assert shelf.found() == []
    orthanc.forbidden = set()
    assert shelf.found() == ["a"]
    shelf.findings.clear()
    assert shelf.found() == []


def test_an_image_is_found_in_place_of_a_finding_that_is_hidden(shelf, file, engine, orthanc):
    def found():
        row = features_of([b""])
        mark = marks.without_mark(row[:, : toy.METHOD.feature_bytes])[0]
        guarded = frozenset(map(number_of, shelf.updater.backlog.annotated()))
        query = Query([Example(row, ["CT"], mark)], level=Level.INSTANCE, guarded_studies=guarded)
        given = {"library": shelf.updater.library, "hit_filter": shelf.hit_filter()}
        hits = search(engine.generation.index, query, 9, **given).hits
        return [hit.finding for hit in hits if hit.instance == file.id]

    source = orthanc.store(image(number=2))
    shelf.save("a", file, source=source.id)
    shelf.settle()
    assert found() == ["a"]
    orthanc.forbidden = {source.id}
    assert found() == [None]
