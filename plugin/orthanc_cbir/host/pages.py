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
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "Referrer-Policy": "no-referrer",
}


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
        return Response(200, path.read_bytes(), _TYPES[path.suffix], _HEADERS)
