"""Requests to the engine."""

from __future__ import annotations

import contextlib
import functools
import http.client
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from .admission import ThreadProbe
from .responses import HttpError, Response

_CONNECT_SECONDS = 3
_PASSED_BACK = ("Allow", "ETag", "Content-Disposition")


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("engine", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class EngineClient:
    """Sends HTTP requests to the engine. One that gets no answer raises a 503 `HttpError`."""

    def __init__(
        self,
        connect: Callable[[float], http.client.HTTPConnection],
        failure: Callable[[], str],
        secret: str = "",
        on_response: Callable[[], None] = lambda: None,
    ) -> None:
        """`failure` gives the reason to report while the engine cannot be reached."""
        self._on_response = on_response
        self._connect = connect
        self._failure = failure
        self._headers = {"Content-Type": "application/json", "Cbir-Secret": secret}

    def request(
        self,
        method: str,
        target: str,
        body: bytes,
        headers: dict[str, str],
        timeout: float,
        probe: ThreadProbe | None = None,
    ) -> Response:
        """With a `probe`, the request is given up once Orthanc has no thread left to serve it."""
        connection = None
        try:
            connection = self._connect(timeout)
            give_up = functools.partial(_hang_up, connection)
            with probe.watching(give_up) if probe else contextlib.nullcontext():
                connection.request(method, target, body, {**self._headers, **headers})
                response = connection.getresponse()
                self._on_response()
                content = response.read()
            return Response(
                response.status,
                content,
                response.headers.get("Content-Type", "application/json"),
                {name: response.headers[name] for name in _PASSED_BACK if name in response.headers},
            )
        except (TimeoutError, socket.timeout):  # two classes before Python 3.10
            raise HttpError(503, "Timeout", "The engine did not answer in time.") from None
        except (OSError, ValueError, http.client.HTTPException):
            raise HttpError(503, "EngineUnavailable", self._failure()) from None
        finally:
            if connection:
                connection.close()


def _hang_up(connection: http.client.HTTPConnection) -> None:
    if open_socket := connection.sock:
        with contextlib.suppress(OSError):
            open_socket.shutdown(socket.SHUT_RDWR)


def remote_client(url: str, secret: str, ca_file: Path | None) -> EngineClient:
    """A client for an engine that runs as a service of its own."""

    @functools.lru_cache(1)
    def context() -> ssl.SSLContext:
        return ssl.create_default_context(cafile=ca_file)

    def connect(timeout: float) -> http.client.HTTPConnection:
        address = urlsplit(url)
        connection: http.client.HTTPConnection
        if address.scheme == "https":
            connection = http.client.HTTPSConnection(address.netloc, context=context())
        else:
            connection = http.client.HTTPConnection(address.netloc)
        # A machine that is down must not hold Orthanc's threads for as long as a search may.
        connection.timeout = min(timeout, _CONNECT_SECONDS)
        connection.connect()
        connection.sock.settimeout(timeout)
        return connection

    failure = f"The engine at {url} cannot be reached, or its certificate is not trusted."
    return EngineClient(connect, lambda: failure, secret)
