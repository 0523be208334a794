"""Reads a structured report, a key-object note, or what is said of a PDF, from Orthanc's tags."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pydicom.valuerep import DT

from cbir_core.text.reading.lexicon_file import Section
from cbir_core.text.reports import Code, Report, Source, Status

ENCAPSULATED_PDF = "1.2.840.10008.5.1.4.1.1.104.1"

# Basic Text, Enhanced, Comprehensive and Comprehensive 3D (PS3.4 B.5). The other classes of
# structured report hold doses, key objects, CAD marks and logs.
_DIAGNOSTIC = {f"1.2.840.10008.5.1.4.1.1.88.{number}" for number in (11, 22, 33, 34)}
# Older scanners write their dose reports as Enhanced SR, under these titles (PS3.16).
_DOSE_TITLES = {"113701", "113500", "128401"}
_KEY_OBJECT_SELECTION = "1.2.840.10008.5.1.4.1.1.88.59"
# Titles from PS3.16 CID 7010. The others are manifests and orders for a workflow.
_FLAGGING = {*map(str, range(113002, 113010)), "113000", "113013", "113020", "128203", "128714"}
_REJECTING = {"113001", "113010", "113037", "113038", "113039"}
_MOST_FLAGGED = 30
"""A note that lists more images hands them over, and points at none."""
_CODE_VALUES = "CodeValue", "LongCodeValue", "URNCodeValue"
# SNOMED CT's "Absent", "Absent finding", "Known absent" and "Negative".
_ABSENT = {"2667000", "272519000", "410516002", "260385009"}
# The names of items and sections that say why or how the study was made, or what should follow.
_BACKGROUND = re.compile(
    r"histor|indica[tc]i|reason|request|complaint|allerg|medication|pregnancy status|risk factor"
    r"|previous|prior\b|admitting|referr|clinical|procedure (?:desc|rep)|protocol|technique"
    r"|recommend|follow.?up|anamnes|fragestellung|empfehlung|ant[eé]c[eé]dent|motif|motivo",
    re.IGNORECASE,
)
_IMPRESSION = re.compile(r"impression|conclusi|summary|beurteilung", re.IGNORECASE)
# The names of coded items that hold something other than a finding.
_NO_FINDING = re.compile(
    r"site|region|laterality|location|modality|language|method|quality|status|composition|position"
    r"|view|contrast|agent|sex|device|procedure",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class StructuredReport:
    uid: str
    report: Report
    """That of a PDF has no text yet."""
    predecessors: frozenset[str]
    """The SOPInstanceUIDs of the reports that this one replaces (PS3.3 C.17.2)."""

    @classmethod
    def of(cls, tags: Mapping[str, Any]) -> Self | None:
        """None for all that is no diagnostic report."""
        title = _first(tags, "ConceptNameCodeSequence")
        is_pdf = tags.get("SOPClassUID") == ENCAPSULATED_PDF
        is_report = is_pdf or tags.get("SOPClassUID") in _DIAGNOSTIC
        if not is_report or title.get("CodeValue") in _DOSE_TITLES:
            return None
        uid = str(tags.get("SOPInstanceUID"))
        earlier = frozenset(
            str(instance.get("ReferencedSOPInstanceUID"))
            for study in _items(tags, "PredecessorDocumentsSequence")
            for series in _items(study, "ReferencedSeriesSequence")
            for instance in _items(series, "ReferencedSOPSequence")
        )
        verifier = _first(tags, "VerifyingObserverSequence")
        author = verifier.get("VerifyingObserverName")
        author = author or _first(tags, "AuthorObserverSequence").get("PersonName")
        report = Report(
            "\n".join(_lines(tags)),
            list(dict.fromkeys(_codes(tags))),
            _status(tags, amends=bool(earlier - {uid})),
            _time(verifier.get("VerificationDateTime")) or _content_time(tags),
            " ".join(str(author or "").split("=")[0].replace("^", " ").split()) or None,
            source=Source.PDF if is_pdf else Source.STRUCTURED_REPORT,
        )
        return cls(uid, report, earlier - {uid})

    def saying(self, text: str) -> Self:
        return replace(self, report=replace(self.report, text=text))


@dataclass(frozen=True)
class KeyObjectNote:
    """A Key Object Selection document (PS3.16 TID 2010)."""

    uid: str
    flags: bool
    rejects: bool
    description: str
    references: list[tuple[str, int]]
    """Each a SOPInstanceUID, and a frame counted from 0."""
    series: set[str]
    """The UIDs of the series that hold those."""

    @classmethod
    def of(cls, tags: Mapping[str, Any]) -> Self | None:
        if tags.get("SOPClassUID") != _KEY_OBJECT_SELECTION:
            return None
        references = [
            (_text(each, "ReferencedSOPInstanceUID"), max(int(frame) - 1, 0))
            for item in _items(tags, "ContentSequence")
            for each in _items(item, "ReferencedSOPSequence")
            for frame in re.findall("[0-9]{1,9}", _text(each, "ReferencedFrameNumber")) or ["1"]
        ]
        series = {
            _text(each, "SeriesInstanceUID")
            for study in _items(tags, "CurrentRequestedProcedureEvidenceSequence")
            for each in _items(study, "ReferencedSeriesSequence")
        }
        title = _text(_first(tags, "ConceptNameCodeSequence"), "CodeValue")
        flags = title in _FLAGGING or _name(tags).lower().startswith("key image")
        return cls(
            _text(tags, "SOPInstanceUID"),
            flags and title not in _REJECTING and len(references) <= _MOST_FLAGGED,
            title in _REJECTING,
            " ".join(_text(each, "TextValue") for each, _ in _content(tags)),
            references,
            series,
        )


def replaced(reports: Collection[StructuredReport]) -> set[str]:
    """The UIDs of those that another replaces. A preliminary one replaces no final one."""
    drafts = {each.uid: each for each in reports if each.report.status is Status.PRELIMINARY}
    signed = {each.uid for each in reports if each.report.status in (Status.FINAL, Status.AMENDED)}
    outdated = {uid for each in drafts.values() for uid in each.predecessors} - signed
    waiting = [uid for each in reports if each.uid not in drafts for uid in each.predecessors]
    while waiting:
        outdated.add(uid := waiting.pop())
        if draft := drafts.pop(uid, None):
            waiting += draft.predecessors
    return outdated


def _status(tags: Mapping[str, Any], *, amends: bool) -> Status | None:
    """By the flags of PS3.3 C.17.2. A PDF need have none."""
    said = {_text(tags, f"{flag}Flag") for flag in ("Completion", "Verification", "Preliminary")}
    if said & {"PARTIAL", "PRELIMINARY"} or ("UNVERIFIED" in said and "FINAL" not in said):
        return Status.PRELIMINARY
    if said & {"VERIFIED", "FINAL"}:
        return Status.AMENDED if amends else Status.FINAL
    return None


def _content_time(tags: Mapping[str, Any]) -> str | None:
    date, time = _text(tags, "ContentDate"), _text(tags, "ContentTime")
    return _time(date + time + _text(tags, "TimezoneOffsetFromUTC") if date else None)


def _time(value: object) -> str | None:
    try:
        return DT(value).isoformat(timespec="seconds") if value else None
    except (TypeError, ValueError):
        return None


def _content(root: Mapping[str, Any]) -> Iterator[tuple[Mapping[str, Any], Section]]:
    """The content items in reading order. Context, such as who observed, is left out."""
    waiting = [(root, Section.FINDINGS)]
    while waiting:
        item, section = waiting.pop()
        yield item, section
        for child in reversed(_items(item, "ContentSequence")):
            relation = str(child.get("RelationshipType"))
            # At the root, a modifier gives the language or the procedure, not a finding.
            if "CONTEXT" not in relation and not (item is root and "CONCEPT MOD" in relation):
                waiting.append((child, _section(child, section)))


def _section(item: Mapping[str, Any], around: Section) -> Section:
    if around == Section.BACKGROUND or _BACKGROUND.search(_name(item)):
        return Section.BACKGROUND
    return Section.IMPRESSION if _IMPRESSION.search(_name(item)) else around


def _name(item: Mapping[str, Any]) -> str:
    return _text(_first(item, "ConceptNameCodeSequence"), "CodeMeaning")


def _is_denied(item: Mapping[str, Any]) -> bool:
    modifiers = (_first(each, "ConceptCodeSequence") for each in _items(item, "ContentSequence"))
    return any(each.get("CodeValue") in _ABSENT for each in modifiers)


def _lines(root: Mapping[str, Any]) -> Iterator[str]:
    """What the items say, with the headings that tell background, findings and impression apart."""
    previous = None
    for item, section in _content(root):
        said = _text(item, "TextValue") or _text(_first(item, "ConceptCodeSequence"), "CodeMeaning")
        if not said:
            continue
        if _is_denied(item):
            said += ": absent"
        if section == Section.BACKGROUND:
            yield f"Background: {' '.join(said.split())}"
        else:
            yield said if previous in (None, section) else f"{section.title()}: {said}"
        previous = section


def _codes(root: Mapping[str, Any]) -> Iterator[Code]:
    """The coded findings: not their sites and other modifiers, nor those said to be absent."""
    for item, section in _content(root):
        concept = _first(item, "ConceptCodeSequence")
        value = next(filter(None, (_text(concept, name) for name in _CODE_VALUES)), "")
        is_other = section == Section.BACKGROUND or _NO_FINDING.search(_name(item))
        if (
            value
            and item.get("RelationshipType") == "CONTAINS"
            and not (is_other or _is_denied(item))
        ):
            yield Code(
                _text(concept, "CodingSchemeDesignator"), value, _text(concept, "CodeMeaning")
            )


def _text(item: Mapping[str, Any], name: str) -> str:
    value = item.get(name)
    return value.strip() if isinstance(value, str) else ""


def _first(item: Mapping[str, Any], sequence: str) -> Mapping[str, Any]:
    return next(iter(_items(item, sequence)), {})


def _items(item: Mapping[str, Any], sequence: str) -> list[Mapping[str, Any]]:
    items = item.get(sequence)
    return items if isinstance(items, list) else []
