"""Learns from the site's labels, on request and as they accumulate."""

import datetime
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from cbir_core.index import Closed, Damaged, Index, Partition, number_of
from cbir_core.learning import training
from cbir_core.learning.training_set import (
    LabelledStudy,
    only_indexed,
    training_set_of,
    training_set_of_findings,
)
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import explain
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.learning.report import (
    Learning,
    LearningProgress,
    ModalityReport,
    summarise,
)
from orthanc_cbir.engine.records.backup import LEARNT, UNDONE
from orthanc_cbir.engine.text.index import label_key
from orthanc_cbir.engine.text.read_labels import ExcludedLabels
from orthanc_cbir.engine.text.updater import TextIndexUpdater
from orthanc_cbir.engine.workers.process import Worker

logger = logging.getLogger(__name__)

_LOOK_SECONDS, _AFTER_FAILURE_SECONDS = 2.0, 12 * 3600
_NOTE, _EXCLUDED_NOTE = "learning", "learning-excluded"
_MOST_STUDIES = 200_000
_SECONDS, _NICENESS = 3600, 10
_LEAST_CHANGE, _LEAST_SHARE = 20, 0.1
_CATCH_UP_SECONDS = 10

_LabelledFindings = dict[str, LabelledStudy]
"""Each with its study, whose labels its own replace."""


