"""Orthanc's REST API, as the engine uses it."""

import datetime
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import IO, Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from urllib3 import BaseHTTPResponse

from orthanc_cbir.engine.orthanc.node import ArchiveDown, Node, json_of
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.orthanc.resources import ChangePage, Instance, Series, Study
from orthanc_cbir.engine.orthanc.structured_reports import KeyObjectNote, StructuredReport
from orthanc_cbir.engine.orthanc.uids import by_uids, in_bulk

_NOT_SERVING = (401, 403, 429, 502, 503, 504)
"""These are about the node or a proxy before it, whatever the token asked for."""
_LEVELS = {
    "StudyInstanceUID": "Study",
    "SeriesInstanceUID": "Series",
    "SOPInstanceUID": "Instance",
}
MOST_MATCHES = 200
_PAGE, _OVERLAP = 5000, 500
"""Pages overlap because Orthanc's offsets shift as studies come and go."""


class FileUnreadable(Exception):
    """Orthanc lists the instance, but its storage does not give the file."""


class StudyList:
    """The identifiers of all studies, in Orthanc's order, without a Python object for each."""

    def __init__(self, listed: NDArray[np.bytes_]) -> None:
        self._sorted, first_places = np.unique(listed, return_index=True)
        self._listed = listed[np.sort(first_places)]

    def __contains__(self, study: str) -> bool:
        place = np.searchsorted(self._sorted, study.encode())
        return bool(place < len(self._sorted) and self._sorted[place] == study.encode())

    def beginning_with(self, first: Iterable[str]) -> Iterator[str]:
        """Each study once: those of `first`, and then the others, from the end of the list."""
        given = np.zeros(len(self._sorted), np.bool_)
        for study in chain(first, map(bytes.decode, self._listed[::-1])):
            if study in self and not given[place := np.searchsorted(self._sorted, study.encode())]:
                given[place] = True
                yield study


