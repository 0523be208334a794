"""Reads the graphics of a presentation state, and the texts beside them (PS3.3 C.10.5)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset

from cbir_core.pixels import Unreadable, tags

from .drawing import regions_drawn
from .elements import Reference, items, noting_problem, points_of, references, shape_of
from .limits import MAX_MARKS, check_count
from .marks import Annotation, LeftOut, Mark, Points, Shape
from .vocabulary import Meaning, meaning_of

_MOST_PICTURES = 3
"""A graphic that is shown on more does not tell which of them holds a lesion."""
_NEAR_PIXELS = 40
_COMPOUND_LINES = ("RULER", "MULTILINE")
_COMPOUND_AREAS = ("RECTANGLE", "ELLIPSE")
_COMPOUND_OTHERS = ("ARROW", "AXIS", "CROSSHAIR", "CUTLINE", "INFINITELINE", "RANGELINE")
_LINKS = ("TrackingUID", "CompoundGraphicInstanceID", "GraphicGroupID")


@dataclass(frozen=True)
class _Text:
    value: str
    corners: Points
    links: frozenset[object]
    item: int


@dataclass(frozen=True)
class _Graphic:
    mark: Mark
    links: frozenset[object]
    item: int
    layer: str


def read(header: Dataset, annotation: Annotation) -> None:
    for kind in "GraphicObjectSequence", "CompoundGraphicSequence", "TextObjectSequence":
        count = len(items(header, "GraphicAnnotationSequence", kind))
        check_count(count, MAX_MARKS, "graphics or texts")
    everywhere = references(header, "ReferencedSeriesSequence", "ReferencedImageSequence")
    layers = {
        tags.text(layer, "GraphicLayer"): tags.text(layer, "GraphicLayerDescription")
        for layer in items(header, "GraphicLayerSequence")
    }
    graphics: dict[Reference, list[_Graphic]] = defaultdict(list)
    texts: dict[Reference, list[_Text]] = defaultdict(list)
    for number, item in enumerate(items(header, "GraphicAnnotationSequence")):
        pictures = references(item, "ReferencedImageSequence") or everywhere
        if not pictures:
            annotation.problem = "A graphic does not say which image it is drawn on"
        if len(pictures) > _MOST_PICTURES:
            annotation.left_out.add(LeftOut.EVERYWHERE)
        if not 0 < len(pictures) <= _MOST_PICTURES:
            continue
        picture = pictures[len(pictures) // 2]
        name = tags.text(item, "GraphicLayer")
        layer = f"{name} {layers.get(name, '')}"
        for graphic in _graphics(item):
            annotation.left_out.add(LeftOut.NO_REGION)  # unless it turns out to be one
            with noting_problem(annotation):
                for mark in _marks(header, graphic, picture):
                    graphics[picture].append(_Graphic(mark, _links(graphic), number, layer))
        for text in items(item, "TextObjectSequence"):
            with noting_problem(annotation):
                value = tags.text(text, "UnformattedTextValue")
                corners = _text_corners(header, text, picture)
                texts[picture].append(_Text(value, corners, _links(text), number))
    check_count(sum(map(len, graphics.values())), MAX_MARKS, "graphics or texts")
    title = [tags.text(header, keyword) for keyword in ("ContentLabel", "ContentDescription")]
    for picture, drawn in graphics.items():
        if regions_drawn([each.mark for each in drawn]):
            annotation.left_out.discard(LeftOut.NO_REGION)
            if not (lesions := _lesions(drawn, texts[picture], title)):
                annotation.left_out.add(LeftOut.NO_LESION)
            annotation.marks += lesions


def _lesions(graphics: Sequence[_Graphic], texts: Sequence[_Text], title: list[str]) -> list[Mark]:
    graphics = [each for each in graphics if meaning_of(each.layer) is not Meaning.OTHER_PURPOSE]
    is_only_pair = len(graphics) == len(texts) == 1
    notes = defaultdict(list)
    for text in texts:
        notes[0 if is_only_pair else _owner(text, graphics)].append(text.value)
    marks = [replace(g.mark, notes=(*g.mark.notes, *notes[n])) for n, g in enumerate(graphics)]
    # The text of a Cobb angle or a ratio stands beside only one of its lines.
    has_other_purpose = meaning_of(*title, *(t.value for t in texts)) is Meaning.OTHER_PURPOSE
    lesions = []
    for mark in regions_drawn(marks):
        meaning = meaning_of(*mark.notes)
        is_other_ruler = has_other_purpose and mark.shape is Shape.LINE
        if meaning is Meaning.LESION or (meaning is Meaning.UNKNOWN and not is_other_ruler):
            lesions.append(replace(mark, is_named_lesion=meaning is Meaning.LESION))
    return lesions


def _owner(text: _Text, graphics: Sequence[_Graphic]) -> int | None:
    """The graphic that a text is linked to, or else the nearest in its item or beside it."""
    low, high = text.corners.min(0), text.corners.max(0)
    candidates = []
    for place, graphic in enumerate(graphics):
        mark = graphic.mark
        centre, size = mark.centre, mark.diameter
        gap = float(np.linalg.norm(centre - np.clip(centre, low, high))) - size / 2
        is_linked, is_in_item = bool(text.links & graphic.links), text.item == graphic.item
        if is_linked or is_in_item or gap <= _NEAR_PIXELS:
            candidates.append((not is_linked, not is_in_item, gap, place))
    return min(candidates)[-1] if candidates else None


def _links(item: Dataset) -> frozenset[object]:
    return frozenset(
        (key, str(value)) for key in _LINKS for value in tags.values(item, key) if value
    )


def _graphics(item: Dataset) -> list[Dataset]:
    """The compound graphics of known types, and the simple ones that do not stand in for them."""
    known = _COMPOUND_LINES + _COMPOUND_AREAS + _COMPOUND_OTHERS
    compounds = items(item, "CompoundGraphicSequence")
    compounds = [each for each in compounds if tags.code(each, "CompoundGraphicType") in known]
    drawn = {tags.number(each, "CompoundGraphicInstanceID") for each in compounds} - {None}
    simple = items(item, "GraphicObjectSequence")
    return compounds + [
        s for s in simple if tags.number(s, "CompoundGraphicInstanceID") not in drawn
    ]


def _marks(header: Dataset, graphic: Dataset, picture: Reference) -> Iterator[Mark]:
    for shape, points in _shapes(header, graphic, picture):
        yield Mark(
            shape=shape,
            points=points,
            image=picture[0],
            frame=picture[1],
            lesion=tags.text(graphic, "TrackingUID"),
            notes=(tags.text(graphic, "TrackingID"), *_group_label(header, graphic)),
        )


def _group_label(header: Dataset, graphic: Dataset) -> list[str]:
    group = tags.number(graphic, "GraphicGroupID")
    groups = items(header, "GraphicGroupSequence") if group is not None else []
    return [
        tags.text(g, "GraphicGroupLabel")
        for g in groups
        if tags.number(g, "GraphicGroupID") == group
    ]


def _shapes(header: Dataset, graphic: Dataset, picture: Reference) -> list[tuple[Shape, Points]]:
    compound = tags.code(graphic, "CompoundGraphicType")
    if compound in _COMPOUND_OTHERS:
        return []
    units = tags.code(graphic, "CompoundGraphicUnits" if compound else "GraphicAnnotationUnits")
    points = _in_pixels(header, picture, units, points_of(graphic, "GraphicData", 2))
    if not compound:
        shape = shape_of(tags.code(graphic, "GraphicType"), points)
        is_arrow_head = shape is Shape.OUTLINE and len(np.unique(points, axis=0)) == 3
        return [(Shape.PATH if is_arrow_head else shape, points)] if shape else []
    if compound in _COMPOUND_AREAS:
        (left, top), (right, bottom) = points
        x, y = points.mean(0)
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        axes = [(left, y), (right, y), (x, top), (x, bottom)]
        points = np.array(axes if compound == "ELLIPSE" else corners)
    if degrees := tags.number(graphic, "RotationAngle"):  # anticlockwise, as displayed
        pivot = _in_pixels(header, picture, units, points_of(graphic, "RotationPoint", 2))
        turn = np.radians(-degrees if units == "DISPLAY" and _is_flipped(header) else degrees)
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        points = pivot + (points - pivot) @ rotation
    if compound in _COMPOUND_LINES:
        return [(Shape.LINE, ends) for ends in points.reshape(-1, 2, 2) if np.ptp(ends, 0).any()]
    return [(Shape.AXES if compound == "ELLIPSE" else Shape.OUTLINE, points)]


def _text_corners(header: Dataset, text: Dataset, picture: Reference) -> Points:
    if tags.values(text, "AnchorPoint"):
        units, keywords = "AnchorPointAnnotationUnits", ["AnchorPoint"]
    else:
        units = "BoundingBoxAnnotationUnits"
        keywords = ["BoundingBoxTopLeftHandCorner", "BoundingBoxBottomRightHandCorner"]
    points = np.concatenate([points_of(text, keyword, 2) for keyword in keywords])
    return _in_pixels(header, picture, tags.code(text, units), points)


def _is_flipped(header: Dataset) -> bool:
    return tags.code(header, "ImageHorizontalFlip") == "Y"


def _in_pixels(header: Dataset, picture: Reference, units: str, points: Points) -> Points:
    """DISPLAY units are fractions of the displayed area, once turned and flipped (C.10.6)."""
    if units == "PIXEL":
        return points
    if units != "DISPLAY":
        raise Unreadable("The units of a graphic are neither PIXEL nor DISPLAY")
    x, y = points.T
    if _is_flipped(header):
        x = 1 - x
    for _ in range(tags.integer(header, "ImageRotation") // 90 % 4):
        x, y = y, 1 - x
    low, high = _displayed_area(header, picture)
    return np.asarray(low + np.stack([x, y], 1) * (high - low))


def _displayed_area(header: Dataset, picture: Reference) -> tuple[Points, Points]:
    """Its corners name pixels of the stored picture, counted from 1 (C.10.4)."""
    for area in items(header, "DisplayedAreaSelectionSequence"):
        shown = references(area, "ReferencedImageSequence")
        if not shown or any(
            uid == picture[0] and (frame == picture[1] or None in (frame, picture[1]))
            for uid, frame in shown
        ):
            keywords = "DisplayedAreaTopLeftHandCorner", "DisplayedAreaBottomRightHandCorner"
            corners = np.concatenate([points_of(area, keyword, 2) for keyword in keywords])
            return corners.min(0) - 1, corners.max(0)
    raise Unreadable("A graphic is in DISPLAY units, but its image has no displayed area")
