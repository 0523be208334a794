"""What makes a hit the query's own study, its patient's, or a copy of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cbir_core.index import Index, number_of
from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.caller import IDENTIFIER

_LINKS = ("AnonymizedFrom", "ModifiedFrom")
_MOST_ANCESTORS = 16


@dataclass(frozen=True)
class Origin:
    """Whose an image is."""

    study: str | None
    """None for an uploaded file."""
    study_uid: str
    patient_id: str
    issuer: str
    digests: frozenset[bytes] = frozenset()
    is_feedback: bool = False
    """An earlier hit, whose patient is not the one that the query is about."""

    @classmethod
    def of(cls, study: Any, issuer: str, digests: frozenset[bytes] = frozenset()) -> "Origin":
        return cls(
            study["ID"],
            study["MainDicomTags"].get("StudyInstanceUID", "").strip(),
            study["PatientMainDicomTags"].get("PatientID", "").strip(),
            issuer,
            digests,
        )


class Kin:
    def __init__(
        self,
        archive: Archive,
        index: Index,
        examples: Sequence[Origin],
        identifies: Callable[[str], bool],
    ) -> None:
        self._archive, self._index, self._examples = archive, index, examples
        self._identifies = identifies
        stored = {example.study for example in examples if example.study}
        self.own_studies = frozenset(map(number_of, stored))
        self._digests = frozenset().union(*(example.digests for example in examples))
        self._family = {relative for study in stored for relative in self._lineage(study)}

    def is_own_study(self, hit: Origin) -> bool:
        """Also where the example is an uploaded file of a study that Orthanc holds."""
        return any(
            (example.study_uid, example.patient_id) == (hit.study_uid, hit.patient_id)
            for example in self._examples
        )

    def is_same_patient(self, hit: Origin) -> bool:
        return self._identifies(hit.patient_id) and any(
            example.patient_id == hit.patient_id
            and (example.issuer == hit.issuer or not example.issuer or not hit.issuer)
            for example in self._examples
            if not example.is_feedback
        )

    def is_copied_image(self, digest: bytes) -> bool:
        """Of any image in an example's study: a copy's next slice is no new case either."""
        return digest in self._digests or any(
            self._index.holds_copy(study, digest) for study in self.own_studies
        )

    def is_copied_study(self, study: Any) -> bool:
        return bool(self._family) and not self._family.isdisjoint(self._lineage(study["ID"], study))

    def _lineage(self, study: str, resource: Any = None) -> list[str]:
        """The study, and those that Orthanc made it from. Its `resource` saves a request."""
        lineage = [study]
        for member in lineage:
            described = (member == study and resource) or self._archive.get(f"/studies/{member}")
            for source in ((described or {}).get(link) or "" for link in _LINKS):
                new = IDENTIFIER.fullmatch(source) and source not in lineage
                if new and len(lineage) < _MOST_ANCESTORS:
                    lineage.append(source)
        return lineage
