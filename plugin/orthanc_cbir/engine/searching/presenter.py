"""Turns cleared hits into what the caller is shown."""

from collections.abc import Callable
from typing import Any

from cbir_core.codes.regions import Box
from cbir_core.search import Example, Hit
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses.masking import Masker
from orthanc_cbir.engine.diagnoses.sources import Diagnosis
from orthanc_cbir.engine.diagnoses.words import excerpt, words
from orthanc_cbir.engine.searching.answer import Excerpt, Result, UsedExample, UsedImage
from orthanc_cbir.engine.searching.examples import Resolved
from orthanc_cbir.engine.searching.judge import Cleared
from orthanc_cbir.engine.searching.links import Links

# Names, IDs and birth dates are left out: a similar case needs none of them.
_STUDY_TAGS = ("StudyInstanceUID", "AccessionNumber", "StudyDate", "StudyDescription", "PatientSex")
_SERIES_TAGS = ("SeriesInstanceUID", "Modality", "SeriesDescription", "BodyPartExamined")
_TYPED_TAGS = ("StudyDescription", "SeriesDescription", "BodyPartExamined")


class Presenter:
    def __init__(
        self, caller: Caller, links: Links, text: str | None, masker: Callable[[Any], Masker]
    ) -> None:
        """`masker` gives the masker for a study as Orthanc describes it."""
        self._masker = masker
        self._words = words(text or "")
        self._caller = caller
        self._links = links

    def result(self, hit: Hit, cleared: Cleared) -> Result:
        stored = cleared.stored
        series, study = self._caller.series(stored.series), self._caller.study_of(stored)
        age = {} if hit.age is None else {"PatientAge": f"{hit.age:03}Y"}
        tags = _tags(study, _STUDY_TAGS) | _tags(series, _SERIES_TAGS)
        mask = cleared.diagnosis.mask
        tags |= {"SOPInstanceUID": stored.uid, **age}
        return Result(
            Score=round(hit.score, 5),
            Similarity=None if hit.similarity is None else round(hit.similarity, 5),
            SamePatient=cleared.same_patient,
            Instance=hit.instance,
            Frame=hit.frame,
            Region=_rounded(hit.region),
            QueryImage=hit.query_image,
            Series=stored.series,
            Study=study["ID"],
            Patient=study["ParentPatient"],
            Tags=_masked(tags, mask),
            Diagnosis=self._excerpt(cleared.diagnosis, mask),
            Links=self._links.of(hit.instance, hit.frame, tags),
        )

    def example(self, resolved: Resolved, example: Example) -> UsedExample:
        study = resolved.origin.study
        return UsedExample(
            Study=study,
            Region=_rounded(resolved.region),
            Tags=self._study_tags(study) if study else {},
            Images=[
                UsedImage(
                    Instance=image.instance,
                    Frame=image.frame,
                    Modality=partition,
                    Thumbnail=image.instance and self._links.thumbnail(image.instance, image.frame),
                )
                for image, partition in zip(resolved.images, example.partitions, strict=True)
            ],
        )

    def _study_tags(self, identifier: str) -> dict[str, str]:
        study = self._caller.study(identifier)
        return _masked(_tags(study, _STUDY_TAGS), self._masker(study))

    def _excerpt(self, diagnosis: Diagnosis, mask: Masker) -> Excerpt:
        text = excerpt(mask(diagnosis.text), self._words)
        return Excerpt(Labels=list(map(mask.label, diagnosis.labels)), Text=text)


def _rounded(box: Box | None) -> list[float] | None:
    return [round(value, 4) for value in box] if box else None


def _masked(tags: dict[str, str], mask: Masker) -> dict[str, str]:
    typed = {name: mask(tags[name]) for name in _TYPED_TAGS if name in tags}
    return tags | typed | {"AccessionNumber": mask.accession_number(tags["AccessionNumber"])}


def _tags(resource: Any, names: tuple[str, ...]) -> dict[str, str]:
    held = resource.get("PatientMainDicomTags", {}) | resource["MainDicomTags"]
    return {name: held.get(name) or "" for name in names}
