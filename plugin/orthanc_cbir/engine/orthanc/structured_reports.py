"""Reads a diagnostic structured report from Orthanc's `simplified-tags`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

# Basic Text, Enhanced, Comprehensive and Comprehensive 3D (PS3.4 B.5). The other classes of
# structured report hold doses, key objects, CAD marks and logs.
_DIAGNOSTIC = {f"1.2.840.10008.5.1.4.1.1.88.{number}" for number in (11, 22, 33, 34)}
# Older scanners write their dose reports as Enhanced SR, under these titles (PS3.16).
_DOSE_TITLES = {"113701", "113500", "128401"}


@dataclass(frozen=True)
class StructuredReport:
    uid: str
    text: str
    predecessors: frozenset[str]
    """The SOPInstanceUIDs of the reports that this one replaces (PS3.3 C.17.2)."""

    @classmethod
    def of(cls, tags: Mapping[str, Any]) -> Self | None:
        """None for all that is no diagnostic report."""
        title = _first(tags, "ConceptNameCodeSequence")
        if tags.get("SOPClassUID") not in _DIAGNOSTIC or title.get("CodeValue") in _DOSE_TITLES:
            return None
        uid = str(tags.get("SOPInstanceUID"))
        replaced = frozenset(
            str(instance.get("ReferencedSOPInstanceUID"))
            for study in _items(tags, "PredecessorDocumentsSequence")
            for series in _items(study, "ReferencedSeriesSequence")
            for instance in _items(series, "ReferencedSOPSequence")
        )
        return cls(uid, "\n".join(_statements(tags)), replaced - {uid})


def _statements(root: Mapping[str, Any]) -> Iterator[str]:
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
