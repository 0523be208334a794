"""What every route is given."""

from typing import Annotated

from fastapi import Depends, Path, Request

from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.engine import Engine


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


TheEngine = Annotated[Engine, Depends(_engine)]


async def _caller(request: Request, engine: TheEngine) -> Caller:
    return Caller(engine.site.archive, request.headers["Cbir-Caller"])


TheCaller = Annotated[Caller, Depends(_caller)]
OrthancId = Annotated[str, Path(alias="id", max_length=128, description="Orthanc's identifier")]
