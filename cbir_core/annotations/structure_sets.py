"""Reads the gross tumour volumes and lesions of an RT structure set (PS3.3 C.8.8.5 to C.8.8.8)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from cbir_core.pixels import Unreadable, tags

from .cross_sections import CrossSection, largest_of_each_lesion
from .elements import code_meaning, items, noting_problem, points_of, references, series_uids
from .limits import MAX_CROSS_SECTIONS, MAX_STRUCTURES, check_count
from .marks import Annotation, LeftOut, Mark, Shape
from .vocabulary import Meaning, is_label, meaning_of

_TYPES_TO_JUDGE_BY_NAME = ("", "NONE", "UNDEFINED", "ORGAN", "CONTROL")
"""Many programs give every structure one of these."""
_SPECK_MM2 = 4.0


def read(header: Dataset, annotation: Annotation) -> Iterator[None]:
    """Yields after each lesion's structure."""
    structures = items(header, "StructureSetROISequence")
    if "StructureSetROISequence" not in header:
        raise Unreadable("The Structure Set ROI Sequence (3006,0020) is missing")
    check_count(len(structures), MAX_STRUCTURES, "structures")
    spaces = "ReferencedFrameOfReferenceSequence"
    annotation.series += series_uids(
        header, spaces, "RTReferencedStudySequence", "RTReferencedSeriesSequence"
    )
    observations = _by_number(header, "RTROIObservationsSequence")
    outlines = _by_number(header, "ROIContourSequence")
    for structure in structures:
        number = tags.integer(structure, "ROINumber")
        if described := _described(structure, observations.get(number, Dataset())):
            contours = items(outlines.get(number, Dataset()), "ContourSequence")
            check_count(len(contours), MAX_CROSS_SECTIONS, "contours in one structure")
            with noting_problem(annotation):
                largest = largest_of_each_lesion(_cross_sections(contours, described))
                if not largest:
                    annotation.left_out.add(LeftOut.EMPTY)
                annotation.marks += (
                    each.mark for n, each in enumerate(largest) if n == 0 or each.area >= _SPECK_MM2
                )
            yield
        else:
            annotation.left_out.add(LeftOut.NO_LESION)


def _by_number(header: Dataset, keyword: str) -> dict[int, Dataset]:
    return {tags.integer(item, "ReferencedROINumber"): item for item in items(header, keyword)}


def _described(structure: Dataset, observation: Dataset) -> Mark | None:
    """A mark that has the structure's words and no points yet, if the structure is a lesion."""
    name, kind = tags.text(structure, "ROIName"), tags.code(observation, "RTROIInterpretedType")
    coded = code_meaning(observation, "RTROIIdentificationCodeSequence")
    meaning = meaning_of(name, coded)
    is_named = meaning is Meaning.LESION and kind in _TYPES_TO_JUDGE_BY_NAME
    if not (is_named or (kind == "GTV" and meaning is not Meaning.OTHER_PURPOSE)):
        return None
    return Mark(
        shape=Shape.OUTLINE,
        points=np.empty((0, 3)),
        frame_of_reference=tags.text(structure, "ReferencedFrameOfReferenceUID"),
        segment=tags.integer(structure, "ROINumber"),
        is_named_lesion=True,
        labels=(coded,) if is_label(coded) and meaning_of(coded) is Meaning.LESION else (),
        notes=(name, tags.text(structure, "ROIDescription")),
    )


def _cross_sections(contours: list[Dataset], described: Mark) -> list[CrossSection]:
    marks = []
    for contour in contours:
        if tags.code(contour, "ContourGeometricType") in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
            image, frame = next(iter(references(contour, "ContourImageSequence")), ("", None))
            if not (image or described.frame_of_reference):
                raise Unreadable("A contour names neither its image nor a frame of reference")
            points = points_of(contour, "ContourData", 3)
            marks.append(replace(described, points=points, image=image, frame=frame))
    areas = {mark: area for mark in marks if (area := mark.area) > 0}
    if not areas:
        return []
    widest = max(areas, key=areas.__getitem__).points
    axes = np.linalg.svd(widest - widest.mean(0), full_matrices=False).Vh  # the last is the normal
    sections = []
    for mark, area in areas.items():
        turned = mark.points @ axes.T
        flat, depth = turned[:, :2], float(turned[:, 2].mean())
        sections.append(CrossSection(mark, area, round(depth, 1), flat.min(0), flat.max(0)))
    return sections
