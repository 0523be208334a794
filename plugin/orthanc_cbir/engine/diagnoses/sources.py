"""A study's diagnosis from all its sources, and when one is withheld."""

from dataclasses import dataclass
from typing import Any

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore, Given
from orthanc_cbir.engine.diagnoses.words import distinct

SEVERAL_PATIENTS = "The StudyInstanceUID belongs to several patients"
OTHER_PATIENT = "The PatientID given with the diagnosis is not the study's"
OTHER_OWNER = "It was given for another patient's study with the same StudyInstanceUID"


@dataclass(frozen=True)
class Diagnosis:
    given: Given | None
    """None also if it is withheld."""
    conflict: str | None
    """Why something that was given is withheld."""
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
        judged = [(given, self.conflict(given, study)) for given in self._store.get(uid_of(study))]
        shown = next((given for given, conflict in judged if not conflict), None)
        conflict = next((conflict for _, conflict in judged if conflict), None)
        return Diagnosis(shown, conflict, self.tagged(study), reports)

    def conflict(self, given: Given, study: Any) -> str | None:
        if given.patient_id not in ("", patient_id_of(study)):
            return OTHER_PATIENT
        if len(self.studies(given.study_uid)) > 1:
            return SEVERAL_PATIENTS
        if not given.patient_id and given.owner not in (None, study["ID"]):
            return OTHER_OWNER
        return None

    def guard_owner(self, owner: str, uid: str) -> None:
        """Keep a shown diagnosis from passing to a stranger who takes its UID, and is left with it.

        A corrected PatientID looks much the same, but there the series are the same ones.
        """
        own = self._series_uids(owner)
        for other in set(self.studies(uid)) - {owner} if own else ():
            metadata = self._archive.get(f"/studies/{other}/metadata?expand") or {}
            if metadata.get("ModifiedFrom") != owner and own.isdisjoint(self._series_uids(other)):
                self._store.set_owner(uid, owner)

    def studies(self, uid: str) -> list[str]:
        return self._archive.find("StudyInstanceUID", uid)

    def tagged(self, study: Any) -> list[str]:
        """The study's labels in Orthanc that carry the prefix, without it."""
        return sorted(filter(None, map(self.untagged, study.get("Labels", []))))

    def untagged(self, label: str) -> str | None:
        if self._prefix is None or not label.startswith(self._prefix):
            return None
        return label.removeprefix(self._prefix)

    def _series_uids(self, study: str) -> set[str]:
        series = self._archive.get(f"/studies/{study}/series") or []
        return {each["MainDicomTags"].get("SeriesInstanceUID") for each in series}


def uid_of(study: Any) -> str:
    return str(study["MainDicomTags"].get("StudyInstanceUID") or "").strip()


def patient_id_of(study: Any) -> str:
    return str(study["PatientMainDicomTags"].get("PatientID") or "").strip()
