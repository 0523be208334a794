"""The routes of one instance, and those that the page's viewers draw from."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from cbir_core.pixels.framing import WHOLE, Box
from orthanc_cbir.engine.api.context import OrthancId, TheCaller
from orthanc_cbir.engine.api.schemas import Answer, Body, decode_file
from orthanc_cbir.engine.api.schemas.search_request import MAX_FILES, File
from orthanc_cbir.engine.api.slices import (
    SortedFiles,
    Stack,
    sorted_into_series,
    stack_of,
    with_visible_start,
)
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing import queue
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.pictures import THUMBNAIL_SIDE, Pictures

_LONGEST_SIDE = 4096
_BINARY, _JPEG = "application/octet-stream", "image/jpeg"
Frame = Annotated[int, Query(ge=0)]


class InstanceState(Answer):
    State: queue.State
    Reason: str | None
    Frames: list[int]
    """Those that can be found."""


class Upload(Body):
    Image: Annotated[str, Field(min_length=1)]
    """A DICOM or picture file in base64. It is never stored."""
    Frame: Annotated[int, Field(ge=0)] = 0


class Uploads(Body):
    Files: Annotated[list[File], Field(max_length=MAX_FILES)]
    """Each in base64. The first 32 KiB are enough. They are never stored."""


def routes(generations: GenerationManager, pictures: Pictures) -> APIRouter:
    router = APIRouter(tags=["Instances"])

    @router.get("/instances/{id}/cbir")
    def instance_state(instance: OrthancId, caller: TheCaller) -> InstanceState:
        """Whether the instance is searchable, and if not, why."""
        version = caller.require_instance(instance).version
        entry = generations.live.generation.entry(instance)
        if entry is None or entry.version != version:
            return InstanceState(State=queue.State.PENDING, Reason=None, Frames=[])
        reason = entry.reason or None
        return InstanceState(State=entry.state, Reason=reason, Frames=list(entry.frames))

    @router.get("/instances/{id}/cbir/thumbnail", **_answering(_JPEG))
    def thumbnail(
        instance: OrthancId,
        caller: TheCaller,
        frame: Frame = 0,
        size: Annotated[
            int, Query(ge=16, le=2048, description="The longest side")
        ] = THUMBNAIL_SIDE,
    ) -> Response:
        """One frame, in its stored window."""
        jpeg = pictures.jpeg(caller.require_instance(instance), frame, size)
        return Response(jpeg, media_type=_JPEG)

    @router.get("/instances/{id}/cbir/values", **_answering(_BINARY))
    def values(
        instance: OrthancId,
        caller: TheCaller,
        frame: Frame = 0,
        size: Annotated[
            int, Query(ge=16, le=_LONGEST_SIDE, description="The longest side")
        ] = _LONGEST_SIDE,
        around: Annotated[
            str | None, Query(description="A region to give a close-up of: x,y,width,height")
        ] = None,
    ) -> Response:
        """One frame's modality values, with its polarity, stored window and pixel aspect."""
        region = None if around is None else _region(around)
        stored = caller.require_instance(instance)
        content = pictures.run(decoding.values, stored, frame, size, region)
        return Response(content, media_type=_BINARY)

    @router.post("/cbir/values", **_answering(_BINARY))
    def values_of_upload(upload: Upload) -> Response:
        """The values of one frame of a file from outside the archive."""
        file = decode_file(upload.Image)
        content = pictures.run(decoding.values, file, upload.Frame, _LONGEST_SIDE)
        return Response(content, media_type=_BINARY)

    @router.get("/series/{id}/cbir/slices")
    def slices_of_series(series: OrthancId, caller: TheCaller) -> Stack:
        """Every frame of the series that the caller may read, in anatomical order."""
        stack = stack_of(caller.require_series(series), caller, pictures)
        return with_visible_start(stack, caller, pictures)

    @router.get("/instances/{id}/cbir/slices")
    def slices_around_instance(instance: OrthancId, caller: TheCaller) -> Stack:
        """The slices of the series that holds the instance."""
        return stack_of(
            caller.require_series(caller.require_instance(instance).series), caller, pictures
        )

    @router.post("/cbir/slices")
    def slices_of_uploads(uploads: Uploads) -> SortedFiles:
        """Sort files from outside the archive into series, each in anatomical order."""
        return sorted_into_series(pictures.heads(list(map(decode_file, uploads.Files))))

    return router


def _region(text: str) -> Box:
    try:
        region = Box(*map(float, text.split(",")))
    except (TypeError, ValueError):
        pass
    else:
        inside = region.within(WHOLE)
        if all(0 <= value <= 1 for value in region) and inside.width and inside.height:
            return inside
    message = "around must be x,y,width,height in fractions of the picture, and have an area."
    raise ApiError(400, "BadRequest", message)


def _answering(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}
