"""HTTP responses, and sending them through either generation of the Python plugin."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

RETRY_AFTER_SECONDS = 2
STARTING = "The engine is starting."


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)


class HttpError(Exception):
    """Ends a request with an error that names the cause."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.response = Response(status, json.dumps({"Error": code, "Message": message}).encode())


def send(output: Any, response: Response) -> None:
    if response.status == 405:
        output.SendMethodNotAllowed(response.headers.get("Allow", "GET"))
        return
    headers = {"Cache-Control": "no-store", **response.headers}
    if response.status == 503:
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        # A client that is turned away must not keep one of Orthanc's threads while it waits.
        headers["Connection"] = "close"
    for name, value in headers.items():
        output.SetHttpHeader(name, value)
    if response.status == 200:
        output.AnswerBuffer(response.body, response.content_type)
        return
    output.SetHttpHeader("Content-Type", response.content_type)
    try:
        output.SendHttpStatus(response.status, response.body)
    except TypeError:  # the signature up to plugin 4.1
        output.SendHttpStatus(response.status, response.body.decode("ascii"), len(response.body))
