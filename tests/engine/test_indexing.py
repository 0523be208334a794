"""The queue, the change feed and the reconciler make the index equal to the archive."""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from orthanc_cbir.engine.indexing.indexer import Indexer
from orthanc_cbir.engine.indexing.queue import Lane, State
from orthanc_cbir.engine.indexing.throttle import PauseSwitch, Throttle
from tests.engine.stepped import UNSEARCHABLE, EngineMachine, digest_of, image, runs

PLACES = st.sampled_from([("P1", "1.1", 1), ("P1", "1.1", 2), ("P2", "1.2", 1)])
KINDS = st.sampled_from(["store", "delete", "store_unsearchable"])
CHANGES = st.tuples(KINDS, PLACES)
THREADS = {
    "follow": "feed",
    "walk": "reconciler",
    "claim": "indexer",
    "process": "indexer",
    "commit": "indexer",
}
STEPS = st.sampled_from(list(THREADS))


def assert_equal_to_archive(engine):
    generation, files = engine.generation, engine.orthanc.files
    with generation.queue() as view:
        assert set(view.sample()) == set(files)
    for file in files.values():
        entry = generation.entry(file.id)
        state = State.SKIPPED if "ImageComments" in file.dataset else State.INDEXED
        assert (entry.state, entry.version, entry.study) == (state, file.uuid, file.study)
        digests = [generation.index.record(key).digest for key in entry.keys]
        assert digests == [digest_of(file.content)] * (state is State.INDEXED)
    assert generation.queued() == 0
    assert set(engine.texts.index.studies()) == set(engine.orthanc.studies)


class Indexing(EngineMachine):
    def __init__(self):
        super().__init__()
        self.instances, self.pictures = {}, 0
        self.needs_walk = False
        """Only then may settling rely on one. Otherwise events and the log have to suffice."""

    @initialize(places=st.lists(PLACES), is_indexed=st.booleans())
    def begin(self, places, is_indexed):
        for place in places:
            self.change(("store", place))
        if is_indexed:
            self.engine.settle()

    @rule(change=CHANGES)
    def change(self, change):
        kind, place = change
        if kind == "delete":
            self.orthanc.delete(self.instances.get(place))
        else:
            self.pictures += 1
            tags = {} if kind == "store" else {"ImageComments": UNSEARCHABLE}
            self.instances[place] = self.orthanc.store(
                image(*place, pixels=self.pictures, **tags)
            ).id

    @rule(step=STEPS)
    def step(self, step):
        getattr(self.engine, step)()

    @rule(
        before=st.lists(CHANGES, max_size=1),
        step=STEPS,
        answers=st.integers(1, 8),
        changes=st.lists(CHANGES, max_size=2),
        others=st.lists(STEPS, max_size=3),
        outage=st.sampled_from([0, 0, 1, 3]),
    )
    def race(self, before, step, answers, changes, others, outage):
        """Between an answer and its use, the archive changes and the other threads run."""

        def meanwhile():
            for change in changes:
                self.change(change)
            for other in others:
                if THREADS[other] != THREADS[step]:
                    self.step(other)
            self.orthanc.outage = outage

        for change in before:
            self.change(change)
        with self.interrupted(answers, meanwhile):
            self.step(step)

    @rule(place=PLACES, first=KINDS, second=KINDS, then=st.lists(STEPS, max_size=2))
    def change_between_encoding_and_commit(self, place, first, second, then):
        self.change((first, place))
        self.engine.follow()
        self.engine.process()
        self.change((second, place))
        for step in ["follow", *then]:
            self.step(step)

    @rule(and_log=st.booleans())
    def lose_events(self, and_log):
        self.needs_walk |= and_log or any(kind != "Stored" for kind, _ in self.orthanc.events)
        self.orthanc.events.clear()
        if and_log:
            self.orthanc.clear_log()

    @rule(place=PLACES)
    def fail_to_read(self, place):
        self.orthanc.broken = {f"GET /instances/{self.instances.get(place)}/file"}
        self.milliseconds += 10_000
        self.engine.process()
        self.orthanc.broken = set()

    @rule(place=PLACES, again=st.booleans())
    def ask_for(self, place, again):
        if instance := self.instances.get(place):
            (self.engine.generation.requeue if again else self.engine.feed.prioritise)([instance])

    @rule()
    def restart(self):
        self.engine.restart()
        self.needs_walk = False

    @rule()
    def settle(self):
        if self.needs_walk:
            self.engine.reconciler.request()
        self.needs_walk = False
        self.engine.commit()
        self.milliseconds += 3_600_000
        self.engine.settle()
        assert_equal_to_archive(self.engine)

    @invariant()
    def queue_and_index_agree(self):
        generation = self.engine.generation
        with generation.queue() as view:
            entries = {instance: view.get(instance) for instance in view.sample()}
            queued = sorted(instance for _, instance in view.queue_after(b""))
        states = [entry.state for entry in entries.values()]
        assert generation.counts() == {state: states.count(state) for state in State}
        assert queued == sorted(instance for instance, entry in entries.items() if entry.place)
        assert all(entry.place for entry in entries.values() if entry.state is State.PENDING)
        owners = {key: instance for instance, entry in entries.items() for key in entry.keys}
        assert len(generation.index) == len(owners)
        assert all(generation.index.record(key).instance == owners[key] for key in owners)

    def teardown(self):
        try:
            self.settle()
        finally:
            super().teardown()


