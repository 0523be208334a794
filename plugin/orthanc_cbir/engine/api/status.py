"""How far indexing has come."""

import math
from collections import Counter
from collections.abc import Callable

from fastapi import APIRouter

from orthanc_cbir.engine.api.context import TheCaller
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.indexing import queue
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import Stage, State
from orthanc_cbir.engine.records.record import Kind
from orthanc_cbir.engine.records.store import RecordStore
from orthanc_cbir.engine.records.subject import reason
from orthanc_cbir.engine.text.updater import TextIndexUpdater

_CATCH_UP_SECONDS = 0.5


class FindingCounts(Answer):
    Indexed: int
    Pending: int
    Skipped: int
    Failed: int


class StageProgress(Answer):
    Done: int
    Pending: int
    """While the archive is being read, it includes an estimate for the part that is not yet."""
    SecondsLeft: int | None
    """Until this stage ends."""


class BackfillProgress(Answer):
    Stage: queue.Stage
    FirstPass: StageProgress
    """A few slices of every series, after which each can be found."""
    FillIn: StageProgress


class Progress(Answer):
    """Counted in instances, except that `Pending` counts findings too."""

    Method: str
    Runtime: str | None
    Indexed: int
    PassedOver: int
    """How many of `Indexed` are thin slices for which a neighbour stands."""
    Pending: int
    """0 only when all that is stored so far is searchable, or has been skipped or has failed."""
    Skipped: int
    Failed: int
    Findings: FindingCounts
    Rate: float
    """Instances fetched a second, over the last minute of work."""
    SecondsLeft: int | None
    Backfill: BackfillProgress | None
    """None unless images wait that were stored before the index knew of them."""
    Reconciling: bool
    Problem: str | None
    """What holds indexing up."""


class RebuildProgress(Progress):
    WaitsFor: str | None
    """Why it has not yet taken over."""
    Cancellable: bool
    """False if the index that answers is outdated or damaged."""


class WithheldReports(Answer):
    Reason: str
    Reports: int


class ReportCounts(Answer):
    """Counted in versions. Many of either kind mean that a feed names its studies wrongly."""

    Waiting: int
    Withheld: list[WithheldReports]


class Status(Progress):
    Ready: bool
    """Whether every kind of search can be answered."""
    Paused: bool
    PendingText: int
    """Studies whose words and labels may not be found yet."""
    Reports: ReportCounts | None = None
    """Given by `/cbir/status` alone."""
    Rebuild: RebuildProgress | None
    """The index that is being built beside the one that answers."""


class StatusReporter:
    def __init__(
        self, generations: GenerationManager, texts: TextIndexUpdater, paused: Callable[[], bool]
    ) -> None:
        self._generations, self._texts, self._paused = generations, texts, paused

    def catch_up(self, seconds: float) -> bool:
        """Wait until every study that is stored now has been seen. False if the time ran out."""
        live = self._generations.live
        has_read = live.changes.catch_up(seconds) and live.reconciler.catch_up(seconds)
        return has_read and self._texts.catch_up(seconds, and_backlog=True)

    def current(self) -> Status:
        """The status with all that is stored now, or else with at least one instance pending."""
        caught_up = self._generations.live.changes.catch_up(_CATCH_UP_SECONDS)
        self._texts.catch_up(_CATCH_UP_SECONDS if caught_up else 0)
        if findings := self._generations.live.findings:
            findings.catch_up(_CATCH_UP_SECONDS if caught_up else 0)
        known = self.known()
        return known if caught_up else known.model_copy(update={"Pending": max(known.Pending, 1)})

    def known(self) -> Status:
        """The status as of the last changes taken in."""
        live, *following = self._generations.pipelines
        progress = _progress(live)
        others = self._texts.problem or self._generations.loop.problem
        progress.Problem = progress.Problem or others
        return Status(
            **dict(progress),
            Ready=live.encoder.problem is None and not live.lost,
            Paused=self._paused(),
            PendingText=self._texts.pending or int(progress.Reconciling or self._texts.index.lost),
            Rebuild=self._rebuild(following[0]) if following else None,
        )

    def _rebuild(self, pipeline: Pipeline) -> RebuildProgress:
        return RebuildProgress(
            **dict(_progress(pipeline)),
            WaitsFor="Indexing is paused" if self._paused() else self._generations.waits_for,
            Cancellable=not self._generations.needs_rebuild,
        )


def routes(reporter: StatusReporter, store: RecordStore) -> APIRouter:
    router = APIRouter(tags=["Status"])

    @router.get("/cbir/status")
    def status(_: TheCaller) -> Status:
        current, counts = reporter.current(), Counter[str | None]()
        for conflict, count in store.not_shown(Kind.REPORT).items():
            counts[reason(Kind.REPORT, conflict)] += count
        withheld = [
            WithheldReports(Reason=why, Reports=n) for why, n in counts.most_common() if why
        ]
        current.Reports = ReportCounts(Waiting=counts[None], Withheld=withheld)
        return current

    return router


def backfill_progress(
    generation: Generation, unlisted: int, rate: float
) -> BackfillProgress | None:
    """The `unlisted` instances are taken to divide between the stages as the others did."""
    with generation.queue() as view:
        first, rest = map(view.stage_counts, Stage)
    if not (first.pending or rest.pending or unlisted):
        return None
    listed = first.done + first.pending + rest.done + rest.pending
    expected = math.ceil(unlisted * (first.done + first.pending + 1) / (listed + 1))
    first_left, rest_left = first.pending + expected, rest.pending + unlisted - expected

    def stage(done: int, pending: int, until_end: int) -> StageProgress:
        seconds = round(until_end / rate) if rate else None if until_end else 0
        return StageProgress(Done=done, Pending=pending, SecondsLeft=seconds)

    return BackfillProgress(
        Stage=Stage.FIRST_PASS if first_left else Stage.FILL_IN,
        FirstPass=stage(first.done, first_left, first_left),
        FillIn=stage(rest.done, rest_left, first_left + rest_left),
    )


def _progress(pipeline: Pipeline) -> Progress:
    scan_pending = pipeline.reconciler.scan_pending
    counts, rate = pipeline.reconciler.counts(), pipeline.indexer.rate
    workers = len(pipeline.cluster.workers) if pipeline.cluster else 0
    dask = f"Dask, with {workers} worker{'s' * (workers > 1)}"
    problems = [pipeline.trainer.progress, pipeline.encoder.problem]
    problems += (loop.problem for loop in pipeline.loops)
    findings = pipeline.finding_counts()
    pending = counts[State.PENDING] + findings[State.PENDING]
    with pipeline.generation.queue() as view:
        passed_over, to_fetch = view.passed_over(), max(pending - view.awaiting_neighbour(), 0)
    return Progress(
        Method=pipeline.method.name,
        Runtime=dask if workers else pipeline.encoder.runtime,
        Indexed=counts[State.INDEXED],
        PassedOver=min(passed_over, counts[State.INDEXED]),
        Pending=pending,
        Skipped=counts[State.SKIPPED],
        Failed=counts[State.FAILED],
        Findings=FindingCounts(**{state.value: count for state, count in findings.items()}),
        Rate=round(rate, 1),
        SecondsLeft=round(to_fetch / rate) if rate else None if pending else 0,
        Backfill=backfill_progress(pipeline.generation, pipeline.reconciler.unlisted, rate),
        Reconciling=scan_pending,
        Problem=next(filter(None, problems), None),
    )
