"""Reports in JSON and NDJSON files: ours, and FHIR R4 resources, which the engine reads."""

import contextlib
import functools
import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cbir_core.text.messages import fhir
from cbir_core.text.messages.entries import MOST_BYTES, BadEntry, Entry, Report

MOST_DOCUMENT_BYTES = 256 << 20
"""Of a file that is one JSON value, and so is read whole."""
_REFERRED = (
    *("Patient", "ServiceRequest", "ImagingStudy", "Practitioner", "Organization", "Binary"),
    "Observation",
)
_NAMES_REFERRED = re.compile(f'"resourceType"\\s*:\\s*"(?:{"|".join(_REFERRED)})"'.encode())
_ELEMENTS = (
    *("resourceType", "id", "identifier", "name", "basedOn", "contentType", "data", "status"),
    *("code", "valueString", "valueCodeableConcept", "note", "component", "hasMember"),
)
"""What the engine reads of a resource that a report refers to."""
_MOST_REFERENCES = 1000

Find = Callable[[str], Any]


class Pages:
    """Notes the pages of FHIR searches, so that an import can tell when one is missing."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._announced: dict[str, tuple[Path, object]] = {}
        self._found = 0

    def add(self, path: Path, bundle: Any) -> None:
        with contextlib.suppress(AttributeError, KeyError, TypeError):  # no page of a search
            links = {each["relation"]: unquote(each["url"]) for each in bundle.get("link", [])}
            self._given.add(links.get("self", ""))
            if "next" in links:
                self._announced[links["next"]] = path, bundle.get("total")
            kinds = [each["resource"]["resourceType"] for each in bundle["entry"]]
            self._found += kinds.count("DiagnosticReport")

    def missing(self) -> Iterator[Entry]:
        for address, (path, total) in self._announced.items():
            if address not in self._given and not (isinstance(total, int) and self._found >= total):
                cause = "Its reports are read, but the search has a next page that was not given"
                yield Entry.bad(str(path), f"{cause}. Save every page, and import them together")


class BulkExport:
    """The resources that reports refer to, which a bulk export puts in files of their own."""

    def __init__(self, issuer: str | None) -> None:
        self.issuer, self.pages = issuer, Pages()
        self._database = sqlite3.connect("")  # private, and gone when it is closed
        self._database.execute("CREATE TABLE resources (address, json, UNIQUE (address, json))")

    def add(self, path: Path) -> None:
        for _, line in _lines(path) if _is_ndjson(path) else ():
            try:
                resource = _parse(line) if _NAMES_REFERRED.search(line) else None
            except BadEntry:
                continue  # named when its turn comes
            if isinstance(resource, dict) and resource.get("resourceType") in _REFERRED:
                row = ascii(_address(resource)), json.dumps(_reduced(resource))
                self._database.execute("INSERT OR IGNORE INTO resources VALUES (?, ?)", row)

    def find(self, address: str) -> Any:
        query = "SELECT json FROM resources WHERE address = ? LIMIT 2"
        relative = "/".join(address.split("/")[-2:])
        found = self._database.execute(query, [ascii(relative)]).fetchall()
        if len(found) > 1:
            raise BadEntry(f"The files differ on {relative}. Import each export by itself")
        return json.loads(found[0][0]) if found else None

    def close(self) -> None:
        self._database.close()


def json_entries(path: Path, export: BulkExport) -> Iterator[Entry]:
    """Raises `BadEntry` if the file as a whole cannot be read."""
    if _is_ndjson(path):
        for number, line in _lines(path):
            yield Entry(f"line {number}", functools.partial(_reports_of_line, line, export))
        return
    if path.stat().st_size > MOST_DOCUMENT_BYTES:
        raise BadEntry(f"A JSON file may have {MOST_DOCUMENT_BYTES >> 20} MiB. Save it as NDJSON")
    content = _parse(path.read_bytes())
    for bundle in content if isinstance(content, list) else [content]:
        export.pages.add(path, bundle)
    for number, (item, find) in enumerate(_items(content, export.find), start=1):
        yield Entry(f"entry {number}", functools.partial(_reports, item, find, export.issuer))


def _is_ndjson(path: Path) -> bool:
    if path.suffix.lower() in (".ndjson", ".jsonl"):
        return True
    lines = (line.strip(b"\xef\xbb\xbf \t\r\n") for _, line in _lines(path))
    return next(lines, b"").endswith(b"}") and next(lines, b"").startswith(b"{")


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Those that are not empty, cut short just past `MOST_BYTES`."""
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MOST_BYTES + 1), b""), start=1):
            rest = line
            while len(rest) > MOST_BYTES and not rest.endswith(b"\n"):
                rest = file.readline(MOST_BYTES + 1)
            if line.strip():
                yield number, line


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, " * (b"\n" in content.strip()) + f"column {error.colno}"
        raise BadEntry(f"It is not JSON ({error.msg}: {where})") from None
    except (RecursionError, ValueError):
        raise BadEntry("It is not JSON in UTF-8, or is nested too deeply") from None


