"""What is asked of a search, and what comes back."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Features
from cbir_core.pixels.framing import Box, Framing
from cbir_core.search.filters import Filter


class Level(enum.Enum):
    """What one result stands for."""

    STUDY = "Study"
    SERIES = "Series"
    INSTANCE = "Instance"


class Ranking(enum.Enum):
    """How far what was learnt from labels shapes the order."""

    BALANCED = "Balanced"
    """Favours what the model finds to agree, but shows every label that looks alone would."""
    LOOKS = "Looks"
    LEARNT = "Learnt"


@dataclass(frozen=True)
class Example:
    """One image, or several that stand together for a series or study."""

    features: Features
    partitions: Sequence[str | None]
    """For each image, the partition to search, or None for all."""
    mark: Features | None = None
    """The row of the region that is marked in its one image, whose features then include spots."""
    origins: Sequence[str | None] | None = None
    """For each image, the partition of its own modality if known. By default, `partitions`."""


@dataclass(frozen=True)
class Query:
    like: Sequence[Example]
    """With none, `relevance` alone ranks. Without that too, the newest studies come first."""
    filter: Filter = field(default_factory=Filter)
    level: Level = Level.STUDY
    excluded_studies: frozenset[int] = frozenset()
    unlike: Sequence[Example] = ()
    relevance: Mapping[int, float] | None = None
    """From 0 to 1 for some studies, best first, on other grounds than looks."""
    ranking: Ranking = Ranking.BALANCED
    fold_copies: bool = False
    """Whether hits that were found by their looks and have the same pixels make one result."""
    guarded_studies: frozenset[int] = frozenset()
    """Their findings may be hidden from one who sees the images. So the hit filter is offered the
    images too, and drops those for which a finding stands."""
    normal_studies: Sequence[int] | NDArray[np.uint64] = ()
    """Those that were reported normal. They show what a marked lesion is not."""

    @property
    def is_marked(self) -> bool:
        return any(example.mark is not None for example in self.like)


@dataclass(frozen=True)
class Hit:
    """A case, by its best image."""

    score: float
    similarity: float | None
    key: int
    instance: str
    frame: int
    digest: bytes
    age: int | None
    case: int
    """A number for the study, series or image that it stands for."""
    query_image: int | None = None
    """Which of all the images in `like` it is most like."""
    region: Box | None = None
    """Where the marked region is best met, in the stored picture. None if it is met poorly."""
    finding: str | None = None
    """The saved finding that matched. `key` is then one of the library's."""
    framing: Framing = field(default_factory=Framing)
    size_mm: tuple[float, float] | None = None
    """The width and height of the whole stored picture."""


class HitDecision(enum.Enum):
    """What the caller's filter decides about each hit that it is offered."""

    TAKE = enum.auto()
    DROP_IMAGE = enum.auto()
    """Rank the case again without this image."""
    DROP_STUDY = enum.auto()
