"""What makes a hit the query's own study, its patient's, or a copy of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cbir_core.index import Index, number_of
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import IDENTIFIER, Study, identifier_of

_MOST_ANCESTORS = 16


@dataclass(frozen=True)
class Origin:
    """The study and patient that an image belongs to."""

    study: str | None
    """None for an uploaded file."""
    study_uid: str
    patient_id: str
    issuer: str
    digests: frozenset[bytes] = frozenset()
    is_feedback: bool = False
    """An earlier hit, whose patient is not the one that the query is about."""

    @classmethod
    def of(cls, study: Study, issuer: str, digests: frozenset[bytes] = frozenset()) -> "Origin":
        return cls(study.id, study.uid, study.patient_id, issuer, digests)


class QueryExclusions:
    def __init__(
        self,
        archive: Archive,
        index: Index,
        examples: Sequence[Origin],
        identifies: Callable[[str], bool],
    ) -> None:
        self._archive, self._index, self._examples = archive, index, examples
        self._patients = [e for e in examples if identifies(e.patient_id) and not e.is_feedback]
        stored = {example.study for example in examples if example.study}
        self.own_studies = frozenset(map(number_of, stored))
        self._digests = frozenset().union(*(example.digests for example in examples))
        self._family = {relative for study in stored for relative in self._lineage(study)}

    def is_own_study(self, hit: Origin) -> bool:
        """Whether the hit is in an example's study, also where the example is an uploaded file."""
        return any(
            (example.study_uid, example.patient_id) == (hit.study_uid, hit.patient_id)
            for example in self._examples
        )

    def is_same_patient(self, hit: Origin) -> bool:
        return any(
            example.patient_id == hit.patient_id
            and (example.issuer == hit.issuer or not example.issuer or not hit.issuer)
            for example in self._patients
        )

    @property
    def knows_patient(self) -> bool:
        return bool(self._patients)

    def patient_studies(self) -> set[int]:
        """All studies under the patient's ID. Those of another issuer are among them."""
        patients: set[str] = set()
        for example in self._patients:
            if not example.study:
                patients.add(identifier_of(example.patient_id))
            elif study := self._archive.study(example.study):
                patients.add(study.patient)
        return {number_of(s) for each in patients for s in self._archive.studies_of_patient(each)}

    def is_copied_image(self, digest: bytes) -> bool:
        """Whether these pixels are in an example's study. A copy's next slice is no new case."""
        return digest in self._digests or any(
            self._index.holds_copy(study, digest) for study in self.own_studies
        )

    def is_copied_study(self, study: Study) -> bool:
        return bool(self._family) and not self._family.isdisjoint(self._lineage(study.id, study))

    def _lineage(self, study: str, resource: Study | None = None) -> list[str]:
        """The study, and those that Orthanc made it from. Its `resource` saves a request."""
        lineage = [study]
        for member in lineage:
            known = resource if member == study and resource else self._archive.study(member)
            for source in filter(
                None, (known.anonymized_from, known.modified_from) if known else ()
            ):
                new = IDENTIFIER.fullmatch(source) and source not in lineage
                if new and len(lineage) < _MOST_ANCESTORS:
                    lineage.append(source)
        return lineage
