"""Reads a study from Orthanc into its card for the catalogue."""

from typing import Any

from orthanc_cbir.engine.archive import Archive, FileUnreadable
from orthanc_cbir.engine.diagnoses import reports
from orthanc_cbir.engine.diagnoses.catalogue import Card, label_key
from orthanc_cbir.engine.diagnoses.masking import Identity, Masker
from orthanc_cbir.engine.diagnoses.sources import Sources, patient_id_of, uid_of
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore
from orthanc_cbir.engine.settings import Settings

_MOST_REPORTS = 50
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
        documents, all_read = self._documents(series)
        mask = Masker([Identity.of(study["PatientMainDicomTags"])])
        text = "\n\n".join(dict.fromkeys(documents.values()))[: reports.MOST_CHARACTERS]
        diagnosis = self._sources.of(study, mask(text))
        if diagnosis.given:
            self._sources.bind(diagnosis.given, study, series)
        described = (r["MainDicomTags"].get(tag) for r in [study, *series] for tag in _DESCRIPTIONS)
        identified = self._settings.identifies(patient_id_of(study))
        return Card(
            study=identifier,
            uid=uid_of(study),
            patient=study["ParentPatient"] if identified else identifier,
            stamp=stamp if all_read else "",
            tagged=diagnosis.tagged,
            reports=diagnosis.reports,
            conflict=diagnosis.conflict,
            shows_given=diagnosis.given is not None,
            labels=list(map(mask.label, diagnosis.labels)),
            text=mask(diagnosis.text),
            description=mask(" ".join(dict.fromkeys(filter(None, described)))),
            label_keys=list(map(label_key, diagnosis.labels)),
            documents=list(documents),
        )

    def is_current(self, card: Card | None) -> bool:
        study = self._archive.get(f"/studies/{card.study}") if card and card.stamp else None
        return bool(card and study and card.stamp == self._stamp(study))

    def _documents(self, series: list[Any]) -> tuple[dict[str, str], bool]:
        """The text of each report, and whether Orthanc's storage gave them all."""
        structured = (s for s in series if s["MainDicomTags"].get("Modality") == "SR")
        texts, all_read = {}, True
        for instance in sorted(i for s in structured for i in s["Instances"])[:_MOST_REPORTS]:
            stored = self._archive.stored(instance)
            if stored and stored.size <= reports.MOST_BYTES:
                try:
                    texts[instance] = reports.report_text(self._archive.tags(instance))
                except (FileUnreadable, RecursionError, ValueError):
                    all_read = False
        return {instance: text for instance, text in texts.items() if text}, all_read

    def _stamp(self, study: Any) -> str:
        """Empty while images may still arrive, since `LastUpdate` counts whole seconds."""
        if not study["IsStable"]:
            return ""
        revisions = [given.revision for given in self._store.get(uid_of(study))]
        return repr(
            (study["LastUpdate"], len(study["Series"]), revisions, self._sources.tagged(study))
        )
