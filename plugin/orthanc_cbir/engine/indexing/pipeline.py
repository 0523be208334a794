"""A generation, with the threads and the encoder that keep it equal to the archive."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cbir_core.index import Unwritable, fitting
from cbir_core.methods import Method
from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.diagnoses.librarian import Librarian
from orthanc_cbir.engine.files import Files
from orthanc_cbir.engine.indexing.examiner import Examiner
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.follower import Follower
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.indexer import Indexer
from orthanc_cbir.engine.indexing.ledger import State
from orthanc_cbir.engine.indexing.reconciler import Reconciler
from orthanc_cbir.engine.indexing.trainer import Trainer, as_trained
from orthanc_cbir.engine.rules import Rules
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.cluster import ClusterEncoder
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.encoder import BatchingEncoder

_FEW_PROCESSORS, _TRICKLE_SECONDS = 4, 0.25


@dataclass(frozen=True)
class Site:
    """What all pipelines share."""

    settings: Settings
    folder: DataFolder
    archive: Archive
    files: Files
    decoders: Decoders
    librarian: Librarian
    paused: Callable[[], bool]


class Pipeline:
    def __init__(self, site: Site, folder: Path, method: Method, *, frozen: bool = False) -> None:
        """A `frozen` one answers and forgets, but adds nothing: its recipe cannot be repeated."""
        settings, archive = site.settings, site.archive
        self._site, self.frozen = site, frozen
        self._trickled_at = 0.0
        self._tried: dict[str, object] = {}
        self.generation = Generation(
            folder, as_trained(method, folder), archive, site.librarian.changed
        )
        self.encoder = BatchingEncoder(lambda: self.trainer.ready, settings.compute)
        self._cluster = ClusterEncoder(settings, lambda: self.trainer.ready, self.encoder)
        rules = Rules(settings, archive)

        examiner = Examiner(
            archive, site.files, rules, site.decoders, self._cluster.describe, method.view
        )
        self.indexer = Indexer(
            self.generation, examiner, self._appetite, site.paused, site.folder.require_room
        )
        wake = self.indexer.loop.wake
        self.reconciler: Reconciler = Reconciler(
            self.generation,
            archive,
            rules,
            settings.ReconcileHours,
            lambda: self.follower.started,
            wake,
        )
        self.follower = Follower(
            self.generation, archive, wake, self.reconciler.request, site.librarian.changed
        )
        self.trainer: Trainer = Trainer(
            self.generation, archive, examiner, settings.Threads, lambda: self.reconciler.in_doubt
        )
        self._fitter = Loop("fitter", self._fit)
        parts = self.follower, self.reconciler, self.indexer, self.trainer
        self._loops = [*(part.loop for part in parts), self._fitter]
        self._loops += [self._cluster.loop] if settings.DaskScheduler else []

    @property
    def method(self) -> Method:
        return self.generation.index.method

    @property
    def runtime(self) -> str | None:
        workers = len(self._cluster.workers)
        return (
            f"Dask, with {workers} worker{'s' * (workers > 1)}" if workers else self.encoder.runtime
        )

    def start(self) -> None:
        self.encoder.start()
        for loop in self._loops:
            loop.start()

    def stop(self, grace: float) -> None:
        """Requests that are under way have `grace` seconds to finish."""
        self.indexer.stop()
        for loop in self._loops:
            loop.stop(self.trainer.interrupt)
        self._cluster.close("The index is being replaced")
        time.sleep(grace)
        self.encoder.stop()
        self.generation.store.close()

    @property
    def problem(self) -> str | None:
        loops = [*self._loops, self._site.librarian.loop]
        problems = [self.trainer.progress, self.encoder.problem, *(loop.problem for loop in loops)]
        return next(filter(None, problems), None)

    @property
    def lost(self) -> bool:
        generation = self.generation
        return generation.store.damaged or not (generation.folder / "data.mdb").exists()

    def hurry(self, instances: list[str]) -> None:
        with contextlib.suppress(Unwritable):  # a full disk must not stop a search
            self.generation.hurry(instances)
        self.indexer.loop.wake()

    def counts(self) -> dict[State, int]:
        """With what reconciliation has yet to find counted as pending."""
        in_doubt = self.reconciler.in_doubt  # read first: the walk queues before it says it is done
        counts = self.generation.counts()
        if in_doubt:
            counts[State.PENDING] += max(self.reconciler.archive_size - sum(counts.values()), 1)
        return counts

    def _appetite(self) -> int:
        """How many instances should be under way."""
        if self.frozen or self._site.paused() or self.encoder.problem:
            return 0
        # Even at the lowest priority the network slows Orthanc, if they share a core and its cache.
        if self.follower.rush and len(os.sched_getaffinity(0)) <= _FEW_PROCESSORS:
            if (now := time.monotonic()) - self._trickled_at < _TRICKLE_SECONDS:
                return 0
            self._trickled_at = now
            return 1
        return self._cluster.appetite or 2 * self.encoder.batch

    def _fit(self) -> float:
        index, at_rest = self.generation.index, not self.counts()[State.PENDING]
        for partition in index.partitions.values():
            keys = partition.table.columns["key"]
            state = len(partition.table), keys[-1:].tobytes()
            # One of many images but few series stays due, and is not sampled again unchanged.
            changed = state != self._tried.get(partition.name)
            if changed and fitting.is_due(partition, at_rest=at_rest):
                self._site.folder.require_room()
                fitting.fit(index, partition)
                self._tried[partition.name] = state
        return 1.0
