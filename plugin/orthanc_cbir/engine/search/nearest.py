"""What a query's nearest cases by looks tell: their diagnoses, and what counts as close."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from cbir_core.index import number_of
from cbir_core.search import Hit, Query
from cbir_core.search.closeness import LANDMARKS, Closeness, Landmark
from cbir_core.text.masking import Masker
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.search.hit_filter import AuthorisedHit
from orthanc_cbir.engine.text.index import label_key

NEAREST = 20
_MOST_STUDIES = 100
"""Looked through for that many patients."""


@dataclass(frozen=True)
class Case:
    hit: Hit
    authorised: AuthorisedHit
    is_close: bool | None = None


@dataclass
class Diagnosis:
    label: str
    """Masked, as the closest case spells it."""
    cases: list[Case] = field(default_factory=list)
    """Closest first."""


@dataclass(frozen=True)
class Differential:
    diagnoses: list[Diagnosis]
    """The commonest first, and of equals the closest."""
    cases: int
    undiagnosed: int


def one_for_each_patient(by_looks: Iterable[Case], identifies: Callable[[str], bool]) -> list[Case]:
    """The nearest case of each of the nearest patients. The query's own is one more."""
    found: dict[str, Case] = {}
    others = 0
    for case in islice(by_looks, _MOST_STUDIES):
        study = case.authorised.study
        if (
            found.setdefault(study.patient if identifies(study.patient_id) else study.id, case)
            is case
        ):
            others += not case.authorised.same_patient
        if others == NEAREST:
            break
    return list(found.values())


def differential(nearest: Sequence[Case], masker: Callable[[Study], Masker]) -> Differential:
    """Tallies the labels of other patients' cases. A case counts once under each of its own."""
    cases = [case for case in nearest if not case.authorised.same_patient]
    diagnoses: dict[str, Diagnosis] = {}
    undiagnosed = 0
    for case in cases:
        names = case.authorised.counted_labels.names
        undiagnosed += not names
        labels = map(masker(case.authorised.study).label, names) if names else ()
        for key, label in {label_key(label): label for label in labels}.items():
            diagnoses.setdefault(key, Diagnosis(label)).cases.append(case)
    ordered = sorted(diagnoses.values(), key=lambda each: -len(each.cases))
    return Differential(ordered, len(cases), undiagnosed)


class Judge:
    """Tells the close hits of one query from the far ones."""

    def __init__(
        self,
        generation: Generation,
        archive: Archive,
        query: Query,
        nearest: Sequence[Case],
        identifies: Callable[[str], bool],
    ) -> None:
        self._generation, self._query = generation, query
        landmarks = []
        for case in nearest[:LANDMARKS]:
            if image := self._image_of(case.hit):
                study = case.authorised.study
                is_known = identifies(study.patient_id)
                own = archive.studies_of_patient(study.patient) if is_known else [study.id]
                landmarks.append(Landmark(*image, {*map(number_of, own), *query.excluded_studies}))
        self._closeness = Closeness(generation.index, query.like, landmarks)

    def judged(self, case: Case) -> Case:
        """To be close to a marked query, a hit must also meet the mark."""
        image = self._image_of(case.hit)
        is_close = self._closeness.is_close(*image) if image else None
        if is_close and self._query.is_marked:
            is_close = case.hit.region is not None
        return Case(case.hit, case.authorised, is_close)

    def _image_of(self, hit: Hit) -> tuple[int, str] | None:
        """The key and partition of its picture. A finding's own key is one of the library's."""
        entry = self._generation.entry(hit.instance)
        if entry is None or hit.frame not in entry.frames:
            return None
        return entry.keys[entry.frames.index(hit.frame)], entry.partition
