"""Takes reports in, lists and erases them, for a caller who may not be allowed every study."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cbir_core.text.reports import Status, in_force
from orthanc_cbir.engine.cases.reading import DiagnosisReader
from orthanc_cbir.engine.cases.report_store import ReportStore, SentReport
from orthanc_cbir.engine.cases.sent_reports import NOBODY, SentReports
from orthanc_cbir.engine.cases.store import now
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.errors import unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import identifier_of

logger = logging.getLogger(__name__)

OTHER_PATIENT = "The PatientID given with the report is not the study's"
SEVERAL_PATIENTS = "It has no PatientID, and several patients have had its number or UID"
FORBIDDEN = "Its sender was not allowed to read the study"
_CATCH_UP_SECONDS = 2
_MOST_AWAITED = 10
"""A sender of more is importing, and would gain nothing by waiting until each can be found."""

Change = Literal["Added", "Replaced", "Cancelled", "Unchanged"]


@dataclass(frozen=True)
class Standing:
    """Where a version stands with those of the studies that it names that the caller may read."""

    is_stored: bool
    conflict: str | None
    is_forbidden: bool
    """It may be for a patient of whose studies under that name the caller may read none."""


@dataclass(frozen=True)
class Receipt:
    standing: Standing
    change: Change | None
    """None for a conflict, and where it might tell of a study that the caller may not read."""


class ReportWriter:
    def __init__(
        self,
        archive: Archive,
        store: ReportStore,
        sent: SentReports,
        reader: DiagnosisReader,
        texts: TextIndexUpdater,
        identifies: Callable[[str], bool],
    ) -> None:
        self._archive, self._store, self._sent, self._reader = archive, store, sent, reader
        self._texts, self._identifies = texts, identifies

    def write(self, caller: Caller, versions: Sequence[SentReport]) -> list[Receipt]:
        """Store versions in one transaction. A forbidden study is answered as an absent one."""
        time = now()
        versions = [
            replace(
                each,
                patient_id=each.patient_id if self._identifies(each.patient_id) else "",
                received=min(each.received or time, time),
            )
            for each in versions
        ]
        standings = [self._standing(caller, each) for each in versions]
        receipts, added = [], []
        with self._store.transaction():
            for version, standing in zip(versions, standings, strict=True):
                version = replace(version, withheld=version.withheld or standing.is_forbidden)
                change: Change = "Unchanged"
                if serial := self._store.add(version):
                    added.append(version := replace(version, serial=serial))
                    change = self._change(caller, version)
                    if standing.conflict == SEVERAL_PATIENTS:
                        self._store.set_owner(version, NOBODY, "")
                may_know = not caller.is_filtered or (standing.is_stored and version.patient_id)
                receipts.append(
                    Receipt(standing, change if may_know and not standing.conflict else None)
                )
        # Only now, so that a study which came into the text index meanwhile is not missed.
        studies = [study for each in added for study in self._sent.studies_named_by(each)]
        self._announce(caller, "Reports written", studies)
        if any(each.is_stored for each in standings) and len(versions) <= _MOST_AWAITED:
            self._texts.catch_up(_CATCH_UP_SECONDS)
        return receipts

    def erase(self, caller: Caller, uid: str) -> None:
        """Erase every version of a stored study's reports."""
        if not (studies := self._reader.permitted_studies(caller, uid)):
            raise unknown("study")
        versions = [
            version
            for study in studies
            for version in (
                *self._sent.versions(study),
                *(
                    each
                    for each in self._store.under(study.accession_number, uid)
                    if each.study_uid == uid or each.patient_id in ("", study.patient_id)
                ),
            )
        ]
        if any(self._standing(caller, each).is_forbidden for each in versions):
            raise unknown("study")
        named = [study for each in versions for study in self._sent.studies_named_by(each)]
        with self._store.transaction():
            for version in versions:
                self._store.delete(version)
        self._announce(caller, "Reports erased", [*named, *(study.id for study in studies)])
        self._texts.catch_up(_CATCH_UP_SECONDS)

    def page(self, caller: Caller, after: int, limit: int) -> list[tuple[SentReport, Standing]]:
        """Versions in order of arrival, as a backup needs them."""
        listed = []
        for version in self._store.whole(self._store.page(after, limit)):
            standing = self._standing(caller, version)
            if version.withheld:
                standing = replace(standing, conflict=FORBIDDEN)
            if (owner := version.owner) and owner == NOBODY:
                version = replace(version, withheld=True)
            elif owner:  # or a restored backup would hand it to whoever has the number
                uid = version.study_uid and version.owner_uid
                version = replace(version, patient_id=owner.patient_id, study_uid=uid)
            listed.append((version, standing))
        return listed

    def _standing(self, caller: Caller, version: SentReport) -> Standing:
        """By the text index alone, unless the site's filter has to be asked."""
        index = self._texts.index
        patients = {s: index.patient_of(s) for s in self._sent.studies_named_by(version)}
        if caller.is_filtered:
            patients = {s.id: s.patient for s in self._sent.unread_studies(version)} | patients
        wanted = identifier_of(version.patient_id) if version.patient_id else None
        meant = [study for study, patient in patients.items() if wanted in (None, patient)]
        is_forbidden = False
        if caller.is_filtered:
            hidden = {patients[s] for s in meant if not caller.study(s) and self._archive.study(s)}
            patients = {s: patient for s, patient in patients.items() if caller.study(s)}
            meant = [study for study in meant if study in patients]
            is_forbidden = not hidden <= set(patients.values())
        conflict = OTHER_PATIENT if patients and not meant else None
        if version.owner == NOBODY or (
            len({patients[study] for study in meant}) > 1
            and not (version.report.status is Status.CANCELLED and version.report.id)
            and self._sent.is_shared(version, meant)
        ):
            conflict = SEVERAL_PATIENTS
        return Standing(bool(patients), conflict, is_forbidden)

    def _change(self, caller: Caller, new: SentReport) -> Change:
        """Under a filter, versions without a PatientID are left out: they may be another's."""
        versions = [
            each
            for each in self._store.under(new.accession_number, new.study_uid)
            if not each.withheld
            and each.may_share_patient(new)
            and (each.patient_id or not caller.is_filtered)
        ]
        before = in_force(each for each in versions if each.serial != new.serial)
        after = in_force(versions)
        if before == after:
            return "Unchanged"
        if new.report.status is Status.CANCELLED:
            return "Cancelled"
        return "Added" if len(after) > len(before) else "Replaced"

    def _announce(self, caller: Caller, what: str, studies: Sequence[str]) -> None:
        logger.info("%s %s", what, json.dumps({**caller.audited, "Studies": sorted({*studies})}))
        self._texts.studies_changed(studies)
