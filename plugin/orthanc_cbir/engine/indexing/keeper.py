"""Decides which generations exist, and which one answers."""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from cbir_core.index import Damaged
from cbir_core.methods import Method, method_of
from cbir_core.pixels import PIPELINE_VERSION
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.ledger import Lane
from orthanc_cbir.engine.indexing.pipeline import Pipeline, Site

logger = logging.getLogger(__name__)


class Keeper:
    """A new index is built beside the live one, which answers until the new one holds as much."""

    def __init__(self, site: Site, method: Method, *, after_crash: bool) -> None:
        self._site, self._method = site, method
        self._lock = threading.Lock()
        self.loop = Loop("keeper", self._step)
        found = [self._open(folder, after_crash) for folder in site.folder.generations()]
        opened = [pipeline for pipeline in found if pipeline]
        self.live = opened[0] if opened else self._create()
        self.next: Pipeline | None = None
        for pipeline in opened[1:]:
            if self.next is None and self._is_wanted(pipeline):
                self.next = pipeline
            else:
                self._retire(pipeline)

    @property
    def pipelines(self) -> list[Pipeline]:
        following = self.next  # read first, so that a swap in between hides neither
        return list(dict.fromkeys(filter(None, [self.live, following])))

    def rebuild(self) -> None:
        with self._lock:
            if self.next is None:
                self.next = self._create()
        self.loop.wake()

    def _step(self) -> float:
        if not self._site.folder.still_held:
            logger.critical("The data folder was removed or replaced. The engine starts again.")
            os._exit(1)
        if self._site.librarian.store.file.lost:
            logger.critical("The diagnoses' file was removed, replaced or damaged while in use.")
            os._exit(1)
        with self._lock:
            if self.next and self.next.lost:
                following, self.next = self.next, None
                self._retire(following)
                self.next = self._create()
            if self.next is None and (self.live.lost or not self._is_wanted(self.live)):
                self.next = self._create()
            if self.next and (self.live.lost or self._has_caught_up(self.next)):
                if self.live.lost:
                    logger.error("The index is damaged or missing, and is being built again")
                else:
                    logger.info("The new index, by %s, now answers", self._method.name)
                old, self.live, self.next = self.live, self.next, None
                self._retire(old)
            # An index on its way out takes new arrivals, and leaves the backlog to its successor.
            self.live.indexer.last_lane = Lane.RETRY if self.next else Lane.BACKLOG
        return 0.5

    def _has_caught_up(self, following: Pipeline) -> bool:
        if self.live.encoder.problem and not len(self.live.generation.index):
            return True  # there is nothing that the live one could answer
        if following.reconciler.in_doubt or following.encoder.problem:
            return False
        if not following.follower.catch_up(1.0):
            return False
        return following.generation.queued() <= self.live.generation.queued()

    def _is_wanted(self, pipeline: Pipeline) -> bool:
        outdated = pipeline.frozen or pipeline.trainer.outgrown
        return pipeline.method.recipe == self._method.recipe and not outdated

    def _create(self) -> Pipeline:
        self._site.folder.require_room()
        folder = self._site.folder.create(_recipe(self._method))
        try:
            pipeline = Pipeline(self._site, folder, self._method)
        except Exception:
            self._site.folder.discard(folder)
            raise
        pipeline.start()
        return pipeline

    def _open(self, folder: Path, after_crash: bool) -> Pipeline | None:
        recipe = self._site.folder.recipe(folder)
        method = recipe and method_of(recipe)
        try:
            if not method or (after_crash and not _is_sound(folder)):
                raise Damaged
            pipeline = Pipeline(self._site, folder, method, frozen=recipe != _recipe(method))
        except Damaged:
            logger.error("The index in %s is damaged, and is being built again", folder)
            self._site.folder.discard(folder)
            return None
        pipeline.start()
        return pipeline

    def _retire(self, pipeline: Pipeline) -> None:
        self._site.folder.discard(pipeline.generation.folder)
        grace = 2 * self._site.settings.SearchSeconds
        threading.Thread(target=pipeline.stop, args=[grace], daemon=True).start()


def _recipe(method: Method) -> dict[str, Any]:
    return {**method.recipe, "pixels": PIPELINE_VERSION}


def _is_sound(folder: Path) -> bool:
    """Damage can crash whoever maps the file, so another process reads it through."""
    command = [sys.executable, "-I", "-m", "orthanc_cbir.engine.indexing.verify", str(folder)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
