"""The engine's HTTP interface, which the host relays Orthanc's requests to."""

from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from orthanc_cbir.engine.api import admin, diagnoses, host, images, search, status
from orthanc_cbir.engine.api.failures import Error, handle_failures
from orthanc_cbir.engine.engine import Engine


def create_app(engine: Engine) -> FastAPI:
    app = FastAPI(
        title="orthanc-cbir",
        summary="Find similar cases in the Orthanc PACS",
        version=version("orthanc-cbir"),
        servers=[{"url": ".."}],
        openapi_url="/cbir/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Error}, 503: {"model": Error}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    for routes in search, images, diagnoses, status, admin, host:
        app.include_router(routes.router)
    handle_failures(app)
    return app


def serve(engine: Engine, socket: str) -> None:
    uvicorn.run(
        create_app(engine),
        uds=socket,
        log_config=None,
        access_log=False,
        lifespan="off",
        h11_max_incomplete_event_size=1 << 20,
    )
