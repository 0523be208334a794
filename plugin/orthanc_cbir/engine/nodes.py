"""The Orthanc servers that hold the archive: one, or several that share a database."""

import threading

from orthanc_cbir.engine.node import ArchiveDown, Node
from orthanc_cbir.engine.settings import Settings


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
