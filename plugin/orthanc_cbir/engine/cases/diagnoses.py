"""A study's diagnosis from all its sources: the store, structured reports and Orthanc's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cbir_core.text.words import distinct
from orthanc_cbir.engine.cases.ownership import SEVERAL_PATIENTS, Claimant
from orthanc_cbir.engine.cases.store import MOST_CHARACTERS, DiagnosisStore, Owner, StoredDiagnosis
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Series, Study

_MOST_REPORT_BYTES, _MOST_REPORTS = 16 << 20, 500


@dataclass(frozen=True)
class Reports:
    """A study's diagnostic structured reports."""

    text: str = ""
    """Of those that no other replaces."""
    instances: Sequence[str] = ()
    """Those that the text depends on."""
    complete: bool = True
    """False if Orthanc's storage failed to give one, or the caller may not read one."""


@dataclass(frozen=True)
class StudyDiagnosis:
    given: StoredDiagnosis | None
    """None also if it is withheld."""
    conflict: str | None
    """Why something that was given is withheld."""
    orthanc_labels: list[str]
    reports: Reports

    @property
    def labels(self) -> list[str]:
        return distinct([*(self.given.labels if self.given else ()), *self.orthanc_labels])

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.given.text if self.given else "", self.reports.text]))


class Diagnoses:
    def __init__(self, archive: Archive, store: DiagnosisStore, label_prefix: str | None) -> None:
        self._archive, self._store, self.label_prefix = archive, store, label_prefix

    def of(self, study: Study, reports: Reports) -> StudyDiagnosis:
        """Decide from Orthanc's present state, so that none is shown with the wrong patient."""
        records, labels = self._store.get(study.uid), self.orthanc_labels(study.labels)
        if records and len(self._archive.find("StudyInstanceUID", study.uid)) > 1:
            return StudyDiagnosis(None, SEVERAL_PATIENTS, labels, reports)
        needs_series = any(record.owner and record.owner.study != study.id for record in records)
        claimant = self.claimant(study, None if needs_series else [])
        shown = next((record for record in records if not claimant.mismatch(record)), None)
        conflict = next(filter(None, map(claimant.mismatch, records)), None)
        return StudyDiagnosis(shown, conflict, labels, reports)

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

    def read_reports(self, instances: Iterable[str]) -> Reports:
        """Read those of the instances that are diagnostic reports, as they were written."""
        found, complete = {}, True
        for instance in filter(
            None, map(self._archive.instance, sorted(instances)[:_MOST_REPORTS])
        ):
            try:
                is_small = instance.size <= _MOST_REPORT_BYTES
                if is_small and (report := self._archive.structured_report(instance.id)):
                    found[instance.id] = report
            except (FileUnreadable, RecursionError, ValueError):
                complete = False
        outdated = frozenset[str]().union(*(report.predecessors for report in found.values()))
        current = {i: r.text for i, r in found.items() if r.text and r.uid not in outdated}
        return Reports(
            "\n\n".join(dict.fromkeys(current.values()))[:MOST_CHARACTERS],
            [i for i, report in found.items() if i in current or report.predecessors],
            complete,
        )
