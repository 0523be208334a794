"""Ties the host's parts to Orthanc's life cycle."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import orthanc

from .access import AccessPolicy
from .admission import DEFAULT_HTTP_THREADS, ThreadProbe
from .callbacks import CallbackChain
from .engine_client import remote_client
from .events import EventForwarder
from .leak import RequestLeak
from .marker import Marker
from .pages import WEB, Pages
from .relay import Relay
from .responses import HttpError, Response, send
from .routes import PATTERNS, Router
from .site_filter import find_filter, has_own_routes
from .supervisor import Supervisor
from .viewers import link_seconds, user_info_url, viewer_pages

_PAGE = re.compile(r"/cbir/app(?:/(.*))?|/cbir/(slash\.js)")

_KEEP_ALIVE: list[Plugin] = []
_STUDY_DELETED = orthanc.ChangeType.DELETED, orthanc.ResourceType.STUDY


class Plugin:
    """Registers our routes and callbacks, and starts and stops the engine with Orthanc."""

    def __init__(self) -> None:
        self._pages = Pages()
        self._marker = Marker()
        self._leak = RequestLeak()
        self._router: Router | None = None
        self._relay: Relay | None = None
        self._forwarder: EventForwarder | None = None
        self._supervisor: Supervisor | None = None
        # Orthanc holds no reference to a callback, and crashes at exit if nothing else does.
        self._callback = self._on_request
        _KEEP_ALIVE.append(self)
        for pattern in PATTERNS:
            orthanc.RegisterRestCallback(pattern, self._callback)
        orthanc.ExtendOrthancExplorer((WEB / "explorer.js").read_text("utf-8"))
        self._why_not_started = "Orthanc is starting."
        try:
            self._callback_chain = CallbackChain(self._on_change)
        except RuntimeError:
            self._why_not_started = (
                "Move the lines that run orthanc-cbir to the top of the PythonScript."
            )
            orthanc.LogError(f"CBIR: {self._why_not_started}")

    def _on_change(self, change: int, level: int, resource: str) -> None:
        if change == orthanc.ChangeType.ORTHANC_STARTED:
            self._start()
        elif change == orthanc.ChangeType.ORTHANC_STOPPED:
            self._stop()
        elif self._forwarder and level == orthanc.ResourceType.INSTANCE:
            if change == orthanc.ChangeType.NEW_INSTANCE:
                self._forwarder.enqueue("Stored", resource)
            elif change == orthanc.ChangeType.DELETED:
                self._forwarder.enqueue("Deleted", resource)
        elif self._forwarder and (change, level) == _STUDY_DELETED:
            self._forwarder.enqueue("DeletedStudies", resource)

    def _start(self) -> None:
        self._leak.detect()
        configuration = json.loads(orthanc.GetConfiguration())
        base = _configuration_folder()
        section = configuration.get("Cbir", {})
        settings = section if isinstance(section, dict) else {}
        scheme = "https" if configuration.get("SslEnabled") else "http"
        port = configuration.get("HttpPort", 8042)
        own_url = f"{scheme}://127.0.0.1:{port}"
        token = orthanc.GenerateRestApiAuthorizationToken()
        plugins = json.loads(orthanc.RestApiGet("/plugins"))
        self._relay = Relay(token, plugins)
        self._marker.load()
        node = {
            "Settings": section,
            "Url": str(settings.get("OrthancUrl") or own_url),
            "Token": token,
        }
        if settings.get("Engine"):
            ca_file = base / str(settings["EngineCaFile"]) if settings.get("EngineCaFile") else None
            engine = remote_client(
                str(settings["Engine"]), str(settings.get("EngineSecret")), ca_file
            )
            self._forwarder = EventForwarder(engine, node, self._marker, on_hang=lambda: None)
        else:
            storage = configuration.get("StorageDirectory", "OrthancStorage")
            storage = base / configuration.get("IndexDirectory", storage)
            launch = {**node, "Base": str(base), "Storage": str(storage)}
            self._supervisor = Supervisor(
                settings.get("Python"), lambda: {**launch, "Expected": self._marker.is_set}
            )
            engine = self._supervisor.engine
            self._forwarder = EventForwarder(engine, node, self._marker, self._supervisor.kill)
            self._supervisor.start()
        self._forwarder.start()

        site_filter = self._callback_chain.request_filter or find_filter(
            [base / script for script in configuration.get("LuaScripts", [])], plugins
        )
        threads = configuration.get("HttpThreadsCount", DEFAULT_HTTP_THREADS)
        policy = AccessPolicy(
            configuration, site_filter, "authorization" in plugins, has_own_routes()
        )
        viewers = viewer_pages(configuration, plugins, policy.rules)
        self._pages.site = {
            "Profiles": policy.rules.has_profiles,
            "Viewers": viewers,
            "LinkSeconds": link_seconds(configuration, policy.rules),
            "UserInfo": user_info_url(configuration),
        }
        self._router = Router(engine, self._forwarder, policy, threads, viewers, ThreadProbe(port))

    def _stop(self) -> None:
        """Ends the engine and our threads, since `/tools/reset` ends the interpreter next."""
        if self._forwarder:
            self._forwarder.flush(always=True)
        if self._supervisor:
            self._supervisor.stop()
        if self._forwarder:
            self._forwarder.stop()

    def _on_request(self, output: Any, uri: str, **request: Any) -> None:
        self._leak.release(uri, request)
        try:
            answer = self._answer(uri, request)
        except HttpError as error:
            answer = error.response
        send(output, answer)

    def _answer(self, uri: str, request: dict[str, Any]) -> Response:
        if page := _PAGE.fullmatch(uri):
            if request["method"] != "GET":
                return Response(405, b"")
            return self._pages.get(page[1] or page[2])
        if self._relay and (relayed := self._relay.answer(uri, request)):
            return relayed
        if self._router is None:
            raise HttpError(503, "EngineUnavailable", self._why_not_started)
        answer = self._router.answer(uri, request)
        is_write = request["method"] != "GET" and not uri.endswith(("/search", "/similar"))
        if is_write and self._forwarder and not self._marker.is_set:
            self._forwarder.flush(always=True)  # The first record is marked before its answer.
        return answer


def _configuration_folder() -> Path:
    """What Orthanc takes the relative paths in its configuration to start from."""
    path = Path(orthanc.GetConfigurationPath() or ".").absolute()
    return path if path.is_dir() else path.parent
