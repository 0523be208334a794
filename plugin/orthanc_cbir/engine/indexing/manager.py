"""Decides which generations exist, and which one answers."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cbir_core.index import Damaged
from cbir_core.methods import Method, method_of
from cbir_core.pixels import PIPELINE_VERSION
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing.folder import FORMAT, DataFolder
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.library.folder import LibraryFolder
from orthanc_cbir.engine.indexing.missing_extra import method_to_keep
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import Lane, State

logger = logging.getLogger(__name__)


class GenerationManager:
    """Builds a new index beside the live one, which answers until the new one holds as much."""

    def __init__(
        self,
        folder: DataFolder,
        method: Method,
        open_pipeline: Callable[[Path, Method, Callable[[], Lane | None]], Pipeline],
        *,
        after_crash: bool,
        on_replaced: Callable[[Generation, Generation], None],
    ) -> None:
        """`open_pipeline` takes the folder, the method, and what gives the last lane to serve.

        `on_replaced` is told of the generation that has answered so far, and of its successor.
        """
        self._on_replaced = on_replaced
        self._folder, self._method, self._open_pipeline = folder, method, open_pipeline
        self.next: Pipeline | None = None
        self.waits_for: str | None = None
        """Why the next one does not answer yet."""
        self._frozen: set[Path] = set()
        """These serve searches and deletions but encode nothing: their pixels or format are old."""
        self._lock = threading.Lock()
        self.loop = Loop("generation manager", self.step)
        found = [self._open(each, after_crash) for each in folder.generations()]
        opened = [pipeline for pipeline in found if pipeline]
        self.live = opened[0] if opened else self._create()
        stored = [pipeline.method for pipeline in opened if len(pipeline.generation.index)]
        self._method = method_to_keep(self.live.settings, stored) or method
        for pipeline in opened[1:]:
            if self.next is None and self._is_wanted(pipeline):
                self.next = pipeline
            else:
                self._retire(pipeline)

    @property
    def pipelines(self) -> list[Pipeline]:
        following = self.next  # read first, so that a swap in between hides neither
        return list(dict.fromkeys(filter(None, [self.live, following])))

    def node_started(self) -> None:
        """Check that each index can go on from the change log. The database may be another."""
        for pipeline in self.pipelines:
            pipeline.changes.rewind()
            pipeline.reconciler.check()

    def reconcile(self) -> None:
        """Compare each index with the whole archive."""
        for pipeline in self.pipelines:
            pipeline.reconciler.request()
            if pipeline.findings:
                pipeline.findings.request_scan()

    def rebuild(self) -> None:
        with self._lock:
            if self.next is None:
                self.next = self._create()
        self.loop.wake()

    @property
    def needs_rebuild(self) -> bool:
        """Whether the live one is damaged or outdated, so that a new one is built unasked."""
        return self.live.lost or not self._is_wanted(self.live)

    def cancel_rebuild(self) -> None:
        with self._lock:
            if self.next and self.needs_rebuild:
                message = "The index is outdated or damaged, so the new one is needed. Pause it."
                raise ApiError(409, "RebuildNeeded", message)
            following, self.next = self.next, None
            if following:
                self._retire(following)

    def step(self) -> float:
        successor = self.next
        self.waits_for = self._obstacle(successor) if successor else None
        has_caught_up = successor is not None and self.waits_for is None
        with self._lock:
            if self.next and self.next.lost:
                following, self.next = self.next, None
                self._retire(following)
                self.next = self._create()
            if self.next is None and self.needs_rebuild:
                self.next = self._create()
            if self.next and (self.live.lost or (has_caught_up and self.next is successor)):
                if self.live.lost:
                    logger.error("The index is damaged or missing, and is being built again")
                else:
                    logger.info("The new index, by %s, now answers", self._method.name)
                old, self.live, self.next = self.live, self.next, None
                self._on_replaced(old.generation, self.live.generation)
                self._retire(old)
        return 0.5

    def _last_lane(self, folder: Path) -> Lane | None:
        """An index on its way out takes new arrivals, and leaves the backlog to its successor."""
        if folder in self._frozen:
            return None
        successor = self.next
        return Lane.RETRY if successor and successor.generation.folder != folder else Lane.BACKLOG

    def _obstacle(self, following: Pipeline) -> str | None:
        """What keeps the new index from taking over. None once it has caught up."""
        if self.live.lost or (self.live.encoder.problem and not len(self.live.generation.index)):
            return None  # there is nothing that the live one could answer
        if following.lost:
            return "It is damaged, and will be begun again"
        if following.encoder.problem:
            return "Its encoder does not run"
        if following.reconciler.scan_pending:
            return "The archive is still being read"
        if following.finding_counts()[State.PENDING]:
            return "Findings are still to be encoded"
        if not following.changes.catch_up(1.0):
            return "Orthanc's latest changes are still being read"
        old, new = self.live.generation, following.generation
        unencoded = "Images are still to be encoded"
        if new.queued() > old.queued():
            is_retrying = not new.counts()[State.PENDING]
            return _failing(new) if is_retrying else unencoded
        # Arrivals pile up in a frozen one, and must not make up for images that it can find.
        is_behind = old.folder in self._frozen and new.backlog((left := old.backlog()) + 1) > left
        return unencoded if is_behind else None

    def _is_wanted(self, pipeline: Pipeline) -> bool:
        outdated = pipeline.generation.folder in self._frozen or pipeline.trainer.outgrown
        return pipeline.method.recipe == self._method.recipe and not outdated

    def _create(self) -> Pipeline:
        self._folder.require_room()
        folder = self._folder.create(_recipe(self._method))
        try:
            pipeline = self._open_pipeline(folder, self._method, lambda: self._last_lane(folder))
        except Exception:
            self._folder.discard(folder)
            raise
        pipeline.start()
        return pipeline

    def _open(self, folder: Path, after_crash: bool) -> Pipeline | None:
        recipe = self._folder.recipe(folder)
        method = recipe and method_of(recipe)
        try:
            if not method or (after_crash and not _is_sound(folder)):
                raise Damaged
            if recipe != _recipe(method):
                self._frozen.add(folder)
            pipeline = self._open_pipeline(folder, method, lambda: self._last_lane(folder))
        except Damaged:
            logger.error("The index in %s is damaged or too old, and is being built again", folder)
            self._folder.discard(folder)
            return None
        pipeline.start()
        return pipeline

    def _retire(self, pipeline: Pipeline) -> None:
        self._folder.discard(pipeline.generation.folder)
        threading.Thread(target=pipeline.stop, daemon=True).start()


def _failing(generation: Generation) -> str:
    """Says that images keep failing, with the reason of the first that will be tried again."""
    with generation.queue() as view:
        entries = map(view.get, view.problems(State.FAILED))
        reason = next((f": {each.reason}" for each in entries if each and each.place), "")
    return f"Images keep failing, and are tried again{reason}"


def _recipe(method: Method) -> dict[str, Any]:
    return {**method.recipe, "pixels": PIPELINE_VERSION, "format": FORMAT}


def _is_sound(folder: Path) -> bool:
    """Whether the index can be used. A damaged library alone is discarded, and made again."""
    if _reads_through(folder):
        return True
    if not (library := LibraryFolder(folder)).path.exists():
        return False
    library.discard()
    return _reads_through(folder)


def _reads_through(folder: Path) -> bool:
    """Read the index through in another process, since damage can crash whoever maps it."""
    command = [sys.executable, "-I", "-m", "orthanc_cbir.engine.indexing.verify", str(folder)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
