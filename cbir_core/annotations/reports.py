"""Reads the measurements of a structured report: those of TID 1500, and any other with coordinates.

It walks the content tree itself, since OHIF writes items that highdicom refuses, such as a CIRCLE
in three dimensions.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydicom import Dataset

from cbir_core.pixels import Unreadable, tags

from .drawing import regions_drawn
from .elements import (
    Reference,
    code_meaning,
    code_value,
    items,
    noting_problem,
    points_of,
    references,
    series_uids,
    shape_of,
)
from .limits import MAX_CONTENT_ITEMS, MAX_CROSS_SECTIONS, MAX_MARKS, check_count
from .marks import Annotation, LeftOut, Mark, SegmentNote, Shape
from .vocabulary import Meaning, is_label, meaning_of

_NAME, _VALUE = "ConceptNameCodeSequence", "ConceptCodeSequence"
# Code values of PS3.16, with their retired SNOMED forms.
_MEASUREMENT_GROUP, _TRACKING_IDENTIFIER, _FINDING = "125007", "112039", "121071"
_FINDING_CATEGORY, _IMAGE_REGION = "276214006", "111030"
_AREAS = ("42798000", "G-A166")
_NO_LESIONS = ("91723000", "123037004", "T-D000A", "260787004", "A-00004")
"""The categories of anatomical structures and physical objects."""
_ANGLE_UNITS = ("deg", "rad")
# OHIF tracks a measurement as "Cornerstone3DTools@^0.1.0:Length". It writes what the user typed
# as a comment or, in earlier versions, as a finding or a finding site under a code of its own.
_TOOL_PREFIX, _FREE_TEXT_SCHEMES = "cornerstone", ("CORNERSTONEJS", "CST4", "99CS")
_TOOLS_WITHOUT_LESIONS = ("ArrowAnnotate", "Probe", "KeyImage", "UltrasoundDirectional")
# The templates and titles of PS3.16 for the heart, the vessels and pregnancy.
_ORGAN_TEMPLATE = re.compile(r"[35]\d{3}")
_ORGAN_TITLE = re.compile(r"ob.?gyn|obstetri|fo?etal|cardi[oa]|vascular|ventricul", re.IGNORECASE)


@dataclass
class _Group:
    """What a measurement group says, or one measurement outside any group."""

    coordinates: list[tuple[Dataset, Dataset]] = field(default_factory=list)
    """Each with the item that holds it."""
    segments: list[tuple[str, int]] = field(default_factory=list)
    """Each as its segmentation's UID and its number."""
    labels: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """What it is called. A finding site only tells where it is, and is among the details."""
    details: list[str] = field(default_factory=list)
    tool: str = ""
    has_area: bool = False
    is_no_lesion: bool = False


def read(header: Dataset, annotation: Annotation) -> None:
    for evidence in "CurrentRequestedProcedureEvidenceSequence", "PertinentOtherEvidenceSequence":
        annotation.series += series_uids(header, evidence, "ReferencedSeriesSequence")
    earlier = "PredecessorDocumentsSequence", "ReferencedSeriesSequence", "ReferencedSOPSequence"
    annotation.replaces += (uid for uid, _ in references(header, *earlier))
    check_count(len(annotation.replaces), MAX_MARKS, "earlier versions")
    groups = [group for group in _groups(header) if group.coordinates or group.segments]
    measures_organs = _measures_organs(header)
    check_count(len(groups), MAX_MARKS, "measurements")
    marks: list[Mark] = []
    for number, group in enumerate(groups):
        check_count(len(group.coordinates), MAX_CROSS_SECTIONS, "cross-sections of one lesion")
        meaning = meaning_of(*group.labels, *group.names, group.tool)
        is_pointer = group.tool.startswith(_TOOLS_WITHOUT_LESIONS)
        is_other = group.is_no_lesion or meaning in (Meaning.ANATOMY, Meaning.OTHER_PURPOSE)
        if is_pointer or is_other or (measures_organs and meaning is not Meaning.LESION):
            annotation.left_out.add(LeftOut.NO_REGION if is_pointer else LeftOut.NO_LESION)
            continue
        words = tuple(group.labels), (*group.names, *group.details)
        annotation.segment_notes += (SegmentNote(*each, *words) for each in group.segments)
        own: list[Mark] = []
        for item, holder in group.coordinates:
            with noting_problem(annotation):
                own += _marks(header, group, item, holder, annotation.left_out)
        outlines = [mark for mark in own if mark.shape not in (Shape.LINE, Shape.PATH)]
        if outlines:
            own = [max(outlines, key=lambda mark: mark.area)]
        is_named = meaning is Meaning.LESION
        marks += (
            replace(mark, lesion=str(number), is_named_lesion=mark.is_named_lesion or is_named)
            for mark in own
        )
    check_count(len(marks) + len(annotation.segment_notes), MAX_MARKS, "measurements")
    annotation.marks += regions_drawn(marks)
    if marks and not annotation.marks:
        annotation.left_out.add(LeftOut.NO_REGION)


