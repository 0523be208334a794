"""The text of diagnostic structured reports."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from orthanc_cbir.engine.archive import Archive, FileUnreadable

MOST_CHARACTERS = 100_000
_MOST_BYTES = 16 << 20
_MOST_REPORTS = 500

# Basic Text, Enhanced, Comprehensive and Comprehensive 3D (PS3.4 B.5). The other classes of
# structured report hold doses, key objects, CAD marks and logs.
_DIAGNOSTIC = {f"1.2.840.10008.5.1.4.1.1.88.{number}" for number in (11, 22, 33, 34)}
# Older scanners write their dose reports as Enhanced SR, under these titles (PS3.16).
_DOSE_TITLES = {"113701", "113500", "128401"}


@dataclass(frozen=True)
class Reports:
    """A study's diagnostic reports."""

    text: str
    """Of those that no other replaces, unmasked."""
    instances: list[str]
    """Those that the text depends on."""
    complete: bool
    """False if Orthanc's storage failed to give one."""


def read_reports(archive: Archive, instances: Iterable[str]) -> Reports:
    """Read those of the instances that are diagnostic reports."""
    texts: dict[str, tuple[str, str]] = {}
    replaced: dict[str, set[str]] = {}
    complete = True
    for instance in sorted(instances)[:_MOST_REPORTS]:
        stored = archive.stored(instance)
        if stored and stored.size <= _MOST_BYTES:
            try:
                if is_diagnostic(tags := archive.tags(instance)):
                    texts[instance] = stored.uid, report_text(tags)
                    replaced[instance] = predecessors(tags)
            except (FileUnreadable, RecursionError, ValueError):
                complete = False
    outdated = set().union(*replaced.values())
    current = {i: text for i, (uid, text) in texts.items() if text and uid not in outdated}
    return Reports(
        "\n\n".join(dict.fromkeys(current.values()))[:MOST_CHARACTERS],
        [instance for instance in texts if instance in current or replaced[instance]],
        complete,
    )


def report_text(tags: Mapping[str, Any]) -> str:
    """From Orthanc's `simplified-tags`."""
    return "\n".join(_findings(tags))[:MOST_CHARACTERS]


def predecessors(tags: Mapping[str, Any]) -> set[str]:
    """The SOPInstanceUIDs of the reports that this one replaces (PS3.3 C.17.2)."""
    return {
        str(instance.get("ReferencedSOPInstanceUID"))
        for study in _items(tags, "PredecessorDocumentsSequence")
        for series in _items(study, "ReferencedSeriesSequence")
        for instance in _items(series, "ReferencedSOPSequence")
    } - {tags.get("SOPInstanceUID")}


def is_diagnostic(tags: Mapping[str, Any]) -> bool:
    title = _first(tags, "ConceptNameCodeSequence")
    return tags.get("SOPClassUID") in _DIAGNOSTIC and title.get("CodeValue") not in _DOSE_TITLES


def _findings(root: Mapping[str, Any]) -> Iterator[str]:
    """Texts and coded values in reading order. Context, such as who observed, is left out."""
    waiting = [root]
    while waiting:
        item = waiting.pop()
        value = item.get("TextValue") or _first(item, "ConceptCodeSequence").get("CodeMeaning")
        if isinstance(value, str) and value.strip():
            yield value.strip()
        for child in reversed(_items(item, "ContentSequence")):
            relation = str(child.get("RelationshipType"))
            # At the root, a modifier gives the language or the procedure, not a finding.
            if "CONTEXT" not in relation and not (item is root and "CONCEPT MOD" in relation):
                waiting.append(child)


def _first(item: Mapping[str, Any], sequence: str) -> Mapping[str, Any]:
    return next(iter(_items(item, sequence)), {})


def _items(item: Mapping[str, Any], sequence: str) -> list[Mapping[str, Any]]:
    items = item.get(sequence)
    return items if isinstance(items, list) else []
