"""The one route that is the host's own, and that it relays for nobody."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from orthanc_cbir.engine.api.context import TheEngine
from orthanc_cbir.engine.api.status import known_status

router = APIRouter(include_in_schema=False)


class Events(BaseModel):
    Url: str
    Token: str
    Settings: Any
    Stored: list[str]
    Deleted: list[str]
    DeletedStudies: list[str]
    Missed: bool


@router.post("/events")
def events(events: Events, engine: TheEngine) -> dict[str, float]:
    """Take in what Orthanc has seen, and answer with the metrics."""
    engine.greet(events.Url, events.Token, events.Settings)
    for pipeline in engine.keeper.pipelines:
        pipeline.follower.tell(events.Stored, events.Deleted)
    engine.site.librarian.deleted(events.Deleted)
    engine.site.librarian.changed(events.DeletedStudies)
    if events.Missed:
        engine.reconcile()
    status = known_status(engine)
    return {
        "ready": status.Ready,
        "paused": status.Paused,
        "stalled": status.Problem is not None,
        "indexed_instances": status.Indexed,
        "pending_instances": status.Pending,
        "skipped_instances": status.Skipped,
        "failed_instances": status.Failed,
        "instances_per_second": status.Rate,
        **engine.tallies,
    }