class Archive:
    """Reads Orthanc with the administrator's token, which skips all filters.

    What is absent is returned as None.
    """

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self._plugins = functools.lru_cache(4)(self._ask_plugins)

    def study(self, identifier: str) -> Study | None:
        resource = self._get(f"/studies/{identifier}")
        return Study.of(resource) if resource else None

    def series(self, identifier: str) -> Series | None:
        resource = self._get(f"/series/{identifier}")
        return Series.of(resource) if resource else None

    def instance(self, identifier: str) -> Instance | None:
        resource = self._get(f"/instances/{identifier}")
        return Instance.of(resource) if resource else None

    def resources(self, identifiers: Sequence[str]) -> dict[str, Any]:
        """The JSON of many resources of any level, in few requests. The absent are left out."""
        found: dict[str, Any] = {}
        with suppress(ArchiveDown):  # another node may answer
            if self.nodes.in_order()[0].finds_by_uid:
                found = self.nodes.uids.find(identifiers, self._post)
        return found | in_bulk([each for each in identifiers if each not in found], self._post)

    def series_of_studies(self, studies: Iterable[Study]) -> dict[str, Series]:
        """Those that a few dozen studies list. They need never have been read before."""
        wanted = {series: study.uid for study in studies for series in study.series}
        found: dict[str, Any] = {}
        if self.nodes.in_order()[0].finds_by_uid:
            found = by_uids("Series", "StudyInstanceUID", wanted, self._post)
        found |= self.resources([each for each in wanted if each not in found])
        return {identifier: Series.of(each) for identifier, each in found.items()}

    def studies_of_patient(self, patient: str) -> list[str]:
        return list((self._get(f"/patients/{patient}") or {}).get("Studies", []))

    def series_of_study(self, study: str) -> list[Series]:
        return list(map(Series.of, self._get(f"/studies/{study}/series") or []))

    def instances_of_study(self, study: str) -> list[Instance]:
        return list(map(Instance.of, self._get(f"/studies/{study}/instances") or []))

    def instances_of_series(self, series: str) -> list[Instance]:
        return list(map(Instance.of, self._get(f"/series/{series}/instances") or []))

    def instance_count(self) -> int:
        return int(self._get("/statistics")["CountInstances"])

    def all_studies(self) -> StudyList:
        pages: list[NDArray[np.bytes_]] = []
        while not pages or len(pages[-1]) == _PAGE:
            since = len(pages) * (_PAGE - _OVERLAP)
            pages.append(np.array(self._get(f"/studies?since={since}&limit={_PAGE}"), "S44"))
        return StudyList(np.concatenate(pages))

    def study_page(self, since: int, limit: int) -> list[Study]:
        return list(map(Study.of, self._get(f"/studies?expand&since={since}&limit={limit}")))

    def labels(self) -> list[str]:
        return list(self._get("/tools/labels") or [])

    def studies_with_labels(self, labels: Sequence[str], since: int, limit: int) -> list[str]:
        query = {"Level": "Study", "Query": {}, "Labels": labels, "Since": since, "Limit": limit}
        return list(self._post("/tools/find", json.dumps(query)))

    def studies_between(self, first: datetime.date, last: datetime.date, limit: int) -> list[str]:
        query = {"Level": "Study", "Query": {"StudyDate": f"{first:%Y%m%d}-{last:%Y%m%d}"}}
        return list(self._post("/tools/find", json.dumps(query | {"Limit": limit})))

    def find(self, tag: str, value: str) -> list[str]:
        """The resources with this UID or accession number. It takes longer the more there are."""
        if tag != "AccessionNumber":
            # Orthanc refuses to look up a wild card.
            found = [] if {"*", "?"} & set(value) else self._post("/tools/lookup", value)
            return [match["ID"] for match in found if match["Type"] == _LEVELS[tag]][:MOST_MATCHES]
        # What Orthanc would read as a list or a wild card is made to match one character.
        pattern = value.replace("\\", "?").replace("*", "?")
        query = {"Level": "Study", "Query": {tag: pattern}, "Expand": True, "Limit": MOST_MATCHES}
        studies = map(Study.of, self._post("/tools/find", json.dumps(query)))
        return [study.id for study in studies if study.accession_number == value]

    def changes(self, since: int, limit: int) -> ChangePage:
        return ChangePage.of(self._get(f"/changes?since={since}&limit={limit}"))

    def last_change(self) -> ChangePage:
        return ChangePage.of(self._get("/changes?last"))

    def require_up(self) -> None:
        """Raise if Orthanc fails as a whole, and not just for one resource."""
        self.last_change()

    def job_targets(self) -> list[str]:
        """The studies that recent jobs of `/modify`, `/merge` and `/split` have written to."""
        contents = (job.get("Content") or {} for job in self._get("/jobs?expand") or [])
        found = (c.get("ID" if c.get("Type") == "Study" else "TargetStudy") for c in contents)
        return list(filter(None, found))

    def plugins(self) -> dict[str, str]:
        """The version of each plugin. Orthanc is asked once each time that it starts."""
        return self._plugins(self.nodes.in_order()[0])

    def sop_class(self, instance: str) -> str:
        metadata = self._get(f"/instances/{instance}/metadata?expand") or {}
        return str(metadata.get("SopClassUid", ""))

    def text_tags(self, instance: str) -> dict[str, str]:
        """The top-level tags that have a text as their value, by keyword."""
        return {name: v for name, v in self._tags(instance).items() if isinstance(v, str)}

    def stated_age(self, instance: str) -> str:
        """The instance's PatientAge. Empty if it has none, or its file cannot be read."""
        try:
            return self.text_tags(instance).get("PatientAge", "")
        except FileUnreadable:
            return ""

    def structured_report(self, instance: str) -> StructuredReport | None:
        """None unless the instance is a diagnostic report."""
        return StructuredReport.of(self._tags(instance))

    def key_object_note(self, instance: str) -> KeyObjectNote | None:
        return KeyObjectNote.of(self._tags(instance))

    def raw_frame(self, instance: str) -> bytes:
        """The first frame, as it is encoded in the file."""
        with self._from_storage(f"/instances/{instance}/frames/0/raw") as response:
            return response.read()

    def download(self, instance: str, file: IO[bytes]) -> None:
        with self._from_storage(f"/instances/{instance}/file") as response:
            file.writelines(response.stream(1 << 20))
            file.flush()

    def _ask_plugins(self, _: Node) -> dict[str, str]:
        names = set(self._get("/plugins") or []) - {"explorer.js"}  # which is a script
        described = {name: self._get(f"/plugins/{quote(name)}") for name in names}
        return {name: (plugin or {}).get("Version", "") for name, plugin in described.items()}

    def _tags(self, instance: str) -> Any:
        # Without being told, Orthanc gives null for a report's text of over 256 characters.
        path = f"/instances/{instance}/simplified-tags?ignore-length=0040-a160"
        with self._from_storage(path) as response:
            return json.loads(response.read())

    @contextmanager
    def _from_storage(self, path: str) -> Iterator[BaseHTTPResponse]:
        with self._request("GET", path, None) as response:
            if response.status != 200:
                raise FileUnreadable(f"Orthanc cannot read the file (status {response.status})")
            yield response

    def _post(self, path: str, body: str) -> Any:
        return self._get(path, "POST", body)

    def _get(self, path: str, method: str = "GET", body: str | None = None) -> Any:
        with self._request(method, path, body) as response:
            if response.status not in (200, 404):
                raise ArchiveDown(f"Orthanc answers with status {response.status}")
            answer = json_of(response) if response.status == 200 else None
        self.nodes.uids.note(answer)
        return answer

    @contextmanager
    def _request(self, method: str, path: str, body: str | None) -> Iterator[BaseHTTPResponse]:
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
