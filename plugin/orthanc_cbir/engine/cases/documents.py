"""Reads a study from Orthanc into its document for the text index."""

from collections.abc import Sequence

from orthanc_cbir.engine.cases.diagnoses import Diagnoses, StudyDiagnosis
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.store import DiagnosisStore
from orthanc_cbir.engine.cases.text_index import StudyDocument, label_key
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
    ) -> None:
        self._identifies, self._archive, self._store = settings.identifies, archive, store
        self._diagnoses, self._identities = diagnoses, identities

    def read(self, study: Study) -> StudyDocument:
        """Show the study to the diagnoses, and make its document."""
        stamp = self.stamp(study)  # first, so that a change made meanwhile leaves it outdated
        series = self._archive.series_of_study(study.id)
        structured = (i for each in series if each.modality == "SR" for i in each.instances)
        reports = self._diagnoses.read_reports(structured)
        diagnosis = self._diagnoses.of(study, reports)
        if diagnosis.given:
            self._diagnoses.bind(diagnosis.given, self._diagnoses.claimant(study, series))
        description = _description(study, series)
        self._identities.remember(study, [reports.text, description, study.accession_number])
        return self._document(study, diagnosis, description, stamp if reports.complete else "")

    def stamp(self, study: Study) -> str:
        """What changes with the study or its diagnosis. Empty while images may still arrive."""
        if study.stable_since is None:
            return ""
        revisions = [record.revision for record in self._store.get(study.uid)]
        labels = self._diagnoses.orthanc_labels(study.labels)
        return repr((study.stable_since, len(study.series), revisions, labels))

    def _document(
        self, study: Study, diagnosis: StudyDiagnosis, description: str, stamp: str
    ) -> StudyDocument:
        mask = self._identities.masker(study)
        return StudyDocument(
            study=study.id,
            uid=study.uid,
            patient=study.patient if self._identifies(study.patient_id) else study.id,
            stamp=stamp,
            orthanc_labels=diagnosis.orthanc_labels,
            reports=mask(diagnosis.reports.text),
            conflict=diagnosis.conflict,
            shows_given=diagnosis.given is not None,
            labels=list(map(mask.label, diagnosis.labels)),
            text=mask(diagnosis.text),
            description=mask(description),
            label_keys=list(map(label_key, diagnosis.labels)),
            report_instances=diagnosis.reports.instances,
            modified_from=study.modified_from,
        )


def _description(study: Study, series: Sequence[Series]) -> str:
    parts = [study.description, *(p for each in series for p in (each.description, each.body_part))]
    return " ".join(dict.fromkeys(filter(None, parts)))
