"""Learns from the site's labels, on request and as they accumulate."""

import datetime
import logging
import threading
import time
from collections.abc import Callable, Iterator

from cbir_core.index import Closed, Damaged, Index
from cbir_core.learning import training
from cbir_core.learning.training_set import LabelledStudy, only_indexed, training_set_of
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.errors import explain
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.learning.report import Learning, summarise
from orthanc_cbir.engine.workers.process import Worker

logger = logging.getLogger(__name__)

_LOOK_SECONDS, _AFTER_FAILURE_SECONDS = 2.0, 12 * 3600
_NOTE = "learning"
_MOST_STUDIES = 200_000
_SECONDS, _NICENESS = 3600, 10
_LEAST_CHANGE, _LEAST_SHARE = 20, 0.1


class Learner:
    def __init__(
        self,
        generations: GenerationManager,
        texts: TextIndexUpdater,
        folder: DataFolder,
        minutes: float | None,
        paused: Callable[[], bool],
    ) -> None:
        """`minutes` is how often the labels are counted, to see whether learning is due."""
        self._generations, self._texts, self._folder = generations, texts, folder
        self._minutes, self._paused = minutes, paused
        self._undone = folder.path / "learning-undone"
        self._learnt = folder.path / "learning-in-force"
        """Outlasts the index, so that a new one learns what the old one had."""
        self._lock = threading.Lock()
        self._counted_at = time.monotonic()
        self._problem: str | None = None
        self.loop = Loop("learner", self._step)

    def report(self) -> Learning:
        generation = self._generations.live.generation
        with generation.queue() as view:
            report = Learning.model_validate_json(view.note(_NOTE) or "{}")
        for each in report.Modalities:
            model = generation.index.partitions[each.Modality].model
            each.InForce = model is not None and not model.is_outdated
        report.InForce = any(each.InForce for each in report.Modalities)
        report.Undone, report.Problem = self._undone.exists(), self._problem
        return report

    def learn(self) -> Learning:
        with self._lock:
            self._undone.unlink(missing_ok=True)
            self._learn(self._generations.live)
        return self.report()

    def undo(self) -> Learning:
        with self._lock:
            self._undone.touch()
            self._learnt.unlink(missing_ok=True)
            index = self._generations.live.generation.index
            for partition in index.partitions.values():
                if partition.model:
                    index.recode(partition.name, model=None)
        return self.report()

    def _step(self) -> float:
        with self._lock:
            try:
                if self._is_due():
                    self._learn(self._generations.live)
            except (Closed, Damaged):  # the index is being replaced
                pass
            except Exception as error:  # too costly to try again soon
                self._problem = explain(error)
                logger.warning("Learning failed: %s", self._problem)
                return _AFTER_FAILURE_SECONDS
        return _LOOK_SECONDS

    def _is_due(self) -> bool:
        last, live = self.report(), self._generations.live
        counts, minutes = live.reconciler.counts(), self._minutes
        if last.Undone or self._paused() or counts[State.PENDING] > counts[State.INDEXED] / 10:
            return False
        is_new = last.Time is None and counts[State.INDEXED] > 0
        partitions = live.generation.index.partitions.values()
        is_outdated = any(each.model and each.model.is_outdated for each in partitions)
        labels_are_known = not (live.reconciler.scan_pending or self._texts.backlog)
        if (is_outdated or (is_new and self._learnt.exists())) and labels_are_known:
            return True
        if minutes is None or time.monotonic() - self._counted_at < 60 * minutes:
            return False
        self._counted_at = time.monotonic()
        change = abs(_count(self._labelled(live.generation.index)) - last.Labels)
        return change >= max(_LEAST_CHANGE, _LEAST_SHARE * last.Labels)

    def _labelled(self, index: Index) -> list[LabelledStudy]:
        return only_indexed(index, self._texts.index.labelled(_MOST_STUDIES))

    def _learn(self, pipeline: Pipeline) -> None:
        index = pipeline.generation.index
        labelled = self._labelled(index)
        worker, reports = Worker("learner", _NICENESS), []
        try:
            for name, partition in sorted(index.partitions.items()):
                model = None
                if training_set := training_set_of(index, partition, labelled):
                    [result] = worker.run(_SECONDS, _train, training_set)
                    reports.append(summarise(partition, result))
                    model = result.model
                # A model that its labels no longer bear out is withdrawn.
                if model or partition.model:
                    self._folder.require_room()
                    index.recode(name, model=model)
        finally:
            worker.stop()
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        report = Learning(Time=now, Labels=_count(labelled), Modalities=reports)
        pipeline.generation.note(_NOTE, report.model_dump_json())
        self._problem = None
        if any(each.InForce for each in reports):
            self._learnt.touch()
        elif self._generations.pipelines == [pipeline]:  # A successor gets a try of its own.
            self._learnt.unlink(missing_ok=True)


def _count(labelled: list[LabelledStudy]) -> int:
    return sum(len(study.labels) for study in labelled)


def _train(training_set: training.TrainingSet) -> Iterator[training.TrainingResult]:
    """Runs in the learner process."""
    yield training.learn(training_set)
