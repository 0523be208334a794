"""Notes: the labels and text that people give a study. The routes call them diagnoses."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orthanc_cbir.engine.errors import ApiError, bad_request, unknown
from orthanc_cbir.engine.records.access import Access, require_revision
from orthanc_cbir.engine.records.case import Case
from orthanc_cbir.engine.records.names import claimant, claimants
from orthanc_cbir.engine.records.record import (
    UNKNOWN_PATIENT,
    Conflict,
    Kind,
    Record,
    Signature,
    Subject,
    Version,
    now,
    tidy_labels,
)
from orthanc_cbir.engine.records.subject import Claimant, reason, settled

_PROPER_UID = re.compile(r"[0-9]+(\.[0-9]+)+")


@dataclass(frozen=True)
class Submission:
    """A note as it is sent. Labels or text that are None are not mentioned."""

    uid: str
    labels: Sequence[str] | None
    text: str | None
    patient_id: str = ""
    accession_number: str = ""
    verbatim: bool = False
    signature: Signature | None = None
    """None for the caller's, as of now."""


def newest(access: Access, uid: str) -> Record | None:
    """Return the last note written under a UID, for whichever patient. It gives the ETag."""
    return next(iter(access.store.notes(uid)), None)


def open_case(access: Access, uid: str) -> Case:
    """Return the case as it was written. Raises if all that it has is withheld."""
    studies = [study for study in access.studies.with_uid(uid) if access.caller.study(study.id)]
    if not studies:
        raise unknown("study")
    case = access.case(studies[0])
    if (case.conflict and not (case.notes or case.sent)) or len(studies) > 1:
        why = reason(Kind.NOTE, case.conflict or Conflict.SEVERAL_PATIENTS)
        raise ApiError(409, "DiagnosisWithheld", f"{why}, so the diagnosis is withheld.")
    return case


def history(access: Access, case: Case) -> list[Version]:
    return [version for note in case.notes for version in access.store.history(note)]


def put(access: Access, sent: Submission, expected: set[str] | None) -> Record:
    """Replace the patient's note, if the UID's revision is one of `expected`."""
    draft, named = _draft(access, sent)
    with access.writing("Diagnosis written"):
        require_revision("diagnosis", newest(access, sent.uid), expected)
        replaced = _replaced(draft, named, stored := access.store.notes(sent.uid))
        for old in stored if len(named) == 1 and draft.placement.shown else ():
            if old not in replaced and named[0].succeeds(old.owner):
                replaced.append(old)  # its PatientID has been corrected since
            elif old not in replaced and not old.owner and old.version.says_the_same(draft.version):
                access.delete(old)  # it was withheld, and has now been given again
        return _write(access, _inheriting(draft, named, replaced), replaced)


def restore(access: Access, uid: str, revision: str, expected: set[str] | None) -> Record:
    """Write an earlier version again, as the newest."""
    for old in history(access, case := open_case(access, uid)):
        if old.revision == revision:
            sent = Submission(uid, old.labels, old.text, case.notes[0].subject.patient_id)
            return put(access, sent, expected)
    raise ApiError(404, "UnknownRevision", "The diagnosis has no such version.")


def erase(access: Access, uid: str, patient_id: str | None, expected: set[str] | None) -> None:
    """Erase one patient's notes under a UID."""
    chosen = access.to_erase(before := access.store.notes(uid), uid, patient_id)
    with access.writing("Diagnosis erased"):
        require_revision("diagnosis", newest(access, uid), expected)
        if {n.serial for n in access.store.notes(uid)} != {n.serial for n in before}:
            raise ApiError(412, "Changed", "The diagnosis was changed while it was being erased.")
        for note in chosen:
            access.delete(note)
    access.records.await_readers()


def patch_all(
    access: Access, rows: Sequence[Submission], *, dry_run: bool
) -> list[tuple[Record, Record | None] | ApiError]:
    """Write rows in one transaction. Each keeps what it does not mention of the earlier note."""
    results: dict[int, tuple[Record, Record | None] | ApiError] = {}
    drafts: dict[tuple[str, str], tuple[int, Record, list[Claimant]]] = {}
    for at, row in enumerate(rows):
        try:
            draft, named = _draft(access, row)
            if (
                drafts.setdefault((draft.subject.study_uid, draft.whose), (at, draft, named))[0]
                != at
            ):
                raise bad_request("An earlier row is for the same study")
        except ApiError as error:
            results[at] = error
    with contextlib.nullcontext() if dry_run else access.writing("Diagnoses written"):
        for at, draft, named in drafts.values():
            replaced = _replaced(draft, named, access.store.notes(draft.subject.study_uid))
            for old in replaced[:1]:
                version = replace(
                    draft.version,
                    labels=(old if rows[at].labels is None else draft).version.labels,
                    text=(old if rows[at].text is None else draft).version.text,
                )
                subject = draft.subject if draft.subject.patient_id else old.subject
                draft = replace(draft, version=version, subject=subject)
            draft = _inheriting(draft, named, replaced)
            written = draft if dry_run else _write(access, draft, replaced)
            results[at] = written, next(iter(replaced), None)
    return [results[at] for at in range(len(rows))]


