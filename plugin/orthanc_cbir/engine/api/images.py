"""The routes of one instance, and those that the page's viewers draw from."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from cbir_core.pixels import PixelError
from orthanc_cbir.engine import thumbnails
from orthanc_cbir.engine.api.context import OrthancId, TheCaller, TheEngine
from orthanc_cbir.engine.archive import FileUnreadable
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.indexing import ledger
from orthanc_cbir.engine.searching.answer import Answer
from orthanc_cbir.engine.searching.request import Body
from orthanc_cbir.engine.slices import Stack, stack_of
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.process import WorkerLost

router = APIRouter(tags=["Instances"])

_LONGEST_SIDE = 4096
_BINARY = "application/octet-stream"
_VALUES: dict[int | str, dict[str, Any]] = {200: {"content": {_BINARY: {}}}}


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
    with _decoding():
        jpeg = engine.thumbnails.jpeg(caller.require_instance(instance), frame, size)
    return Response(jpeg, media_type="image/jpeg")


@router.get("/instances/{id}/cbir/values", response_class=Response, responses=_VALUES)
def values(
    instance: OrthancId,
    engine: TheEngine,
    caller: TheCaller,
    frame: Annotated[int, Query(ge=0)] = 0,
    size: Annotated[
        int, Query(ge=16, le=_LONGEST_SIDE, description="The longest side")
    ] = _LONGEST_SIDE,
) -> Response:
    """One frame's modality values, with its polarity, stored window and pixel aspect."""
    stored = caller.require_instance(instance)
    with _decoding(), engine.site.files.fetched(stored, keep=True) as source:
        [content] = engine.query_decoders.run(decoding.values, source, frame, size)
    return Response(content, media_type=_BINARY)


class Upload(Body):
    Image: Annotated[str, Field(min_length=1)]
    """A DICOM or picture file in base64. It is never stored."""
    Frame: Annotated[int, Field(ge=0)] = 0


@router.post("/cbir/values", response_class=Response, responses=_VALUES)
def values_of_upload(upload: Upload, engine: TheEngine) -> Response:
    """The values of one frame of a file from outside the archive."""
    try:
        source = base64.b64decode(upload.Image, validate=True)
    except ValueError:
        raise ApiError(400, "BadRequest", "Image must be a file in base64.") from None
    with _decoding():
        [content] = engine.query_decoders.run(decoding.values, source, upload.Frame, _LONGEST_SIDE)
    return Response(content, media_type=_BINARY)


@router.get("/series/{id}/cbir/slices")
def slices_of_series(series: OrthancId, engine: TheEngine, caller: TheCaller) -> Stack:
    """Every frame of the series that the caller may read, in anatomical order."""
    if not (resource := caller.series(series)):
        raise unknown("series")
    return stack_of(resource, engine, caller)


@router.get("/instances/{id}/cbir/slices")
def slices_around_instance(instance: OrthancId, engine: TheEngine, caller: TheCaller) -> Stack:
    """The slices of the series that holds the instance."""
    return stack_of(caller.series(caller.require_instance(instance).series), engine, caller)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (FileUnreadable, PixelError, WorkerLost) as error:
        raise ApiError(422, "NoPicture", f"{error}.") from None
