"""Reports that a RIS sent. Every version is a record, so that they may arrive in any order."""

import hashlib
import json
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace

from cbir_core.text.reports import Report, Status, in_force
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import ApiError, bad_request, unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.orthanc.resources import Study, identifier_of
from orthanc_cbir.engine.records.access import Access, Records
from orthanc_cbir.engine.records.names import claimants, renamed
from orthanc_cbir.engine.records.record import (
    Change,
    Conflict,
    Kind,
    Placement,
    Record,
    Signature,
    Subject,
    Version,
    now,
)
from orthanc_cbir.engine.records.subject import by_order, place, settled

MOST_VERSIONS = 100
_MOST_SENDERS, _LONGEST_PAUSE_SECONDS = 100, 3600


@dataclass(frozen=True)
class SentReport:
    """One version of a report, as it is sent."""

    report: Report
    subject: Subject
    received: str = ""
    withheld: bool = False
    candidates: Sequence[Subject] = ()
    """Other names that it may be meant under, the best first."""


@dataclass(frozen=True)
class Receipt:
    placement: Placement
    """Among the studies that the sender may read."""
    change: Change | None
    """None for a conflict, and where it might tell of a study that the sender may not read."""


class Intake:
    """Takes reports in. One for a study that its sender may not read is held until they may.

    Such a report is answered like one for an absent study, so it must not be lost. The sender's
    last request stays in memory meanwhile, and Orthanc is asked again as them, ever less often.
    """

    def __init__(self, records: Records) -> None:
        self._records, self._lock, self._pause = records, threading.Lock(), 1.0
        self._senders: dict[str, Caller] = {}
        self.loop = Loop("check of held reports", self.step)

    def write(self, caller: Caller, versions: Sequence[SentReport]) -> list[Receipt | ApiError]:
        """Store versions in one transaction. One that is refused stops no other."""
        access = Access(self._records, caller)
        sender = json.dumps(caller.audited) if caller.user else secrets.token_hex(8)
        listed = self._records.directory.listed
        access.studies.fetch(
            study
            for name in (each.subject for each in versions)
            for study in listed("StudyInstanceUID", name.study_uid)[:1]
            or listed("AccessionNumber", name.accession_number, name.patient_id)[:1]
        )
        drafts = [_draft(access, each, sender) for each in versions]
        outcomes: list[Receipt | ApiError] = []
        with access.writing("Reports written"):
            for draft, seen in drafts:
                try:
                    change = _add(access, draft, seen)
                except ApiError as error:
                    outcomes.append(error)
                else:
                    may_know = not caller.is_filtered or (seen.shown and draft.subject.patient_id)
                    outcomes.append(
                        Receipt(seen, change if may_know and not seen.conflict else None)
                    )
        if caller.is_filtered and access.store.held_from(sender, 0):
            with self._lock:
                is_new = self._senders.pop(sender, None) is None
                self._senders = dict([*self._senders.items(), (sender, caller)][-_MOST_SENDERS:])
            if is_new or any(draft.sender for draft, _ in drafts):
                self._pause = min(self._pause, 1.0)
                self.loop.wake()
        return outcomes

    def step(self) -> float:
        began = time.monotonic()
        for sender, caller in self._senders.copy().items():
            try:
                has_more = self._release(sender, caller)
            except ApiError:  # the login has run out, so the sender's next request is awaited
                has_more = False
            if not has_more:
                with self._lock:
                    if self._senders.get(sender) is caller:
                        del self._senders[sender]
        self.loop.stopping.wait(20 * (time.monotonic() - began))  # however often it is woken
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return self._pause / 2

    def _release(self, sender: str, caller: Caller) -> bool:
        """Let go of the reports whose studies the sender may now read. True if any stay held."""
        store, last = self._records.store, 0
        while held := store.held_from(sender, last):
            access, last = Access(self._records, caller.afresh()), held[-1].serial or 0
            allowed = [
                (r, replace(r, hold=None, sender=None)) for r in held if not access.is_forbidden(r)
            ]
            allowed = [(old, settled(new, claimants(new, access.studies))) for old, new in allowed]
            if allowed:
                with access.writing("Reports released"):
                    for old, new in allowed:
                        if store.holds(old):
                            access.put(new)
        return bool(store.held_from(sender, 0))


