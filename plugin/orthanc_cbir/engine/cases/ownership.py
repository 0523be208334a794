"""The rules that say whose a diagnosis is, and what a write replaces. None of them does I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orthanc_cbir.engine.cases.store import Owner, StoredDiagnosis

SEVERAL_PATIENTS = "The StudyInstanceUID belongs to several patients"
OTHER_PATIENT = "The PatientID given with the diagnosis is not the study's"
OTHER_OWNER = "It was given for another patient's study with the same StudyInstanceUID"
NO_OWNER = "It was given without a PatientID while the UID belonged to several patients"
UNKNOWN_PATIENT = "?"
"""The PatientID of a record that may be any of several patients', and so is shown with none."""


@dataclass(frozen=True)
class Claimant:
    """A stored study that a diagnosis under its UID may be for."""

    as_owner: Owner
    modified_from: str | None

    def succeeds(self, owner: Owner) -> bool:
        """Whether this is the owner. A corrected study has the same series, a stranger's not."""
        same_series = not set(owner.series_uids).isdisjoint(self.as_owner.series_uids)
        return same_series or owner.study in (self.as_owner.study, self.modified_from)

    def mismatch(self, record: StoredDiagnosis) -> str | None:
        """Why the record is not known to be this patient's."""
        if record.patient_id == UNKNOWN_PATIENT:
            return NO_OWNER
        if record.patient_id:
            return None if record.patient_id == self.as_owner.patient_id else OTHER_PATIENT
        return None if record.owner is None or self.succeeds(record.owner) else OTHER_OWNER


@dataclass(frozen=True)
class Write:
    """What writing a diagnosis does to the records under its UID."""

    new: StoredDiagnosis
    replaced: list[StoredDiagnosis]
    """These become its history. Newest first."""
    dropped: list[StoredDiagnosis]
    """Conflicts that were never shown with anyone."""

    @property
    def repeats(self) -> bool:
        """Whether it only says again what is stored."""
        old = self.replaced[0] if len(self.replaced) == 1 else None
        return bool(old and old.says_the_same(self.new) and old.patient_id == self.new.patient_id)


class Draft:
    """A diagnosis about to be written, and the study that it is for."""

    def __init__(
        self, record: StoredDiagnosis, claimants: Sequence[Claimant], named_patient: str = ""
    ) -> None:
        """`claimants` are all studies with its UID. An accession number gives `named_patient`."""
        if len(claimants) > 1 and not record.patient_id:
            record = replace(record, patient_id=named_patient or UNKNOWN_PATIENT)
        self.claimants = claimants
        self.target = next((each for each in claimants if not each.mismatch(record)), None)
        self.record = replace(record, owner=self.target.as_owner if self.target else None)

    @property
    def key(self) -> tuple[str, str]:
        """Equal for two drafts of which the later would replace the earlier."""
        owner = self.record.owner
        return self.record.study_uid, owner.patient_id if owner else self.record.patient_id

    def put(self, stored: list[StoredDiagnosis]) -> Write:
        """Replace the patient's record, and any conflict that is not known to be a stranger's."""
        replaced, dropped = self._same_patient(stored), []
        if self.target and len(self.claimants) == 1:
            conflicts = [old for old in stored if old not in replaced]
            replaced += [old for old in conflicts if old.owner and self.target.succeeds(old.owner)]
            dropped = [old for old in conflicts if old.owner is None]
        return Write(_with_owner(self.record, replaced), replaced, dropped)

    def patch(self, stored: list[StoredDiagnosis], *, has_labels: bool, has_text: bool) -> Write:
        """Replace the patient's record alone, and keep from it what the draft does not have."""
        new, replaced = self.record, self._same_patient(stored)
        for old in replaced[:1]:
            new = replace(
                new,
                labels=new.labels if has_labels else old.labels,
                text=new.text if has_text else old.text,
                patient_id=new.patient_id or old.patient_id,
            )
        return Write(_with_owner(new, replaced), replaced, [])

    def _same_patient(self, stored: list[StoredDiagnosis]) -> list[StoredDiagnosis]:
        patient_id = self.record.patient_id
        if self.target:
            return [old for old in stored if not self.target.mismatch(old)]
        if self.claimants:
            return [old for old in stored if old.patient_id == patient_id]
        if patient_id:
            return [old for old in stored if old.whose in ("", patient_id)]
        # With neither a study nor a PatientID to go by, it is for whoever had the UID last.
        return sorted(stored, key=lambda old: old.owner is None)[:1]


def conflict(record: StoredDiagnosis, claimants: Sequence[Claimant]) -> str | None:
    """Why the record is withheld, given all studies with its UID."""
    if len(claimants) > 1:
        return SEVERAL_PATIENTS
    return claimants[0].mismatch(record) if claimants else None


def _with_owner(new: StoredDiagnosis, replaced: list[StoredDiagnosis]) -> StoredDiagnosis:
    return replace(new, owner=next((each.owner for each in (new, *replaced) if each.owner), None))
