"""Trains a method on a sample of the archive, for the methods that need it."""

import contextlib
import io
import zipfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np

from cbir_core.arrays import Picture
from cbir_core.files import write_atomically
from cbir_core.index import Damaged
from cbir_core.methods import Method
from cbir_core.pixels import PixelError
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.processor import InstanceProcessor
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.workers import encoding
from orthanc_cbir.engine.workers.process import BACKGROUND, Worker, WorkerLost

_MODEL, _TRAINED_ON = "model.npz", "trained on"
_QUIET_SECONDS, _STEP_SECONDS = 2.0, 1800.0
_TRIED_PER_IMAGE = 10


def as_trained(method: Method, folder: Path) -> Method:
    """The method with the model that the generation in `folder` holds, if it holds one."""
    if not (folder / _MODEL).exists():
        return method
    try:
        return method.trained(dict(np.load(folder / _MODEL)))
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        raise Damaged("the model cannot be read") from error


class Trainer:
    def __init__(
        self,
        generation: Generation,
        archive: Archive,
        processor: InstanceProcessor,
        threads: int,
        scan_pending: Callable[[], bool],
    ) -> None:
        self._generation, self._archive, self._processor = generation, archive, processor
        self._threads, self._scan_pending = threads, scan_pending
        self._method = generation.index.method
        self._worker = Worker("trainer", BACKGROUND)
        self._seen = self._tried = 0
        self.progress: str | None = None
        """None once the method is ready."""
        if self._method.training_images and not (generation.folder / _MODEL).exists():
            self._show_progress("waiting for images")
        self.loop = Loop("trainer", self.step)

    @property
    def ready(self) -> Method | None:
        return None if self.progress else self._generation.index.method

    @property
    def outgrown(self) -> bool:
        """Whether it was trained on a short sample, and the archive has doubled since."""
        if self.progress or not self._method.training_images:
            return False
        with self._generation.queue() as view:
            trained_on, indexed = int(view.note(_TRAINED_ON) or 0), view.count(State.INDEXED)
        return trained_on < self._method.training_images and indexed >= 2 * trained_on

    def interrupt(self) -> None:
        self._worker.interrupt()

    def step(self) -> float:
        if not self.progress:
            return 3600.0
        known, seen = sum(self._generation.counts().values()), self._seen
        self._seen = known
        plenty = known >= _TRIED_PER_IMAGE * self._method.training_images
        # While images are pouring in, waiting gives a better sample.
        if known == self._tried or not (plenty or (known == seen and not self._scan_pending())):
            return _QUIET_SECONDS
        if pictures := self._sample():
            self._train(pictures)
        else:
            self._show_progress("waiting for images")
            self._tried = known
        return 0.0

    def _sample(self) -> list[Picture]:
        wanted = self._method.training_images
        with self._generation.queue() as view:
            instances = list(islice(view.sample(), _TRIED_PER_IMAGE * wanted))
        pictures: list[Picture] = []
        for instance in instances:
            if len(pictures) == wanted or self.loop.stopping.is_set():
                break
            self._show_progress(
                f"fetching image {len(pictures) + 1} of {min(wanted, len(instances))}"
            )
            with contextlib.suppress(FileUnreadable, PixelError, WorkerLost):
                if stored := self._archive.instance(instance):
                    pictures.append(self._processor.decode(stored, most=1).frames[0].picture)
        return pictures

    def _train(self, pictures: list[Picture]) -> None:
        try:
            task = encoding.train, self._method, pictures, self._threads
            for step in self._worker.stream(_STEP_SECONDS, *task):
                if isinstance(step, str):
                    self._show_progress(step)
                else:
                    model = step
        finally:
            self._worker.stop()
        np.savez(saved := io.BytesIO(), allow_pickle=False, **model)
        self._generation.note(_TRAINED_ON, len(pictures))
        write_atomically(self._generation.folder / _MODEL, saved.getvalue())
        self._generation.use_trained(self._method.trained(model))
        self.progress = None

    def _show_progress(self, step: str) -> None:
        self.progress = f"Training {self._method.name}: {step}"
