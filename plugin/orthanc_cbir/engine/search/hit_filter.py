"""Decides which hits may be shown to the caller."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from cbir_core.search import Hit, HitDecision
from cbir_core.text.words import fold
from orthanc_cbir.engine.cases.diagnoses import StudyDiagnosis
from orthanc_cbir.engine.cases.reading import DiagnosisReader
from orthanc_cbir.engine.cases.text_index import TextIndex
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.resources import Instance, Series, Study
from orthanc_cbir.engine.search.exclusions import Origin, QueryExclusions
from orthanc_cbir.engine.search.request import Search

MOST_CHECKS = 20_000


@dataclass(frozen=True)
class AuthorisedHit:
    """What Orthanc has confirmed to this caller about a hit."""

    study: Study
    series: Series
    instance: Instance
    same_patient: bool
    diagnosis: StudyDiagnosis


class HitFilter:
    """Takes a hit if the caller may read it, it is still stored, and the request allows it."""

    def __init__(
        self,
        request: Search,
        caller: Caller,
        generation: Generation,
        exclusions: QueryExclusions,
        diagnoses: DiagnosisReader,
        texts: TextIndex,
        on_stale: Callable[[str], None],
        seconds: float,
    ) -> None:
        """`on_stale` is told of each instance that Orthanc may no longer hold as it was indexed."""
        self.authorised: dict[str, AuthorisedHit] = {}
        self._request, self._caller, self._generation = request, caller, generation
        self._exclusions, self._diagnoses, self._texts = exclusions, diagnoses, texts
        self._on_stale, self._deadline = on_stale, time.monotonic() + seconds

    def is_budget_spent(self) -> bool:
        return time.monotonic() > self._deadline or self._caller.checks > MOST_CHECKS

    def __call__(self, hit: Hit) -> HitDecision:
        request, exclusions = self._request, self._exclusions
        entry = self._generation.entry(hit.instance)
        if entry is None or hit.key not in entry.keys:
            return HitDecision.DROP_IMAGE
        study = self._caller.study(entry.study)
        if study is None:
            return HitDecision.DROP_STUDY
        origin = Origin.of(study, entry.issuer)
        same_patient = exclusions.is_same_patient(origin)
        if exclusions.is_own_study(origin) or (same_patient and not request.include_same_patient):
            return HitDecision.DROP_STUDY
        if not request.include_copies:
            if exclusions.is_copied_image(hit.digest):
                return HitDecision.DROP_IMAGE
            if exclusions.is_copied_study(study):
                return HitDecision.DROP_STUDY
        instance = self._caller.instance(hit.instance)
        if instance is None or instance.version != entry.version:
            self._on_stale(hit.instance)
            return HitDecision.DROP_IMAGE
        diagnosis = self._diagnoses.of_study(self._caller, study)
        if not self._meets_filter(diagnosis) or self._is_withheld_match(study, diagnosis):
            return HitDecision.DROP_STUDY
        series = self._caller.require_series(instance.series)
        authorised = AuthorisedHit(study, series, instance, same_patient, diagnosis)
        self.authorised[hit.instance] = authorised
        return HitDecision.TAKE

    def is_diagnosed(self, taken: Hit) -> bool:
        diagnosis = self.authorised[taken.instance].diagnosis
        return bool(diagnosis.labels or diagnosis.text)

    def _meets_filter(self, diagnosis: StudyDiagnosis) -> bool:
        if self._request.diagnosed and not (diagnosis.labels or diagnosis.text):
            return False
        return set(map(fold, self._request.labels)) <= set(map(fold, diagnosis.labels))

    def _is_withheld_match(self, study: Study, diagnosis: StudyDiagnosis) -> bool:
        """Whether words that the caller may not see could be what matched."""
        if not self._request.text:
            return False
        if not diagnosis.reports.complete:
            return True
        if diagnosis.given or not diagnosis.conflict:
            return False
        # For a moment after a conflict arises, the text index still holds the withheld words.
        document = self._texts.get(study.id)
        return document is not None and document.shows_given
