"""The arguments that many routes take."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from orthanc_cbir.engine.orthanc.caller import Caller


async def _caller(request: Request) -> Caller:
    return Caller(request.app.state.nodes, request.headers["Cbir-Caller"])


TheCaller = Annotated[Caller, Depends(_caller)]
OrthancId = Annotated[str, Path(alias="id", max_length=128, description="Orthanc's identifier")]
Since = Annotated[int, Query(ge=0, lt=2**40)]
Limit = Annotated[int, Query(ge=1, le=1000)]
