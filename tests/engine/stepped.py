"""The engine's real parts without their threads, so that a test decides who runs when."""

import contextlib
import functools
import hashlib
import io
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import RuleBasedStateMachine
from pydicom import dcmread

from cbir_core.features import spots
from cbir_core.pixels import NotSearchable, unsearchable_class
from orthanc_cbir.engine.app import Cases
from orthanc_cbir.engine.indexing import queue
from orthanc_cbir.engine.indexing.annotations.reader import AnnotationReader
from orthanc_cbir.engine.indexing.change_feed import ChangeFeed
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.processor import InstanceProcessor
from orthanc_cbir.engine.indexing.reconciler import Reconciler
from orthanc_cbir.engine.indexing.rules import InclusionRules
from orthanc_cbir.engine.indexing.thinning.screen import SliceScreen
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.records.access import Access
from orthanc_cbir.engine.records.retention import purge
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.decoding import DecodedFrame
from orthanc_cbir.engine.workers.documents import Documents
from orthanc_cbir.engine.workers.files import Files
from orthanc_cbir.engine.workers.pictures import Pictures
from tests.core import toy
from tests.engine.memory_orthanc import MemoryOrthanc, caller_of, nodes_of
from tests.pixels.build import dataset

UNSEARCHABLE = "unsearchable"
"""As `ImageComments`, it has the image skipped."""


@functools.cache
def image(patient="P1", study="1.1", number=1, *, pixels=None, **tags):
    """A tiny instance, the same at each call. `pixels` is a word that stands for its picture."""
    picture = hashlib.shake_128(f"{pixels or (patient, study, number)}".encode()).digest(64)
    series = f"{study}.{int.from_bytes(patient.encode())}"
    return dataset(
        np.frombuffer(picture, np.uint8).reshape(8, 8),
        PatientID=patient,
        StudyInstanceUID=study,
        SeriesInstanceUID=series,
        SOPInstanceUID=f"{series}.{number}",
        InstanceNumber=number,
        **{"Modality": "CT"} | tags,
    )


def digest_of(content):
    return hashlib.md5(content[-64:]).digest()  # the pixels end the file


def features_of(digests):
    size = toy.METHOD.feature_bytes + spots.BYTES
    rows = [hashlib.shake_128(digest).digest(size) for digest in digests]
    return np.array([np.frombuffer(row, np.uint8) for row in rows])


class HashingDecoders:
    count = 1

    def in_background(self, count):
        return self

    def run(self, task, *arguments):
        return list(task(*arguments))

    def decode(self, content, view, most):
        if UNSEARCHABLE.encode() in content:
            raise NotSearchable(UNSEARCHABLE)
        read = ["SOPClassUID", "Modality", "FrameOfReferenceUID"]
        header = dcmread(io.BytesIO(content), specific_tags=read)
        if reason := unsearchable_class(header.SOPClassUID):
            raise NotSearchable(reason)
        said = SimpleNamespace(
            facts=toy.facts(header.get("Modality", "CT")),
            frame_of_reference=header.get("FrameOfReferenceUID", ""),
        )
        frame = DecodedFrame(0, digest_of(content), picture=digest_of(content))
        return SimpleNamespace(header=said, frames=[frame])


def at_once(task, *arguments, **options):
    (future := Future()).set_result(task(*arguments, **options))
    return future


class NoWaiting(threading.Event):
    def wait(self, timeout=None):
        return self.is_set()


