"""The attributes that all kinds of annotation share: codes, references and coordinates."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from pydicom import Dataset

from cbir_core.pixels import Unreadable, tags
from cbir_core.pixels.errors import failing_as

from .marks import Annotation, Patient, Points, Shape

Reference = tuple[str, int | None]
"""A SOP Instance UID, and a frame counted from 0 if one is named."""

_FURTHEST = 1e7
_POINT_COUNTS = {"CIRCLE": 2, "ELLIPSE": 4, "ELLIPSOID": 6}
_WIDEST_GAP = 0.2
"""Between the ends of a curve that counts as closed, as a share of its length."""


def items(dataset: Dataset, *path: str) -> list[Dataset]:
    """The items at the end of a path of nested sequences."""
    found = [dataset]
    for keyword in path:
        found = [i for each in found for i in tags.values(each, keyword) if isinstance(i, Dataset)]
    return found


def code_value(dataset: Dataset, *path: str) -> str:
    return next((tags.text(code, "CodeValue") for code in items(dataset, *path)), "")


def code_meaning(dataset: Dataset, *path: str) -> str:
    return next((tags.text(code, "CodeMeaning") for code in items(dataset, *path)), "")


def references(dataset: Dataset, *path: str) -> list[Reference]:
    """Each image and frame that the Image SOP Instance Reference Macro names (PS3.3 10.3)."""
    found: list[Reference] = []
    for item in items(dataset, *path):
        if uid := tags.text(item, "ReferencedSOPInstanceUID"):
            # Some writers count from 0, which can only mean the first.
            frames = [max(int(n) - 1, 0) for n in tags.values(item, "ReferencedFrameNumber") if n]
            found += [(uid, frame) for frame in frames] or [(uid, None)]
    return found


def series_uids(dataset: Dataset, *path: str) -> list[str]:
    return [uid for item in items(dataset, *path) if (uid := tags.text(item, "SeriesInstanceUID"))]


def patient_of(header: Dataset) -> Patient:
    return Patient(tags.text(header, "IssuerOfPatientID"), tags.text(header, "PatientBirthDate"))


def points_of(dataset: Dataset, keyword: str, dimensions: int) -> Points:
    with failing_as(f"The coordinates in {keyword} are missing, incomplete or not numbers"):
        points = np.array(tags.values(dataset, keyword), float).reshape(-1, dimensions)
        if not np.abs(points).max() < _FURTHEST:
            raise ValueError
    return points


def shape_of(graphic_type: str, points: Points, *, is_closed: bool = False) -> Shape | None:
    """What a Graphic Type draws (PS3.3 C.10.5.1.2, C.18.6.1.2, C.18.9.1.2). None for a point."""
    if graphic_type in ("POINT", "MULTIPOINT"):
        return None
    if count := _POINT_COUNTS.get(graphic_type):
        if len(points) != count:
            raise Unreadable(f"A graphic of type {graphic_type} must have {count} points")
        return Shape.CIRCLE if graphic_type == "CIRCLE" else Shape.AXES
    if graphic_type not in ("POLYLINE", "INTERPOLATED", "POLYGON"):
        raise Unreadable("A Graphic Type (0070,0023) is missing or unknown")
    corners = len(np.unique(points, axis=0))
    if corners < 3:
        return Shape.LINE if len(points) == corners == 2 else None
    length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    meets = len(points) > 3 and np.linalg.norm(points[0] - points[-1]) <= _WIDEST_GAP * length
    return Shape.OUTLINE if is_closed or meets or graphic_type == "POLYGON" else Shape.PATH


@contextmanager
def noting_problem(annotation: Annotation) -> Iterator[None]:
    """Lets one damaged part of an annotation fail alone."""
    try:
        with failing_as("A part of the annotation is damaged"):
            yield
    except Unreadable as error:
        annotation.problem = annotation.problem or str(error)
