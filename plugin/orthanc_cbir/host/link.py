"""Requests to the engine."""

from __future__ import annotations

import http.client
import socket
from collections.abc import Callable

from .answers import Answer, Refusal

_PASSED_BACK = ("Allow", "ETag", "Content-Disposition")


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("engine", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Link:
    def __init__(
        self, connect: Callable[[float], http.client.HTTPConnection], trouble: Callable[[], str]
    ) -> None:
        self._connect = connect
        self._trouble = trouble

    def request(
        self, method: str, target: str, body: bytes, headers: dict[str, str], timeout: float
    ) -> Answer:
        connection = self._connect(timeout)
        try:
            connection.request(
                method, target, body, {"Content-Type": "application/json", **headers}
            )
            response = connection.getresponse()
            return Answer(
                response.status,
                response.read(),
                response.headers.get("Content-Type", "application/json"),
                {name: response.headers[name] for name in _PASSED_BACK if name in response.headers},
            )
        except TimeoutError:
            raise Refusal(503, "Timeout", "The engine did not answer in time.") from None
        except (OSError, http.client.HTTPException):
            raise Refusal(503, "EngineUnavailable", self._trouble()) from None
        finally:
            connection.close()