def erase(access: Access, uid: str, patient_id: str | None) -> None:
    """Erase every version of one patient's reports on a stored study."""
    if not (studies := access.with_uid(uid)):
        raise unknown("study")
    stored = {r.serial: r for s in studies for r in access.store.of_study(s, [Kind.REPORT])}
    followed = access.records.follower.follow(list(stored.values()), access.studies)
    found = [
        each
        for study in studies
        for order in by_order(study, [r for r in followed if study.id in r.placement.named])
        for each in order
    ]
    if any(map(access.is_forbidden, chosen := access.to_erase(found, uid, patient_id))):
        raise unknown("study")
    with access.writing("Reports erased"):
        for version in chosen:
            access.delete(version)
    access.records.await_readers()


def merge_patient(access: Access, former: str, current: str) -> None:
    """Take two PatientIDs as one person's, so that records fit their studies under either."""
    records = access.records
    if not all(map(records.directory.identifies, [former, current])) or former == current:
        raise bad_request("It needs two different PatientIDs, neither of them a placeholder")
    patients = {
        former,
        current,
        *records.identities.merged_with(former),
        *records.identities.merged_with(current),
    }
    identifiers = [s for each in patients for s in access.studies.of_patient(identifier_of(each))]
    if any(map(access.is_hidden, filter(None, map(access.studies.study, identifiers)))):
        raise unknown("patient")
    with access.writing("Patients merged"):
        records.identities.merge(former, current)
    for study in identifiers:
        records.follower.follow_study(study, access.studies)


def exported(access: Access, record: Record) -> tuple[SentReport, Placement]:
    """Return a version so that, sent again, it reaches its own patient alone."""
    subject, owner = record.subject, record.owner
    if owner:
        subject = Subject(subject.study_uid and owner.uid, subject.accession_number, record.whose)
    sent = SentReport(
        record.report,
        subject,
        record.received,
        bool(record.hold),
        () if owner else record.candidates,
    )
    return sent, _as_seen(access, record)


def _draft(access: Access, sent: SentReport, sender: str) -> tuple[Record, Placement]:
    """Ask Orthanc all that a write depends on. Returns too what the sender may be told."""
    subject, report = sent.subject, sent.report
    names = dict.fromkeys([subject, *sent.candidates])
    vouched = [name for name in names if access.records.directory.identifies(name.patient_id)]
    subject, *candidates = vouched or [replace(subject, patient_id="")]
    said: list[object] = [
        subject.accession_number,
        subject.study_uid,
        subject.patient_id,
        sent.withheld,
    ]
    said += [report.id, report.status, report.issued, report.author, report.text]
    said.append(json.dumps(list(map(astuple, report.codes))))
    said += [*map(astuple, candidates), *(["addendum"] if report.is_addendum else [])]
    version = Version(
        signature=Signature(time=min(sent.received or now(), now())),
        report=report,
        revision=hashlib.blake2b(json.dumps(said).encode(), digest_size=16).hexdigest(),
    )
    as_sent = Record(Kind.REPORT, subject, version, report.id, candidates=tuple(candidates))
    try:
        record = _named(access, as_sent, lambda _: False)
        if not (access.caller.is_filtered or sent.withheld):
            record = settled(record, claimants(record, access.studies))
            return record, record.placement
        seen = _as_seen(access, _named(access, as_sent, access.is_hidden))
        if not sent.withheld and access.is_forbidden(record):
            record = replace(record, hold=Conflict.FORBIDDEN, sender=sender)
        elif sent.withheld:
            record = replace(record, hold=Conflict.FORBIDDEN)
        return settled(record, claimants(record, access.studies)), seen
    except ArchiveDown:
        if access.caller.is_filtered or sent.withheld:
            raise
        return as_sent, Placement()  # it is placed once Orthanc gives its study


