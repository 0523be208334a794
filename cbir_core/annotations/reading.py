"""Reads the marks of any kind of annotation."""

from collections.abc import Iterator
from typing import BinaryIO

from cbir_core.pixels import Unreadable
from cbir_core.pixels.errors import failing_as
from cbir_core.pixels.kinds import sop_class
from cbir_core.pixels.recognition import read_if_dicom
from cbir_core.pixels.streams import Bounded

from . import kinds, presentation_states, reports, segmentations, structure_sets
from .elements import patient_of
from .limits import MAX_MARKS, check_count
from .marks import Annotation


def read_annotation(file: BinaryIO) -> Iterator[Annotation | None]:
    """Yields None for each step of a long job, and the annotation last. Raises `PixelError`."""
    dicom = read_if_dicom(Bounded(file))
    if dicom is None or dicom.cut_short:
        raise Unreadable("The annotation is damaged or cut short")
    header, kind = dicom.header, sop_class(dicom.header)
    annotation = Annotation(patient_of(header))
    with failing_as("The annotation is damaged"):
        if kind in kinds.PRESENTATION_STATES:
            presentation_states.read(header, annotation)
        elif kind in kinds.REPORTS:
            reports.read(header, annotation)
        elif kind in kinds.SEGMENTATIONS:
            yield from segmentations.read(dicom, annotation)
        elif kind in kinds.STRUCTURE_SETS:
            yield from structure_sets.read(header, annotation)
    check_count(len(annotation.marks), MAX_MARKS, "lesions")
    yield annotation
