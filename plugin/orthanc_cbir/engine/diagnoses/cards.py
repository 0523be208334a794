"""Reads a study from Orthanc into its card for the catalogue."""

from typing import Any

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.diagnoses.catalogue import Card, label_key
from orthanc_cbir.engine.diagnoses.reports import read_reports
from orthanc_cbir.engine.diagnoses.sources import Sources, patient_id_of, uid_of
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore
from orthanc_cbir.engine.settings import Settings

_DESCRIPTIONS = ("StudyDescription", "SeriesDescription", "BodyPartExamined")


class Cards:
    def __init__(
        self, settings: Settings, archive: Archive, store: DiagnosisStore, sources: Sources
    ) -> None:
        self._settings, self._archive = settings, archive
        self._store, self._sources = store, sources

    def make(self, identifier: str) -> Card | None:
        """None if Orthanc no longer holds the study."""
        study = self._archive.get(f"/studies/{identifier}")
        if study is None:
            return None
        stamp = self._stamp(study)  # first, so that a change made meanwhile leaves it outdated
        series = self._archive.get(f"/studies/{identifier}/series") or []
        structured = (s for s in series if s["MainDicomTags"].get("Modality") == "SR")
        reports = read_reports(self._archive, (i for s in structured for i in s["Instances"]))
        described = (r["MainDicomTags"].get(tag) for r in [study, *series] for tag in _DESCRIPTIONS)
        description = " ".join(dict.fromkeys(filter(None, described)))
        accession = study["MainDicomTags"].get("AccessionNumber") or ""
        self._sources.remember_identities(study, [reports.text, description, accession])
        diagnosis = self._sources.of(study, reports.text)
        if diagnosis.given:
            self._sources.bind(diagnosis.given, study, series)
        mask = diagnosis.mask
        identified = self._settings.identifies(patient_id_of(study))
        return Card(
            study=identifier,
            uid=uid_of(study),
            patient=study["ParentPatient"] if identified else identifier,
            stamp=stamp if reports.complete else "",
            tagged=diagnosis.tagged,
            reports=mask(reports.text),
            conflict=diagnosis.conflict,
            shows_given=diagnosis.given is not None,
            labels=list(map(mask.label, diagnosis.labels)),
            text=mask(diagnosis.text),
            description=mask(description),
            label_keys=list(map(label_key, diagnosis.labels)),
            documents=reports.instances,
            modified_from=study.get("ModifiedFrom"),
        )

    def is_current(self, card: Card | None) -> bool:
        study = self._archive.get(f"/studies/{card.study}") if card and card.stamp else None
        return bool(card and study and card.stamp == self._stamp(study))

    def _stamp(self, study: Any) -> str:
        """Empty while images may still arrive, since `LastUpdate` counts whole seconds."""
        if not study["IsStable"]:
            return ""
        revisions = [given.revision for given in self._store.get(uid_of(study))]
        return repr(
            (study["LastUpdate"], len(study["Series"]), revisions, self._sources.tagged(study))
        )
