"""The engine's HTTP interface, which the host relays Orthanc's requests to."""

import hmac
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from orthanc_cbir.engine.api.context import TheCaller
from orthanc_cbir.engine.api.failures import Error, handle_failures
from orthanc_cbir.engine.orthanc.nodes import Nodes


def create_app(nodes: Nodes, *routers: APIRouter) -> FastAPI:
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
    app.state.nodes = nodes
    app.get("/profile", include_in_schema=False)(_profile)
    for router in routers:
        app.include_router(router)
    handle_failures(app)
    app.openapi = cache(partial(_with_security, app.openapi))  # type: ignore[method-assign]
    return app


async def _profile(caller: TheCaller) -> dict[str, Any]:
    """For the host, which answers `/cbir/permissions`."""
    return {"User": caller.user, "Permissions": caller.profile and caller.profile.permissions}


def _with_security(describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Orthanc checks who is calling before a request gets here, in whichever way the site chose."""
    description = describe()
    description["components"]["securitySchemes"] = {
        "Password": {"type": "http", "scheme": "basic", "description": "A registered user"},
        "Token": {"type": "http", "scheme": "bearer", "description": "For an authorization plugin"},
    }
    return description | {"security": [{"Password": []}, {"Token": []}, {}]}


def serve(app: FastAPI, secret: str | None, **listen: Any) -> None:
    """Serve until stopped. `listen` is for uvicorn. Only a private socket needs no `secret`."""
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
