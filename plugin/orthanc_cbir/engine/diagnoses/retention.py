"""Erasing the diagnoses of studies that Orthanc no longer holds."""

import logging
import time

from orthanc_cbir.engine.diagnoses.librarian import Librarian

logger = logging.getLogger(__name__)

_DAY = 86400


def purge(librarian: Librarian, days: float | None) -> int:
    """Note which studies are absent, and erase the diagnoses of those absent for `days` or more.

    With None, nothing is erased. Returns how many were.
    """
    store, erased = librarian.store, 0
    for uid in store.uids():
        records, now = store.get(uid), time.time()
        noted = records[0].absent_since if records else None
        expired = days is not None and now - (noted or now) >= days * _DAY
        # The catalogue may be behind or being rebuilt, so Orthanc has the last word.
        listed = librarian.catalogue.with_uid(uid) if days != 0 else []
        absent = not listed and not ((expired or not noted) and librarian.sources.studies(uid))
        if (absent and expired) or absent != bool(noted):
            with store.transaction():
                if store.get(uid) != records:
                    continue
                if absent and expired:
                    store.delete(uid)
                    erased += 1
                else:
                    store.set_absent_since(uid, now if absent else None)
    if erased:
        logger.info("Diagnoses of absent studies erased: %d", erased)
        store.wipe_log()
    return erased
