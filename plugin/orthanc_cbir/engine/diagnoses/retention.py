"""Erasing the diagnoses of studies that Orthanc no longer holds."""

import logging
import time

from orthanc_cbir.engine.diagnoses.librarian import Librarian

logger = logging.getLogger(__name__)

_DAY = 86400
_IDENTITY_DAYS = 30
"""For how long a study without a diagnosis may return, corrected, with its old name masked."""


def purge(librarian: Librarian, days: float | None) -> int:
    """Note which studies are absent, and erase the diagnoses of those absent for `days` or more.

    With None, nothing is erased. Returns how many were.
    """
    store, erased = librarian.store, 0
    librarian.moves.read_jobs()
    for uid in store.uids():
        records, now = store.get(uid), time.time()
        noted = records[0].absent_since if records else None
        expired = days is not None and now - (noted or now) >= days * _DAY
        # The catalogue may be behind or being rebuilt, so Orthanc has the last word.
        listed = librarian.catalogue.with_uid(uid) if days != 0 else []
        absent = not listed and not ((expired or not noted) and librarian.sources.studies(uid))
        if (absent and expired) or absent != bool(noted):
            if absent:
                librarian.changed(librarian.moves.follow(uid))
            with store.transaction():
                if store.get(uid) != records:
                    continue
                if absent and expired:
                    store.delete(uid)
                    librarian.sources.identities.delete(uid)
                    erased += 1
                else:
                    store.set_absent_since(uid, now if absent else None)
    if erased:
        logger.info("Diagnoses of absent studies erased: %d", erased)
    _forget_identities(librarian, _IDENTITY_DAYS if days is None else min(days, _IDENTITY_DAYS))
    return erased


def _forget_identities(librarian: Librarian, days: float) -> None:
    store, identities = librarian.store, librarian.sources.identities
    for uid, noted in identities.absences():
        now = time.time()
        needed = librarian.catalogue.with_uid(uid) or store.get(uid)
        expired = not needed and now - (noted or now) >= days * _DAY
        if expired and not librarian.sources.studies(uid):
            with store.transaction():
                identities.delete(uid)
        elif bool(needed) == bool(noted):
            with store.transaction():
                identities.set_absent_since(uid, None if needed else now)
