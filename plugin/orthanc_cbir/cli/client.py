"""The few REST calls that the commands make."""

import json
import os
from http import HTTPStatus
from typing import Any, BinaryIO, NamedTuple

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError

from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.login import Login

PARALLEL_UPLOADS = 4
_USUAL, _PATIENT = (urllib3.Timeout(connect=10, read=seconds) for seconds in (300, 6 * 3600))


class Unreachable(CommandError):
    """Orthanc does not answer, so trying further files is pointless."""


class Stored(NamedTuple):
    instance: str
    is_new: bool
    """False if Orthanc held that instance already."""


class Client:
    """Calls Orthanc's REST API. Safe to share between threads."""

    def __init__(self, url: str, credentials: tuple[str, str] | None = None) -> None:
        self._url = _checked_url(url)
        self._login = Login(credentials)
        self._pool = urllib3.PoolManager(
            maxsize=PARALLEL_UPLOADS,
            blocksize=1 << 20,
            # Orthanc drops idle connections, and storing an instance twice does no harm.
            retries=urllib3.Retry(2, allowed_methods=None, respect_retry_after_header=False),
        )

    def check(self) -> None:
        """Raises unless an Orthanc answers and accepts the credentials."""
        response = self._request("GET", "/system")
        if response.status == HTTPStatus.UNAUTHORIZED:
            self._raise_if_refused("GET /system", response)
        # An account may be allowed to upload and nothing else.
        if response.status != HTTPStatus.FORBIDDEN and "ApiVersion" not in _fields(response):
            target = response.get_redirect_location()
            answer = f"redirects to {target}" if target else f"answers HTTP {response.status}"
            raise CommandError(
                f"{self._url} is not the root of an Orthanc: /system {answer}. Check --url."
            )

    def call(self, method: str, route: str, body: object = None) -> tuple[int, dict[str, Any]]:
        """The status, and the JSON object that came with it. Raises if the login is refused."""
        response = self._request(method, route, None if body is None else json.dumps(body).encode())
        self._raise_if_refused(f"{method} {route.partition('?')[0]}", response)
        return response.status, _fields(response)

    def fetch(self, method: str, route: str) -> bytes:
        """The body of an answer that may take hours. Raises unless the request succeeds."""
        response = self._request(method, route, timeout=_PATIENT)
        self._raise_if_refused(f"{method} {route.partition('?')[0]}", response)
        if response.status != HTTPStatus.OK:
            cause = _fields(response).get("Message") or response.reason
            raise CommandError(f"Orthanc answers HTTP {response.status}: {cause}")
        return response.data

    def is_empty(self) -> bool:
        return _fields(self._request("GET", "/statistics")).get("CountInstances") == 0

    def store(self, file: BinaryIO) -> Stored:
        """Streams one DICOM file to Orthanc."""
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        headers = {"Content-Type": "application/dicom", "Content-Length": str(size)}
        try:
            response = self._request("POST", "/instances", file, headers)
        except Unreachable as error:
            # A proxy hangs up on a file over its size limit, and then the others may still pass.
            self._request("GET", "/system")
            raise CommandError("The connection broke while sending it.") from error
        self._raise_if_refused("POST /instances", response)
        answer = _fields(response)
        if answer.get("OrthancError") == "Inexistent tag":
            raise CommandError(
                "Orthanc finds no study, series or instance UID in it. The file lacks one, or "
                "uses a transfer syntax that this Orthanc does not know."
            )
        status = answer.get("Status")
        if status not in ("Success", "AlreadyStored"):
            cause = answer.get("Details") or answer.get("Message") or status or response.reason
            raise CommandError(f"Orthanc did not store it (HTTP {response.status}): {cause}")
        return Stored(answer.get("ID", ""), status == "Success")

    def _raise_if_refused(self, request: str, response: urllib3.BaseHTTPResponse) -> None:
        """Orthanc's filters give no reason. Our own refusals have one, under `Error`."""
        if response.status in (401, 403) and "Error" not in _fields(response):
            try:
                asked = self._request("GET", "/auth/user/profile")
            except Unreachable:
                raise Unreachable("Orthanc's authorization service seems to be down.") from None
            profile = _fields(asked) if asked.status == HTTPStatus.OK else {}
            raise self._login.refusal(request, response.status, profile)

    def _request(
        self,
        method: str,
        route: str,
        body: BinaryIO | bytes | None = None,
        headers: dict[str, str] | None = None,
        timeout: urllib3.Timeout = _USUAL,
    ) -> urllib3.BaseHTTPResponse:
        try:
            return self._pool.request(
                method,
                self._url + route,
                body=body,
                headers=self._login.headers() | (headers or {}),
                redirect=False,
                timeout=timeout,
            )
        except HTTPError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise Unreachable(
                f"No answer from {self._url} ({cause}). Check that Orthanc runs at that address."
            ) from error


def _checked_url(url: str) -> str:
    """The validated address. No message repeats it, since it may hold a password."""
    advice = "--url must look like http://localhost:8042"
    try:
        parts = urllib3.util.parse_url(url)
    except LocationParseError:
        raise CommandError(advice) from None
    if "@" in url:
        raise CommandError("Leave the credentials out of --url. Use --user and ORTHANC_PASSWORD.")
    if parts.scheme not in ("http", "https") or not parts.host or parts.query or parts.fragment:
        raise CommandError(advice)
    return url.rstrip("/")


def _fields(response: urllib3.BaseHTTPResponse) -> dict[str, Any]:
    """The body's JSON object, or an empty one for anything else, such as a proxy's error page."""
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