def exported(access: Access, uid: str) -> list[Record] | None:
    """Return the notes under a UID as they are listed, oldest first. None if it is forbidden."""
    if any(map(access.is_hidden, access.studies.with_uid(uid))):
        return None
    stored, listed = access.store.notes(uid), list[Record]()
    for old in stored:
        note = settled(old, claimants(old, access.studies))
        if note.hold or (old.owner and (note.placement.conflict or len(stored) > 1)):
            # Or importing an export would hand it to whoever has the UID.
            note = replace(note, subject=Subject(uid, "", note.whose or UNKNOWN_PATIENT))
        if not (note.placement.shown and any(newer.placement.shown for newer in listed)):
            listed.append(note)
    return listed[::-1]


def _draft(access: Access, sent: Submission) -> tuple[Record, list[Claimant]]:
    """Ask Orthanc all that a write depends on, before its transaction begins."""
    if sent.labels is None and sent.text is None:
        raise bad_request("It has neither Labels nor Text")
    studies = access.with_uid(uid := sent.uid or _uid_of(access, sent.accession_number))
    numbered = [s for s in studies if s.accession_number == sent.accession_number != ""]
    if sent.accession_number and not numbered and any(s.accession_number for s in studies):
        raise bad_request("The study with this UID has another accession number")
    # Orthanc also stores studies whose UIDs break the standard.
    if not (_PROPER_UID.fullmatch(uid) or studies or sent.verbatim or newest(access, uid)):
        raise bad_request("This is no StudyInstanceUID, which has only digits and dots")
    patient_id, hold = sent.patient_id, None
    if patient_id == UNKNOWN_PATIENT:
        patient_id, hold = "", Conflict.NO_PATIENT
    elif not patient_id and len(studies) > len(numbered) == 1:
        patient_id = numbered[0].patient_id
    signature = sent.signature or Signature(access.caller.user, now())
    version = Version(tidy_labels(sent.labels or ()), sent.text or "", signature)
    named = [claimant(study, access.studies) for study in studies]
    return settled(
        Record(Kind.NOTE, Subject(uid, "", patient_id), version, hold=hold), named
    ), named


def _uid_of(access: Access, accession_number: str) -> str:
    if not accession_number:
        raise bad_request("It needs a StudyInstanceUID or an AccessionNumber")
    # All studies count, readable or not: the one that the caller sees may be the wrong one.
    studies = access.studies.with_number(accession_number)
    if all(map(access.is_hidden, studies)):
        raise bad_request("The accession number fits no study")
    if len(studies) > 1:
        raise bad_request("The accession number fits several studies")
    return studies[0].uid


def _replaced(draft: Record, named: Sequence[Claimant], stored: list[Record]) -> list[Record]:
    """Return the stored notes that are for the same patient as the draft, newest first."""
    if target := next((each for each in named if not each.mismatch(draft)), None):
        return [old for old in stored if not target.mismatch(old)]
    if named or draft.hold:
        return [old for old in stored if (old.subject, old.hold) == (draft.subject, draft.hold)]
    if draft.whose:
        return [old for old in stored if old.whose in ("", draft.whose)]
    # With neither a study nor a PatientID to go by, it is for whoever had the UID last.
    return sorted(stored, key=lambda old: old.owner is None)[:1]


def _inheriting(draft: Record, named: Sequence[Claimant], replaced: Sequence[Record]) -> Record:
    owner = next((each.owner for each in (draft, *replaced) if each.owner), None)
    return settled(replace(draft, owner=owner), named)


def _write(access: Access, new: Record, replaced: Sequence[Record]) -> Record:
    for old in replaced if len(replaced) == 1 else ():
        if old.version.says_the_same(new.version) and (old.subject, old.hold) == (
            new.subject,
            new.hold,
        ):
            return access.put(replace(new, version=old.version, serial=old.serial))
    return access.put(new, replaced)
