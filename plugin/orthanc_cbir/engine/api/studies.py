"""A study's state, by which a RIS knows when to offer its button."""

from collections import Counter

from fastapi import APIRouter

from orthanc_cbir.engine.api.context import OrthancId, TheCaller
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.records import findings
from orthanc_cbir.engine.records.access import Access, Records

_Queued = State


class StudyState(Answer):
    """Counted in instances, of the series that the caller may read."""

    State: _Queued
    """`Pending` while any is; or else `Indexed` if any is, `Failed` if any is, or `Skipped`."""
    Searchable: bool
    """Whether the study can already be an example, and be found."""
    Indexed: int
    PassedOver: int
    """How many of `Indexed` are thin slices for which a neighbour stands."""
    Pending: int
    Skipped: int
    Failed: int
    Reports: int
    """Those in force, from all sources."""
    Findings: int


def routes(generations: GenerationManager, records: Records) -> APIRouter:
    router = APIRouter(tags=["Status"])

    @router.get("/studies/{id}/cbir")
    def study_state(identifier: OrthancId, caller: TheCaller) -> StudyState:
        """Whether the study is searchable yet."""
        study, generation = caller.require_study(identifier), generations.live.generation
        access, counts = Access(records, caller), Counter[State]()
        passed_over = 0
        for instance in access.studies.instances(study.id):
            if caller.series(instance.series):
                entry = generation.entry(instance.id)
                is_current = entry and entry.version == instance.version
                counts[entry.state if entry and is_current else State.PENDING] += 1
                passed_over += bool(entry and is_current and entry.is_passed_over)
        order = State.PENDING, State.INDEXED, State.FAILED
        return StudyState(
            State=next((state for state in order if counts[state]), State.SKIPPED),
            Searchable=counts[State.INDEXED] > 0,
            **{state.value: counts[state] for state in State},
            PassedOver=passed_over,
            Reports=len(access.case(study).reports),
            Findings=len(findings.of_study(access, study.id)),
        )

    return router
