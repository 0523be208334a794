"""Reads an annotation, and finds the images that it marks among those of its patient."""

import contextlib
import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cbir_core.annotations import Annotation, LeftOut, Mark, Placed, one_for_each_lesion
from cbir_core.pixels import PixelError, Unreadable
from cbir_core.pixels.geometry import plane_from
from cbir_core.text.masking import Masker
from orthanc_cbir.engine.indexing.outcomes import Annotated, AnnotatedFinding
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Instance, Series, Study, identifier_of
from orthanc_cbir.engine.workers import annotating
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.files import Files

_REMEMBERED = 32
"""Annotations that are not parsed again when the next of their images arrives."""
_FURTHEST_SLICE_MM = 15.0
_NOT_IMAGES = {"DOC", "KO", "PR", "REG", "RTDOSE", "RTPLAN", "RTSTRUCT", "SEG", "SR"}


class AnnotationReader:
    def __init__(
        self, archive: Archive, files: Files, decoders: Decoders, identifies: Callable[[str], bool]
    ) -> None:
        """`identifies` tells whether a PatientID names one patient, and is no placeholder."""
        self._archive, self._files, self._decoders = archive, files, decoders
        self._identifies = identifies
        self._parsed = functools.lru_cache(_REMEMBERED)(self._parse)

    def read(self, stored: Instance, study: str, reason: str) -> Annotated:
        """`reason` is why the instance is no picture. Raises `PixelError` if it cannot be read."""
        annotation = self._parsed(stored)
        is_empty = not (annotation.marks or annotation.segment_notes or annotation.replaces)
        if is_empty or (own := self._archive.study(study)) is None:
            return Annotated(
                stored, study, reason, problem=annotation.problem, left_out=annotation.left_out
            )
        cited = {note.segmentation for note in annotation.segment_notes}
        files = _PatientFiles(self._archive, self._studies_of_patient(own))
        annotation, absent = self._with_segments(annotation, files)
        place = functools.partial(self._place, annotation)
        search = _ImageSearch(self._archive, annotation, files, place)
        search.run()
        findings = [
            _finding(stored, number, placed, *search.images[number])
            for number, placed in one_for_each_lesion(search.placed).items()
        ]
        findings = [each if each.study == study else _masked(each, own) for each in findings]
        problem = annotation.problem or next(iter(search.refused.values()), "")
        missing = absent + len(annotation.marks) - len(search.placed) - len(search.refused)
        is_by_position = not search.awaited <= {mark.image for mark in annotation.marks}
        return Annotated(
            *(stored, study, reason, findings, missing, search.awaited, is_by_position, problem),
            left_out={LeftOut.LARGE} if search.placed else annotation.left_out,
            name=f"{own.patient} {stored.uid}",
            cites={f"{own.patient} {uid}" for uid in cited},
            replaces={f"{own.patient} {uid}" for uid in annotation.replaces if uid != stored.uid},
        )

    def _with_segments(self, report: Annotation, files: "_PatientFiles") -> tuple[Annotation, int]:
        """Add the segments that it describes, in its words alone, and count those not stored."""
        marks, series, images, absent = report.marks[:], report.series[:], report.images[:], 0
        cited = [(note.segmentation, note.segment) for note in report.segment_notes]
        for note in report.segment_notes:
            if not (found := files.with_uid(note.segmentation)):
                absent += 1
                continue
            with contextlib.suppress(PixelError):  # for which the segmentation itself is listed
                other = self._parsed(found[0])
                own = cited.index((note.segmentation, note.segment))  # each file counts from 1
                marks += (
                    replace(mark, segment=own, labels=note.labels, notes=note.notes)
                    for mark in other.marks
                    if mark.segment == note.segment and report.patient.may_be(other.patient)
                )
                series, images = other.series + series, other.images or images
        return replace(report, marks=marks, series=series, images=images), absent

    def _parse(self, stored: Instance) -> Annotation:
        with self._files.fetched(stored) as source:
            annotation = self._decoders.run(annotating.read, source)[-1]
        assert annotation
        return annotation

    def _studies_of_patient(self, own: Study) -> list[str]:
        """The only ones that may be marked, the annotation's own first."""
        is_known = self._identifies(own.patient_id)
        others = self._archive.studies_of_patient(own.patient) if is_known else []
        return [own.id, *sorted(set(others) - {own.id})]

    def _place(
        self, annotation: Annotation, image: Instance, marks: Sequence[Mark]
    ) -> list[Placed | Unreadable | None]:
        try:
            with self._files.fetched(image) as source:
                return self._decoders.run(annotating.place, source, marks, annotation.patient)
        except PixelError:  # for which the image itself is listed
            return [None] * len(marks)


class _PatientFiles:
    """Finds instances by their UIDs, among the studies that an annotation may mark."""

    def __init__(self, archive: Archive, studies: list[str]) -> None:
        self._archive, self.studies = archive, studies
        self._study = functools.cache(archive.study)
        self.series_of = functools.cache(archive.series_of_study)
        self._instances_of = functools.cache(archive.instances_of_study)

    def with_uid(self, uid: str) -> tuple[Instance, str] | None:
        found = ((each, study) for study in self.studies for each in self._in_study(study, uid))
        return next(found, None)

    def _in_study(self, identifier: str, uid: str) -> Iterator[Instance]:
        """A study's instances with the UID. Orthanc's own lookup would read the whole archive."""
        if not (study := self._study(identifier)):
            return
        if (
            identifier_of(study.patient_id, study.uid) != study.id
        ):  # its tags were not stored as sent
            yield from (each for each in self._instances_of(study.id) if each.uid == uid)
            return
        for series in self.series_of(study.id):
            instance = identifier_of(study.patient_id, study.uid, series.uid, uid)
            if instance in series.instances and (stored := self._archive.instance(instance)):
                yield stored