def _named(access: Access, record: Record, is_hidden: Callable[[Study], bool]) -> Record:
    """Choose a version's name, and send it after the earlier versions, wherever they have gone."""
    studies = access.studies
    record = renamed(record, studies, access.records.identities, is_hidden)
    names = [record.subject, *record.candidates]
    earlier = [r for name in names for r in _related(access, replace(record, subject=name))]
    earlier += (  # those whose PatientID has been corrected since
        each
        for each in access.store.formerly(record.subject)
        if record.id in ("", each.id) and each.subject.accession_number == names[0].accession_number
    )
    for each in earlier:
        if each.version.revision == record.version.revision and each.hold is not Conflict.FORBIDDEN:
            return replace(record, subject=each.subject, owner=each.owner, hold=each.hold)
    earlier = [
        each
        for each in earlier
        if each.owner
        and record.subject.study_uid in ("", each.subject.study_uid)
        and record.subject.patient_id in ("", each.whose, *(n.patient_id for n in each.candidates))
    ]
    if not earlier:
        return record
    last = earlier[-1]
    heir = replace(record, owner=last.owner)
    if record.subject.patient_id and not place(record, claimants(record, studies, is_hidden)).shown:
        heir = replace(
            heir,
            subject=Subject(record.subject.study_uid, last.subject.accession_number, last.whose),
        )
    if not record.subject.patient_id and record.id == last.id != "":
        return heir
    alone, after = (place(each, claimants(each, studies, is_hidden)) for each in (record, heir))
    is_sound = alone.conflict is not Conflict.SEVERAL_PATIENTS and {*alone.shown} <= {*after.shown}
    return heir if is_sound else record


def _as_seen(access: Access, record: Record) -> Placement:
    """Place a record as if the studies that the caller may not read were absent."""
    return place(record, claimants(record, access.studies, access.is_hidden))


def _is_cancellation(record: Record) -> bool:
    return record.report.status is Status.CANCELLED


def _related(access: Access, record: Record) -> list[Record]:
    """Return the stored versions that this one may replace, cancel or be cancelled by."""
    cancels_all = _is_cancellation(record) and not record.id
    related = access.store.reports(record.subject, None if cancels_all else record.id)
    uid = record.subject.study_uid
    return [each for each in related if not uid or each.subject.study_uid in ("", uid)]


def _add(access: Access, new: Record, seen: Placement) -> Change:
    """Store a version unless it is a repeat, and return what it changes."""
    related, is_cancellation = _related(access, new), _is_cancellation(new)
    # Under a filter, those that may be another patient's or on a hidden study are left out.
    counted = [
        each
        for each in related
        if not each.hold
        and (
            not access.caller.is_filtered
            or (each.subject.patient_id and set(seen.shown) & set(each.placement.shown))
        )
    ]
    before, after = in_force(counted), in_force([*counted, new])
    revisions = [each.version.revision for each in related]
    twins = [at for at, revision in enumerate(revisions) if revision == new.version.revision]
    if twins and related[twins[-1]].hold is Conflict.FORBIDDEN:
        new = replace(new, serial=related[twins[-1]].serial)
    elif twins and is_cancellation:
        # One without a time counts again if it has something new to cancel.
        later = (each for each in related[twins[-1] :] if not _is_cancellation(each))
        if new.report.issued or not any(each.received <= new.received for each in later):
            return "Unchanged"
    elif twins:
        # If a repeated cancellation has hidden it, then that was only the same messages again.
        for at, each in enumerate(related):
            if at > twins[-1] and revisions[at] in revisions[: twins[-1]] and not new.hold:
                access.delete(each)
        return "Unchanged"
    elif not is_cancellation:
        if sum((each.id, each.hold) == (new.id, new.hold) for each in related) >= MOST_VERSIONS:
            raise bad_request(f"A report may have {MOST_VERSIONS} versions")
        access.require_room(new)
    access.put(new)
    for old in related:
        if old.absent_since and old.serial != new.serial:  # so that all are purged together
            access.store.put(replace(old, absent_since=None))
    if before == after:
        return "Unchanged"
    return "Cancelled" if is_cancellation else "Added" if len(after) > len(before) else "Replaced"