def _reports_of_line(line: bytes, export: BulkExport) -> list[Report]:
    if len(line) > MOST_BYTES:
        raise BadEntry(f"A line may have {MOST_BYTES >> 20} MiB")
    return [r for item in _items(_parse(line), export.find) for r in _reports(*item, export.issuer)]


def _items(value: Any, find: Find, depth: int = 1) -> Iterator[tuple[Any, Find]]:
    """Each item of a list or Bundle, and where its references lead. They never leave a Bundle."""
    for item in value if isinstance(value, list) else [value]:
        if not (isinstance(item, dict) and item.get("resourceType") == "Bundle"):
            yield item, find
            continue
        if depth > fhir.MOST_NESTING:
            raise BadEntry(f"Bundles may be nested {fhir.MOST_NESTING} deep")
        try:
            if item.get("type") == "document" and len(fhir.diagnostic_reports(item)) == 1:
                yield item, find
                continue
            entries = [entry for entry in item.get("entry", []) if "resource" in entry]
            held = {
                address: _reduced(entry["resource"])
                for entry in entries
                for address in (entry.get("fullUrl"), _address(entry["resource"]))
            }
            # A DocumentReference beside a DiagnosticReport is the same report once more.
            kinds = {entry["resource"].get("resourceType") for entry in entries}
            if "DiagnosticReport" in kinds:
                entries = [e for e in entries if not fhir.is_report_reference(e["resource"])]
        except (AttributeError, LookupError, TypeError, fhir.BadResource):
            raise BadEntry("The Bundle does not have the form that FHIR R4 gives it") from None
        for entry in entries:
            yield from _items([entry["resource"]], functools.partial(_held, held), depth + 1)


def _held(held: dict[Any, Any], address: str) -> Any:
    return held.get(address) or held.get("".join(re.findall(r"Binary/[^/]+$", address)))


def _reports(item: Any, find: Find, issuer: str | None) -> list[Report]:
    if not isinstance(item, dict):
        raise BadEntry("A report must be a JSON object")
    if "resourceType" not in item:
        return [item]
    try:
        if item["resourceType"] == "DiagnosticReport" or fhir.is_report_reference(item):
            item = _with_references(item, find)
        elif item["resourceType"] != "Bundle":
            return []
        if issuer:
            _keep_issuers_ids(fhir.diagnostic_reports(item)[0], issuer)
    except (AttributeError, LookupError, TypeError, fhir.BadResource):
        raise BadEntry("It does not have the form that FHIR R4 gives it") from None
    return [item]


def _keep_issuers_ids(report: fhir.DiagnosticReport, issuer: str) -> None:
    """Leave the patient one identifier: that whose system or assigner is the issuer."""
    subject = report.resource.get("subject", {})
    if len(found := report.resolve(subject)["identifier"]) > 1:
        own = [
            i for i in found if issuer in (i.get("system"), i.get("assigner", {}).get("display"))
        ]
        if not own:
            raise BadEntry("Its patient has no identifier of that --issuer")
        subject.clear()
        subject["identifier"] = {"value": own[0]["value"]}


def _with_references(item: dict[str, Any], find: Find) -> Report:
    """Put a report in a Bundle with what it refers to, so that each can be sent alone."""
    entries: dict[str, Any] = {}
    waiting = list(item.values())
    while waiting and len(entries) < _MOST_REFERENCES:
        if isinstance(value := waiting.pop(), list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            address = str(value.get("reference") or value.get("url") or "").split("/_history/")[0]
            found = address and address not in entries and find(address)
            if found and found.get("resourceType") in _REFERRED:
                entries[address] = {"fullUrl": address, "resource": found}
                waiting.append(found)
    return {"resourceType": "Bundle", "entry": [{"resource": item}, *entries.values()]}


def _address(resource: dict[str, Any]) -> str:
    return f"{resource.get('resourceType')}/{resource.get('id')}"


def _reduced(resource: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in resource.items() if name in _ELEMENTS}
