"""Erases the diagnoses and findings whose studies and images Orthanc no longer holds."""

import logging
import time
from dataclasses import replace

from orthanc_cbir.engine.cases.finding_moves import FindingMoves
from orthanc_cbir.engine.cases.finding_store import FindingStore, StoredFinding
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.store import DiagnosisStore
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.orthanc.client import Archive

logger = logging.getLogger(__name__)

DAY = 86400
_IDENTITY_DAYS = 30
"""For how long a study without a diagnosis may return, corrected, with its old name masked."""


class Retention:
    def __init__(
        self,
        archive: Archive,
        store: DiagnosisStore,
        identities: IdentityStore,
        moves: Moves,
        texts: TextIndexUpdater,
        findings: FindingStore,
        finding_moves: FindingMoves,
    ) -> None:
        self._archive, self._store, self._identities = archive, store, identities
        self._moves, self._texts = moves, texts
        self._findings, self._finding_moves = findings, finding_moves

    def purge(self, days: float | None) -> int:
        """Note which studies and images are absent, and erase the records of those absent `days`.

        With None, nothing is erased. Returns how many were.
        """
        self._moves.read_jobs()
        erased = sum(self._purge_one(uid, days) for uid in self._store.uids())
        if erased:
            logger.info("Diagnoses of absent studies erased: %d", erased)
        for study in self._findings.studies():
            if not self._texts.index.get(study):  # its deletion may have gone unseen
                for record in self._findings.of_study(study):
                    if record.file:
                        self._finding_moves.follow(record)
        findings = sum(self._purge_finding(record, days) for record in self._findings.waiting())
        if findings:
            logger.info("Findings on absent images erased: %d", findings)
        self._forget_identities(_IDENTITY_DAYS if days is None else min(days, _IDENTITY_DAYS))
        return erased + findings

    def _purge_one(self, uid: str, days: float | None) -> bool:
        records, now = self._store.get(uid), time.time()
        noted = records[0].absent_since if records else None
        expired = days is not None and now - (noted or now) >= days * DAY
        # The text index may be behind or being rebuilt, so Orthanc has the last word.
        listed = days != 0 and self._texts.index.with_uid(uid)
        absent = not listed and not ((expired or not noted) and self._is_stored(uid))
        if not (absent and expired) and absent == bool(noted):
            return False
        if absent:
            self._texts.studies_changed(self._moves.follow(uid))
        with self._store.transaction():
            if self._store.get(uid) != records:
                return False
            if absent and expired:
                self._store.delete(uid)
                self._identities.delete(uid)
            else:
                self._store.set_absent_since(uid, now if absent else None)
        return absent and expired

    def _purge_finding(self, record: StoredFinding, days: float | None) -> bool:
        noted, now = record.absent_since, time.time()
        expired = days is not None and now - (noted or now) >= days * DAY
        # Its instance has other pixels, or could not be read just then: that is no absence.
        is_stored = self._archive.instance(record.anchor.instance) is not None
        if (noted and not (expired or is_stored)) or self._finding_moves.follow(record).file:
            return False
        if is_stored and not noted:
            return False
        with self._store.transaction():
            if self._findings.get(record.id) != record:
                return False
            if erases := expired and not is_stored:
                self._findings.delete(record.id)
            else:
                self._findings.place(replace(record, absent_since=None if is_stored else now))
        return erases

    def _forget_identities(self, days: float) -> None:
        for uid, noted in self._identities.absences():
            now = time.time()
            needed = bool(self._texts.index.with_uid(uid) or self._identities.are_needed(uid))
            if not needed and now - (noted or now) >= days * DAY and not self._is_stored(uid):
                with self._store.transaction():
                    self._identities.delete(uid)
            elif needed == bool(noted):
                with self._store.transaction():
                    self._identities.set_absent_since(uid, None if needed else now)

    def _is_stored(self, uid: str) -> bool:
        return bool(self._archive.find("StudyInstanceUID", uid))
