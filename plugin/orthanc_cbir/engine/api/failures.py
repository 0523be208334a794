"""Every failure becomes a 4xx or a 503, with a stable code and the cause."""

import json
import logging
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cbir_core.index import StoreError
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.errors import ApiError, OperationalError, explain

logger = logging.getLogger(__name__)

_MOST_PROBLEMS = 5


class Error(Answer):
    Error: str
    """A stable code."""
    Message: str
    """The cause, and what to do."""
    Example: int | None = None
    """If a search failed for one example, its place, counted through `Like` and then `Unlike`."""


def handle_failures(app: FastAPI) -> None:
    for kind in (
        ApiError,
        RequestValidationError,
        HTTPException,
        OperationalError,
        StoreError,
        Exception,
    ):
        app.add_exception_handler(kind, _respond)


async def _respond(_: Request, failure: Exception) -> Response:
    error = _as_api_error(failure)
    # ASCII, which is all that the older Python plugin can send with an error status.
    example = {} if error.example is None else {"Example": error.example}
    body = json.dumps({"Error": error.code, "Message": str(error), **example})
    return Response(body, error.status, getattr(failure, "headers", None), "application/json")


def _as_api_error(failure: Exception) -> ApiError:
    match failure:
        case ApiError():
            return failure
        case RequestValidationError():
            problems = failure.errors()[:_MOST_PROBLEMS]
            return ApiError(400, "BadRequest", " ".join(map(_explain_problem, problems)))
        case HTTPException(status_code=404 | 405 as status):
            return ApiError(status, "UnknownRoute", "No such route: see /cbir/openapi.json.")
        case HTTPException():
            return ApiError(400, "BadRequest", "The body must be JSON in UTF-8, not nested deeply.")
        case OperationalError() | StoreError() | OSError():
            return ApiError(503, "Unavailable", explain(failure).rstrip(".") + ".")
    logger.error("A request failed: %s", explain(failure))
    return ApiError(503, "InternalError", f"{explain(failure)}. Please report this.")


def _explain_problem(problem: Any) -> str:
    if problem["type"] == "json_invalid":
        return f"The body is not JSON: {problem['ctx']['error']} at character {problem['loc'][1]}."
    where = ".".join(str(part)[:80] for part in problem["loc"][1:]) or "The body"
    if problem["type"] == "extra_forbidden":
        return f"{where} is not a known key."
    return f"{where}: {problem['msg'].removeprefix('Value error, ')}."
