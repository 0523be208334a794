"""Reads diagnoses for a caller, who sees only those of the studies that Orthanc lets them read."""

from dataclasses import dataclass, replace

from cbir_core.text.masking import Masker
from cbir_core.text.reports import Report
from orthanc_cbir.engine.cases import ownership
from orthanc_cbir.engine.cases.archived_reports import ArchivedReports, Reports
from orthanc_cbir.engine.cases.diagnoses import Diagnoses, StudyDiagnosis
from orthanc_cbir.engine.cases.findings import Finding, FindingSource, may_read
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.read_labels import ReadLabels
from orthanc_cbir.engine.cases.store import DiagnosisStore, StoredDiagnosis, Version
from orthanc_cbir.engine.cases.text_index import TextIndex
from orthanc_cbir.engine.errors import ApiError, OperationalError, unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Study


@dataclass(frozen=True)
class OpenedDiagnosis:
    diagnosis: StudyDiagnosis
    revision: str | None
    """Of the newest record under the UID."""
    versions: list[Version]
    mask: Masker
    anonymise: Masker
    """Applies even where names are asked for."""


@dataclass(frozen=True)
class Placement:
    """Where a record stands with the studies that have its UID."""

    record: StoredDiagnosis
    is_stored: bool
    conflict: str | None

    @property
    def is_shown(self) -> bool:
        return self.is_stored and not self.conflict


class DiagnosisReader:
    def __init__(
        self,
        archive: Archive,
        store: DiagnosisStore,
        diagnoses: Diagnoses,
        identities: IdentityStore,
        index: TextIndex,
        findings: FindingSource,
        archived: ArchivedReports,
        read_labels: ReadLabels,
    ) -> None:
        self._archived, self._read_labels = archived, read_labels
        self._archive, self._store, self._diagnoses = archive, store, diagnoses
        self._identities, self._index, self._findings = identities, index, findings

    def of_study(self, caller: Caller, study: Study, *, as_written: bool = False) -> StudyDiagnosis:
        """The diagnosis. Unless `as_written`, the reports in its files are the text index's."""
        document, reports = self._index.get(study.id), Reports()
        if document and not all(map(caller.instance, document.report_instances)):
            reports = Reports(complete=False)  # a site may forbid the reports and not the images
        elif document and as_written:
            if not (reports := self._archived.read(document.report_instances)).complete:
                raise OperationalError("Orthanc's storage does not give a report of this study")
        elif document:
            reports = Reports([Report(document.reports, document.archived_codes)])
        return self._diagnoses.of(study, reports)

    def read_labels(self, study: Study, diagnosis: StudyDiagnosis) -> list[str]:
        """The labels read from the reports that `of_study` gave. They are masked."""
        if not (diagnosis.report_texts or diagnosis.codes):
            return []
        return self._read_labels.of(diagnosis, self.masker(study))

    def findings_of(self, caller: Caller, study: Study) -> list[Finding]:
        """The study's findings that the caller may read, as they were written."""
        return [each for each in self._findings.of_study(study.id) if may_read(caller, each)]

    def hides_words(self, caller: Caller, study: Study, diagnosis: StudyDiagnosis) -> bool:
        """Whether the text index finds the study by words that the caller may not see."""
        if not diagnosis.reports.complete:
            return True
        if (indexed := self._index.findings_of(study.id)) and not indexed <= {
            each.id for each in self.findings_of(caller, study)
        }:
            return True
        if diagnosis.given or not diagnosis.conflict:
            return False
        # For a moment after a conflict arises, the text index still holds the withheld words.
        document = self._index.get(study.id)
        return document is not None and document.shows_given

    def masker(self, study: Study) -> Masker:
        return self._identities.masker(study)

    def open(self, caller: Caller, uid: str) -> OpenedDiagnosis:
        """The diagnosis as it was written, with its history. Raises if it is withheld."""
        studies = list(filter(None, map(caller.study, self._archive.find("StudyInstanceUID", uid))))
        if not studies:
            raise unknown("study")
        revision = self._store.revision(uid)  # first, so that a write in between makes it stale
        diagnosis = self.of_study(caller, study := studies[0], as_written=True)
        if (diagnosis.conflict and not (diagnosis.given or diagnosis.sent)) or len(studies) > 1:
            reason = diagnosis.conflict or ownership.SEVERAL_PATIENTS
            raise ApiError(409, "DiagnosisWithheld", f"{reason}, so the diagnosis is withheld.")
        versions = self._store.history(diagnosis.given) if diagnosis.given else []
        maskers = self._identities.masker(study), self._identities.anonymiser(study)
        return OpenedDiagnosis(diagnosis, revision, versions, *maskers)

    def permitted_studies(self, caller: Caller, uid: str) -> list[Study] | None:
        """All studies with this UID, or None if the caller may not read one of them."""
        seen = {study: caller.study(study) for study in self._archive.find("StudyInstanceUID", uid)}
        if any(self._archive.study(study) for study in seen if not seen[study]):
            return None
        return list(filter(None, seen.values()))

    def uids(self, after: str, offset: int, limit: int, *, conflicts: bool) -> list[str]:
        return (self._index.conflicts if conflicts else self._store.page)(after, offset, limit)

    def records(self, caller: Caller, uid: str) -> list[Placement] | None:
        """The records under a UID as they are exported, oldest first. None if it is forbidden."""
        if (studies := self.permitted_studies(caller, uid)) is None:
            return None
        claimants, records = list(map(self._diagnoses.claimant, studies)), self._store.get(uid)
        placements: list[Placement] = []
        for record in records:
            conflict = ownership.conflict(record, claimants)
            if record.owner and (conflict or len(records) > 1):
                # Or importing an export would hand it to whoever has the UID.
                record = replace(record, patient_id=record.whose or ownership.UNKNOWN_PATIENT)
            placement = Placement(record, bool(studies), conflict)
            if not (placement.is_shown and any(newer.is_shown for newer in placements)):
                placements.append(placement)
        return placements[::-1]
