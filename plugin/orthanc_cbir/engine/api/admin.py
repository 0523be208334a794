"""The administrator's routes. The host has checked who is calling."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from orthanc_cbir.engine.api.context import Limit, Since, TheCaller
from orthanc_cbir.engine.api.schemas import Answer, Body
from orthanc_cbir.engine.api.status import Status, StatusReporter
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing import queue
from orthanc_cbir.engine.indexing.library.backlog import Task
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.throttle import PauseSwitch
from orthanc_cbir.engine.learning.learner import Learner
from orthanc_cbir.engine.learning.report import Learning
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.records import retention
from orthanc_cbir.engine.records.access import Records
from orthanc_cbir.engine.records.finding_source import may_read

_MOST_CHECKED = 5000
_CATCH_UP_SECONDS = 60


class Problem(Answer):
    Instance: str
    Finding: str | None = None
    """Set if it is this finding on the instance that cannot be searched."""
    State: queue.State
    Reason: str
    Study: str
    Tags: dict[str, str]
    """What tells a person which image it is, masked as in a search's answer."""


class Problems(Answer):
    Items: list[Problem]
    Next: int | None
    """The `since` of the next page, or null after the last."""


class Purge(Body):
    AbsentDays: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Only those whose study has been absent for so long, also if it has never been stored."""


class Purged(Answer):
    Erased: int
    """Diagnoses, versions of reports and findings together."""


def routes(
    generations: GenerationManager,
    pause_switch: PauseSwitch,
    learner: Learner,
    records: Records,
    status: StatusReporter,
) -> APIRouter:
    router = APIRouter(prefix="/cbir/admin", tags=["Administration"])

    @router.post("/pause")
    def pause() -> Status:
        """Stop encoding, until `resume`. Searches are answered and deletions followed meanwhile."""
        pause_switch.set(True)
        return status.known()

    @router.post("/resume")
    def resume() -> Status:
        pause_switch.set(False)
        return status.known()

    @router.post("/reconcile")
    def reconcile() -> Status:
        """Begin to compare the index with the whole archive."""
        generations.reconcile()
        return status.known()

    @router.post("/reindex")
    def reindex() -> Status:
        """Begin to encode everything again, beside the index that answers."""
        generations.rebuild()
        return status.known()

    @router.delete("/reindex")
    def cancel_reindex() -> Status:
        """Discard the index that is being built. The one that answers stays."""
        generations.cancel_rebuild()
        return status.known()

    @router.post("/retry")
    def retry() -> Status:
        """Try the failed instances and findings again."""
        for pipeline in generations.pipelines:
            with pipeline.generation.queue() as view:
                failed = list(view.problems(queue.State.FAILED))
            pipeline.generation.requeue(failed)
            if pipeline.findings:
                pipeline.findings.backlog.retry_failed()
        return status.known()

    @router.post("/learn")
    def learn() -> Learning:
        """Learn from the labels, and answer when the result is in force."""
        return learner.learn()

    @router.post("/unlearn")
    def unlearn() -> Learning:
        """Go back to visual similarity, and do not learn again until `learn` is called."""
        return learner.undo()

    @router.get("/learning")
    def learning() -> Learning:
        """What was learnt last."""
        return learner.report()

    @router.post("/purge")
    def purge(options: Purge | None = None) -> Purged:
        """Erase for good the diagnoses, reports and findings whose images have gone."""
        # A study that has been given new UIDs must have been seen, or it would count as absent.
        if not status.catch_up(_CATCH_UP_SECONDS):
            raise ApiError(503, "Busy", "The archive is still being read. Try again later.")
        days = options.AbsentDays if options else None
        return Purged(Erased=retention.purge(records, days or 0, spare_awaited=days is None))

    @router.get("/problems")
    def problems(
        caller: TheCaller,
        state: Literal["Failed", "Skipped"] | None = None,
        since: Since = 0,
        limit: Limit = 100,
    ) -> Problems:
        """The failed, then the skipped findings and instances that the caller may read, and why."""
        live = generations.live
        generation = live.generation
        states = [queue.State(name) for name in ([state] if state else ["Failed", "Skipped"])]
        with generation.queue() as view:
            found = chain.from_iterable(
                chain(_of_findings(live, s), view.problems(s)) for s in states
            )
            listed = list(islice(found, since, since + _MOST_CHECKED + 1))
        items: list[Problem] = []
        for place, each in enumerate(listed):
            if len(items) == limit or place == _MOST_CHECKED:
                return Problems(Items=items, Next=since + place)
            if isinstance(each, Task):
                if (finding := records.findings.get(each.mark.id)) and may_read(caller, finding):
                    items.append(problem(caller, finding.instance, each, finding.id))
            elif (entry := generation.entry(each)) and caller.instance(each):
                items.append(problem(caller, each, entry))
        return Problems(Items=items, Next=None)

    def problem(
        caller: Caller, identifier: str, why: Task | queue.Entry, finding: str | None = None
    ) -> Problem:
        instance = caller.require_instance(identifier)
        series = caller.require_series(instance.series)
        mask = records.identities.masker(study := caller.require_study(series.study))
        tags = {
            "Modality": series.modality,
            "StudyDate": study.date,
            "AccessionNumber": mask.accession_number(study.accession_number),
            "StudyDescription": mask(study.description),
            "SeriesDescription": mask(series.description),
            "InstanceNumber": str(instance.number or ""),
        }
        return Problem(
            Instance=identifier,
            Finding=finding,
            State=why.state,
            Reason=why.reason,
            Study=study.id,
            Tags=tags,
        )

    return router


def _of_findings(pipeline: Pipeline, state: queue.State) -> Sequence[Task | str]:
    return pipeline.findings.backlog.problems(state) if pipeline.findings else []
