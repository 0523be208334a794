"""Reads a study from Orthanc into its document for the text index."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from cbir_core.index import number_of
from orthanc_cbir.engine.cases.archived_reports import ArchivedReports
from orthanc_cbir.engine.cases.diagnoses import Diagnoses, StudyDiagnosis
from orthanc_cbir.engine.cases.finding_store import FindingStore
from orthanc_cbir.engine.cases.findings import Finding, FindingSource
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.read_labels import labels_in
from orthanc_cbir.engine.cases.store import DiagnosisStore
from orthanc_cbir.engine.cases.text_index import StudyDocument, label_key
from orthanc_cbir.engine.cases.word_index import StudyWords
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Series, Study
from orthanc_cbir.engine.settings import Settings


class StudyReader:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        store: DiagnosisStore,
        diagnoses: Diagnoses,
        identities: IdentityStore,
        saved: FindingStore,
        findings: FindingSource,
        archived: ArchivedReports,
    ) -> None:
        self._archived = archived
        self._identifies, self._archive, self._store = settings.identifies, archive, store
        self._diagnoses, self._identities = diagnoses, identities
        self._saved, self._findings = saved, findings
        self._lexicon = settings.lexicon

    def batch(self) -> AbstractContextManager[None]:
        """Read many studies, and wait for the disk only once for what the store learns of them."""
        return self._store.file.synced_once()

    def read(self, study: Study) -> StudyDocument:
        """Show the study to the diagnoses, and make its document."""
        stamp = self.stamp(study)  # first, so that a change made meanwhile leaves it outdated
        series = self._archive.series_of_study(study.id)
        reports = self._archived.of_series(series)
        self._diagnoses.sent.bind(study, series)
        diagnosis = self._diagnoses.of(study, reports)
        if diagnosis.given:
            self._diagnoses.bind(diagnosis.given, self._diagnoses.claimant(study, series))
        description = _description(study, series)
        findings = [each for each in self._findings.of_study(study.id) if each.labels or each.text]
        notes = "\n".join(text for each in findings for text in (*each.labels, each.text))
        self._identities.remember(study, [reports.text, description, study.accession_number, notes])
        stamp = stamp if reports.complete else ""
        return self._document(study, diagnosis, findings, description, stamp)

    def stamp(self, study: Study) -> str:
        """What changes with the study, its records or the lexicon. Empty while images arrive."""
        if study.stable_since is None:
            return ""
        revisions = [record.revision for record in self._store.get(study.uid)]
        revisions += [f"{f.version.revision} {f.file}" for f in self._saved.of_study(study.id)]
        revisions += filter(None, [self._diagnoses.sent.stamp(study)])
        annotated = (each for each in self._findings.of_study(study.id) if each.source)
        if notes := [(each.id, each.labels, each.text) for each in annotated]:
            revisions.append(f"{number_of(repr(notes)):x}")
        labels = self._diagnoses.orthanc_labels(study.labels)
        revisions.append(self._lexicon.version)
        return repr((study.stable_since, len(study.series), revisions, labels))

    def _document(
        self,
        study: Study,
        diagnosis: StudyDiagnosis,
        findings: Sequence[Finding],
        description: str,
        stamp: str,
    ) -> StudyDocument:
        mask = self._identities.masker(study)
        finding_label_keys = [label_key(label) for each in findings for label in each.labels]
        findings = [
            replace(each, labels=list(map(mask.label, each.labels)), text=mask(each.text))
            for each in findings
        ]
        labels = list(map(mask.label, diagnosis.labels))
        codes = [mask.label(code.code) for code in diagnosis.codes]
        meanings = [mask.label(code.meaning) for code in diagnosis.codes]
        names = [*labels, *meanings, *(label for each in findings for label in each.labels)]
        texts = list(map(mask, diagnosis.texts))
        searched = [*texts, *(each.text for each in findings)]
        words = StudyWords.read(self._lexicon, searched, names, [mask(description), *codes])
        read_labels = labels_in(diagnosis, mask, lambda text: words.findings.get(text, ()))
        return StudyDocument(
            study=study.id,
            uid=study.uid,
            patient=study.patient if self._identifies(study.patient_id) else study.id,
            stamp=stamp,
            orthanc_labels=diagnosis.orthanc_labels,
            reports=mask(diagnosis.reports.text),
            conflict=diagnosis.conflict,
            shows_given=diagnosis.given is not None,
            labels=labels,
            text="\n\n".join(texts),
            words=words,
            read_labels=read_labels,
            names=list(filter(None, [*names, *codes, *read_labels])),
            label_keys=list(map(label_key, diagnosis.labels)),
            report_instances=diagnosis.reports.instances,
            archived_codes=[replace(c, meaning=mask(c.meaning)) for c in diagnosis.reports.codes],
            accession_number=study.accession_number,
            modified_from=study.modified_from,
            findings=findings,
            finding_label_keys=finding_label_keys,
        )


def _description(study: Study, series: Sequence[Series]) -> str:
    parts = [study.description, *(p for each in series for p in (each.description, each.body_part))]
    return " ".join(dict.fromkeys(filter(None, parts)))
