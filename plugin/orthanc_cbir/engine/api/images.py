"""The routes of one instance."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from cbir_core.pixels import PixelError
from orthanc_cbir.engine import thumbnails
from orthanc_cbir.engine.api.context import OrthancId, TheCaller, TheEngine
from orthanc_cbir.engine.archive import FileUnreadable
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing import ledger
from orthanc_cbir.engine.searching.answer import Answer
from orthanc_cbir.engine.workers.process import WorkerLost

router = APIRouter(tags=["Instances"])


class InstanceState(Answer):
    State: ledger.State
    Reason: str | None
    Frames: list[int]
    """Those that can be found."""


@router.get("/instances/{id}/cbir")
def instance_state(instance: OrthancId, engine: TheEngine, caller: TheCaller) -> InstanceState:
    """Whether the instance is searchable, and if not, why."""
    stored = caller.require_instance(instance)
    entry = engine.keeper.live.generation.entry(instance)
    if entry is None or entry.version != stored.version:
        return InstanceState(State=ledger.State.PENDING, Reason=None, Frames=[])
    return InstanceState(State=entry.state, Reason=entry.reason or None, Frames=list(entry.frames))


@router.get(
    "/instances/{id}/cbir/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
def thumbnail(
    instance: OrthancId,
    engine: TheEngine,
    caller: TheCaller,
    frame: Annotated[int, Query(ge=0)] = 0,
    size: Annotated[int, Query(ge=16, le=2048, description="The longest side")] = thumbnails.SIDE,
) -> Response:
    """One frame, in its stored window."""
    try:
        jpeg = engine.thumbnails.jpeg(caller.require_instance(instance), frame, size)
    except (FileUnreadable, PixelError, WorkerLost) as error:
        raise ApiError(422, "NoPicture", f"{error}.") from None
    return Response(jpeg, media_type="image/jpeg")
