"""The Orthanc servers that hold the archive: one, or several that share a database."""

import threading

from orthanc_cbir.engine.orthanc.node import ArchiveDown, Node
from orthanc_cbir.engine.orthanc.uids import Uids
from orthanc_cbir.engine.settings import Settings, SettingsError, check_node


class Nodes:
    """The known nodes. The engine's own requests go to the first that answers."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.uids = Uids()
        self._lock = threading.Lock()
        self._nodes: list[Node] = []
        self._replaced: set[str] = set()
        self._refused: dict[str, str] = {}

    def register(self, url: str, token: str, section: object) -> bool:
        """Take a node's token and settings. True if the node is new or has restarted."""
        # A node has a new token each time it starts. A superseded token that is seen again means
        # that two nodes share a URL.
        if token in self._replaced or any((n.url, n.token) == (url, token) for n in self._nodes):
            return False
        try:
            check_node(section, self._settings)
        except SettingsError as error:
            with self._lock:
                self._nodes = [node for node in self._nodes if node.url != url]
                self._refused[url] = str(error)
            raise
        self.add(Node(url, token, self._settings))
        return True

    def add(self, new: Node) -> None:
        with self._lock:
            self._replaced |= {node.token for node in self._nodes if node.url == new.url}
            self._nodes = [*(node for node in self._nodes if node.url != new.url), new]

    def at(self, url: str, token: str) -> Node:
        for node in self._nodes:
            if (node.url, node.token) == (url, token):
                return node
        if token in self._replaced:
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
