"""Builds the engine's parts, hands each what it needs, and starts them."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fastapi import FastAPI

from cbir_core.features.weights import fall_back_to_cache
from orthanc_cbir.engine import api
from orthanc_cbir.engine.api import admin, diagnoses, events, images, search, status
from orthanc_cbir.engine.api.links import find_links
from orthanc_cbir.engine.api.presenter import Presenter
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.cases.diagnoses import Diagnoses
from orthanc_cbir.engine.cases.documents import StudyReader
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.reading import DiagnosisReader
from orthanc_cbir.engine.cases.retention import DAY, Retention
from orthanc_cbir.engine.cases.store import DiagnosisStore
from orthanc_cbir.engine.cases.text_index import TextIndex
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.cases.writing import DiagnosisWriter
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.throttle import PauseSwitch
from orthanc_cbir.engine.learning.learner import Learner
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.search.searcher import Searcher
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.decoders import Decoders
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
        self, settings: Settings, archive: Archive, data: Path, request_scan: Callable[[], None]
    ) -> None:
        store = self.store = DiagnosisStore(data)
        index = TextIndex(data / "index" / "catalogue.sqlite")
        identities = self.identities = IdentityStore(store)
        sources = Diagnoses(archive, store, settings.LabelPrefix)
        moves = Moves(archive, store, sources, identities, index.modified_from)
        studies = StudyReader(settings, archive, store, sources, identities)
        texts = self.texts = TextIndexUpdater(index, archive, studies, sources, moves, request_scan)
        reader = self.reader = DiagnosisReader(archive, store, sources, identities, index)
        self.writer = DiagnosisWriter(archive, store, sources, identities, reader, moves, texts)
        self.retention = Retention(archive, store, identities, moves, texts)


def start_engine(settings: Settings, nodes: Nodes, data: Path, *, after_crash: bool) -> FastAPI:
    """Start the background threads, and return the application to serve."""
    folder, archive = DataFolder(data), Archive(nodes)
    fall_back_to_cache(data / "downloads")
    cases = Cases(settings, archive, data, lambda: generations.reconcile())
    files, pause = Files(archive, data, folder.require_room), PauseSwitch(data / "paused")
    # At least two, so that a file which hangs one holds up nothing else.
    count = min(max(settings.Threads, 2), _MOST_DECODERS)
    open_pipeline = partial(
        Pipeline,
        settings=settings,
        archive=archive,
        files=files,
        decoders=Decoders(count, BACKGROUND, settings.DecodeSeconds),
        listener=cases.texts,
        paused=pause.is_on,
        require_room=folder.require_room,
    )
    generations: GenerationManager = GenerationManager(
        folder, settings.method, open_pipeline, after_crash=after_crash
    )
    learner = Learner(generations, cases.texts, folder, settings.LearnMinutes, pause.is_on)
    reporter = status.StatusReporter(generations, cases.texts, pause.is_on)

    def retain() -> float:
        if not reporter.catch_up(1.0):
            return 1.0
        cases.retention.purge(days := settings.DiagnosisRetentionDays)
        return min(_RETENTION_SECONDS, (days or 1) * DAY / 4)

    watchdog = Loop("watchdog", partial(_exit_if_files_are_lost, folder, cases.store))
    for loop in (
        generations.loop,
        cases.texts.loop,
        learner.loop,
        Loop("retention", retain),
        watchdog,
    ):
        loop.start()

    decoders = Decoders(_QUERY_DECODERS, _QUERY_NICENESS, settings.DecodeSeconds)
    searcher = Searcher(
        settings, archive, files, decoders, lambda: generations.live, cases.reader, cases.texts
    )
    presenter = Presenter(lambda: find_links(archive.plugins(), settings), cases.identities.masker)
    metrics = Counter(searches=0, search_milliseconds=0)
    return api.create_app(
        nodes,
        search.routes(searcher, presenter, metrics),
        images.routes(generations, Pictures(files, decoders)),
        diagnoses.routes(cases.reader, cases.writer),
        status.routes(reporter),
        admin.routes(generations, pause, learner, cases.retention, reporter),
        events.routes(nodes, generations, cases.texts, reporter, metrics),
    )


def _exit_if_files_are_lost(folder: DataFolder, store: DiagnosisStore) -> float:
    """End the engine, whose next start finds out what is left and says what to do."""
    if not folder.still_held:
        logger.critical("The data folder was removed or replaced. The engine starts again.")
    elif store.file.lost:
        logger.critical("The diagnoses' file was removed, replaced or damaged while in use.")
    else:
        return 0.5
    os._exit(1)
