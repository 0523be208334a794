"""A study's diagnosis from all its sources: the note, the reports and Orthanc's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cbir_core.text.reports import Code, Report
from cbir_core.text.words import distinct
from orthanc_cbir.engine.cases.archived_reports import Reports
from orthanc_cbir.engine.cases.ownership import SEVERAL_PATIENTS, Claimant
from orthanc_cbir.engine.cases.sent_reports import SentReports
from orthanc_cbir.engine.cases.store import DiagnosisStore, Owner, StoredDiagnosis
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Series, Study


@dataclass(frozen=True)
class StudyDiagnosis:
    given: StoredDiagnosis | None
    """None also if it is withheld."""
    conflict: str | None
    """Why something that was given is withheld."""
    orthanc_labels: list[str]
    reports: Reports
    """Those in the study's own files."""
    sent: Sequence[Report] = ()
    """Those in force that a RIS has sent."""

    @property
    def labels(self) -> list[str]:
        return distinct([*(self.given.labels if self.given else ()), *self.orthanc_labels])

    @property
    def text(self) -> str:
        """The note, then the reports."""
        return "\n\n".join(self.texts)

    @property
    def all_reports(self) -> list[Report]:
        return [*self.sent, *self.reports.current]

    @property
    def report_texts(self) -> list[str]:
        """Of the reports in force, each once. Those in the study's files count as one."""
        texts = [*(each.text for each in self.sent), self.reports.text]
        return list(dict.fromkeys(filter(None, texts)))

    @property
    def codes(self) -> list[Code]:
        return list(dict.fromkeys(code for each in self.all_reports for code in each.codes))

    @property
    def texts(self) -> list[str]:
        """The note and the reports, read apart so that no heading reaches into another."""
        return list(filter(None, [self.given.text if self.given else "", *self.report_texts]))


class Diagnoses:
    def __init__(
        self, archive: Archive, store: DiagnosisStore, sent: SentReports, label_prefix: str | None
    ) -> None:
        self.sent = sent
        self._archive, self._store, self.label_prefix = archive, store, label_prefix

    def of(self, study: Study, reports: Reports) -> StudyDiagnosis:
        """Decide from Orthanc's present state, so that none is shown with the wrong patient."""
        records, labels = self._store.get(study.uid), self.orthanc_labels(study.labels)
        sent = self.sent.of(study)
        if records and self._archive.find("StudyInstanceUID", study.uid, besides=study.id):
            return StudyDiagnosis(None, SEVERAL_PATIENTS, labels, reports, sent)
        needs_series = any(record.owner and record.owner.study != study.id for record in records)
        claimant = self.claimant(study, None if needs_series else [])
        shown = next((record for record in records if not claimant.mismatch(record)), None)
        conflict = next(filter(None, map(claimant.mismatch, records)), None)
        return StudyDiagnosis(shown, conflict, labels, reports, sent)

    def claimant(self, study: Study, series: Sequence[Series] | None = None) -> Claimant:
        """Describe a study for the rules of ownership. Its `series` are fetched if not given."""
        series = self._archive.series_of_study(study.id) if series is None else series
        owner = Owner(study.id, study.patient_id, sorted({each.uid for each in series}))
        return Claimant(owner, study.modified_from)

    def bind(self, shown: StoredDiagnosis, claimant: Claimant) -> None:
        """Remember whose a record is, and move this patient's older records into its history."""
        records, owner = self._store.get(shown.study_uid), claimant.as_owner
        older = records[records.index(shown) + 1 :] if shown in records else []
        replaced = [old for old in older if not claimant.mismatch(old)]
        rebinds = owner.series_uids and owner != shown.owner
        if replaced or rebinds:
            with self._store.transaction():
                if self._store.get(shown.study_uid) == records and shown in records:
                    for old in replaced:
                        self._store.supersede(old, shown)
                    if rebinds:
                        self._store.set_owner(shown, owner)

    def orthanc_labels(self, labels: Iterable[str]) -> list[str]:
        """Those of Orthanc's labels that carry the prefix, without it."""
        if (prefix := self.label_prefix) is None:
            return []
        names = (label.removeprefix(prefix) for label in labels if label.startswith(prefix))
        return sorted(filter(None, names))