class _ImageSearch:
    """Looks for the image of each mark: by its UID, and then by its position in the patient."""

    def __init__(
        self,
        archive: Archive,
        annotation: Annotation,
        files: _PatientFiles,
        place: Callable[[Instance, Sequence[Mark]], list[Placed | Unreadable | None]],
    ) -> None:
        self._archive, self._annotation, self._place = archive, annotation, place
        self._files, self._studies, self._series_of = files, files.studies, files.series_of
        self._marks = dict(enumerate(annotation.marks))
        self.placed: dict[int, Placed] = {}
        self.images: dict[int, tuple[Instance, str]] = {}
        """Of each placed mark, with its study."""
        self.refused: dict[int, str] = {}
        self.awaited: set[str] = set()
        """The UIDs of images and frames of reference whose arrival may change the result."""

    def run(self) -> None:
        by_image = defaultdict(list)
        for number, mark in self._marks.items():
            by_image[mark.image].append(number)
        by_position = by_image.pop("", [])
        for uid, numbers in by_image.items():
            self.awaited.add(uid)
            if found := self._files.with_uid(uid):
                self._try(*found, numbers)
            by_position += (n for n in numbers if self._marks[n].frame_of_reference)
        by_position = [number for number in by_position if number not in self.placed]
        self.awaited |= {self._marks[number].frame_of_reference for number in by_position}
        for tier in self._tiers(by_position) if by_position else ():
            for series in tier:
                self._try_series(series, by_position)
            if not (by_position := [n for n in by_position if n not in self.placed]):
                break

    def _tiers(self, numbers: list[int]) -> Iterator[list[Series]]:
        """The series that the annotation names and, if none has its space, each study's others.

        A measurement waits for the series that it names. A segment or structure does not, since
        its references go stale whenever the images are given new UIDs.
        """
        if found := next(filter(None, map(self._files.with_uid, self._annotation.images)), None):
            yield [each for each in self._series_of(found[1]) if each.id == found[0].series]
            if not self._annotation.series:
                return
        uids = dict.fromkeys(self._annotation.series)
        named = [
            series
            for uid in uids
            for study in self._studies
            for series in self._series_of(study)
            if series.uid == uid
        ]
        yield named
        spaces = {self._space(series) for series in named}
        wanted = {mark.frame_of_reference for mark in self._marks.values()}
        is_volume = all(self._marks[number].segment is not None for number in numbers)
        has_named = {series.uid for series in named} >= uids.keys()
        if (is_volume or has_named) and not wanted - {""} <= spaces:
            for study in self._studies:
                others = (s for s in self._series_of(study) if s.uid not in uids)
                yield sorted(others, key=lambda series: (-len(series.instances), series.uid))

    def _space(self, series: Series) -> str | None:
        if series.modality in _NOT_IMAGES or not series.instances:
            return None
        return self._archive.text_tags(series.instances[0]).get("FrameOfReferenceUID", "").strip()

    def _try_series(self, series: Series, numbers: list[int]) -> None:
        space = self._space(series)
        if not (numbers := [n for n in numbers if self._marks[n].frame_of_reference == space]):
            return
        images = sorted(
            self._archive.instances_of_series(series.id), key=lambda i: (i.number, i.uid)
        )
        planes = {i: plane_from(i.position.split("\\"), i.orientation.split("\\")) for i in images}
        slices = {image: plane for image, plane in planes.items() if plane}
        # Orthanc does not tell where the frames of an enhanced image lie.
        tries = defaultdict(list, {i: numbers[:] for i in images if i not in slices})
        if slices:
            normals = np.array([plane.normal for plane in slices.values()])
            positions = np.array([plane.position for plane in slices.values()])
            for number in numbers:
                distances = np.abs(((self._marks[number].centre - positions) * normals).sum(1))
                if distances.min() <= _FURTHEST_SLICE_MM:
                    tries[list(slices)[distances.argmin()]].append(number)
        for image, chosen in tries.items():
            self._try(image, series.study, chosen)

    def _try(self, image: Instance, study: str, numbers: list[int]) -> None:
        results = self._place(image, [self._marks[number] for number in numbers])
        for number, result in zip(numbers, results, strict=True):
            best = self.placed.get(number)
            if isinstance(result, Unreadable) and not best:
                self.refused[number] = str(result)
            elif isinstance(result, Placed) and not (best and best.misfit <= result.misfit + 0.01):
                self.placed[number], self.images[number] = result, (image, study)
                self.refused.pop(number, None)


def _masked(finding: AnnotatedFinding, of_source: Study) -> AnnotatedFinding:
    """Without the name in the annotation's study, which the image's may never have had."""
    mask = Masker([of_source.identity])
    return replace(finding, labels=tuple(map(mask.label, finding.labels)), text=mask(finding.text))


def _finding(
    source: Instance, number: int, placed: Placed, image: Instance, study: str
) -> AnnotatedFinding:
    return AnnotatedFinding(
        id=hashlib.sha256(f"{source.id} {number}".encode()).hexdigest()[:40],
        source=source.id,
        study=study,
        instance=image.id,
        version=image.version,
        frame=placed.frame,
        region=placed.region,
        size_mm=placed.size_mm,
        labels=placed.mark.distinct_labels,
        text=placed.mark.text,
        series=image.series,
        depth=placed.depth,
    )
