"""The text of diagnostic structured reports."""

from collections.abc import Iterator, Mapping
from typing import Any

MOST_CHARACTERS = 100_000
MOST_BYTES = 16 << 20

# Basic Text, Enhanced, Comprehensive and Comprehensive 3D (PS3.4 B.5). The other classes of
# structured report hold doses, key objects, CAD marks and logs.
_DIAGNOSTIC = {f"1.2.840.10008.5.1.4.1.1.88.{number}" for number in (11, 22, 33, 34)}
# Older scanners write their dose reports as Enhanced SR, under these titles (PS3.16).
_DOSE_TITLES = {"113701", "113500", "128401"}


def report_text(tags: Mapping[str, Any]) -> str:
    """From Orthanc's `simplified-tags`. Empty for all that is no diagnostic report."""
    title = _first(tags, "ConceptNameCodeSequence")
    if tags.get("SOPClassUID") not in _DIAGNOSTIC or title.get("CodeValue") in _DOSE_TITLES:
        return ""
    return "\n".join(_findings(tags))[:MOST_CHARACTERS]


def _findings(root: Mapping[str, Any]) -> Iterator[str]:
    """Texts and coded values in reading order. Context, such as who observed, is left out."""
    waiting = [root]
    while waiting:
        item = waiting.pop()
        value = item.get("TextValue") or _first(item, "ConceptCodeSequence").get("CodeMeaning")
        if isinstance(value, str) and value.strip():
            yield value.strip()
        children = item.get("ContentSequence")
        for child in reversed(children if isinstance(children, list) else []):
            relation = str(child.get("RelationshipType"))
            # At the root, a modifier gives the language or the procedure, not a finding.
            if "CONTEXT" not in relation and not (item is root and "CONCEPT MOD" in relation):
                waiting.append(child)


def _first(item: Mapping[str, Any], sequence: str) -> Mapping[str, Any]:
    items = item.get(sequence)
    return items[0] if isinstance(items, list) and items else {}
