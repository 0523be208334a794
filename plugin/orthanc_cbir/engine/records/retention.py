"""Erases the records whose studies or images Orthanc no longer holds."""

import logging
import time
from dataclasses import replace

from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.records.access import Records
from orthanc_cbir.engine.records.names import claimants
from orthanc_cbir.engine.records.record import Record

logger = logging.getLogger(__name__)

DAY = 86400
_IDENTITY_DAYS = 30
"""For how long a study without a record may return, corrected, with its old name masked."""


def purge(records: Records, days: float | None, *, spare_awaited: bool = False) -> int:
    """Note which records' images are absent, and erase those that have been so for `days`.

    With None, nothing is erased. With `spare_awaited`, nothing is whose images have yet to come.
    Returns how many records were erased.
    """
    store, now, erased = records.store, time.time(), 0

    def has_expired(record: Record) -> bool:
        if days is None or (spare_awaited and record.is_awaiting):
            return False
        return now - (record.absent_since or now) >= days * DAY

    def needs_a_look(record: Record) -> bool:
        # The directory may not yet have heard of a deletion. That matters only if no time is given.
        if days != 0 and any(map(records.directory.lists, record.placement.shown)):
            return False
        return record.absent_since is None or has_expired(record)

    for page in store.pages():
        studies = records.directory.view()
        looked = _looked_at(records, list(filter(needs_a_look, page)), studies)
        followed, stored = (
            [r for r, _ in looked],
            {r.serial for r, is_stored in looked if is_stored},
        )
        if changed := [r for r in followed if r.absent_since or r.serial not in stored]:
            with store.transaction():
                for record in filter(store.holds, changed):
                    if record.serial not in stored and has_expired(record):
                        store.delete(record)
                        erased += 1
                    else:
                        since = None if record.serial in stored else record.absent_since or now
                        store.put(replace(record, absent_since=since))
    if erased:
        logger.info("Records of absent images erased: %d", erased)
    _forget_identities(records, _IDENTITY_DAYS if days is None else min(days, _IDENTITY_DAYS))
    return erased


def _looked_at(records: Records, page: list[Record], studies: Studies) -> list[tuple[Record, bool]]:
    """Follow records, and tell whether each one's images are stored. One in doubt is left out."""
    try:
        return [
            (each, _is_stored(each, studies)) for each in records.follower.follow(page, studies)
        ]
    except ArchiveDown:
        studies.archive.require_up()
        return [x for r in page for x in _looked_at(records, [r], studies)] if page[1:] else []


def _is_stored(record: Record, studies: Studies) -> bool:
    if (
        record.anchor
    ):  # an instance with other pixels, or one that cannot be read now, is no absence
        return studies.instance(record.anchor.instance) is not None
    uids = record.subject.study_uid, record.owner and record.owner.uid
    return any(
        each.study.id in record.placement.named and (each.study.uid in uids or each.may_own(record))
        for each in claimants(record, studies)
    )


def _forget_identities(records: Records, days: float) -> None:
    identities, directory, now = records.identities, records.directory, time.time()
    for uid, noted in identities.absences():
        needed = bool(directory.listed("StudyInstanceUID", uid) or identities.are_needed(uid))
        if not needed and now - (noted or now) >= days * DAY and not directory.view().with_uid(uid):
            with records.store.transaction():
                identities.delete(uid)
        elif needed == bool(noted):
            with records.store.transaction():
                identities.set_absent_since(uid, None if needed else now)
