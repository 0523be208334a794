"""A study's diagnosis from all its sources, and when one is withheld."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.diagnoses.identities import IdentityStore
from orthanc_cbir.engine.diagnoses.masking import Identity, Masker
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore, Given, Owner
from orthanc_cbir.engine.diagnoses.words import distinct

SEVERAL_PATIENTS = "The StudyInstanceUID belongs to several patients"
OTHER_PATIENT = "The PatientID given with the diagnosis is not the study's"
OTHER_OWNER = "It was given for another patient's study with the same StudyInstanceUID"
NO_OWNER = "It was given without a PatientID while the UID belonged to several patients"
UNKNOWN_PATIENT = "?"
"""The PatientID of a record that may be any of several patients', and so is shown with none."""


@dataclass(frozen=True)
class Diagnosis:
    given: Given | None
    """None also if it is withheld."""
    conflict: str | None
    """Why something that was given is withheld."""
    tagged: list[str]
    reports: str
    mask: Masker
    """For the names and IDs that the patient has, or had."""
    reports_forbidden: bool = False
    """To the caller, so that `reports` is empty."""

    @property
    def labels(self) -> list[str]:
        return distinct([*(self.given.labels if self.given else ()), *self.tagged])

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.given.text if self.given else "", self.reports]))


class Sources:
    def __init__(self, archive: Archive, store: DiagnosisStore, prefix: str | None) -> None:
        self._archive, self.store, self._prefix = archive, store, prefix
        self.identities = IdentityStore(store.file)

    def of(self, study: Any, reports: str) -> Diagnosis:
        """Decided on Orthanc's state of now, so that none is ever shown with the wrong patient."""
        judged = [(given, self.conflict(given, study)) for given in self.store.get(uid_of(study))]
        shown = next((given for given, conflict in judged if not conflict), None)
        conflict = next((conflict for _, conflict in judged if conflict), None)
        return Diagnosis(shown, conflict, self.tagged(study), reports, self.masker(study))

    def masker(self, study: Any) -> Masker:
        return Masker(self._identities_of(study))

    def anonymiser(self, study: Any) -> Masker:
        """What hides even from a reader who asks for names: who an anonymised study was of."""
        if not study.get("AnonymizedFrom"):
            return Masker([])
        return Masker(self._identities_of(study) - {Identity.of(study["PatientMainDicomTags"])})

    def remember_identities(self, study: Any, texts: Sequence[str]) -> None:
        """Keep those that a diagnosis could come to hold, or that the study's `texts` do hold."""
        uid, known = uid_of(study), self._identities_of(study)

        def needed() -> set[Identity]:
            return known if self.store.get(uid) else in_texts

        in_texts = {each for each in known if any(Masker([each])(text) != text for text in texts)}
        if needed() != self.identities.of(uid):
            with self.store.transaction():
                if not self.store.get(uid):
                    self.identities.delete(uid)
                self.identities.add(uid, study["ID"], needed())

    def _identities_of(self, study: Any) -> set[Identity]:
        source = study.get("AnonymizedFrom") or study.get("ModifiedFrom")
        former = self.identities.of(uid_of(study), source)
        return former | {Identity.of(study["PatientMainDicomTags"])}

    def conflict(self, given: Given, study: Any) -> str | None:
        if len(self.studies(given.study_uid)) > 1:
            return SEVERAL_PATIENTS
        return self.mismatch(given, study)

    def mismatch(self, given: Given, study: Any) -> str | None:
        """Why it is not known to be this patient's."""
        if given.patient_id == UNKNOWN_PATIENT:
            return NO_OWNER
        if given.patient_id:
            return None if given.patient_id == patient_id_of(study) else OTHER_PATIENT
        return None if given.owner is None or self.is_owner(given.owner, study) else OTHER_OWNER

    def is_owner(self, owner: Owner, study: Any) -> bool:
        """With a corrected PatientID the series are the same ones. A stranger's are not."""
        if owner.study in (study["ID"], study.get("ModifiedFrom")):
            return True
        return not set(owner.series_uids).isdisjoint(self.as_owner(study).series_uids)

    def bind(self, shown: Given, study: Any, series: list[Any]) -> None:
        """Remember whose it is, and move this patient's older records into its history."""
        records, owner = self.store.get(shown.study_uid), _owner(study, series)
        older = records[records.index(shown) + 1 :] if shown in records else []
        replaced = [old for old in older if not self.mismatch(old, study)]
        rebinds = owner.series_uids and owner != shown.owner
        if replaced or rebinds:
            with self.store.transaction():
                if shown not in self.store.get(shown.study_uid):
                    return
                for old in replaced:
                    self.store.supersede(old, shown)
                if rebinds:
                    self.store.set_owner(shown, owner)

    def as_owner(self, study: Any) -> Owner:
        return _owner(study, self._archive.get(f"/studies/{study['ID']}/series") or [])

    def studies(self, uid: str) -> list[str]:
        return self._archive.find("StudyInstanceUID", uid)

    def tagged(self, study: Any) -> list[str]:
        """The study's labels in Orthanc that carry the prefix, without it."""
        return sorted(filter(None, map(self.untagged, study.get("Labels", []))))

    def untagged(self, label: str) -> str | None:
        if self._prefix is None or not label.startswith(self._prefix):
            return None
        return label.removeprefix(self._prefix)


def _owner(study: Any, series: list[Any]) -> Owner:
    uids = {each["MainDicomTags"].get("SeriesInstanceUID", "") for each in series}
    return Owner(study["ID"], patient_id_of(study), sorted(uids))


def uid_of(study: Any) -> str:
    return str(study["MainDicomTags"].get("StudyInstanceUID") or "").strip()


def patient_id_of(study: Any) -> str:
    return str(study["PatientMainDicomTags"].get("PatientID") or "").strip()
