"""Findings that people save: a region of one frame, which stays with that frame's pixels."""

import contextlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from cbir_core.pixels import NotSearchable
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.errors import ApiError, bad_request, unknown
from orthanc_cbir.engine.records.access import Access, require_revision
from orthanc_cbir.engine.records.finding_source import Finding, may_read, readable_part, saved
from orthanc_cbir.engine.records.follow import anchor_on
from orthanc_cbir.engine.records.names import claimants
from orthanc_cbir.engine.records.record import (
    Change,
    Kind,
    Owner,
    Record,
    Signature,
    Subject,
    Version,
    now,
    tidy_labels,
)
from orthanc_cbir.engine.records.subject import reason, settled

T = TypeVar("T")
Outcome = tuple[Record, Change] | ApiError


@dataclass(frozen=True)
class FindingSubmission:
    """A finding as it is sent. What is None is not mentioned."""

    instance: str | None = None
    frame: int | None = None
    region: Box | None = None
    labels: Sequence[str] | None = None
    text: str | None = None
    patient_id: str = ""


def open_finding(access: Access, identifier: str) -> tuple[Finding, Record | None]:
    """Return a finding, and its record if it was saved. Raises if it waits or is withheld."""
    if record := _followed(access, identifier):
        if record.placement.shown and may_read(access.caller, saved(record)):
            return saved(record), record
        if (why := reason(record.kind, record.placement.conflict)) and not access.is_forbidden(
            record
        ):
            raise ApiError(409, "FindingWithheld", f"{why}, so it is withheld.")
    elif (finding := access.records.findings.get(identifier)) and (
        part := readable_part(access.caller, finding)
    ):
        return part, None
    raise unknown("finding")


def of_study(access: Access, study: str) -> list[tuple[Finding, Record | None]]:
    """Return the findings of a study that the caller may read, as `open_finding` does one."""
    stored = access.store.of_study(access.caller.require_study(study), [Kind.FINDING])
    followed = access.records.follower.follow(stored, access.studies)
    found: list[tuple[Finding, Record | None]] = [
        (saved(r), r) for r in followed if study in r.placement.shown
    ]
    found += ((each, None) for each in access.records.findings.of_study(study) if each.source)
    return [
        (part, record) for each, record in found if (part := readable_part(access.caller, each))
    ]


def save(access: Access, sent: FindingSubmission) -> Record:
    """Add a finding. One that is sent twice is stored once."""
    draft = _draft(access, sent)
    with access.writing("Finding saved"):
        twin = next((old for old in _at_same_place(access, draft) if _is_repeat(draft, old)), None)
        return _write(access, draft, twin)[0]


def put(
    access: Access, identifier: str, sent: FindingSubmission, expected: set[str] | None
) -> Record:
    """Replace the labels and text, and the region if one is sent."""
    anchor = (old := _changeable(access, identifier)).anchor
    if not (anchor and anchor.file):
        raise unknown("finding")
    if sent.instance not in (None, anchor.instance) or sent.frame not in (None, anchor.frame):
        raise bad_request("A finding stays on its frame. Erase it, and save one on the other")
    # A reader is not told the check, and so cannot send it back with a change.
    check = sent.patient_id or (old.subject.patient_id if old.placement.shown else "")
    region = sent.region or old.version.region
    sent = FindingSubmission(anchor.instance, anchor.frame, region, sent.labels, sent.text, check)
    draft = _draft(access, sent)
    with access.writing("Finding changed"):
        return _write(access, draft, _current(access, identifier, expected))[0]


def restore(access: Access, identifier: str, revision: str, expected: set[str] | None) -> Record:
    """Write an earlier version again, as the newest."""
    _changeable(access, identifier)
    _, record = open_finding(access, identifier)
    for old in access.store.history(record) if record else ():
        if old.revision == revision:
            sent = FindingSubmission(None, None, old.region, old.labels, old.text)
            return put(access, identifier, sent, expected)
    raise ApiError(404, "UnknownRevision", "The finding has no such version.")


def erase(access: Access, identifier: str, expected: set[str] | None) -> None:
    _changeable(access, identifier)
    with access.writing("Finding erased"):
        access.delete(_current(access, identifier, expected))


def patch_all(access: Access, rows: Sequence[FindingSubmission]) -> list[Outcome]:
    """Write rows in one transaction. One for a saved region keeps what it does not mention."""

    def patch(row: FindingSubmission, draft: Record) -> tuple[Record, Change]:
        same = _at_same_place(access, draft)
        if old := next((each for each in same if _is_repeat(draft, each)), next(iter(same), None)):
            version = replace(
                draft.version,
                labels=(old if row.labels is None else draft).version.labels,
                text=(old if row.text is None else draft).version.text,
            )
            check = row.patient_id or old.subject.patient_id
            draft = replace(
                draft, version=version, subject=replace(draft.subject, patient_id=check)
            )
        return _write(access, draft, old)

    drafts = [_tried(_draft, access, row) for row in rows]
    with access.writing("Findings saved"):
        pairs = zip(rows, drafts, strict=True)
        return [d if isinstance(d, ApiError) else _tried(patch, row, d) for row, d in pairs]


