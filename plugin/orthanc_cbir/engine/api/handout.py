"""One case as it may be handed out: without names, IDs or dates in its words or its picture."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query

from cbir_core.text.masking import Identity, Masker
from cbir_core.text.masking.handout import hide_identifiers
from cbir_core.text.reading import Lexicon, excerpt
from orthanc_cbir.engine.api.context import OrthancId, TheCaller
from orthanc_cbir.engine.api.images import Frame, Upload
from orthanc_cbir.engine.api.schemas import Answer, Excerpt, decode_file
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.workers.pictures import Pictures
from orthanc_cbir.engine.workers.printing import Inspection, inspect

_OLDEST_TOLD = 90


class HandoutPicture(Answer):
    Modality: str
    Outline: list[tuple[float, float]] | None
    """Of an ultrasound screen's scan, as x and y in fractions. Empty if no scan is found on it."""
    BurntInText: bool
    """Whether text is seen within the outline or the picture. False is no proof of none."""


class Handout(HandoutPicture):
    Description: str
    Sex: str
    Age: int | None
    """In years. 90 stands for 90 or more."""
    Diagnosis: Excerpt
    ReadLabels: list[str]
    Normal: bool
    """Whether the study was reported normal."""
    FindingNote: Excerpt | None
    Key: dict[str, str]
    """What finds the case again in the archive. It is not for handing out."""


def routes(read: Callable[[Caller], CaseReader], pictures: Pictures, lexicon: Lexicon) -> APIRouter:
    router = APIRouter(tags=["Instances"])

    @router.get("/instances/{id}/cbir/handout")
    def handout(
        identifier: OrthancId,
        caller: TheCaller,
        frame: Frame = 0,
        finding: Annotated[str | None, Query(max_length=128)] = None,
    ) -> Handout:
        """The frame's case, with anybody's names, numbers and dates masked."""
        instance = caller.require_instance(identifier)
        series = caller.require_series(instance.series)
        study = caller.require_study(series.study)
        reader = read(caller)
        seen, diagnosis = pictures.run(inspect, instance, frame), reader.case(study)
        authors = [Identity(each.author, (), "") for each in diagnosis.reports if each.author]
        order = Identity("", (study.accession_number,), "")
        patient, others = reader.masker(study), Masker([*seen.staff, *authors, order])

        def prose(text: str) -> str:
            passage, _ = excerpt(others(patient(text)), [], lexicon)
            return hide_identifiers(passage, lexicon)

        def label(text: str) -> str:
            return hide_identifiers(others.label(patient.label(text)), lexicon)

        found = [each for each in reader.findings(study) if each.id == finding]
        notes = (Excerpt(Labels=list(map(label, f.labels)), Text=prose(f.text)) for f in found)
        return Handout(
            **dict(_picture(seen)),
            Description=prose(study.description or series.description or series.body_part),
            Sex=study.patient_sex if study.patient_sex in ("F", "M", "O") else "",
            Age=seen.facts.age and min(seen.facts.age, _OLDEST_TOLD),
            Diagnosis=Excerpt(
                Labels=list(map(label, diagnosis.labels)),
                Text=prose(next(iter(diagnosis.texts), "")),
            ),
            ReadLabels=list(map(label, reader.read_labels(study))),
            Normal=reader.is_normal(study),
            FindingNote=next(notes, None),
            Key={
                "Patient": study.patient,
                "StudyInstanceUID": study.uid,
                "AccessionNumber": patient.accession_number(study.accession_number),
                "StudyDate": study.date,
            },
        )

    @router.post("/cbir/handout")
    def handout_of_upload(upload: Upload) -> HandoutPicture:
        """What may be printed of a file from outside the archive."""
        return _picture(pictures.run(inspect, decode_file(upload.Image), upload.Frame))

    return router


def _picture(seen: Inspection) -> HandoutPicture:
    modality = hide_identifiers(seen.facts.modality)
    return HandoutPicture(Modality=modality, Outline=seen.outline, BurntInText=seen.has_text)
