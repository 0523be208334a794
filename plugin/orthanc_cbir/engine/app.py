"""Builds the engine's parts, hands each what it needs, and starts them."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from fastapi import FastAPI

from cbir_core.features.weights import fall_back_to_cache
from orthanc_cbir.engine import api
from orthanc_cbir.engine.api import (
    admin,
    backup,
    diagnoses,
    events,
    findings,
    handout,
    images,
    read_labels,
    reports,
    search,
    status,
    studies,
)
from orthanc_cbir.engine.api.links import find_links
from orthanc_cbir.engine.api.presenter import Presenter
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.cases.annotated_findings import AnnotatedFindings
from orthanc_cbir.engine.cases.archived_reports import ArchivedReports
from orthanc_cbir.engine.cases.diagnoses import Diagnoses
from orthanc_cbir.engine.cases.directory import StudyDirectory
from orthanc_cbir.engine.cases.documents import StudyReader
from orthanc_cbir.engine.cases.finding_moves import FindingMoves
from orthanc_cbir.engine.cases.finding_reading import FindingReader
from orthanc_cbir.engine.cases.finding_store import FindingStore
from orthanc_cbir.engine.cases.finding_writing import FindingWriter
from orthanc_cbir.engine.cases.findings import AllFindings
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.read_labels import ReadLabels
from orthanc_cbir.engine.cases.reading import DiagnosisReader
from orthanc_cbir.engine.cases.report_store import ReportStore
from orthanc_cbir.engine.cases.report_writing import ReportWriter
from orthanc_cbir.engine.cases.retention import DAY, Retention
from orthanc_cbir.engine.cases.saved_findings import SavedFindings
from orthanc_cbir.engine.cases.sent_reports import SentReports
from orthanc_cbir.engine.cases.store import DiagnosisStore
from orthanc_cbir.engine.cases.text_index import TextIndex
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.cases.writing import DiagnosisWriter
from orthanc_cbir.engine.clean_stop import CleanStop, LeftOver
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.library.marks import FindingChanges
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.throttle import PauseSwitch
from orthanc_cbir.engine.learning.learner import Learner
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.search.searcher import Searcher
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.documents import Documents
from orthanc_cbir.engine.workers.files import Files
from orthanc_cbir.engine.workers.pictures import Pictures
from orthanc_cbir.engine.workers.process import BACKGROUND

logger = logging.getLogger(__name__)

_MOST_DECODERS = 64
_QUERY_DECODERS, _QUERY_NICENESS = 3, 5
_RETENTION_SECONDS = 3600


class Cases:
    """The parts of `cases`, connected."""

    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        data: Path,
        pictures: Pictures,
        documents: Documents,
        request_scan: Callable[[], None],
        live: Callable[[], Generation],
    ) -> None:
        store = self.store = DiagnosisStore(data)
        index = TextIndex(data / "index" / "catalogue.sqlite", settings.lexicon)
        directory = self.directory = StudyDirectory(data / "index" / "directory.sqlite", archive)
        archive.directory = directory.find
        identities = self.identities = IdentityStore(store)
        sent_store, archived = ReportStore(store.file), ArchivedReports(archive, documents)
        sent = SentReports(archive, sent_store, index, settings.identifies)
        sources = Diagnoses(archive, store, sent, settings.LabelPrefix)
        moves = Moves(archive, store, sources, identities, index.modified_from)
        self.finding_listeners: list[Callable[[Iterable[str]], None]] = []
        """Each is told the studies whose findings have changed."""
        saved = FindingStore(store.file)
        self._saved = SavedFindings(archive, saved)
        self.findings = AllFindings(self._saved, AnnotatedFindings(live))
        finding_moves = FindingMoves(
            archive, saved, identities, moves, pictures, self.findings_changed
        )
        study_reader = StudyReader(
            settings, archive, store, sources, identities, saved, self.findings, archived
        )
        texts = self.texts = TextIndexUpdater(
            index, archive, study_reader, sources, moves, finding_moves, directory, request_scan
        )
        self.read_labels = ReadLabels(settings.lexicon, store.file)
        reader = self.reader = DiagnosisReader(
            archive, store, sources, identities, index, self.findings, archived, self.read_labels
        )
        self.writer = DiagnosisWriter(archive, store, sources, identities, reader, moves, texts)
        self.retention = Retention(
            archive, store, identities, moves, texts, saved, finding_moves, sent_store, sent
        )
        self.report_writer = ReportWriter(
            archive, sent_store, sent, reader, texts, settings.identifies
        )
        self.finding_reader = FindingReader(
            archive, saved, self.findings, finding_moves, identities
        )
        self.finding_writer = FindingWriter(
            saved, identities, self.finding_reader, finding_moves, self.findings_changed
        )

    def findings_of(self, generation: Generation) -> AllFindings:
        """Those for a generation's library: the saved ones, and those that it has read itself."""
        return AllFindings(self._saved, AnnotatedFindings(lambda: generation))

    def index_replaced(self, old: Generation, new: Generation) -> None:
        """The text index holds the words of the findings that the old one had read."""
        before, after = AnnotatedFindings(lambda: old), AnnotatedFindings(lambda: new)
        self.texts.studies_changed({*before.studies(), *after.studies()})

    def findings_changed(self, studies: Iterable[str]) -> None:
        changed = list(studies)
        for listener in self.texts.studies_changed, *self.finding_listeners:
            listener(changed)


