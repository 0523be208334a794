"""Builds the engine's parts, hands each what it needs, and starts them."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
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
    key_images,
    read_labels,
    reports,
    search,
    status,
    studies,
)
from orthanc_cbir.engine.api.links import find_links
from orthanc_cbir.engine.api.presenter import Presenter
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.clean_stop import CleanStop, LeftOver
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.library.marks import FindingChanges
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.throttle import PauseSwitch
from orthanc_cbir.engine.learning.learner import Learner
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.directory import StudyDirectory
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.records.access import Access, Records
from orthanc_cbir.engine.records.archived_reports import ArchivedReports
from orthanc_cbir.engine.records.file import StoreFile
from orthanc_cbir.engine.records.finding_source import FindingSource
from orthanc_cbir.engine.records.follow import Follower
from orthanc_cbir.engine.records.identities import IdentityStore
from orthanc_cbir.engine.records.record import Record
from orthanc_cbir.engine.records.reports import Intake
from orthanc_cbir.engine.records.retention import DAY, purge
from orthanc_cbir.engine.records.store import RecordStore
from orthanc_cbir.engine.records.successors import Successors
from orthanc_cbir.engine.search.searcher import Searcher
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.text.index import TextIndex
from orthanc_cbir.engine.text.read_labels import ExcludedLabels
from orthanc_cbir.engine.text.updater import TextIndexUpdater
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.documents import Documents
from orthanc_cbir.engine.workers.files import Files
from orthanc_cbir.engine.workers.pictures import Pictures
from orthanc_cbir.engine.workers.process import BACKGROUND

logger = logging.getLogger(__name__)

_MOST_DECODERS = 64
_QUERY_DECODERS, _QUERY_NICENESS = 3, 5
_RETENTION_SECONDS, _ERASURE_SECONDS = 3600, 10


class Cases:
    """The records and the text index, connected."""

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
        file = self.file = StoreFile(data)
        store, identities = RecordStore(file), IdentityStore(file)
        successors = Successors(archive, store)
        self.directory = StudyDirectory(
            data / "index/directory.sqlite", archive, settings.identifies
        )
        self.findings = FindingSource(archive, store, live)
        self.finding_listeners: list[Callable[[Iterable[str]], None]] = []
        """Each is told the studies whose findings have changed."""
        self.records = Records(
            *(store, identities, self.directory, successors),
            Follower(store, identities, successors, pictures, self._records_changed),
            *(ArchivedReports(archive, documents), self.findings, settings.LabelPrefix),
            on_changed=self._records_changed,
            await_readers=lambda: self.texts.catch_up(_ERASURE_SECONDS),
        )
        index = TextIndex(data / "index/catalogue.sqlite", settings.lexicon)
        self.texts: TextIndexUpdater = TextIndexUpdater(index, self.records, request_scan)
        self.intake, self.excluded = Intake(self.records), ExcludedLabels(file)

    def reader(self, caller: Caller) -> CaseReader:
        return CaseReader(Access(self.records, caller), self.texts.index, self.excluded)

    def findings_of(self, generation: Generation) -> FindingSource:
        """Those for a generation's library: the saved ones, and those that it has read itself."""
        return replace(self.findings, generation=lambda: generation)

    def index_replaced(self, old: Generation, new: Generation) -> None:
        """The text index holds the words of the findings that the old one had read."""
        self.texts.studies_changed(
            self.findings_of(old).studies() | self.findings_of(new).studies()
        )

    def _records_changed(self, records: Sequence[Record]) -> None:
        studies = [study for record in records for study in record.placement.shown]
        for subject in {record.subject for record in records if not record.anchor}:
            # One may have been read after the record was placed, and before it was stored.
            studies += self.directory.listed("StudyInstanceUID", subject.study_uid)
            studies += self.directory.listed(
                "AccessionNumber", subject.accession_number, subject.patient_id
            )
        self.texts.studies_changed(studies)
        if marked := {each.owner.study for each in records if each.anchor and each.owner}:
            self.findings_changed(marked)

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
        generations, cases.texts, cases.excluded, folder, settings.LearnMinutes, pause.is_on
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
        purge(cases.records, days)
        purged_at = time.time()
        return 0.0

    def exit_in_order() -> NoReturn:
        with cases.texts.stopped() as (unread, deleted):
            try:
                if not any(each.reconciler.owes_walk for each in generations.pipelines):
                    clean_stop.record(LeftOver(unread, deleted, purged_at))
            finally:
                os._exit(0)

    watchdog = Loop("watchdog", partial(_exit_if_files_are_lost, folder, cases.file))
    for loop in (
        generations.loop,
        cases.texts.loop,
        cases.directory.loop,
        cases.intake.loop,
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
        settings.lexicon,
        archive.stated_age,
    )
    metrics = Counter(searches=0, search_milliseconds=0)
    app = api.create_app(
        nodes,
        search.routes(searcher, presenter, metrics),
        images.routes(generations, pictures),
        handout.routes(cases.reader, pictures, settings.lexicon),
        diagnoses.routes(cases.records),
        reports.routes(cases.records, cases.intake, documents),
        studies.routes(generations, cases.records),
        findings.routes(cases.records),
        key_images.routes(searcher.chooser),
        status.routes(reporter, cases.records.store),
        admin.routes(generations, pause, learner, cases.records, reporter),
        read_labels.routes(cases.excluded, cases.texts),
        backup.routes(cases.file, folder, archive),
        events.routes(nodes, generations, cases.texts, cases.file, reporter, metrics),
    )
    return Engine(app, exit_in_order)


def _exit_if_files_are_lost(folder: DataFolder, store: StoreFile) -> float:
    """End the engine, whose next start finds out what is left and says what to do."""
    if not folder.still_held:
        logger.critical("The data folder was removed or replaced. The engine starts again.")
    elif store.lost:
        logger.critical("The diagnoses' file was removed, replaced or damaged while in use.")
    else:
        return 0.5
    os._exit(1)
