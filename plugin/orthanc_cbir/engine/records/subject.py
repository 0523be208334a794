"""Decides whose a record is, from what it names and the studies that fit. Nothing here does I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cbir_core.text.reports import Status
from orthanc_cbir.engine.orthanc.resources import Study, identifier_of
from orthanc_cbir.engine.records.record import Conflict, Kind, Owner, Placement, Record

_REASONS = {
    Conflict.OTHER_PATIENT: "The PatientID given with the {} is not the study's",
    Conflict.OTHER_OWNER: "It was given for another patient's study with the same StudyInstanceUID",
    Conflict.SEVERAL_PATIENTS: "The StudyInstanceUID belongs to several patients",
    Conflict.NO_PATIENT: (
        "It was given without a PatientID while the UID belonged to several patients"
    ),
    Conflict.FORBIDDEN: "Its sender was not allowed to read the study",
}
_NO_SINGLE_PATIENT = "It has no PatientID, and several patients have had its number or UID"


@dataclass(frozen=True)
class Claimant:
    """A stored study that a record may be for."""

    study: Study
    patient: str
    """Orthanc's identifier of the patient, or of the study if its PatientID identifies nobody."""
    series_uids: Sequence[str] = ()
    """Needed only of a study that has taken over an owner's UID."""

    def succeeds(self, owner: Owner | None) -> bool:
        """Whether this is the owner. A corrected study has the same series, a stranger's not."""
        return owner is not None and (
            owner.study in (self.study.id, self.study.modified_from)
            or any(
                name in owner.series
                for uid in self.series_uids
                for name in (uid, identifier_of(owner.patient_id, owner.uid, uid))
            )
        )

    def mismatch(self, record: Record) -> Conflict | None:
        """Return why the record is not known to be this patient's."""
        study, owner = self.study, record.owner
        if record.hold is Conflict.NO_PATIENT:
            return record.hold
        if patient_id := record.subject.patient_id:
            return None if patient_id == study.patient_id else Conflict.OTHER_PATIENT
        if owner is None or self.succeeds(owner):
            return None
        is_same_patient = owner.patient_id == study.patient_id and self.patient == study.patient
        return None if is_same_patient else Conflict.OTHER_OWNER

    def owns(self, record: Record) -> bool:
        """Whether the record is this patient's, or was until their PatientID was corrected."""
        return not self.mismatch(record) or self.succeeds(record.owner)

    def may_own(self, record: Record) -> bool:
        """Whether it would own the record if that were not held."""
        return self.owns(replace(record, hold=None))


def place(record: Record, claimants: Sequence[Claimant]) -> Placement:
    """Decide which studies show a record. Those with the UID that it names come first."""
    subject = record.subject
    by_uid = [each for each in claimants if each.study.uid == subject.study_uid != ""]
    groups = [by_uid] if by_uid else []
    if not (by_uid and _among(record, by_uid)[0]):
        others = [c for c in claimants if c not in by_uid and _reaches(record, c.study, claimants)]
        groups += [others] if others else []
    named = tuple(sorted(each.study.id for group in groups for each in group))
    if record.hold or not groups:
        return Placement((), named, record.hold)
    shown, _ = _among(record, groups[-1])
    return Placement(shown, named, None if shown else _among(record, groups[0])[1])


def settled(record: Record, claimants: Sequence[Claimant]) -> Record:
    """Return the record with its placement, and with the owner or the hold that follows from it."""
    placement, owner = place(record, claimants), record.owner
    if placement.conflict is Conflict.SEVERAL_PATIENTS and not (owner or record.subject.patient_id):
        # Whichever patient is left later, nobody can tell that it was meant for them.
        return settled(replace(record, hold=Conflict.NO_PATIENT), claimants)
    if not placement.shown:
        return replace(record, placement=placement)
    home = max(
        (each for each in claimants if each.study.id in placement.shown),
        key=lambda each: (bool(owner and owner.study == each.study.id), each.succeeds(owner)),
    ).study
    by_number = home.uid != record.subject.study_uid and (owner is None or owner.by_number)
    merged_from = owner.merged_from if owner and home.uid != record.subject.study_uid else ""
    owner = Owner.of(home, by_number, merged_from)
    return replace(record, placement=placement, owner=owner, absent_since=None)


def by_order(study: Study, reports: Sequence[Record]) -> list[list[Record]]:
    """Group the versions that a study shows, so that none replaces those of a study merged in."""
    has_own = any(each.subject.study_uid == study.uid for each in reports)
    groups: dict[str, list[Record]] = {}
    for each in reports:
        uid, number = each.subject.study_uid, each.subject.accession_number
        is_named = uid == study.uid if uid else number == study.accession_number
        # If the RIS knows this study's UID, one that names another awaits the order's next study.
        if is_named or not (has_own and uid and each.is_awaiting):
            origin = each.owner.merged_from if each.owner and not is_named else ""
            groups.setdefault(origin, []).append(each)
    return list(groups.values())


def reason(kind: Kind, conflict: Conflict | None) -> str | None:
    """Put a conflict into words."""
    if kind is Kind.REPORT and conflict not in (None, Conflict.OTHER_PATIENT, Conflict.FORBIDDEN):
        return _NO_SINGLE_PATIENT
    return conflict and _REASONS[conflict].format("diagnosis" if kind is Kind.NOTE else kind)


def _reaches(record: Record, study: Study, claimants: Sequence[Claimant]) -> bool:
    """Whether a record reaches a study through its owner, or through its accession number."""
    subject, owner = record.subject, record.owner
    if owner and study.uid == owner.uid:
        return True
    # A modality may not have used the UID that the RIS made up. The PatientID then vouches.
    may_use_number = subject.patient_id and (owner is None or owner.by_number)
    if subject.study_uid and not may_use_number:
        return False
    # An anonymised copy was made to hold nothing about the patient, whatever tags it kept.
    sources = [owner and owner.study, *(each.study.id for each in claimants)]
    if study.anonymized_from and (not subject.patient_id or study.anonymized_from in sources):
        return False
    return study.accession_number == subject.accession_number != ""


def _among(record: Record, group: Sequence[Claimant]) -> tuple[tuple[str, ...], Conflict | None]:
    """Return the studies of the group that may show the record, or else why none may."""
    everyone = tuple(sorted(each.study.id for each in group))
    if record.kind is Kind.NOTE and len(group) > 1:  # its routes know a study by the UID alone
        return (), Conflict.SEVERAL_PATIENTS
    if not record.subject.patient_id:
        if record.kind is Kind.REPORT and record.id and record.report.status is Status.CANCELLED:
            return everyone, None  # it shows nothing, and reaches only the report that it names
        patients = {  # the copies that Orthanc made bring no second patient
            each.patient
            for each in group
            if {each.study.modified_from, each.study.anonymized_from}.isdisjoint(everyone)
        }
        if len(patients) != 1:
            return (), Conflict.SEVERAL_PATIENTS
        group = [each for each in group if each.patient in patients]
    shown = tuple(sorted(each.study.id for each in group if not each.mismatch(record)))
    return shown, None if shown else group[0].mismatch(record)
