"""Checks each request's origin, user and size, and passes it on to the engine."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote

from .access import AccessPolicy, right_needed
from .admission import ConcurrencyLimiter, ThreadProbe
from .cross_site import require_own_site
from .engine_client import EngineClient
from .events import EventForwarder
from .responses import HttpError, Response

PATTERNS = (
    "/cbir(/.*)?",
    "/(instances|series|studies)/[^/]+/similar",
    "/(instances|series|studies)/[^/]+/cbir(/.*)?",
)
MAX_REQUEST_BYTES = 128 << 20
MAX_JSON_VALUES = 100_000
MAX_TARGET_BYTES = 16_000

_SEARCH = re.compile(r"/cbir/search|/[^/]+/[^/]+/similar")
_WITHOUT_PATIENTS = re.compile(
    r"/cbir/(status|openapi\.json|admin/(pause|resume|reconcile|reindex|retry|learn|unlearn|learning|purge))"
)
_PICTURES = re.compile(r"/cbir/(values|slices|handout)|/(instances|series|studies)/.*")
_BATCHES = re.compile(
    r"/cbir/(reports|diagnoses|findings/rows|admin/(diagnoses|findings|reports|backup.*))"
)
_LONG = ("/cbir/admin/learn", "/cbir/admin/unlearn", "/cbir/admin/purge")
_TIMEOUT_SECONDS, _LONG_SECONDS = 120, 6 * 3600


class Router:
    def __init__(
        self,
        engine: EngineClient,
        forwarder: EventForwarder,
        policy: AccessPolicy,
        http_threads: int,
        viewers: dict[str, str],
        probe: ThreadProbe,
    ) -> None:
        self._engine = engine
        self._forwarder = forwarder
        self._policy = policy
        self._viewers = viewers
        self._probe = probe
        # Each one running takes a second thread for its permission checks.
        self._searches = ConcurrencyLimiter(4, 10, http_threads)
        self._pictures = ConcurrencyLimiter(3, 8, http_threads)
        self._batches = ConcurrencyLimiter(2, 3, http_threads)
        # Nothing slow shares these, so that the status and a single write always get through.
        self._others = ConcurrencyLimiter(2, 6, http_threads)
        self._long = ConcurrencyLimiter(1, 0, http_threads)

    def answer(self, uri: str, request: dict[str, Any]) -> Response:
        method, headers, arguments = request["method"], request["headers"], request.get("get", {})
        body = request.get("body", b"")
        require_own_site(method, uri, headers, body)
        user = self._policy.user(headers)
        if (method, uri) == ("GET", "/cbir/permissions"):
            return self._permissions(user, self._caller(user, uri, request))
        if right := right_needed(method, uri):
            self._policy.require_right(user, right)
        if not _WITHOUT_PATIENTS.fullmatch(uri):
            self._policy.require_reliable_permission_checks()

        target = f"{quote(uri)}?{_query(arguments)}"
        if len(target) > MAX_TARGET_BYTES:
            raise HttpError(
                400, "TooLarge", f"An address may have {MAX_TARGET_BYTES:,} characters."
            )
        passed_on = self._caller(user, uri, request)
        if "if-match" in headers:
            passed_on["If-Match"] = re.sub(r"[^ -~]", "?", headers["if-match"])
        with self._limiter(uri).slot():
            _check_size(body)
            if uri == "/cbir/status":
                self._forwarder.flush()
            is_long = uri in _LONG or uri.startswith("/cbir/admin/backup")
            seconds = _LONG_SECONDS if is_long else _TIMEOUT_SECONDS
            probe = None
            if not _WITHOUT_PATIENTS.fullmatch(uri):  # those need no permission check
                if method == "GET" or _SEARCH.fullmatch(uri):
                    probe = self._probe
                else:  # a write is refused before it begins, or not at all
                    self._probe.require_thread()
            return self._engine.request(method, target, body, passed_on, seconds, probe)

    def _permissions(self, user: str | None, caller: dict[str, str]) -> Response:
        profile = {"User": user, "Permissions": None}
        if self._policy.rules.has_profiles:
            with self._others.slot():
                answer = self._engine.request(
                    "GET", "/profile", b"", caller, _TIMEOUT_SECONDS, self._probe
                )
            if answer.status != 200:
                return answer
            profile = json.loads(answer.body)
        permissions = self._policy.permissions(user, profile["Permissions"])
        return Response(200, json.dumps({"User": profile["User"], **permissions}).encode())

    def _caller(self, user: str | None, uri: str, request: dict[str, Any]) -> dict[str, str]:
        """The header that describes the caller, and what the engine must ask about them."""
        rules = self._policy.rules
        # The status is left to the plugin alone, so that it needs no second thread of Orthanc's.
        is_guarded = self._policy.has_authorization_plugin and uri != "/cbir/status"
        caller = {
            "Node": (self._forwarder.node["Url"], self._forwarder.node["Token"]),
            "User": user,
            "Headers": request["headers"],
            "Query": _query(request.get("get", {})),
            "Filtered": self._policy.is_filtered,
            "Identify": is_guarded,
            "Needs": rules.needed_by_us(request["method"], uri) if rules.has_profiles else None,
            "Viewers": self._viewers,
        }
        return {"Cbir-Caller": json.dumps(caller)}

    def _limiter(self, uri: str) -> ConcurrencyLimiter:
        if uri in _LONG:
            return self._long
        if _SEARCH.fullmatch(uri):
            return self._searches
        if _PICTURES.fullmatch(uri):
            return self._pictures
        return self._batches if _BATCHES.fullmatch(uri) else self._others


def _query(arguments: dict[str, str]) -> str:
    """Orthanc has decoded the path, but not the arguments."""
    return "&".join(f"{_escaped(k)}={_escaped(v)}" for k, v in arguments.items())


def _escaped(text: str) -> str:
    return quote(text, safe="%+")


def _check_size(body: bytes) -> None:
    if len(body) > MAX_REQUEST_BYTES:
        raise HttpError(413, "TooLarge", f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB.")
    # Parsing takes memory by the number of values, not of bytes.
    if (
        _count_delimiters(body) > MAX_JSON_VALUES
        and _count_delimiters(_outside_strings(body)) > MAX_JSON_VALUES
    ):
        raise HttpError(413, "TooLarge", f"A request may hold {MAX_JSON_VALUES:,} JSON values.")


def _count_delimiters(body: bytes) -> int:
    return sum(map(body.count, (b",", b"[", b"{")))


def _outside_strings(body: bytes) -> bytes:
    """The JSON without its strings. Some stay where there are too many values in any case."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    return b"".join(unescaped.split(b'"', 8 * MAX_JSON_VALUES)[::2])
