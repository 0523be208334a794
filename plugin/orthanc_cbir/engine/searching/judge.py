"""Decides which hits may be shown to the caller."""

import time
from dataclasses import dataclass

from cbir_core.search import Hit, Verdict
from orthanc_cbir.engine.archive import Stored
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.searching.kin import Kin, Origin
from orthanc_cbir.engine.searching.request import SearchRequest

MOST_CHECKS = 20_000


@dataclass(frozen=True)
class Cleared:
    """A hit that Orthanc has confirmed to this caller."""

    stored: Stored
    same_patient: bool


class Judge:
    def __init__(
        self, pipeline: Pipeline, caller: Caller, kin: Kin, request: SearchRequest, deadline: float
    ) -> None:
        self.cleared: dict[str, Cleared] = {}
        self._pipeline, self._caller, self._kin = pipeline, caller, kin
        self._request, self._deadline = request, deadline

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
            if kin.is_copied_study(entry.study):
                return Verdict.DROP_STUDY
        stored = self._caller.instance(hit.instance)
        if stored is None or stored.version != entry.version:
            # Unless it is merely forbidden, the index has yet to learn of a change.
            self._pipeline.follower.tell([], [hit.instance])
            return Verdict.DROP_IMAGE
        self.cleared[hit.instance] = Cleared(stored, same_patient)
        return Verdict.TAKE
