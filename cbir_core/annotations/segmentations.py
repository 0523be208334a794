"""Reads the lesion segments of a binary, fractional or label map segmentation (PS3.3 C.8.20)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from cbir_core.pixels import NotSearchable, Unreadable, limits, tags
from cbir_core.pixels.decode import decode_frame
from cbir_core.pixels.header import DicomFile
from cbir_core.pixels.layout import check_layout, layout_of

from .cross_sections import CrossSection, largest_of_each_lesion
from .elements import Reference, code_meaning, code_value, items, references, series_uids
from .limits import MAX_CROSS_SECTIONS, check_count
from .marks import Annotation, LeftOut, Mark, Shape
from .planes import ImagePlane, image_plane
from .vocabulary import Meaning, is_label, is_uninformative, meaning_of

_ABNORMAL = ("49755003", "M-01000")
"""The category "Morphologically Abnormal Structure" (PS3.16 CID 7150)."""
_SPECK_PIXELS = 9
"""A piece with fewer, beside a larger lesion, is a slip of the brush or of a threshold."""


def read(file: DicomFile, annotation: Annotation) -> Iterator[None]:
    """Yields after each frame, since there may be thousands to decode."""
    header, layout = file.header, layout_of(file.header)
    segments = items(header, "SegmentSequence")
    if not segments:
        raise Unreadable("The Segment Sequence (0062,0002) is missing or damaged")
    described = {tags.integer(each, "SegmentNumber"): _described(each) for each in segments}
    lesions = {number: mark for number, mark in described.items() if mark}
    annotation.left_out.add(LeftOut.EMPTY if lesions else LeftOut.NO_LESION)
    if not lesions:
        return
    if "TotalPixelMatrixRows" in header:
        raise NotSearchable("Segmentations of whole slides are not read")
    if file.pixels is None:
        raise Unreadable("The segmentation's pixel data is missing")
    check_layout(layout)
    limits.check_frame_count(layout.number_of_frames)
    annotation.series += series_uids(header, "ReferencedSeriesSequence")
    annotation.images += (uid for uid, _ in _sources(header, 0))
    is_label_map = tags.code(header, "SegmentationType") == "LABELMAP"
    least = 1.0
    if tags.code(header, "SegmentationType") == "FRACTIONAL":
        # Some programs state a maximum of 255, and then write ones.
        for index in range(layout.number_of_frames):
            if decode_frame(file, file.pixels, layout, index)[0].max() > 1:
                least = (tags.integer(header, "MaximumFractionalValue") or 255) / 2
                break
            yield
    sections: dict[int, list[CrossSection]] = defaultdict(list)
    for index in range(layout.number_of_frames):
        number = None if is_label_map else _segment_number(header, index, list(described))
        if is_label_map or number in lesions:
            values, _ = decode_frame(file, file.pixels, layout, index)
            present = np.flatnonzero(np.bincount(values.ravel())) if is_label_map else [number]
            for each in sorted(lesions.keys() & set(present)):
                mask = values == each if is_label_map else values >= least
                sections[each] += _cross_sections(header, index, mask, lesions[each])
                check_count(len(sections[each]), MAX_CROSS_SECTIONS, "pieces in one segment")
            yield
    measures = tags.functional_groups(header, 0, "PixelMeasuresSequence")[0]
    step = abs(tags.number(measures, "SpacingBetweenSlices") or 0)
    for pieces in sections.values():
        largest = largest_of_each_lesion(pieces, step)
        annotation.marks += (
            each.mark for n, each in enumerate(largest) if n == 0 or each.area >= _SPECK_PIXELS
        )


def _described(segment: Dataset) -> Mark | None:
    """A mark that has the segment's words and no points yet, if the segment may be a lesion."""
    kind = code_meaning(segment, "SegmentedPropertyTypeCodeSequence")
    name, description = tags.text(segment, "SegmentLabel"), tags.text(segment, "SegmentDescription")
    meaning = meaning_of(kind, name)
    is_abnormal = code_value(segment, "SegmentedPropertyCategoryCodeSequence") in _ABNORMAL
    # Editors hand the category of one segment on to the next.
    is_organ = meaning_of(name if is_uninformative(kind) else kind) is Meaning.ANATOMY
    is_abnormal &= meaning is not Meaning.OTHER_PURPOSE and not is_organ
    is_named = is_abnormal or meaning is Meaning.LESION
    # Viewers call what is painted "Segment 1", of the type "Tissue", until it is named.
    if not (is_named or (is_uninformative(kind) and is_uninformative(name))):
        return None
    is_labelled = is_label(kind) and (is_abnormal or meaning_of(kind) is Meaning.LESION)
    site = code_meaning(segment, "AnatomicRegionSequence")
    return Mark(
        shape=Shape.OUTLINE,
        points=np.empty((0, 2)),
        segment=tags.integer(segment, "SegmentNumber"),
        is_named_lesion=is_named,
        labels=(kind,) if is_labelled else (),
        notes=(name, description, site),
    )


def _segment_number(header: Dataset, index: int, numbers: list[int]) -> int:
    place = tags.functional_groups(header, index, "SegmentIdentificationSequence")[0]
    number = tags.integer(place, "ReferencedSegmentNumber")
    if not number and len(numbers) > 1:
        raise Unreadable("A frame of the segmentation does not say which segment it shows")
    return number or numbers[0]


def _cross_sections(
    header: Dataset, index: int, mask: NDArray[Any], described: Mark
) -> Iterator[CrossSection]:
    if not mask.any():
        return
    count, _, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    check_count(count, MAX_CROSS_SECTIONS, "pieces in one segment")
    plane, sources = image_plane(header, index), _sources(header, index)
    if not plane and len(sources) == tags.integer(header, "NumberOfFrames"):
        sources = [sources[index]]
    image, frame = sources[0] if len(sources) == 1 else ("", None)
    space = tags.text(header, "FrameOfReferenceUID") if plane else ""
    if not (image or space):
        raise Unreadable("The segmentation names neither its images nor a frame of reference")
    mark = replace(
        described,
        image=image,
        frame=frame,
        frame_of_reference=space,
        grid=(mask.shape[1], mask.shape[0]),
    )
    for left, top, width, height, area in np.asarray(statistics[1:], float):
        low, high = np.array([left, top]), np.array([left + width, top + height])
        corners = np.array([low, (high[0], low[1]), high, (low[0], high[1])])
        placed = replace(
            mark, points=plane.to_patient(corners) if plane else corners, on_grid=corners
        )
        yield CrossSection(placed, area, _depth(plane, index, frame), low, high)


def _depth(plane: ImagePlane | None, index: int, frame: int | None) -> float:
    """Without a plane, the frames of a loop follow each other and single images stand apart."""
    if plane:
        return plane.depth
    return 1000.0 * (index + 1) if frame is None else -float(frame)


def _sources(header: Dataset, index: int) -> list[Reference]:
    """The images that a frame names or, failing that, the whole segmentation."""
    places = tags.functional_groups(header, index, "DerivationImageSequence")
    named = next(filter(None, (references(each, "SourceImageSequence") for each in places)), None)
    return named or references(header, "ReferencedSeriesSequence", "ReferencedInstanceSequence")
