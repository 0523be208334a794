"""A diagnosis about to be written: whose it is, what it keeps, and what it replaces."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from orthanc_cbir.engine.diagnoses.sources import UNKNOWN_PATIENT, Sources, patient_id_of
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore, Given


@dataclass(frozen=True)
class Change:
    before: Given | None
    after: Given


@dataclass(frozen=True)
class Draft:
    given: Given
    studies: list[Any]
    """All that have its UID."""
    study: Any
    """The one of them that it is for, or None."""
    store: DiagnosisStore
    sources: Sources

    @classmethod
    def of(
        cls, given: Given, studies: list[Any], named: Any, store: DiagnosisStore, sources: Sources
    ) -> "Draft":
        """`named` is the study that an accession number picked out, or None."""
        if len(studies) > 1 and not given.patient_id:
            given = replace(given, patient_id=(named and patient_id_of(named)) or UNKNOWN_PATIENT)
        study = next((each for each in studies if not sources.mismatch(given, each)), None)
        owner = sources.as_owner(study) if study else None
        return cls(replace(given, owner=owner), studies, study, store, sources)

    @property
    def place(self) -> tuple[str, str]:
        """Equal for two drafts of which the later would replace the earlier."""
        patient_id = patient_id_of(self.study) if self.study else self.given.patient_id
        return self.given.study_uid, patient_id

    def put(self) -> Change:
        """Replace the patient's record, and any conflict that is not known to be a stranger's."""
        predecessors = self._predecessors()
        if self.study and len(self.studies) == 1:
            for old in self.store.get(self.given.study_uid):
                if old in predecessors:
                    continue
                if old.owner is None:
                    self.store.delete_record(old)
                elif self.sources.is_owner(old.owner, self.study):
                    predecessors.append(old)
        return self._write(self.given, predecessors, dry_run=False)

    def patch(self, mentioned: Container[str], *, dry_run: bool) -> Change:
        """Replace the patient's record alone, and keep from it what is not `mentioned`."""
        given, predecessors = self.given, self._predecessors()
        for old in predecessors[:1]:
            given = replace(
                given,
                labels=given.labels if "Labels" in mentioned else old.labels,
                text=given.text if "Text" in mentioned else old.text,
                patient_id=given.patient_id or old.patient_id,
            )
        return self._write(given, predecessors, dry_run=dry_run)

    def _write(self, given: Given, predecessors: list[Given], *, dry_run: bool) -> Change:
        before = next(iter(predecessors), None)
        owners = (each.owner for each in (given, *predecessors))
        given = replace(given, owner=next(filter(None, owners), None))
        repeats = before and before.says_the_same(given) and before.patient_id == given.patient_id
        if not (dry_run or (repeats and len(predecessors) == 1)):
            self.store.add(given, predecessors)
        return Change(before, given)

    def _predecessors(self) -> list[Given]:
        """The records that are the same patient's, newest first."""
        records, patient_id = self.store.get(self.given.study_uid), self.given.patient_id
        if self.study:
            return [old for old in records if not self.sources.mismatch(old, self.study)]
        if self.studies:
            return [old for old in records if old.patient_id == patient_id]
        if patient_id:
            return [old for old in records if old.whose in ("", patient_id)]
        # With neither a study nor a PatientID to go by, it is for whoever had the UID last.
        return sorted(records, key=lambda old: old.owner is None)[:1]
