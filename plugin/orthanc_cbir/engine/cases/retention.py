"""Erases the diagnoses, reports and findings whose studies and images Orthanc no longer holds."""

import logging
import time
from dataclasses import replace

from orthanc_cbir.engine.cases.finding_moves import FindingMoves
from orthanc_cbir.engine.cases.finding_store import FindingStore, StoredFinding
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.report_store import ReportStore, SentReport
from orthanc_cbir.engine.cases.sent_reports import SentReports
from orthanc_cbir.engine.cases.store import DiagnosisStore
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import identifier_of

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
        reports: ReportStore,
        sent: SentReports,
    ) -> None:
        self._reports, self._sent = reports, sent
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
        reports = sum(self._purge_reports(page, days) for page in self._reports.pages())
        if reports:
            logger.info("Versions of reports on absent studies erased: %d", reports)
        self._forget_identities(_IDENTITY_DAYS if days is None else min(days, _IDENTITY_DAYS))
        return erased + findings + reports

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

    def _purge_reports(self, versions: list[SentReport], days: float | None) -> int:
        now = time.time()
        noted, erased = [], []
        stored = self._texts.index.among(each.owner.study for each in versions if each.owner)
        for version in versions:
            has_study = (version.owner and version.owner.study in stored) or self._has_study(
                version
            )
            since = None if has_study else version.absent_since or now
            if since and days is not None and self._has_expired(version, now - days * DAY, now):
                erased.append(version)
            elif since != version.absent_since:
                noted.append((version, since))
        if noted or erased:
            with self._store.transaction():
                for version, since in noted:
                    self._reports.set_absent_since(version, since)
                for version in erased:
                    self._reports.delete(version)
        return len(erased)

    def _has_study(self, version: SentReport) -> bool:
        index = self._texts.index
        patient = identifier_of(version.patient_id) if version.patient_id else None
        owned = version.owner and [version.owner.study, *index.modified_from(version.owner.study)]
        return (
            any(map(index.patient_of, owned or []))
            or bool(version.study_uid and index.with_uid(version.study_uid))
            or any(
                patient in (None, index.patient_of(s)) for s in self._sent.studies_named_by(version)
            )
        )

    def _has_expired(self, version: SentReport, before: float, now: float) -> bool:
        """A report's versions go together, or an earlier one would outlive its cancellation."""
        related = self._reports.under(version.accession_number, version.study_uid)
        if any(
            (each.absent_since or now) > before
            for each in related
            if each.may_share_patient(version)
        ):
            return False
        # The text index may be behind or being rebuilt, so Orthanc has the last word.
        numbered = map(
            self._archive.study, self._archive.find("AccessionNumber", version.accession_number)
        )
        return not (
            any(study and version.patient_id in ("", study.patient_id) for study in numbered)
            or any(map(self._is_stored, {version.study_uid, version.owner_uid}))
        )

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
