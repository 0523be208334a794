"""Decides which of the reports that were sent are a study's, and never another patient's."""

from collections.abc import Callable, Sequence
from functools import cache

from cbir_core.text.reports import Report, Status, in_force
from orthanc_cbir.engine.cases.ownership import UNKNOWN_PATIENT, Claimant
from orthanc_cbir.engine.cases.report_store import ReportStore, SentReport
from orthanc_cbir.engine.cases.store import Owner
from orthanc_cbir.engine.cases.text_index import TextIndex
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Series, Study

NOBODY = Owner("", UNKNOWN_PATIENT, [])
"""The owner of a version that came without a PatientID while several patients had its number."""


class SentReports:
    """Finds studies by number and UID in the text index, since Orthanc's search is slow.

    Until that index is filled, Orthanc is asked too where a missed study would do harm.
    """

    def __init__(
        self,
        archive: Archive,
        store: ReportStore,
        index: TextIndex,
        identifies: Callable[[str], bool],
    ) -> None:
        self._archive, self._store, self._index = archive, store, index
        self._identifies = identifies
        self._bound: dict[str, tuple[Study, str]] = {}
        """The studies that the text index is about to take in, each with its stamp."""

    def of(self, study: Study) -> list[Report]:
        """The study's reports in force, as they were written."""
        return [each.report for each in self._store.whole(in_force(self.versions(study)))]

    def versions(self, study: Study) -> list[SentReport]:
        """All versions that are known to be for this study."""
        return self._sort(study, None)[0]

    def bind(self, study: Study, series: Sequence[Series]) -> None:
        """Remember whose the study's reports are. For the text index's updater alone."""
        self._bound[study.id] = study, self.stamp(study)
        own, doubtful = self._sort(study, series)
        owner = _claimant(study, series).as_owner
        changes = [(each, NOBODY, "") for each in doubtful if each.owner is None]
        changes += [
            (each, owner, study.uid)
            for each in own
            if each.owner is None
            or (each.owner.study != study.id and not self._archive.study(each.owner.study))
        ]
        if changes:
            with self._store.transaction():
                for change in changes:
                    self._store.set_owner(*change)

    def outdated(self) -> list[str]:
        """The studies to read again, now that the text index holds those that were bound."""
        bound, self._bound = self._bound, {}
        changed = [study for study, stamp in bound.values() if stamp != self.stamp(study)]
        return [
            other
            for study in changed
            for other in (study.id, *self._index.with_accession_number(study.accession_number))
        ]

    def stamp(self, study: Study) -> str:
        """What changes with a new version, and with the studies that one could be meant for."""
        versions = self._candidates(study)
        unsure = any(not each.patient_id for each in versions)
        namesakes = self._index.with_accession_number(study.accession_number) if unsure else []
        return repr(([each.serial for each in versions], sorted(namesakes))) if versions else ""

    def studies_named_by(self, version: SentReport) -> list[str]:
        """The studies that a version may be for, as far as the text index knows."""
        studies = self._index.with_accession_number(version.accession_number)
        if version.study_uid:
            uids = {version.study_uid}
            uids |= {each.owner_uid for each in self._store.under("", version.study_uid)} - {""}
            studies += [study for uid in uids for study in self._index.with_uid(uid)]
        return list(dict.fromkeys(studies))

    def unread_studies(self, version: SentReport) -> list[Study]:
        """Those that it names and that the text index may have yet to read for the first time."""
        found = self._unread("AccessionNumber", version.accession_number)
        found += self._unread("StudyInstanceUID", version.study_uid)
        return list(filter(None, map(self._archive.study, found)))

    def _unread(self, tag: str, value: str) -> list[str]:
        return [] if self._index.is_filled else self._archive.find(tag, value)

    def is_shared(self, version: SentReport, studies: Sequence[str]) -> bool:
        """Whether the studies that a version names are of several patients."""
        if uid := version.study_uid:
            studies = self._index.with_uid(uid)
        originals = _originals([s for s in map(self._archive.study, studies) if s], bool(uid))
        return len(set(map(self._patient, originals))) > 1

    def _candidates(self, study: Study) -> list[SentReport]:
        owners = list(filter(None, [study.id, study.modified_from]))
        return self._store.under(study.accession_number, study.uid, owners)

    def _sort(
        self, study: Study, series: Sequence[Series] | None
    ) -> tuple[list[SentReport], list[SentReport]]:
        """The versions that are this study's, and those that may be any of several patients'."""
        versions = [each for each in self._candidates(study) if not each.withheld]
        stored = cache(lambda other: study if other == study.id else self._archive.study(other))
        unread = cache(self._unread)
        uids = {study.uid} | {
            each.study_uid
            for each in versions
            if each.owner
            and each.owner.study in (study.id, study.modified_from)
            and each.study_uid
            and stored(each.owner.study) in (study, None)  # a copy waits until its original goes
            and self._was_reached_by_uid(each)
        }
        own, doubtful = [], []
        for version in versions:
            by_uid = version.study_uid in uids
            if not (by_uid or self._covers_by_number(version, study)):
                continue
            if version.patient_id:
                if version.patient_id == study.patient_id:
                    own.append(version)
                continue
            if version.report.status is Status.CANCELLED and version.report.id:
                own.append(version)  # it shows nothing, and can reach only the report that it names
                continue
            if by_uid:
                named = [study.id, *self._index.with_uid(study.uid)]
                named += unread("StudyInstanceUID", study.uid)
            elif study.id in (named := self._index.with_accession_number(study.accession_number)):
                meant = self._index.with_uid(version.study_uid) if version.study_uid else named
                if not any(self._is_same_patient(stored(other), study) for other in meant):
                    continue
                if uid := version.study_uid:
                    named = meant + unread("StudyInstanceUID", uid)
                else:
                    named += unread("AccessionNumber", study.accession_number)
            else:
                continue  # others with its number may be arriving with it
            originals = _originals([each for each in map(stored, named) if each], by_uid)
            if len({self._patient(each) for each in originals}) > 1:
                doubtful.append(version)
            elif all(self._is_same_patient(each, study) for each in originals) and self._owns(
                study, series, version.owner
            ):
                own.append(version)
        return own, doubtful

    def _was_reached_by_uid(self, version: SentReport) -> bool:
        """False if its owner may have got it by number, while the study with its UID is there."""
        return not version.accession_number or not self._index.with_uid(version.study_uid)

    def _covers_by_number(self, version: SentReport, study: Study) -> bool:
        number = study.accession_number
        if not number or version.accession_number != number:
            return False
        # An anonymised copy was made to hold nothing about the patient, whatever tags it kept.
        return not study.anonymized_from or not (
            not version.patient_id
            or (version.owner and version.owner.study == study.anonymized_from)
            or study.anonymized_from in self._index.with_accession_number(number)
        )

    def _owns(self, study: Study, series: Sequence[Series] | None, owner: Owner | None) -> bool:
        if owner is None or owner.study == study.id:
            return True
        if owner == NOBODY:
            return False
        if owner.patient_id == study.patient_id and self._identifies(study.patient_id):
            return True
        series = self._archive.series_of_study(study.id) if series is None else series
        return _claimant(study, series).succeeds(owner)

    def _is_same_patient(self, other: Study | None, study: Study) -> bool:
        return other is not None and self._patient(other) == self._patient(study)

    def _patient(self, study: Study) -> str:
        return study.patient if self._identifies(study.patient_id) else study.id


def _originals(studies: Sequence[Study], by_uid: bool) -> list[Study]:
    """Without the copies that Orthanc made, which bring no second patient."""
    listed = {study.id for study in studies}
    return [
        study
        for study in studies
        if listed.isdisjoint([study.modified_from, study.anonymized_from])
        and (by_uid or not study.anonymized_from)
    ] or list(studies)


def _claimant(study: Study, series: Sequence[Series]) -> Claimant:
    owner = Owner(study.id, study.patient_id, sorted({each.uid for each in series}))
    return Claimant(owner, study.modified_from)
