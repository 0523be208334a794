"""Answers the engine's requests from Orthanc's core, past plugins that override its routes.

The authorization plugin hands the `Authorization` header of the routes that it overrides to its
service, which logs it. Under that plugin, the engine sends its token to these routes of ours.
"""

from __future__ import annotations

import hmac
import json
import re
from typing import Any

import orthanc

from .responses import Response

_DIRECT, _RELAY = "/cbir/engine/direct", "/cbir/engine/relay"
_NEWEST_READ = (0, 11, 4)
"""No version of the authorization plugin up to this one overrides the route of a file."""
_FILES = r"/instances/[^/]+/file"
# By Orthanc's error codes: InexistentItem, UnknownResource, DatabaseUnavailable, CannotSerialize.
_STATUSES = {7: 404, 17: 404, 38: 503, 42: 503}


class Relay:
    def __init__(self, token: str, plugins: list[str]) -> None:
        self._token = token.encode()
        self._direct = _direct_paths(plugins)

    def answer(self, uri: str, request: dict[str, Any]) -> Response | None:
        """The response to one of the engine's own routes. None for any other route or caller."""
        headers = request["headers"]
        given = headers.get("authorization", "").encode()
        if uri not in (_DIRECT, _RELAY) or not hmac.compare_digest(given, self._token):
            return None
        if uri == _DIRECT:
            return Response(200, json.dumps(self._direct).encode())
        try:
            if request["method"] == "GET":
                return Response(200, orthanc.RestApiGet(headers["cbir-path"]))
            return Response(200, orthanc.RestApiPost(headers["cbir-path"], request["body"]))
        except orthanc.OrthancException as error:
            return Response(_STATUSES.get(error.args[0], 500), b"{}")


def _direct_paths(plugins: list[str]) -> str:
    """A pattern for the paths that the token may be sent to."""
    if "authorization" not in plugins:
        return ".*"
    # Relaying copies a file twice more and holds the interpreter, so it is spared where known safe.
    version = json.loads(orthanc.RestApiGet("/plugins/authorization"))["Version"]
    numbers = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", version)
    return _FILES if numbers and tuple(map(int, numbers.groups())) <= _NEWEST_READ else ""
