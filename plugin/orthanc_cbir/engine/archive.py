"""Orthanc's REST API, as the engine uses it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from orthanc_cbir.engine.node import ArchiveDown, Node, Reply
from orthanc_cbir.engine.nodes import Nodes
from orthanc_cbir.engine.settings import Settings

_REFUSED = (401, 403, 404)
"""The only statuses that answer a permission check with a no."""
_NOT_SERVING = (401, 403, 429, 502, 503, 504)
"""These are about the node or a proxy before it, whatever the token asked for."""
_LEVELS = {"StudyInstanceUID": "Study", "SeriesInstanceUID": "Series", "SOPInstanceUID": "Instance"}
_MOST_MATCHES = 200
_PAGE, _OVERLAP = 5000, 500
"""Pages overlap because Orthanc's offsets shift as studies come and go."""


class FileUnreadable(Exception):
    """Orthanc lists the instance, but its storage does not give the file."""


@dataclass(frozen=True)
class Stored:
    """An instance as Orthanc holds it now."""

    instance: str
    series: str
    version: str
    """The file's UUID, which changes when the instance is overwritten."""
    size: int
    number: int
    uid: str

    @classmethod
    def of(cls, resource: Mapping[str, Any]) -> "Stored":
        return cls(
            resource["ID"],
            resource["ParentSeries"],
            resource["FileUuid"],
            resource["FileSize"],
            resource.get("IndexInSeries") or 0,
            resource["MainDicomTags"].get("SOPInstanceUID", ""),
        )


class Archive:
    """Calls carry the administrator's token, which skips all filters."""

    def __init__(self, settings: Settings) -> None:
        self.nodes = Nodes(settings)

    def get(self, path: str) -> Any:
        """The JSON at `path`, or None if there is no such resource."""
        return self._json("GET", path, None)

    def post(self, path: str, body: object) -> Any:
        return self._json("POST", path, (body if isinstance(body, str) else json.dumps(body)))

    def stored(self, instance: str) -> Stored | None:
        resource = self.get(f"/instances/{instance}")
        return None if resource is None else Stored.of(resource)

    def find(self, tag: str, value: str) -> list[str]:
        """The resources whose UID or accession number is exactly `value`."""
        value = value.strip()
        if not value or not value.isprintable():
            return []
        if tag != "AccessionNumber":
            if {"*", "?"} & set(value):  # Orthanc refuses to look these up
                return []
            found = self.post("/tools/lookup", value)
            return [match["ID"] for match in found if match["Type"] == _LEVELS[tag]][:_MOST_MATCHES]
        # What Orthanc would read as a list or a wild card is made to match one character.
        pattern = value.replace("\\", "?").replace("*", "?")
        query = {"Level": "Study", "Query": {tag: pattern}, "Expand": True, "Limit": _MOST_MATCHES}
        found = self.post("/tools/find", query)
        return [s["ID"] for s in found if (s["MainDicomTags"].get(tag) or "").strip() == value]

    def studies(self) -> NDArray[np.bytes_]:
        """The identifiers of all studies, in Orthanc's order."""
        pages: list[NDArray[np.bytes_]] = []
        while not pages or len(pages[-1]) == _PAGE:
            since = len(pages) * (_PAGE - _OVERLAP)
            pages.append(np.array(self.get(f"/studies?since={since}&limit={_PAGE}"), "S44"))
        listed = np.concatenate(pages)
        return listed[np.sort(np.unique(listed, return_index=True)[1])]

    def tags(self, instance: str) -> Any:
        # Without being told, Orthanc gives null for a report's text of over 256 characters.
        path = f"/instances/{instance}/simplified-tags?ignore-length=0040-a160"
        with self._from_storage(path) as response:
            return json.loads(response.read())

    def raw_frame(self, instance: str) -> bytes:
        """The first frame, as it is encoded in the file."""
        with self._from_storage(f"/instances/{instance}/frames/0/raw") as response:
            return response.read()

    def download(self, instance: str, file: IO[bytes]) -> None:
        with self._from_storage(f"/instances/{instance}/file") as response:
            file.writelines(response.chunks)
            file.flush()

    @contextmanager
    def _from_storage(self, path: str) -> Iterator[Reply]:
        with self._request("GET", path, None) as response:
            if response.status != 200:
                raise FileUnreadable(f"Orthanc cannot read the file (status {response.status})")
            yield response

    def _json(self, method: str, path: str, body: str | None) -> Any:
        with self._request(method, path, body) as response:
            if response.status == 404:
                return None
            if response.status != 200:
                raise ArchiveDown(f"Orthanc answers with status {response.status}")
            return response.json()

    @contextmanager
    def _request(self, method: str, path: str, body: str | None) -> Iterator[Reply]:
        with ExitStack() as held:
            for node in (nodes := self.nodes.in_order()):
                try:
                    response = held.enter_context(node.request_with_token(method, path, body))
                    if response.status in _NOT_SERVING:
                        raise ArchiveDown(f"Orthanc answers with status {response.status}")
                    break
                except ArchiveDown:
                    self.nodes.put_last(node)
                    if node is nodes[-1]:
                        raise
            yield response


def is_listed(ordered: NDArray[np.bytes_], study: str) -> bool:
    """Whether the study is in `ordered`, which is `Archive.studies()` sorted."""
    place = np.searchsorted(ordered, study.encode())
    return bool(place < len(ordered) and ordered[place] == study.encode())


def ask_as(node: Node, headers: Mapping[str, str], path: str) -> Any:
    """The JSON at `path` for whoever sends `headers`, or None if it is unknown or forbidden."""
    with node.request("GET", path, None, headers) as response:
        if response.status in _REFUSED:
            return None
        if response.status != 200:
            raise ArchiveDown(
                f"A permission check failed: Orthanc answers with status {response.status}. "
                "Try again in a moment"
            )
        return response.json()