class Learner:
    def __init__(
        self,
        generations: GenerationManager,
        texts: TextIndexUpdater,
        read_labels: ExcludedLabels,
        folder: DataFolder,
        minutes: float | None,
        paused: Callable[[], bool],
    ) -> None:
        """`minutes` is how often the labels are counted, to see whether learning is due."""
        self._generations, self._texts, self._folder = generations, texts, folder
        self._read_labels, self._minutes, self._paused = read_labels, minutes, paused
        self._undone = folder.path / UNDONE
        self._learnt = folder.path / LEARNT
        """Outlasts the index, so that a new one learns what the old one had."""
        self._lock = threading.Lock()
        self._counted_at = time.monotonic()
        self._problem: str | None = None
        self._running: LearningProgress | None = None
        self.loop = Loop("learner", self._step)

    def report(self) -> Learning:
        report = _stored_report(live := self._generations.live)
        for index, reports in zip(
            _indexes(live), (report.Modalities, report.Findings), strict=False
        ):
            for each in reports:
                each.InForce = _is_in_force(index, each.Modality)
        report.InForce = any(each.InForce for each in report.Modalities + report.Findings)
        report.Undone, report.Problem = self._undone.exists(), self._problem
        report.Running = self._running
        return report

    def learn(self) -> Learning:
        with self._lock:
            self._undone.unlink(missing_ok=True)
            self._learn(self._generations.live)
        return self.report()

    def undo(self) -> Learning:
        with self._lock:
            self._undone.touch()
            self._withdraw()
        return self.report()

    def _withdraw(self) -> None:
        self._learnt.unlink(missing_ok=True)
        for index in _indexes(self._generations.live):
            for partition in list(index.partitions.values()):
                if partition.model:
                    index.recode(partition.name, model=None)

    def _step(self) -> float:
        with self._lock:
            try:
                if self._undone.exists():  # A restore or a kill may have left a model in force.
                    self._withdraw()
                elif self._is_due():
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
        is_filling = any(
            each[State.PENDING] > each[State.INDEXED] / 10
            for each in (counts, live.finding_counts())
        )
        if self._paused() or is_filling:
            return False
        # A backup from before an undo brings back the wish for a model, but not the model.
        is_withdrawn = not last.InForce and self._generations.pipelines == [live]
        is_new = (last.Time is None or is_withdrawn) and counts[State.INDEXED] > 0
        # A library that was built again has lost its models.
        is_outdated = _stored_report(live).Findings != last.Findings
        with live.generation.queue() as view:
            excluded = json.loads(view.note(_EXCLUDED_NOTE) or "[]")
        is_outdated |= last.InForce and excluded != self._read_labels.excluded
        labels_are_known = not (live.reconciler.scan_pending or self._texts.backlog)
        if (is_outdated or (is_new and self._learnt.exists())) and labels_are_known:
            return True
        if minutes is None or time.monotonic() - self._counted_at < 60 * minutes:
            return False
        self._counted_at = time.monotonic()
        change = abs(_count(*self._labelled(live)) - last.Labels)
        return change >= max(_LEAST_CHANGE, _LEAST_SHARE * last.Labels)

    def _labelled(self, pipeline: Pipeline) -> tuple[list[LabelledStudy], _LabelledFindings]:
        studies = self._texts.index.labelled(_MOST_STUDIES, self._read_labels.excluded)
        findings = self._labelled_findings(pipeline, studies)
        return only_indexed(pipeline.generation.index, studies), findings

    def _labelled_findings(
        self, pipeline: Pipeline, studies: list[LabelledStudy]
    ) -> _LabelledFindings:
        """Those in the library, each with its own labels or else its study's."""
        if not (updater := pipeline.findings):
            return {}
        updater.catch_up(_CATCH_UP_SECONDS)
        texts, labelled = self._texts.index, _LabelledFindings()
        of_studies = {each.study: each for each in studies}
        for finding, known in updater.backlog.known().items():
            study = of_studies.get(number := number_of(known.study))
            if known.labels and (patient := texts.patient_of(known.study)):
                study = LabelledStudy(number, patient, sorted(map(label_key, known.labels)))
            if study and updater.library.key_of(finding) is not None:
                labelled[finding] = study
        return labelled

    def _learn(self, pipeline: Pipeline) -> None:
        self._running = LearningProgress(Step="Collecting the labels", Done=0, Total=0)
        try:
            self._learn_all(pipeline)
        finally:
            self._running = None

    def _learn_all(self, pipeline: Pipeline) -> None:
        index, excluded = pipeline.generation.index, self._read_labels.excluded
        self._texts.catch_up(_CATCH_UP_SECONDS)
        studies, findings = self._labelled(pipeline)
        report, worker = Learning(Labels=_count(studies, findings)), Worker("learner", _NICENESS)
        total, steps = sum(len(each.partitions) for each in _indexes(pipeline)), count()

        def begin(kind: str, modality: str) -> None:
            step = f"Learning from {modality} {kind}"
            self._running = LearningProgress(Step=step, Done=next(steps), Total=total)

        try:
            of_images = partial(training_set_of, index, labelled=studies)
            report.Modalities = self._learn_each(worker, index, of_images, partial(begin, "images"))
            if pipeline.findings:
                library = pipeline.findings.library
                of_findings = partial(training_set_of_findings, library, labelled=findings)
                report.Findings = self._learn_each(
                    worker, library.index, of_findings, partial(begin, "findings")
                )
        finally:
            worker.stop()
        report.Time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        pipeline.generation.note(_NOTE, report.model_dump_json())
        pipeline.generation.note(_EXCLUDED_NOTE, json.dumps(excluded))
        self._problem = None
        if any(each.InForce for each in report.Modalities + report.Findings):
            self._learnt.touch()
        elif self._generations.pipelines == [pipeline]:  # A successor gets a try of its own.
            self._learnt.unlink(missing_ok=True)

    def _learn_each(
        self,
        worker: Worker,
        index: Index,
        training_set_for: Callable[[Partition], training.TrainingSet | None],
        begin: Callable[[str], None],
    ) -> list[ModalityReport]:
        """Train a model for each partition, and put in force those that pass."""
        reports = []
        for name, partition in sorted(index.partitions.items()):
            begin(name)
            model = None
            if training_set := training_set_for(partition):
                [result] = worker.run(_SECONDS, _train, training_set)
                reports.append(summarise(partition, result))
                model = result.model
            # A model that its labels no longer bear out is withdrawn.
            if model or partition.model:
                self._folder.require_room()
                index.recode(name, model=model)
        return reports


def _indexes(pipeline: Pipeline) -> list[Index]:
    """That of the images, and then the library's if there is one."""
    library = [pipeline.findings.library.index] if pipeline.findings else []
    return [pipeline.generation.index, *library]


def _stored_report(pipeline: Pipeline) -> Learning:
    with pipeline.generation.queue() as view:
        return Learning.model_validate_json(view.note(_NOTE) or "{}")


def _is_in_force(index: Index, name: str) -> bool:
    return name in index.partitions and index.partitions[name].model is not None


def _count(studies: list[LabelledStudy], findings: _LabelledFindings) -> int:
    return sum(len(each.labels) for each in (*studies, *findings.values()))


def _train(training_set: training.TrainingSet) -> Iterator[training.TrainingResult]:
    """Runs in the learner process."""
    yield training.learn(training_set)