@dataclass(frozen=True)
class Engine:
    app: FastAPI
    exit: Callable[[], NoReturn]
    """Ends the process in order. It is called once no request is under way."""


def start_engine(settings: Settings, nodes: Nodes, data: Path, *, after_crash: bool) -> Engine:
    """Start the background threads, and return the application to serve."""
    folder, archive = DataFolder(data), Archive(nodes)
    clean_stop = CleanStop(data, settings)
    left = clean_stop.take()
    fall_back_to_cache(data / "downloads")
    files, pause = Files(archive, data, folder.require_room), PauseSwitch(data / "paused")
    decoders = Decoders(_QUERY_DECODERS, _QUERY_NICENESS, settings.DecodeSeconds)
    pictures, documents = Pictures(files, decoders), Documents(files, decoders)
    is_open = threading.Event()

    def live() -> Generation:
        is_open.wait()  # a pipeline's threads start before the manager has opened them all
        return generations.live.generation

    cases = Cases(
        settings, archive, data, pictures, documents, lambda: generations.reconcile(), live
    )
    if left:
        cases.texts.studies_changed(left.studies)
        cases.texts.instances_deleted(left.deleted_instances)
    cases.finding_listeners.append(finding_changes := FindingChanges())
    # At least two, so that a file which hangs one holds up nothing else.
    count = min(max(settings.Threads, 2), _MOST_DECODERS)
    open_pipeline = partial(
        Pipeline,
        settings=settings,
        archive=archive,
        files=files,
        decoders=Decoders(count, BACKGROUND, settings.DecodeSeconds),
        listener=cases.texts,
        findings=cases.findings_of,
        finding_changes=finding_changes,
        on_findings_changed=cases.findings_changed,
        paused=pause.is_on,
        require_room=folder.require_room,
        after_clean_stop=left is not None and cases.texts.index.is_filled,
    )
    generations: GenerationManager = GenerationManager(
        folder,
        settings.method,
        open_pipeline,
        after_crash=after_crash,
        on_replaced=cases.index_replaced,
    )
    is_open.set()
    learner = Learner(
        generations, cases.texts, cases.read_labels, folder, settings.LearnMinutes, pause.is_on
    )
    reporter = status.StatusReporter(generations, cases.texts, pause.is_on)

    purged_at = min(left.purged_at, time.time()) if left else 0.0

    def retain() -> float:
        nonlocal purged_at
        days = settings.DiagnosisRetentionDays
        if (wait := purged_at + min(_RETENTION_SECONDS, (days or 1) * DAY / 4) - time.time()) > 0:
            return min(wait, _RETENTION_SECONDS)
        if not reporter.catch_up(1.0):
            return 1.0
        cases.retention.purge(days)
        purged_at = time.time()
        return 0.0

    def exit_in_order() -> NoReturn:
        with cases.texts.stopped() as (unread, deleted):
            try:
                if not any(each.reconciler.owes_walk for each in generations.pipelines):
                    clean_stop.record(LeftOver(unread, deleted, purged_at))
            finally:
                os._exit(0)

    watchdog = Loop("watchdog", partial(_exit_if_files_are_lost, folder, cases.store))
    for loop in (
        generations.loop,
        cases.texts.loop,
        cases.directory.loop,
        learner.loop,
        Loop("retention", retain),
        watchdog,
    ):
        loop.start()

    searcher = Searcher(
        *(settings, archive, files, decoders, lambda: generations.live),
        *(cases.reader, cases.texts, cases.findings),
    )
    presenter = Presenter(
        lambda viewers: find_links(viewers, archive.plugins(), settings),
        cases.identities.masker,
        settings.lexicon,
        archive.stated_age,
    )
    metrics = Counter(searches=0, search_milliseconds=0)
    app = api.create_app(
        nodes,
        search.routes(searcher, presenter, metrics),
        images.routes(generations, pictures),
        handout.routes(cases.reader, pictures, settings.lexicon),
        diagnoses.routes(cases.reader, cases.writer),
        reports.routes(cases.report_writer, documents),
        studies.routes(generations, archive, cases.reader),
        findings.routes(cases.finding_reader, cases.finding_writer),
        status.routes(reporter),
        admin.routes(
            generations,
            pause,
            learner,
            cases.retention,
            reporter,
            cases.findings,
            cases.identities.masker,
        ),
        read_labels.routes(cases.read_labels, cases.texts),
        backup.routes(cases.store.file, folder, archive),
        events.routes(nodes, generations, cases.texts, cases.store.file, reporter, metrics),
    )
    return Engine(app, exit_in_order)


def _exit_if_files_are_lost(folder: DataFolder, store: DiagnosisStore) -> float:
    """End the engine, whose next start finds out what is left and says what to do."""
    if not folder.still_held:
        logger.critical("The data folder was removed or replaced. The engine starts again.")
    elif store.file.lost:
        logger.critical("The diagnoses' file was removed, replaced or damaged while in use.")
    else:
        return 0.5
    os._exit(1)
