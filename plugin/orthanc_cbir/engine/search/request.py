"""What a search asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from cbir_core.pixels.framing import Box
from cbir_core.search import Filter, Level, Ranking


@dataclass(frozen=True)
class ExampleRef:
    key: str
    """What `value` is: `Instance`, `SOPInstanceUID`, `Image` and so on."""
    value: str | bytes | tuple[bytes, ...]
    frame: int | None = None
    region: Box | None = None
    is_feedback: bool = False


@dataclass(frozen=True)
class Search:
    like: Sequence[ExampleRef]
    unlike: Sequence[ExampleRef] = ()
    text: str = ""
    filter: Filter = Filter()  # noqa: RUF009
    own_modality: bool = True
    """Whether each DICOM example searches only its own modality."""
    labels: Sequence[str] = ()
    diagnosed: bool = False
    normal: bool = False
    level: Level = Level.STUDY
    ranking: Ranking = Ranking.BALANCED
    offset: int = 0
    limit: int = 20
    include_same_patient: bool = False
    only_same_patient: bool = False
    include_copies: bool = False

    @property
    def names_a_diagnosis(self) -> bool:
        return bool(self.text or self.labels or self.normal)

    def admits(self, *, same_patient: bool) -> bool:
        if self.only_same_patient:
            return same_patient
        return self.include_same_patient or not same_patient
