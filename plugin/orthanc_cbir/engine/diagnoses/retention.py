"""Erasing the diagnoses of studies that Orthanc no longer holds."""

import time

from orthanc_cbir.engine.diagnoses.librarian import Librarian

_DAY = 86400


def purge(librarian: Librarian, days: float | None) -> int:
    """Note which studies are absent, and erase the diagnoses of those absent for `days` or more.

    With None, nothing is erased. Returns how many were.
    """
    store, erased = librarian.store, 0
    for given in store:
        uid, now = given.study_uid, time.time()
        since = given.absent_since or now
        expired = days is not None and now - since >= days * _DAY
        # The catalogue may be behind or being rebuilt, so Orthanc has the last word.
        unsure = expired or given.absent_since is None
        listed = librarian.catalogue.with_uid(uid) if days != 0 else []
        absent = not listed and not (unsure and librarian.sources.studies(uid))
        if (absent and expired) or absent != (given.absent_since is not None):
            with store.transaction():
                if store.get(uid) != given:
                    continue
                if absent and expired:
                    store.delete(uid)
                    erased += 1
                else:
                    store.set_absent_since(uid, since if absent else None)
    return erased
