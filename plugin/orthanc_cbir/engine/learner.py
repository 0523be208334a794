"""Learns from the site's labels, on request and as they accumulate."""

import datetime
import logging
import threading
import time

from cbir_core.index import Closed, Damaged, Index, Partition
from cbir_core.learning import training
from cbir_core.learning.lessons import Labelled, indexed, lesson_of
from orthanc_cbir.engine.background import Loop, explain
from orthanc_cbir.engine.indexing.keeper import Keeper
from orthanc_cbir.engine.indexing.ledger import State
from orthanc_cbir.engine.indexing.pipeline import Pipeline, Site
from orthanc_cbir.engine.searching.answer import Answer
from orthanc_cbir.engine.workers import learning
from orthanc_cbir.engine.workers.process import Worker

logger = logging.getLogger(__name__)

_LOOK_SECONDS, _AFTER_FAILURE_SECONDS = 2.0, 12 * 3600
_NOTE = "learning"
_MOST_STUDIES = 200_000
_SECONDS, _NICENESS = 3600, 10
_LEAST_CHANGE, _LEAST_SHARE = 20, 0.1


class Scores(Answer):
    PrecisionAt10: float
    MeanAveragePrecision: float
    RightLabelAbsent: float | None = None
    """The share of queries whose first ten had none of their labels."""


class Lesson(Answer):
    Modality: str
    Studies: int
    Patients: int
    Labels: int
    """Those common enough to learn."""
    Before: Scores | None
    """On patients that the model did not learn from."""
    After: Scores | None
    """With `Ranking: Learnt`."""
    Balanced: Scores | None = None
    """With the default ranking."""
    InForce: bool
    Verdict: str


class Learning(Answer):
    Time: str | None = None
    Labels: int = 0
    """How many labels there were on indexed studies then."""
    InForce: bool = False
    Undone: bool = False
    Problem: str | None = None
    """Why the last learning that ran by itself failed."""
    Modalities: list[Lesson] = []


class Learner:
    def __init__(self, site: Site, keeper: Keeper) -> None:
        self._site, self._keeper = site, keeper
        self._undone = site.folder.path / "learning-undone"
        self._learnt = site.folder.path / "learning-in-force"
        """Outlasts the index, so that a new one learns what the old one had."""
        self._lock = threading.Lock()
        self._counted_at = time.monotonic()
        self._problem: str | None = None
        self.loop = Loop("learner", self._step)

    def report(self) -> Learning:
        generation = self._keeper.live.generation
        with generation.ledger() as view:
            report = Learning.model_validate_json(view.note(_NOTE) or "{}")
        for lesson in report.Modalities:
            model = generation.index.partitions[lesson.Modality].model
            lesson.InForce = model is not None and not model.is_outdated
        report.InForce = any(lesson.InForce for lesson in report.Modalities)
        report.Undone, report.Problem = self._undone.exists(), self._problem
        return report

    def learn(self) -> Learning:
        with self._lock:
            self._undone.unlink(missing_ok=True)
            self._learn(self._keeper.live)
        return self.report()

    def undo(self) -> Learning:
        with self._lock:
            self._undone.touch()
            self._learnt.unlink(missing_ok=True)
            index = self._keeper.live.generation.index
            for partition in index.partitions.values():
                if partition.model:
                    index.recode(partition.name, model=None)
        return self.report()

    def _step(self) -> float:
        with self._lock:
            try:
                if self._is_due():
                    self._learn(self._keeper.live)
            except (Closed, Damaged):  # the index is being replaced
                pass
            except Exception as error:  # too costly to try again soon
                self._problem = explain(error)
                logger.warning("Learning failed: %s", self._problem)
                return _AFTER_FAILURE_SECONDS
        return _LOOK_SECONDS

    def _is_due(self) -> bool:
        last, live = self.report(), self._keeper.live
        counts, minutes = live.counts(), self._site.settings.LearnMinutes
        if last.Undone or self._site.paused() or counts[State.PENDING] > counts[State.INDEXED] / 10:
            return False
        is_new = last.Time is None and counts[State.INDEXED] > 0
        partitions = live.generation.index.partitions.values()
        is_outdated = any(each.model and each.model.is_outdated for each in partitions)
        if (is_outdated or (is_new and self._learnt.exists())) and not self._site.librarian.walking:
            return True
        if minutes is None or time.monotonic() - self._counted_at < 60 * minutes:
            return False
        self._counted_at = time.monotonic()
        change = abs(_count(self._labelled(live.generation.index)) - last.Labels)
        return change >= max(_LEAST_CHANGE, _LEAST_SHARE * last.Labels)

    def _labelled(self, index: Index) -> list[Labelled]:
        return indexed(index, self._site.librarian.catalogue.labelled(_MOST_STUDIES))

    def _learn(self, pipeline: Pipeline) -> None:
        index = pipeline.generation.index
        labelled = self._labelled(index)
        worker, lessons = Worker("learner", _NICENESS), []
        try:
            for name, partition in sorted(index.partitions.items()):
                model = None
                if lesson := lesson_of(index, partition, labelled):
                    [finding] = worker.run(_SECONDS, learning.findings, lesson)
                    lessons.append(_told(partition, finding))
                    model = finding.model
                # A model that its labels no longer bear out is withdrawn.
                if model or partition.model:
                    self._site.folder.require_room()
                    index.recode(name, model=model)
        finally:
            worker.stop()
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        report = Learning(Time=now, Labels=_count(labelled), Modalities=lessons)
        pipeline.generation.note(_NOTE, report.model_dump_json())
        self._problem = None
        if any(lesson.InForce for lesson in lessons):
            self._learnt.touch()
        else:
            self._learnt.unlink(missing_ok=True)


def _count(labelled: list[Labelled]) -> int:
    return sum(len(study.labels) for study in labelled)


def _told(partition: Partition, finding: training.Finding) -> Lesson:
    before, after, balanced = (
        Scores(
            PrecisionAt10=round(scores.precision_at_10, 4),
            MeanAveragePrecision=round(scores.mean_average_precision, 4),
            RightLabelAbsent=round(scores.right_label_absent, 4),
        )
        if scores
        else None
        for scores in (finding.before, finding.after, finding.balanced)
    )
    return Lesson(
        Modality=partition.name,
        Studies=finding.studies,
        Patients=finding.patients,
        Labels=finding.labels,
        Before=before,
        After=after,
        Balanced=balanced,
        InForce=finding.model is not None,
        Verdict=finding.verdict,
    )