TestIndexing = Indexing.TestCase
TestIndexing.settings = runs(60, 20)


@pytest.mark.parametrize("step", ["walk", "commit"])
@pytest.mark.parametrize("answers", range(1, 7))
def test_an_instance_that_returns_just_after_orthanc_said_it_was_gone(
    engine, orthanc, step, answers
):
    file = orthanc.store(image())
    engine.settle()
    if step == "commit":
        engine.generation.requeue([file.id])
        engine.claim()
    orthanc.delete(file.id)
    orthanc.events.clear()
    engine.process()
    engine.generation.enqueue_if_changed([file.id] * (step == "commit"))
    requests = []

    def store_again(request):
        requests.append(request)
        if len(requests) == answers:
            orthanc.store(image(pixels="new"))
            engine.follow()

    orthanc.after_answer = store_again
    getattr(engine, step)()
    orthanc.after_answer = lambda _: None
    engine.settle()
    assert_equal_to_archive(engine)


def test_a_request_under_a_lock_or_in_a_transaction_fails_these_tests(engine):
    generation, cases = engine.generation, engine.cases
    held = generation._lock, generation.queue(), cases.file.transaction()
    for each in (*held, cases.texts.index.transaction()):
        with each, pytest.raises(AssertionError, match="was sent under"):
            engine.archive.instance_count()
    with pytest.raises(AssertionError, match="was sent under"):
        generation.store.write(lambda _: engine.archive.instance_count())


def test_a_pause_that_comes_during_the_claim_begins_nothing(engine, orthanc, tmp_path, monkeypatch):
    file, pause = orthanc.store(image()), PauseSwitch(tmp_path / "paused")
    engine.follow()
    claim, begun = engine.generation.claim, []

    def claim_as_the_pause_comes(*arguments):
        pause.set(True)
        return claim(*arguments)

    monkeypatch.setattr(engine.generation, "claim", claim_as_the_pause_comes)
    throttle = Throttle(pause.is_on, lambda: Lane.BACKLOG, lambda: 4, lambda: False)
    indexer = Indexer(engine.generation, engine.processor, throttle, lambda: begun.append(True))
    indexer.step()
    assert pause.is_on() and not begun
    assert claim(4, Lane.BACKLOG) == [file.id]


def store_unannounced(orthanc, count):
    files = [orthanc.store(image(f"P{n}", f"1.{n}")) for n in range(count)]
    orthanc.events.clear()
    return files


@pytest.mark.parametrize("answers", range(12))
def test_a_walk_outlasts_an_outage_at_any_point_after_its_list(engine, orthanc, answers):
    _, deleted, _ = store_unannounced(orthanc, 3)
    engine.settle()
    orthanc.delete(deleted.study)
    orthanc.store(image("P0", "1.0", pixels="overwritten"))
    orthanc.store(image("P9", "1.9"))
    orthanc.events.clear()
    orthanc.clear_log()
    requests = []

    def go_down(request):
        requests.append(request)
        if requests[::-1][answers:][:1] == ["GET /studies"]:
            orthanc.outage = 21

    orthanc.after_answer = go_down
    engine.walk()
    assert requests.count("GET /studies") == 1 and "GET /changes" in requests
    orthanc.after_answer = requests.append
    engine.settle()
    assert_equal_to_archive(engine)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_walk_gives_up_on_one_broken_study_alone(engine, orthanc, caplog, is_deleted):
    before, broken, after = store_unannounced(orthanc, 3)
    if is_deleted:
        engine.settle()
        orthanc.delete(broken.study)
    requests = []
    orthanc.broken = {listing := f"GET /studies/{broken.study}/instances"}
    orthanc.after_answer = requests.append
    engine.feed.step()
    engine.walk()
    assert requests.count(listing) == 3 and broken.study in caplog.text
    assert not engine.reconciler.scan_pending
    assert engine.generation.entry(before.id) and engine.generation.entry(after.id)
    orthanc.broken = set()
    engine.reconciler.request()
    engine.settle()
    assert_equal_to_archive(engine)


def test_counts_that_differ_twice_alike_start_a_walk(engine, orthanc):
    engine.settle()
    store_unannounced(orthanc, 1)
    orthanc.clear_log()
    engine.reconciler.step()
    assert not engine.reconciler.scan_pending
    engine.reconciler.step()
    engine.settle()
    assert_equal_to_archive(engine)
