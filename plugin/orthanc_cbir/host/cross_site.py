"""Refuses changes that another website makes a logged-in browser ask for.

A foreign page can send a POST as a form does, and a GET, which Orthanc turns into a PUT or DELETE
for `?_method=` without telling us. Such a GET to a plain-HTTP host need not say where it is from.
So a browser has to show that a change is wanted. Other programs have no login to be borrowed.
"""

from __future__ import annotations

import re

from .responses import HttpError

_INTENT_HEADER = "cbir-request"
"""No other origin can send this, unless the site's proxy allows it by CORS."""
_READING_POSTS = ("/cbir/search", "/cbir/slices", "/cbir/values")
# Not "Mozilla" alone, which PowerShell and the HTTP libraries of Windows and Delphi claim too.
_BROWSER_ENGINE = re.compile(r"AppleWebKit/|Gecko/|Trident/")


def require_own_site(method: str, uri: str, headers: dict[str, str], body: bytes) -> None:
    """Raises unless the request only reads, or is known not to come from another website."""
    reads = method == "GET" or (method == "POST" and uri in _READING_POSTS)
    if reads or _INTENT_HEADER in headers or _is_own(method, headers, body):
        return
    raise HttpError(
        403,
        "CrossSite",
        "Another website may have made your browser send this, so nothing was changed. "
        "A program that means it adds the header 'Cbir-Request: 1'.",
    )


def _is_own(method: str, headers: dict[str, str], body: bytes) -> bool:
    """Whether the request is known not to have been caused by another website."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    # Across origins, a browser sends neither of these before the server has agreed.
    is_json = headers.get("content-type", "").partition(";")[0].strip() == "application/json"
    needs_consent = is_json or (method == "PUT" and bool(body))
    if "origin" not in headers:
        return needs_consent or not _is_browser(headers)
    scheme, _, host = headers["origin"].partition("://")
    if not host or host not in (headers.get("host"), headers.get("x-forwarded-host")):
        return False
    # A proxy may have cut the port from the host, which then fits a neighbour on port 80.
    return needs_consent or scheme == "https" or re.search(r":\d+$", host) is not None


def _is_browser(headers: dict[str, str]) -> bool:
    """Whether a browser sent the request.

    A page can hide its address, but cannot change the User-Agent of a request like these.
    """
    agent = headers.get("user-agent", "")
    return (
        _BROWSER_ENGINE.search(agent) is not None
        or (agent.startswith("Mozilla/") and "accept-language" in headers)
        or headers.get("accept", "").startswith("image/")
        or "referer" in headers
    )
