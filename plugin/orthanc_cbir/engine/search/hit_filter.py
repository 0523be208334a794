"""Decides which hits may be shown to the caller."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cbir_core.search import Hit, HitDecision, Level
from orthanc_cbir.engine.indexing.thinning.table import SliceTable
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.resources import Instance, Series, Study
from orthanc_cbir.engine.records.case import Case
from orthanc_cbir.engine.records.finding_source import Finding, may_read
from orthanc_cbir.engine.search.exclusions import Origin, QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.request import Search
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.text.label_filter import LabelCondition
from orthanc_cbir.engine.text.read_labels import CountedLabels

MOST_CHECKS = 20_000
_TRUSTED_AFTER = 64
"""So many readable findings in a row, and the next stand for their images unchecked. Otherwise a
search would check all of an archive in which every image is annotated."""


@dataclass(frozen=True)
class AuthorisedHit:
    """What Orthanc has confirmed to this caller about a hit."""

    study: Study
    series: Series
    instance: Instance
    same_patient: bool
    diagnosis: Case
    finding: Finding | None
    read_labels: Callable[[], Sequence[str]]
    """Those of the study's reports, which are read only if need be."""

    @property
    def labels(self) -> Sequence[str]:
        """What people recorded: the finding's, or else the study's."""
        return (self.finding.labels if self.finding else ()) or self.diagnosis.labels

    @property
    def counted_labels(self) -> CountedLabels:
        """What people recorded or, only where there is none, what the reports say."""
        if self.labels:
            return CountedLabels(self.labels, are_read=False)
        return CountedLabels(self.read_labels(), are_read=True)

    @property
    def is_diagnosed(self) -> bool:
        noted = self.finding and self.finding.text
        return bool(self.labels or self.diagnosis.texts or self.diagnosis.codes or noted)


class HitFilter:
    """Takes a hit if the caller may read it, it is still stored, and the request allows it."""

    def __init__(
        self,
        request: Search,
        caller: Caller,
        freshness: Freshness,
        exclusions: QueryExclusions,
        cases: CaseReader,
        seconds: float,
    ) -> None:
        self._authorised: dict[str, AuthorisedHit] = {}
        self._request, self._caller, self._freshness = request, caller, freshness
        self._exclusions, self._cases = exclusions, cases
        self._conditions = [LabelCondition.of(each, cases.lexicon) for each in request.labels]
        self._deadline = time.monotonic() + seconds
        self._readable_in_a_row = 0

    def is_budget_spent(self) -> bool:
        return time.monotonic() > self._deadline or self._caller.checks > MOST_CHECKS

    def look_ahead(self, coming: Iterator[Hit]) -> None:
        self._caller.expect(hit.instance for hit in coming)

    def __call__(self, hit: Hit) -> HitDecision:
        request, exclusions = self._request, self._exclusions
        if (made_from := self._freshness.origin_of(hit)) is None:
            return HitDecision.DROP_IMAGE
        if hit.finding is None and self._has_stand_in(hit, made_from.study):
            return HitDecision.DROP_IMAGE
        study = self._caller.study(made_from.study)
        if study is None:
            return HitDecision.DROP_STUDY
        origin = Origin.of(study, made_from.issuer)
        same_patient = exclusions.is_same_patient(origin)
        if exclusions.is_own_study(origin) or not request.admits(same_patient=same_patient):
            return HitDecision.DROP_STUDY
        if not request.include_copies:
            if exclusions.is_copied_image(hit.digest):
                return HitDecision.DROP_IMAGE
            if exclusions.is_copied_study(study):
                return HitDecision.DROP_STUDY
        if (instance := self._freshness.confirmed(self._caller, hit, made_from)) is None:
            return HitDecision.DROP_IMAGE
        diagnosis = self._cases.case(study)
        if request.text and self._cases.hides_words(study):
            return HitDecision.DROP_STUDY
        series = self._caller.require_series(instance.series)
        read_labels = partial(self._cases.read_labels, study)
        authorised = AuthorisedHit(
            study, series, instance, same_patient, diagnosis, made_from.finding, read_labels
        )
        if not self._meets_filter(authorised):
            # Another finding of the study may have other labels.
            return HitDecision.DROP_IMAGE if hit.finding else HitDecision.DROP_STUDY
        self._authorised[hit.finding or hit.instance] = authorised
        return HitDecision.TAKE

    def authorised(self, taken: Hit) -> AuthorisedHit:
        return self._authorised[taken.finding or taken.instance]

    def beside(self, taken: Sequence[Hit]) -> list[list[Instance]]:
        """For each hit with a box, passed-over slices next to it that the caller may read."""
        if self._request.level is Level.INSTANCE:  # two results could land on one slice
            return [[] for _ in taken]
        generation = self._freshness.generation
        with generation.store.read() as transaction:
            table = SliceTable(transaction)
            near = [table.passed_over_beside(hit.instance) if hit.region else [] for hit in taken]
        self._caller.fetch(instance for each in near for instance in each)

        def is_current(stored: Instance) -> bool:
            entry = generation.entry(stored.id)
            return entry is not None and entry.version == stored.version

        readable = (filter(None, map(self._caller.instance, each)) for each in near)
        return [list(filter(is_current, each)) for each in readable]

    def show(self, taken: Hit, instance: Instance) -> None:
        """Have a hit shown on one of the slices `beside` it."""
        self._authorised[taken.instance] = replace(self.authorised(taken), instance=instance)

    def _has_stand_in(self, image: Hit, study: str) -> bool:
        """Whether a finding on the image is searched in its place."""
        if not (findings := self._freshness.searched_on(image, study)):
            return False
        if self._readable_in_a_row >= _TRUSTED_AFTER or not self._caller.instance(image.instance):
            return True
        is_readable = any(may_read(self._caller, each) for each in findings)
        self._readable_in_a_row = self._readable_in_a_row + 1 if is_readable else 0
        return is_readable

    def _meets_filter(self, case: AuthorisedHit) -> bool:
        if self._request.diagnosed and not case.is_diagnosed:
            return False
        if self._request.normal and not self._cases.is_normal(case.study):
            return False
        if not self._conditions:
            return True
        labels = [*case.labels, *case.diagnosis.labels, *case.read_labels()]
        labels += (code.code for code in case.diagnosis.codes)
        if not case.finding:
            labels += (label for each in self._cases.findings(case.study) for label in each.labels)
        masked = list(map(self._cases.masker(case.study).label, dict.fromkeys(labels)))
        return all(each.is_met(masked) for each in self._conditions)
