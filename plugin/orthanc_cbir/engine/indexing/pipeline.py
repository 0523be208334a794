"""Connects a generation with the threads and the encoder that keep it equal to the archive."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from cbir_core.methods import Method
from orthanc_cbir.engine.indexing.annotations.reader import AnnotationReader
from orthanc_cbir.engine.indexing.change_feed import ChangeFeed
from orthanc_cbir.engine.indexing.fitter import CodecFitter
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.indexer import Indexer
from orthanc_cbir.engine.indexing.library.describer import FindingDescriber
from orthanc_cbir.engine.indexing.library.marks import FindingChanges, MarkSource
from orthanc_cbir.engine.indexing.library.updater import LibraryUpdater
from orthanc_cbir.engine.indexing.listener import StudyListener
from orthanc_cbir.engine.indexing.missing_extra import require_extra
from orthanc_cbir.engine.indexing.processor import InstanceProcessor
from orthanc_cbir.engine.indexing.queue import Lane, State
from orthanc_cbir.engine.indexing.reconciler import Reconciler
from orthanc_cbir.engine.indexing.rules import InclusionRules
from orthanc_cbir.engine.indexing.thinning.screen import SliceScreen
from orthanc_cbir.engine.indexing.throttle import Throttle
from orthanc_cbir.engine.indexing.trainer import Trainer, as_trained
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.cluster import ClusterEncoder
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.encoder import BatchingEncoder
from orthanc_cbir.engine.workers.files import Files


class Pipeline:
    def __init__(
        self,
        folder: Path,
        method: Method,
        last_lane: Callable[[], Lane | None],
        *,
        settings: Settings,
        archive: Archive,
        files: Files,
        decoders: Decoders,
        listener: StudyListener,
        findings: Callable[[Generation], MarkSource],
        finding_changes: FindingChanges,
        on_findings_changed: Callable[[Iterable[str]], None],
        paused: Callable[[], bool],
        require_room: Callable[[], None],
        after_clean_stop: bool,
    ) -> None:
        self.settings, self._listener = settings, listener
        generation = self.generation = Generation(
            folder,
            as_trained(method, folder),
            archive,
            self._images_changed,
            on_findings_changed,
            settings.SliceStepMm,
        )
        self.encoder = BatchingEncoder(self._method_to_load, settings.compute)
        self.cluster = None
        if settings.DaskScheduler:
            self.cluster = ClusterEncoder(settings, lambda: self.trainer.ready, self.encoder)
        rules, encode = InclusionRules(settings, archive), (self.cluster or self.encoder).describe
        annotations = AnnotationReader(archive, files, decoders, settings.identifies)
        screen = SliceScreen(generation, archive, rules)
        processor = InstanceProcessor(
            archive, files, rules, decoders, encode, method.view, annotations, screen
        )
        self.series = processor.series
        throttle = Throttle(paused, last_lane, self._capacity, lambda: self.changes.is_burst)
        self.indexer = Indexer(generation, processor, throttle, require_room)
        wake, hours = self.indexer.loop.wake, settings.ReconcileHours
        reconciler = self.reconciler = Reconciler(
            *(generation, archive, rules, listener, hours, lambda: self.changes.started, wake),
            after_clean_stop=after_clean_stop,
        )
        self.changes: ChangeFeed = ChangeFeed(
            generation, archive, wake, reconciler.request, listener.studies_changed
        )
        self.trainer: Trainer = Trainer(
            generation, archive, processor, settings.Threads, lambda: reconciler.scan_pending
        )
        fitter = CodecFitter(
            generation.index, lambda: not reconciler.counts()[State.PENDING], require_room
        )
        self.loops = [
            *(self.changes.loop, reconciler.loop, self.indexer.loop, self.trainer.loop),
            *(fitter.loop, *([self.cluster.loop] if self.cluster else [])),
        ]
        self.findings: LibraryUpdater | None = None
        """None for a method that describes no marks."""
        if method.has_regions:
            describer = FindingDescriber(processor, decoders, self.encoder.describe_marks)
            local = replace(throttle, capacity=self._local_capacity)
            updater = LibraryUpdater(
                generation, findings(generation), describer, local, require_room
            )
            finding_changes.subscribe(updater)
            self.findings = updater
            self.loops.append(updater.loop)

    @property
    def method(self) -> Method:
        return self.generation.index.method

    @property
    def lost(self) -> bool:
        return self.generation.store.damaged or not (self.generation.folder / "data.mdb").exists()

    def finding_counts(self) -> dict[State, int]:
        return self.findings.counts() if self.findings else dict.fromkeys(State, 0)

    def start(self) -> None:
        self.encoder.start()
        for loop in self.loops:
            loop.start()

    def stop(self) -> None:
        """Stop the threads, and close the index once the searches under way have had their time."""
        self.indexer.stop()
        if self.findings:
            self.findings.stop()
        for loop in self.loops:
            loop.stop(self.trainer.interrupt)
        if self.cluster:
            self.cluster.close("The index is being replaced")
        time.sleep(2 * self.settings.SearchSeconds)
        self.encoder.stop()
        self.generation.store.close()
        if self.findings:
            self.findings.library.store.close()

    def _method_to_load(self) -> Method | None:
        require_extra(self.method)
        return self.trainer.ready

    def _images_changed(self, studies: Iterable[str]) -> None:
        self._listener.studies_changed(changed := list(studies))
        if self.findings:
            self.findings.images_changed(changed)

    def _capacity(self) -> int:
        local = self._local_capacity()
        return local and ((self.cluster.capacity if self.cluster else 0) or local)

    def _local_capacity(self) -> int:
        return 0 if self.encoder.problem else 2 * self.encoder.batch
