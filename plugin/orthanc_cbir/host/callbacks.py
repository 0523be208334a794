"""Sharing Orthanc's one Python interpreter with a site's own script, which runs after ours."""

from __future__ import annotations

from typing import Any, Callable

import orthanc

OnChange = Callable[[int, int, str], object]


class CallbackChain:
    """Registers the one OnChange callback that Orthanc takes, and calls the site's after ours.

    It also notes whether the site's script registers a request filter.
    """

    def __init__(self, ours: OnChange) -> None:
        self.request_filter: str | None = None
        self._callbacks = [ours]
        self._dispatcher = self._dispatch
        orthanc.RegisterOnChangeCallback(self._dispatcher)
        orthanc.RegisterOnChangeCallback = self._callbacks.append
        self._register_filter = orthanc.RegisterIncomingHttpRequestFilter
        orthanc.RegisterIncomingHttpRequestFilter = self._note_filter

    def _dispatch(self, change: int, level: int, resource: str) -> None:
        ours, *theirs = self._callbacks
        try:
            ours(change, level, resource)
        finally:
            for callback in theirs:
                callback(change, level, resource)

    def _note_filter(self, callback: Any) -> None:
        self.request_filter = "its Python script"
        self._register_filter(callback)
