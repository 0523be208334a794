"""Frees the requests that Orthanc's Python plugin, up to 4.0, would keep in memory for good.

That plugin takes one reference too many to each part of a request, and to each header and argument.
Dropping a reference that is not spare would crash Orthanc. So it is done only where the version is
known to leak and a request of our own shows that this build does, since a packager may mend it.
"""

from __future__ import annotations

import contextlib
import json
import re
import secrets
import sys
from typing import Any, Callable

import orthanc

_PROBE = "/cbir/engine/probe"
_LEAKING_VERSIONS = re.compile(r"[1-3]\.\d+|4\.0")


class RequestLeak:
    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)
        self._probed: list[object] = []
        self._drop_reference: Callable[[object], None] | None = None

    def detect(self) -> None:
        """Finds out whether this plugin leaks. Orthanc must have started."""
        try:
            version = json.loads(orthanc.RestApiGet("/plugins/python"))["Version"]
            if _LEAKING_VERSIONS.fullmatch(version) and self._keeps_probe():
                import ctypes

                drop = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_DecRef", ctypes.pythonapi))
                self._drop_reference = lambda part: drop(ctypes.py_object(part))
        except (orthanc.OrthancException, ImportError, AttributeError) as error:
            orthanc.LogWarning(
                f"CBIR: Requests may stay in Orthanc's memory ({error}). "
                "Use Python plugin 4.1 or later."
            )

    def release(self, uri: str, request: dict[str, Any]) -> None:
        """Lets the request be freed once it is answered. It must be called once for each."""
        if self._drop_reference:
            arguments = request.get("get", {})
            for part in (*request.values(), *request["headers"].values(), *arguments.values()):
                self._drop_reference(part)
        elif uri == _PROBE and request.get("body") == self._secret:
            self._probed = list(request.values())

    def _keeps_probe(self) -> bool:
        """Whether each part of an answered request has one reference more than a new object."""
        with contextlib.suppress(orthanc.OrthancException):  # it is answered with an error
            orthanc.RestApiPostAfterPlugins(_PROBE, self._secret)
        parts, self._probed = [object(), *self._probed], []
        unshared, *counts = (sys.getrefcount(part) for part in parts)
        return set(counts) == {unshared + 1}
