"""The engine's HTTP interface, which the host relays Orthanc's requests to."""

import hmac
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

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


def serve(engine: Engine, secret: str | None, **listen: Any) -> None:
    """`listen` is for uvicorn. Only a private socket may go without a `secret`."""
    app = create_app(engine)
    uvicorn.run(
        _guarded(app, secret) if secret else app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=5,
        h11_max_incomplete_event_size=1 << 20,
        **listen,
    )


def _guarded(app: ASGIApp, secret: str) -> ASGIApp:
    message = "Cbir.EngineSecret is not the engine's."
    refusal = JSONResponse({"Error": "EngineUnavailable", "Message": message}, 503)

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"cbir-secret", b"")
        await (app if hmac.compare_digest(given, secret.encode()) else refusal)(
            scope, receive, send
        )

    return guard
