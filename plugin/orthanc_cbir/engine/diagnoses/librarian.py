"""Keeps the catalogue equal to the archive and the diagnoses."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from orthanc_cbir.engine.archive import Archive, FileUnreadable
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.diagnoses import reports
from orthanc_cbir.engine.diagnoses.catalogue import Card, Catalogue, discard
from orthanc_cbir.engine.diagnoses.sources import Diagnosis, Sources, uid_of
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore
from orthanc_cbir.engine.diagnoses.words import Masker
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.settings import Settings

_AT_A_TIME = 50
_MOST_REPORTS = 50
_LABEL_SECONDS = 3.0
_DESCRIPTIONS = ("StudyDescription", "SeriesDescription", "BodyPartExamined")


class Librarian:
    def __init__(self, settings: Settings, folder: DataFolder, archive: Archive) -> None:
        self._settings, self._folder, self._archive = settings, folder, archive
        self.store = DiagnosisStore(folder.path / "diagnoses")
        self.sources = Sources(archive, self.store, settings.LabelPrefix)
        self._path = folder.index / "catalogue.sqlite"
        self.catalogue = Catalogue(self._path)
        self._lock = threading.RLock()
        self._marking = threading.Lock()
        self._stale: dict[str, object] = {}
        """Each with a mark that is replaced when it goes stale again."""
        self._labels_due = 0.0
        self._walk: Iterator[str | None] | None = self._outdated()
        self.loop = Loop("librarian", self._step)

    @property
    def behind(self) -> bool:
        return bool(self._stale or self._walk) or self.catalogue.lost

    def diagnosis(self, study: Any) -> Diagnosis:
        """Of a study as Orthanc describes it."""
        card = self.catalogue.get(study["ID"])
        return self.sources.of(study, card.reports if card else "")

    def changed(self, studies: Iterable[str]) -> None:
        with self._marking:
            self._stale.update({study: object() for study in studies})
        self.loop.wake()

    def request_walk(self) -> None:
        """Compare with the whole archive, for what a crash or a restart made us miss."""
        self._walk = self._outdated()
        self.loop.wake()

    def refresh(self, studies: Iterable[str]) -> None:
        with self._lock:
            cards = {study: self._card(study) for study in studies}
            # Whether a diagnosis is withheld depends on the other studies with the same UID.
            known = (card or self.catalogue.get(study) for study, card in list(cards.items()))
            for uid in {card.uid for card in known if card}:
                cards |= {s: self._card(s) for s in self.catalogue.with_uid(uid) if s not in cards}
            with self.catalogue.transaction():
                for study, card in cards.items():
                    if card:
                        self.catalogue.put(card)
                    else:
                        self.catalogue.delete(study)

    def _step(self) -> float:
        if self.catalogue.lost:
            with self._lock:
                discard(self._path)
                self.request_walk()
                self.catalogue = Catalogue(self._path)
        if self._settings.LabelPrefix is not None and time.monotonic() > self._labels_due:
            self._follow_labels()
        if stale := dict(islice(self._stale.copy().items(), _AT_A_TIME)):
            self.refresh(stale)
            with self._marking:
                for study in [s for s, mark in stale.items() if self._stale[s] is mark]:
                    del self._stale[study]
            return 0.0
        if (walk := self._walk) is None:
            return 1.0
        began = time.monotonic()
        try:
            found = list(islice(walk, _AT_A_TIME))
        except Exception:
            self.request_walk()
            raise
        self.changed(filter(None, found))
        if not found and self._walk is walk:
            self._walk = None
        # Orthanc's database is left alone at least half of the time.
        self.loop.stopping.wait(time.monotonic() - began)
        return 0.0

    def _outdated(self) -> Iterator[str | None]:
        """Each study whose card is wrong, and None for each whose card is right."""
        listed = np.sort(self._archive.studies())
        for study in map(bytes.decode, listed):
            card = self.catalogue.get(study)
            resource = card and card.stamp and self._archive.get(f"/studies/{study}")
            yield None if card and resource and card.stamp == self._stamp(resource) else study
        for study in self.catalogue.studies():
            place = np.searchsorted(listed, study.encode())
            yield None if place < len(listed) and listed[place] == study.encode() else study

    def _follow_labels(self) -> None:
        """Orthanc has no event for a label, so they are polled, less often where that is slow."""
        began = time.monotonic()
        now: dict[str, list[str]] = {}
        for label in self._archive.get("/tools/labels") or []:
            if name := self.sources.untagged(label):
                query = {"Level": "Study", "Query": {}, "Labels": [label]}
                for study in self._archive.post("/tools/find", query):
                    now.setdefault(study, []).append(name)
        known = self.catalogue.tagged()
        self.changed(s for s in now | known if sorted(now.get(s, [])) != known.get(s, []))
        self._labels_due = began + max(_LABEL_SECONDS, 50 * (time.monotonic() - began))

    def _card(self, identifier: str) -> Card | None:
        study = self._archive.get(f"/studies/{identifier}")
        if study is None:
            return None
        stamp = self._stamp(study)  # first, so that a change made meanwhile leaves it outdated
        series = self._archive.get(f"/studies/{identifier}/series") or []
        mask = Masker(study["PatientMainDicomTags"])
        diagnosis = self.sources.of(study, mask(self._reports(series)))
        described = (r["MainDicomTags"].get(tag) for r in [study, *series] for tag in _DESCRIPTIONS)
        patient_id = study["PatientMainDicomTags"].get("PatientID") or ""
        return Card(
            identifier,
            uid_of(study),
            study["ParentPatient"] if self._settings.identifies(patient_id) else identifier,
            stamp,
            diagnosis.tagged,
            diagnosis.reports,
            diagnosis.conflict,
            list(map(mask, diagnosis.labels)),
            mask(diagnosis.text),
            mask(" ".join(dict.fromkeys(filter(None, described)))),
        )

    def _reports(self, series: list[Any]) -> str:
        structured = (s for s in series if s["MainDicomTags"].get("Modality") == "SR")
        texts = []
        for instance in sorted(i for s in structured for i in s["Instances"])[:_MOST_REPORTS]:
            stored = self._archive.stored(instance)
            if stored and stored.size <= reports.MOST_BYTES:
                with contextlib.suppress(FileUnreadable, RecursionError):
                    texts.append(reports.report_text(self._archive.tags(instance)))
        return "\n\n".join(dict.fromkeys(filter(None, texts)))[: reports.MOST_CHARACTERS]

    def _stamp(self, study: Any) -> str:
        """Empty while images may still arrive, since `LastUpdate` counts whole seconds."""
        if not study["IsStable"]:
            return ""
        given = self.store.get(uid_of(study))
        parts = study["LastUpdate"], len(study["Series"]), given and given.revision
        return repr((*parts, self.sources.tagged(study)))
