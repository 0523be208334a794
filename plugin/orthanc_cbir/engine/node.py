"""Requests to one Orthanc server.

A search makes three for each hit, and `http.client` takes little over half the time of urllib3.
"""

import json
import re
import ssl
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import Any
from urllib.parse import urlsplit

from orthanc_cbir.engine.background import Trouble
from orthanc_cbir.engine.settings import Settings

_MOST_IDLE = 16
_CONNECT_SECONDS, _READ_SECONDS = 5, 120
_CHUNK_BYTES = 1 << 20
# Orthanc 1.10 compresses so slowly that gzip would cut file reads thirty-fold.
_PLAIN = {"accept": "application/json", "accept-encoding": "identity"}


class ArchiveDown(Trouble):
    """Orthanc does not answer. No instance is at fault."""


@dataclass(frozen=True)
class Reply:
    status: int
    chunks: Iterator[bytes]

    def read(self) -> bytes:
        return b"".join(self.chunks)

    def json(self) -> Any:
        try:
            return json.loads(self.read())
        except ValueError:
            raise ArchiveDown("Orthanc, or a proxy before it, answers with no JSON") from None


class Node:
    def __init__(self, url: str, token: str, settings: Settings) -> None:
        self.url, self.token = url, token
        self._address, self._settings = urlsplit(url), settings
        self._idle: deque[HTTPConnection] = deque()
        self._direct: re.Pattern[str] | None = None

    def request_with_token(
        self, method: str, path: str, body: str | None
    ) -> AbstractContextManager[Reply]:
        """Asks as the administrator, through our own route where a plugin could log the token."""
        headers = {"authorization": self.token}
        if self._direct is None:
            with self.request("GET", "/cbir/engine/direct", None, headers) as reply:
                if reply.status != 200:
                    raise ArchiveDown(f"Orthanc answers with status {reply.status}")
                self._direct = re.compile(reply.json())
        if self._direct.fullmatch(path):
            return self.request(method, path, body, headers)
        return self.request(method, "/cbir/engine/relay", body, {**headers, "cbir-path": path})

    @contextmanager
    def request(
        self, method: str, path: str, body: str | None, headers: Mapping[str, str]
    ) -> Iterator[Reply]:
        """For requests that change nothing, since one may be sent twice."""
        target, content = self._address.path.rstrip("/") + path, body and body.encode()

        def send(connection: HTTPConnection) -> tuple[HTTPConnection, HTTPResponse]:
            try:
                connection.request(method, target, content, {**headers, **_PLAIN})
                return connection, connection.getresponse()
            except BaseException:
                connection.close()
                raise

        with self._failing_as_down():
            try:
                connection, response = send(self._reused() or self._connect())
            except (ConnectionError, ssl.SSLEOFError):  # Orthanc closes what is idle for a second
                connection, response = send(self._connect())
        try:
            yield (reply := Reply(response.status, self._chunks(response)))
            reply.read()
        finally:
            if response.isclosed() and connection.sock and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    def _reused(self) -> HTTPConnection | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _connect(self) -> HTTPConnection:
        host = self._address.netloc
        connection = (
            HTTPSConnection(host, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._address.scheme == "https"
            else HTTPConnection(host, timeout=_CONNECT_SECONDS)
        )
        connection.connect()
        connection.sock.settimeout(_READ_SECONDS)
        return connection

    def _chunks(self, response: HTTPResponse) -> Iterator[bytes]:
        with self._failing_as_down():
            while chunk := response.read(_CHUNK_BYTES):
                yield chunk
            if response.length:  # `read` takes a broken connection for the end
                raise IncompleteRead(b"")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self._settings.OrthancCaFile)
        if certificate := self._settings.OrthancClientCertificate:
            context.load_cert_chain(certificate)
        return context

    @contextmanager
    def _failing_as_down(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as error:
            # Its text could quote the path, which can hold a caller's token.
            cause = type(error).__name__
            raise ArchiveDown(f"Orthanc cannot be reached at {self.url} ({cause})") from None
