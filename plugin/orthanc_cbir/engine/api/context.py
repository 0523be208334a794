"""The arguments that many routes take."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.concurrency import run_in_threadpool

from orthanc_cbir.engine.orthanc.caller import Caller


async def _caller(request: Request) -> Caller:
    caller = Caller(request.app.state.nodes, request.headers["Cbir-Caller"])
    if caller.must_identify:
        await run_in_threadpool(caller.identify)
    return caller


TheCaller = Annotated[Caller, Depends(_caller)]
OrthancId = Annotated[str, Path(alias="id", max_length=128, description="Orthanc's identifier")]
Since = Annotated[int, Query(ge=0, lt=2**40)]
Limit = Annotated[int, Query(ge=1, le=1000)]
