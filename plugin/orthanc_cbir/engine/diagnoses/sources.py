"""A study's diagnosis from all its sources, and when one is withheld."""

from dataclasses import dataclass
from typing import Any

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore, Given
from orthanc_cbir.engine.diagnoses.words import distinct

SEVERAL_PATIENTS = "The StudyInstanceUID belongs to several patients"
OTHER_PATIENT = "The PatientID given with the diagnosis is not the study's"


@dataclass(frozen=True)
class Diagnosis:
    given: Given | None
    """None also if it is withheld."""
    conflict: str | None
    tagged: list[str]
    reports: str

    @property
    def labels(self) -> list[str]:
        return distinct([*(self.given.labels if self.given else ()), *self.tagged])

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.given.text if self.given else "", self.reports]))


class Sources:
    def __init__(self, archive: Archive, store: DiagnosisStore, prefix: str | None) -> None:
        self._archive, self._store, self._prefix = archive, store, prefix

    def of(self, study: Any, reports: str) -> Diagnosis:
        """Decided on Orthanc's state of now, so that none is ever shown with the wrong patient."""
        given = self._store.get(uid_of(study))
        conflict = self.conflict(given, study) if given else None
        return Diagnosis(None if conflict else given, conflict, self.tagged(study), reports)

    def conflict(self, given: Given, study: Any) -> str | None:
        patient_id = (study["PatientMainDicomTags"].get("PatientID") or "").strip()
        if given.patient_id not in (None, patient_id):
            return OTHER_PATIENT
        if len(self.studies(given.study_uid)) > 1:
            return SEVERAL_PATIENTS
        return None

    def studies(self, uid: str) -> list[str]:
        return self._archive.find("StudyInstanceUID", uid)

    def tagged(self, study: Any) -> list[str]:
        """The study's labels in Orthanc that carry the prefix, without it."""
        return sorted(filter(None, map(self.untagged, study.get("Labels", []))))

    def untagged(self, label: str) -> str | None:
        if self._prefix is None or not label.startswith(self._prefix):
            return None
        return label.removeprefix(self._prefix)


def uid_of(study: Any) -> str:
    return str(study["MainDicomTags"].get("StudyInstanceUID") or "").strip()
