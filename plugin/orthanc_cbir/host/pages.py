"""The search page's files. They are served from here so that the page can say what is down."""

from __future__ import annotations

import json
from pathlib import Path

from .responses import HttpError, Response

WEB = Path(__file__).parents[1] / "web"

_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src {}; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_HEADERS = {"Cache-Control": "no-cache", "Referrer-Policy": "no-referrer"}


class Pages:
    def __init__(self) -> None:
        self.site: dict[str, object] | None = None
        """What the page must know of logins and viewers, also while nobody is signed in."""
        folder = WEB / "app"
        self._files = {
            path.relative_to(folder).as_posix(): path
            for path in folder.rglob("*")
            if path.suffix in _TYPES
        }

    def get(self, name: str) -> Response:
        if name == "site.json" and self.site:
            return Response(200, json.dumps(self.site).encode())
        path = self._files.get(name or "index.html")
        if path is None:
            raise HttpError(404, "UnknownRoute", "The search page has no such file.")
        keycloak = str((self.site or {}).get("UserInfo"))
        sources = f"'self' {keycloak}" if keycloak.startswith("http") else "'self'"
        headers = {**_HEADERS, "Content-Security-Policy": _POLICY.format(sources)}
        return Response(200, path.read_bytes(), _TYPES[path.suffix], headers)
