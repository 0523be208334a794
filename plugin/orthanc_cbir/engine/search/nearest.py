"""A query's nearest cases by looks, and what counts as close beside them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from cbir_core.index import number_of
from cbir_core.search import Hit, Query
from cbir_core.search.closeness import LANDMARKS, Closeness, Landmark
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.search.hit_filter import AuthorisedHit

NEAREST = 20
_MOST_STUDIES = 100
"""Looked through for that many patients."""


@dataclass(frozen=True)
class Case:
    hit: Hit
    authorised: AuthorisedHit
    is_close: bool | None = None

    def judged(self, least: float | None) -> "Case":
        """The same case, as close if its similarity is at least that."""
        is_close = None if least is None else (self.hit.similarity or 0) >= least
        return Case(self.hit, self.authorised, is_close)


def one_for_each_patient(
    by_looks: Iterable[Case], patient_of: Callable[[Study], str]
) -> list[Case]:
    """The nearest case of each of the nearest patients. The query's own is one more."""
    found: dict[str, Case] = {}
    others = 0
    for case in islice(by_looks, _MOST_STUDIES):
        if found.setdefault(patient_of(case.authorised.study), case) is case:
            others += not case.authorised.same_patient
        if others == NEAREST:
            break
    return list(found.values())


def close_from(
    generation: Generation,
    archive: Archive,
    query: Query,
    nearest: Sequence[Case],
    identifies: Callable[[str], bool],
) -> float | None:
    """The least similarity that is close for this query. None if that cannot be told."""
    pictured = [(case, image) for case in nearest if (image := image_of(generation, case.hit))]
    landmarks = []
    first = [(case.authorised.study, image) for case, image in pictured[:LANDMARKS]]
    patients = archive.resources([s.patient for s, _ in first if identifies(s.patient_id)])
    for study, image in first:
        own = patients[study.patient]["Studies"] if study.patient in patients else [study.id]
        landmarks.append(Landmark(*image, {*map(number_of, own), *query.excluded_studies}))
    closeness = Closeness(generation.index, query.like, landmarks)
    return closeness.threshold([(case.hit, *image) for case, image in pictured])


def image_of(generation: Generation, hit: Hit) -> tuple[int, str] | None:
    """The key and partition of its picture. A finding's own key is one of the library's."""
    entry = generation.entry(hit.instance)
    if entry is None or hit.frame not in entry.frames:
        return None
    return entry.keys[entry.frames.index(hit.frame)], entry.partition
