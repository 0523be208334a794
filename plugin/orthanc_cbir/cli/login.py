"""How a command logs in to Orthanc, and what to tell its user when that is refused."""

import os
import re
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

import urllib3

from orthanc_cbir.cli.errors import CommandError

_HEADER = re.compile(r"([\w-]+)[ \t]*:[ \t]*([ -~]+)", re.ASCII)
_WAYS = (
    "Give --user, and the password at the prompt or in ORTHANC_PASSWORD; or a token in "
    "ORTHANC_TOKEN; or a header, such as 'api-key: ...', in ORTHANC_HEADERS."
)


class Refused(CommandError):
    """Orthanc does not allow this login the request, so trying further ones is pointless."""


class Login:
    """A user and password, and the token and headers that the environment gives."""

    def __init__(self, credentials: tuple[str, str] | None) -> None:
        self._basic = urllib3.make_headers(
            basic_auth=":".join(credentials) if credentials else None, basic_auth_encoding="utf-8"
        )

    def headers(self) -> dict[str, str]:
        """Read anew for each request, so that a file can be given a fresh token meanwhile."""
        return self._basic | _given_headers()

    def refusal(self, request: str, status: int, profile: Mapping[str, Any]) -> Refused:
        """`profile` is the authorization plugin's, or empty."""
        given = ", ".join(_given_headers())
        if profile.get("permissions") or profile.get("user-id"):
            held = ", ".join(profile.get("permissions", [])) or "none"
            return Refused(
                f"Orthanc does not allow {profile.get('name')} to {request} (permissions: {held}). "
                "`orthanc-cbir config --authorization` prints those that our routes need, and must "
                "be merged into Orthanc's configuration."
            )
        if status == HTTPStatus.UNAUTHORIZED:
            ignored = f" The header {given} is not enough." if given else ""
            return Refused(f"Orthanc wants a valid user name and password.{ignored} {_WAYS}")
        if given:
            return Refused(
                f"Orthanc refuses {request} with the header {given}. Its token may have expired, "
                "be that of a shared link, or be sent in a header that Orthanc does not read."
            )
        if self._basic and not profile:
            return Refused(f"Orthanc's request filter does not allow this user to {request}.")
        return Refused(f"Orthanc refuses {request} without a login that it knows. {_WAYS}")


def _given_headers() -> dict[str, str]:
    token = os.environ.get("ORTHANC_TOKEN", "").strip()
    headers = _parsed(f"token: {token}", "ORTHANC_TOKEN") if token else {}
    headers |= _parsed(os.environ.get("ORTHANC_HEADERS", ""), "ORTHANC_HEADERS")
    if file := os.environ.get("ORTHANC_HEADERS_FILE"):
        try:
            text = Path(file).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise CommandError(f"ORTHANC_HEADERS_FILE cannot be read: {error.strerror}.") from None
        headers |= _parsed(text, "ORTHANC_HEADERS_FILE")
    return headers


def _parsed(text: str, source: str) -> dict[str, str]:
    """No message repeats the text, which is secret."""
    headers = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        if not (header := _HEADER.fullmatch(line)):
            form = "one token" if source == "ORTHANC_TOKEN" else "lines like 'api-key: value'"
            raise CommandError(f"{source} must hold {form}, in ASCII.")
        headers[header[1].lower()] = header[2]
    return headers