class SteppedEngine:
    def __init__(self, orthanc, folder):
        self.orthanc, self.folder, self.settings = orthanc, folder, Settings()
        self.archive = Archive(nodes_of(orthanc))
        orthanc.held_locks = self._held_locks
        self._start()

    def _start(self, after_clean_stop=False):
        archive, rules = self.archive, InclusionRules(self.settings, self.archive)
        files = Files(archive, self.folder, lambda _: None)
        pictures = Pictures(files, HashingDecoders())
        self.cases = Cases(
            self.settings,
            archive,
            self.folder,
            pictures,
            Documents(files, HashingDecoders()),
            lambda: self.reconciler.request(),
            lambda: self.generation,
        )
        texts = self.texts = self.cases.texts
        texts.catch_up = lambda *_, **__: False  # it would wait for a thread
        self.cases.intake.loop.stopping = NoWaiting()
        texts._fetcher = SimpleNamespace(submit=at_once)
        self.generation = Generation(
            self.folder / "generation",
            toy.METHOD,
            archive,
            texts.studies_changed,
            self.cases.findings_changed,
            self.settings.SliceStepMm,
        )
        self.reconciler = Reconciler(
            *(self.generation, archive, rules, texts, 24, lambda: self.feed.started, lambda: None),
            after_clean_stop=after_clean_stop,
        )
        self.reconciler.loop.stopping = NoWaiting()
        self.feed = ChangeFeed(
            self.generation, archive, lambda: None, self.reconciler.request, texts.studies_changed
        )
        annotations = AnnotationReader(archive, files, HashingDecoders(), self.settings.identifies)
        screen = SliceScreen(self.generation, archive, rules)
        self.processor = InstanceProcessor(
            archive,
            files,
            rules,
            HashingDecoders(),
            features_of,
            toy.METHOD.view,
            annotations,
            screen,
        )
        self.claimed, self.outcomes = [], {}

    def _held_locks(self):
        generation = self.generation
        databases = self.cases.file._database, self.texts.index._database
        connections = [getattr(each._threads, "connection", None) for each in databases]
        held = {
            "the generation's lock": generation._lock.locked(),
            "an index transaction": generation.store._writing.locked() or generation.store._readers,
            "an SQLite transaction": any(c and c.in_transaction for c in connections),
        }
        return [name for name, is_held in held.items() if is_held]

    def access(self, user="radiologist"):
        return Access(self.cases.records, caller_of(self.orthanc, user))

    def reader(self):
        return self.cases.reader(caller_of(self.orthanc))

    def purge(self, days):
        return purge(self.cases.records, days)

    def close(self):
        self.generation.store.close()

    def restart(self, *, clean=False):
        """Lose all that is not on the disk, as in a crash unless `clean`."""
        self.close()
        self.orthanc.events.clear()
        self._start(clean)

    def deliver_events(self):
        events, self.orthanc.events = self.orthanc.events, []
        stored, deleted, studies = (
            [resource for kind, resource in events if kind == wanted]
            for wanted in ("Stored", "Deleted", "DeletedStudies")
        )
        self.feed.report_events(stored, deleted)
        self.texts.instances_deleted(deleted)
        self.texts.studies_changed(studies)

    def follow(self):
        self.deliver_events()
        self.feed.step()

    def walk(self):
        self.reconciler.request()
        self.reconciler.step()

    def claim(self):
        self.claimed += self.generation.claim(100, queue.Lane.BACKLOG)

    def process(self):
        self.claim()
        while self.claimed:
            instance = self.claimed.pop()
            try:
                outcome = self.processor.process(instance)
            except ArchiveDown:
                self.generation.release([instance])
                raise
            self.outcomes[instance] = outcome

    def commit(self):
        outcomes, self.outcomes = self.outcomes, {}
        self.processor.series.commit(self.generation, outcomes)

    def update_texts(self):
        self.deliver_events()
        self.texts.step()

    def settle(self):
        """Run every part until none has work that is due. No walk is asked for."""
        self.follow()
        for _ in range(2):  # a check may ask for a walk
            self.cases.directory.step()
            if self.reconciler.scan_pending:
                self.reconciler.step()
        for _ in range(2):  # the first commit may hold outdated outcomes, which are queued again
            self.process()
            self.commit()
        assert any(self.texts.step() == 1 and not self.texts.pending for _ in range(30))


class EngineMachine(RuleBasedStateMachine):
    """An empty Orthanc and a new engine for each run, and a clock for the queue's retries."""

    def __init__(self):
        super().__init__()
        self._cleanup = contextlib.ExitStack()
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.milliseconds = 0
        self._cleanup.enter_context(mock.patch.object(queue, "_now", lambda: self.milliseconds))
        self.orthanc = MemoryOrthanc()
        self.engine = SteppedEngine(self.orthanc, folder)
        self._cleanup.callback(self.engine.close)

    def teardown(self):
        self._cleanup.close()

    @contextlib.contextmanager
    def interrupted(self, answers, interruption):
        """Call `interruption` between the nth answer and its use. An outage ends the block."""

        def count(_):
            nonlocal answers
            if (answers := answers - 1) == 0:
                interruption()

        self.orthanc.after_answer = count
        try:
            with contextlib.suppress(ArchiveDown):
                yield
        finally:
            self.orthanc.after_answer, self.orthanc.outage = lambda _: None, 0


def runs(examples, steps):
    return settings(
        max_examples=examples,
        phases=[Phase.generate],  # shrinking would outlast the time that a test is given
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
    )
