"""Decides which hits may be shown to the caller."""

import time
from dataclasses import dataclass

from cbir_core.search import Hit, Verdict
from orthanc_cbir.engine.archive import Stored
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses.sources import Diagnosis
from orthanc_cbir.engine.diagnoses.words import fold
from orthanc_cbir.engine.indexing.pipeline import Pipeline, Site
from orthanc_cbir.engine.searching.kin import Kin, Origin
from orthanc_cbir.engine.searching.request import SearchRequest

MOST_CHECKS = 20_000


@dataclass(frozen=True)
class Cleared:
    """A hit that Orthanc has confirmed to this caller."""

    stored: Stored
    same_patient: bool
    diagnosis: Diagnosis


class Judge:
    def __init__(
        self, site: Site, pipeline: Pipeline, caller: Caller, kin: Kin, request: SearchRequest
    ) -> None:
        self.cleared: dict[str, Cleared] = {}
        self._pipeline, self._caller, self._kin = pipeline, caller, kin
        self._librarian, self._request = site.librarian, request
        self._deadline = time.monotonic() + site.settings.SearchSeconds

    def spent(self) -> bool:
        return time.monotonic() > self._deadline or self._caller.checks > MOST_CHECKS

    def __call__(self, hit: Hit) -> Verdict:
        request, kin = self._request, self._kin
        entry = self._pipeline.generation.entry(hit.instance)
        if entry is None or hit.key not in entry.keys:
            return Verdict.DROP_IMAGE
        study = self._caller.study(entry.study)
        if study is None:
            return Verdict.DROP_STUDY
        origin = Origin.of(study, entry.issuer)
        same_patient = kin.is_same_patient(origin)
        if kin.is_own_study(origin) or (same_patient and not request.IncludeSamePatient):
            return Verdict.DROP_STUDY
        if not request.IncludeCopies:
            if kin.is_copied_image(hit.digest):
                return Verdict.DROP_IMAGE
            if kin.is_copied_study(study):
                return Verdict.DROP_STUDY
        stored = self._caller.instance(hit.instance)
        if stored is None or stored.version != entry.version:
            # Unless it is merely forbidden, the index has yet to learn of a change.
            self._pipeline.follower.tell([], [hit.instance])
            return Verdict.DROP_IMAGE
        diagnosis = self._librarian.diagnosis(study, self._caller)
        if not self._meets_filter(diagnosis) or self._is_withheld_match(entry.study, diagnosis):
            return Verdict.DROP_STUDY
        self.cleared[hit.instance] = Cleared(stored, same_patient, diagnosis)
        return Verdict.TAKE

    def _meets_filter(self, diagnosis: Diagnosis) -> bool:
        wanted = self._request.Filter
        if wanted.Diagnosed and not (diagnosis.labels or diagnosis.text):
            return False
        return set(map(fold, wanted.Labels or [])) <= set(map(fold, diagnosis.labels))

    def _is_withheld_match(self, study: str, diagnosis: Diagnosis) -> bool:
        """Whether words that the caller may not see could be what matched."""
        if not self._request.Text:
            return False
        if diagnosis.reports_forbidden:
            return True
        if diagnosis.given or not diagnosis.conflict:
            return False
        # For a moment after a conflict arises, the catalogue still holds the withheld words.
        card = self._librarian.catalogue.get(study)
        return card is not None and card.shows_given