def _measures_organs(header: Dataset) -> bool:
    templates = items(header, "ContentTemplateSequence")
    return bool(_ORGAN_TITLE.search(code_meaning(header, _NAME))) or any(
        _ORGAN_TEMPLATE.fullmatch(tags.text(each, "TemplateIdentifier")) for each in templates
    )


def _groups(header: Dataset) -> list[_Group]:
    groups: list[_Group] = []
    waiting: list[tuple[Dataset, Dataset, _Group | None]] = [(header, header, None)]
    count = 0
    while waiting:
        item, holder, group = waiting.pop()
        kind = tags.code(item, "ValueType")
        is_group = kind == "CONTAINER" and code_value(item, _NAME) == _MEASUREMENT_GROUP
        if is_group or (group is None and kind in ("NUM", "CODE", "TEXT", "SCOORD", "SCOORD3D")):
            groups.append(group := _Group())
        if group:
            _take_in(group, item, holder)
        children = items(item, "ContentSequence")
        check_count(count := count + len(children), MAX_CONTENT_ITEMS, "content items")
        waiting += ((child, item, group) for child in reversed(children))
    return groups


def _take_in(group: _Group, item: Dataset, holder: Dataset) -> None:
    kind, name = tags.code(item, "ValueType"), code_value(item, _NAME)
    is_context = "CONTEXT" in tags.code(item, "RelationshipType")  # such as who measured
    text, coded = tags.text(item, "TextValue"), code_meaning(item, _VALUE)
    if kind in ("SCOORD", "SCOORD3D"):
        group.coordinates.append((item, holder))
    elif kind == "NUM":
        values = items(item, "MeasuredValueSequence")
        group.has_area |= name in _AREAS and all(tags.number(v, "NumericValue") for v in values)
    elif kind == "IMAGE":
        group.segments += (
            (tags.text(each, "ReferencedSOPInstanceUID"), number)
            for each in items(item, "ReferencedSOPSequence")
            if (number := tags.integer(each, "ReferencedSegmentNumber"))
        )
    elif name == _TRACKING_IDENTIFIER and text.lower().startswith(_TOOL_PREFIX):
        group.tool = text.partition(":")[2]
    elif kind == "TEXT" and (name == _TRACKING_IDENTIFIER or not is_context):
        group.names.append(text)
    elif kind == "CODE" and not is_context:
        schemes = (tags.code(code, "CodingSchemeDesignator") for code in items(item, _VALUE))
        if any(scheme.startswith(_FREE_TEXT_SCHEMES) for scheme in schemes):
            group.names.append(coded)
        elif name == _FINDING:
            (group.labels if is_label(coded) else group.names).append(coded)
        elif name == _FINDING_CATEGORY:
            group.is_no_lesion |= code_value(item, _VALUE) in _NO_LESIONS
        elif tags.code(holder, "ValueType") != "NUM":  # under which it tells the method
            group.details.append(f"{code_meaning(item, _NAME)}: {coded}")


def _marks(
    header: Dataset, group: _Group, item: Dataset, holder: Dataset, left_out: set[LeftOut]
) -> Iterator[Mark]:
    measured = code_meaning(holder, _NAME) if tags.code(holder, "ValueType") == "NUM" else ""
    units = code_value(holder, "MeasuredValueSequence", "MeasurementUnitsCodeSequence")
    meaning = meaning_of(measured, *group.labels, *group.names)
    is_other = Meaning.OTHER_PURPOSE in (meaning, meaning_of(measured)) or units in _ANGLE_UNITS
    if is_other or meaning is Meaning.ANATOMY:
        left_out.add(LeftOut.NO_LESION)
        return
    is_3d = tags.code(item, "ValueType") == "SCOORD3D"
    points = points_of(item, "GraphicData", 3 if is_3d else 2)
    # OHIF gives a rectangle's four corners, and an outline, without going back to the first point.
    is_closed = (
        group.has_area or "Rectangle" in group.tool or code_value(item, _NAME) == _IMAGE_REGION
    )
    if (shape := shape_of(tags.code(item, "GraphicType"), points, is_closed=is_closed)) is None:
        left_out.add(LeftOut.NO_REGION)
        return
    image, frame = _selected_from(header, item)
    space = tags.text(item, "ReferencedFrameOfReferenceUID") if is_3d else ""
    if not (image or space):
        raise Unreadable("A measurement names neither its image nor a frame of reference")
    yield Mark(
        shape=shape,
        points=points,
        image=image,
        frame=frame,
        frame_of_reference=space,
        is_named_lesion=meaning is Meaning.LESION,
        labels=tuple(group.labels),
        notes=(*group.names, *group.details),
    )


def _selected_from(header: Dataset, coordinates: Dataset) -> Reference:
    """The image below the coordinates, which may be given by its place in the tree (C.17.3.4)."""
    for child in items(coordinates, "ContentSequence"):
        if path := tags.values(child, "ReferencedContentItemIdentifier"):
            child = header
            for position in path[1:]:
                child = child.ContentSequence[position - 1]
        if found := references(child, "ReferencedSOPSequence"):
            return found[0]
    return "", None
