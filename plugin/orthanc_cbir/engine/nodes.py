"""The Orthanc servers that hold the archive: one, or several that share a database."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import urllib3

from orthanc_cbir.engine.background import Trouble
from orthanc_cbir.engine.settings import Settings

_CONNECTIONS = 16


class ArchiveDown(Trouble):
    """Orthanc does not answer. No instance is at fault."""


class Node:
    def __init__(self, url: str, token: str, settings: Settings) -> None:
        self.url, self.token = url, token
        tls = {"ca_certs": settings.OrthancCaFile, "cert_file": settings.OrthancClientCertificate}
        self._pool = urllib3.connection_from_url(
            url,
            maxsize=_CONNECTIONS,
            timeout=urllib3.Timeout(connect=5, read=120),
            # Orthanc closes an idle connection after a second, sometimes as it is being reused.
            retries=urllib3.Retry(2, redirect=False, allowed_methods=None, status=0),
            **{name: str(path) for name, path in tls.items() if path and url.startswith("https")},
        )
        self._root = (urllib3.util.parse_url(url).path or "").rstrip("/")

    @contextmanager
    def request(
        self, method: str, path: str, body: str | None, headers: Mapping[str, str]
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        try:
            response = self._pool.urlopen(
                method,
                self._root + path,
                None if body is None else body.encode(),
                headers,
                redirect=False,
                preload_content=False,
            )
            try:
                yield response
            finally:
                response.drain_conn()
                response.release_conn()
        except urllib3.exceptions.HTTPError as error:
            # Its text would quote the path, which can hold a caller's token.
            cause = type(getattr(error, "reason", None) or error).__name__
            raise ArchiveDown(f"Orthanc cannot be reached at {self.url} ({cause})") from None


class Nodes:
    """The engine's own work goes to the first that answers."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._nodes: list[Node] = []
        self._replaced: set[str] = set()
        self._refused: dict[str, str] = {}

    def knows(self, url: str, token: str) -> bool:
        """A node has a new token each time it starts."""
        return any((node.url, node.token) == (url, token) for node in self._nodes)

    def was_replaced(self, token: str) -> bool:
        """If it is heard again, it was no restart: two nodes give the same address."""
        return token in self._replaced

    def add(self, url: str, token: str) -> None:
        with self._lock:
            self._replaced |= {node.token for node in self._nodes if node.url == url}
            others = [node for node in self._nodes if node.url != url]
            self._nodes = [*others, Node(url, token, self._settings)]

    def refuse(self, url: str, cause: str) -> None:
        with self._lock:
            self._nodes = [node for node in self._nodes if node.url != url]
            self._refused[url] = cause

    def at(self, url: str, token: str) -> Node:
        for node in self._nodes:
            if (node.url, node.token) == (url, token):
                return node
        if self.was_replaced(token):
            raise ArchiveDown(
                "Cbir.OrthancUrl must name this node alone, and another node gives it too"
            )
        raise ArchiveDown(self._refused.get(url, "The engine has yet to hear from this Orthanc"))

    def in_order(self) -> list[Node]:
        if nodes := self._nodes:
            return nodes
        raise ArchiveDown("No Orthanc has connected yet")

    def put_last(self, failing: Node) -> None:
        with self._lock:
            self._nodes = sorted(self._nodes, key=lambda node: node is failing)
