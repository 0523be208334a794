"""A diagnosis about to be written: whose it is, what it keeps, and what it replaces."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from orthanc_cbir.engine.diagnoses.sources import UNKNOWN_PATIENT, Sources, patient_id_of
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore, Given


@dataclass(frozen=True)
class Draft:
    given: Given
    studies: list[Any]
    """All that have its UID."""
    study: Any
    """The one of them that it is for, or None."""

    @classmethod
    def of(cls, given: Given, studies: list[Any], named: Any, sources: Sources) -> "Draft":
        """`named` is the study that an accession number picked out, or None."""
        if len(studies) > 1 and not given.patient_id:
            given = replace(given, patient_id=(named and patient_id_of(named)) or UNKNOWN_PATIENT)
        study = next((each for each in studies if not sources.mismatch(given, each)), None)
        if study and not given.patient_id:
            given = replace(given, owner=sources.as_owner(study))
        return cls(given, studies, study)

    @property
    def place(self) -> tuple[str, str]:
        """Equal for two drafts of which the later would replace the earlier."""
        patient_id = patient_id_of(self.study) if self.study else self.given.patient_id
        return self.given.study_uid, patient_id

    def completed(
        self, store: DiagnosisStore, sources: Sources, mentioned: Container[str]
    ) -> "Draft":
        """With what is not `mentioned` taken from the same patient's record."""
        given = self.given
        for old in store.get(given.study_uid):
            if self._continues(old, sources):
                patient_id = given.patient_id or old.patient_id
                whole = replace(
                    given,
                    labels=given.labels if "Labels" in mentioned else old.labels,
                    text=given.text if "Text" in mentioned else old.text,
                    patient_id=patient_id,
                    owner=None if patient_id else given.owner or old.owner,
                )
                return replace(self, given=whole)
        return self

    def commit(self, store: DiagnosisStore) -> None:
        """It replaces the UID's other records only where it is known to be the right one."""
        is_for_the_only_study = self.study and len(self.studies) == 1
        if is_for_the_only_study or not (self.studies or self.given.patient_id):
            store.delete(self.given.study_uid)
        store.put(self.given)

    def _continues(self, old: Given, sources: Sources) -> bool:
        if self.study:
            return not sources.mismatch(old, self.study)
        patient_id = self.given.patient_id
        if self.studies or (patient_id and old.patient_id):
            return old.patient_id == patient_id
        return old.owner is None or patient_id in ("", old.owner.patient_id)
