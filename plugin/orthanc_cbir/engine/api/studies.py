"""A study's state, by which a RIS knows when to offer its button."""

from collections import Counter

from fastapi import APIRouter

from orthanc_cbir.engine.api.context import OrthancId, TheCaller
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.cases.reading import DiagnosisReader
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.client import Archive

_Queued = State


class StudyState(Answer):
    """Counted in instances, of the series that the caller may read."""

    State: _Queued
    """`Pending` while any is; or else `Indexed` if any is, `Failed` if any is, or `Skipped`."""
    Searchable: bool
    """Whether the study can already be an example, and be found."""
    Indexed: int
    Pending: int
    Skipped: int
    Failed: int
    Reports: int
    """Those in force, from all sources."""
    Findings: int


def routes(generations: GenerationManager, archive: Archive, reader: DiagnosisReader) -> APIRouter:
    router = APIRouter(tags=["Status"])

    @router.get("/studies/{id}/cbir")
    def study_state(identifier: OrthancId, caller: TheCaller) -> StudyState:
        """Whether the study is searchable yet."""
        study, generation = caller.require_study(identifier), generations.live.generation
        counts: Counter[State] = Counter()
        for instance in archive.instances_of_study(study.id):
            if caller.series(instance.series):
                entry = generation.entry(instance.id)
                is_current = entry and entry.version == instance.version
                counts[entry.state if entry and is_current else State.PENDING] += 1
        order = State.PENDING, State.INDEXED, State.FAILED
        return StudyState(
            State=next((state for state in order if counts[state]), State.SKIPPED),
            Searchable=counts[State.INDEXED] > 0,
            **{state.value: counts[state] for state in State},
            Reports=len(reader.of_study(caller, study, as_written=True).all_reports),
            Findings=len(reader.findings_of(caller, study)),
        )

    return router