def import_all(access: Access, records: Sequence[Record], *, dry_run: bool) -> list[Outcome]:
    """Write exported records under their own IDs. Each waits until its pixels are found."""

    def take(record: Record) -> tuple[Record, Change]:
        if old := access.store.finding(record.id):
            if not (old.anchor and record.anchor and old.anchor.digest == record.anchor.digest):
                raise bad_request("A finding on another image has this ID")
            subject = replace(old.subject, patient_id=record.subject.patient_id)
            record = replace(old, version=record.version, subject=subject)
        access.require_room(record, old)
        if (change := _change(record, old)) != "Unchanged" and not dry_run:
            access.put(record, [old] if old else [])
        return record, change

    known = ([record, access.store.finding(record.id) or record] for record in records)
    forbidden = [any(map(access.is_forbidden, both)) for both in known]
    with contextlib.nullcontext() if dry_run else access.writing("Findings imported"):
        pairs = zip(records, forbidden, strict=True)
        outcomes = [unknown("study") if no else _tried(take, record) for record, no in pairs]
    return [
        each
        if dry_run or isinstance(each, ApiError)
        else (_followed(access, each[0].id) or each[0], each[1])
        for each in outcomes
    ]


def _followed(access: Access, identifier: str) -> Record | None:
    record = access.store.finding(identifier)
    return record and access.records.follower.follow([record], access.studies)[0]


def _changeable(access: Access, identifier: str) -> Record:
    """Return a saved finding that the caller may change. It may be waiting or withheld."""
    if record := _followed(access, identifier):
        if not access.is_forbidden(record):
            return record
    elif open_finding(access, identifier):
        message = "This finding is read from an annotation, and lasts as long as that does."
        raise ApiError(409, "FindingNotSaved", message)
    raise unknown("finding")


def _current(access: Access, identifier: str, expected: set[str] | None) -> Record:
    if (record := access.store.finding(identifier)) is None:
        raise unknown("finding")
    require_revision("finding", record, expected)
    return record


def _draft(access: Access, sent: FindingSubmission) -> Record:
    """Ask Orthanc and a decoder all that a write depends on, before its transaction begins."""
    assert sent.instance and sent.region
    caller, frame = access.caller, sent.frame or 0
    instance = caller.require_instance(sent.instance)
    access.studies.know(study := caller.require_study(caller.require_series(instance.series).study))
    if (summary := access.records.follower.summary(instance, frame)) is None:
        raise bad_request(f"The instance has no frame {frame}. Frames are counted from 0")
    if summary.is_blank:
        raise bad_request("The frame is blank")
    try:
        summary.framing.require_seen(sent.region)
    except NotSearchable as error:
        raise bad_request(str(error)) from None
    signature = Signature(caller.user, now())
    return Record(
        Kind.FINDING,
        Subject(study.uid, "", sent.patient_id),
        Version(tidy_labels(sent.labels or ()), sent.text or "", signature, sent.region),
        secrets.token_hex(12),
        anchor_on(instance, frame, summary),
        Owner.of(study),
    )


def _write(access: Access, draft: Record, old: Record | None) -> tuple[Record, Change]:
    """Store a draft, as the next version of `old` if that is given."""
    access.require_room(draft, old)
    if old:
        version = (old if _is_repeat(draft, old) else draft).version
        draft = replace(draft, id=old.id, serial=old.serial, version=version)
    draft, change = settled(draft, claimants(draft, access.studies)), _change(draft, old)
    return access.put(draft, [old] if old and change == "Replaced" else []), change


def _at_same_place(access: Access, draft: Record) -> list[Record]:
    def place(record: Record) -> object:
        return record.anchor and (record.anchor.frame, record.anchor.digest, record.version.region)

    assert draft.anchor and draft.version.region
    near = access.store.at_place(draft.anchor.instance, draft.version.region.x)
    return [each for each in near if place(each) == place(draft)]


def _is_repeat(new: Record, old: Record) -> bool:
    return (
        new.version.says_the_same(old.version) and new.subject.patient_id == old.subject.patient_id
    )


def _change(new: Record, old: Record | None) -> Change:
    return "Added" if old is None else "Unchanged" if _is_repeat(new, old) else "Replaced"


def _tried(action: Callable[..., T], *arguments: object) -> T | ApiError:
    """Return the refusal of one row, so that it stops no other."""
    try:
        return action(*arguments)
    except ApiError as error:
        return error
