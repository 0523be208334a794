"""Requests to one Orthanc server."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.settings import Settings

_MOST_IDLE = 16
_TIMEOUT = urllib3.Timeout(connect=5, read=120)
# Orthanc closes a connection that is idle for a second, perhaps just as it is used again.
_RETRY = urllib3.Retry(
    1, connect=0, other=0, allowed_methods=None, respect_retry_after_header=False
)
# Orthanc 1.10 compresses so slowly that gzip would cut file reads thirty-fold.
_PLAIN = {"accept": "application/json", "accept-encoding": "identity"}


class ArchiveDown(OperationalError):
    """Orthanc does not answer. No instance is at fault."""


class Node:
    def __init__(self, url: str, token: str, settings: Settings) -> None:
        self.url, self.token = url, token
        self._root = urlsplit(url).path.rstrip("/")
        tls = {"ca_certs": settings.OrthancCaFile, "cert_file": settings.OrthancClientCertificate}
        self._pool = urllib3.connection_from_url(
            url, maxsize=_MOST_IDLE, timeout=_TIMEOUT, **(tls if url.startswith("https") else {})
        )
        self._direct: re.Pattern[str] | None = None

    @cached_property
    def finds_by_uid(self) -> bool:
        """Whether it has "extended find", as from 1.12.5, and is best asked by UIDs."""
        with self.request_with_token("GET", "/system", None) as response:
            if response.status != 200:
                raise ArchiveDown(f"Orthanc answers with status {response.status}")
            return bool(json_of(response).get("Capabilities", {}).get("HasExtendedFind"))

    def request_with_token(
        self, method: str, path: str, body: str | None
    ) -> AbstractContextManager[BaseHTTPResponse]:
        """Ask as the administrator, through our own route where a plugin could log the token."""
        headers = {"authorization": self.token}
        if self._direct is None:
            with self.request("GET", "/cbir/engine/direct", None, headers) as response:
                if response.status != 200:
                    raise ArchiveDown(f"Orthanc answers with status {response.status}")
                self._direct = re.compile(json_of(response))
        if self._direct.fullmatch(path):
            return self.request(method, path, body, headers)
        return self.request(method, "/cbir/engine/relay", body, {**headers, "cbir-path": path})

    @contextmanager
    def request(
        self, method: str, path: str, body: str | None, headers: Mapping[str, str]
    ) -> Iterator[BaseHTTPResponse]:
        """Send a request that changes nothing. It may be sent twice."""
        try:
            with self._pool.urlopen(
                method,
                self._root + path,
                body,
                {**headers, **_PLAIN},
                retries=_RETRY,
                redirect=False,
                preload_content=False,
            ) as response:
                yield response
                response.drain_conn()
        except urllib3.exceptions.HTTPError as error:
            # Its text could quote the path, which can hold a caller's token.
            cause = type(_root_cause(error)).__name__
            raise ArchiveDown(f"Orthanc cannot be reached at {self.url} ({cause})") from None


def json_of(response: BaseHTTPResponse) -> Any:
    try:
        return json.loads(response.read())
    except ValueError:
        raise ArchiveDown("Orthanc, or a proxy before it, answers with no JSON") from None


def _root_cause(error: BaseException) -> BaseException:
    cause = error.__cause__ or next((a for a in error.args if isinstance(a, BaseException)), None)
    return _root_cause(cause) if cause else error
