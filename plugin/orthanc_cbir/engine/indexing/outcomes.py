"""What can come of processing one queued instance."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from cbir_core.annotations import LeftOut
from cbir_core.index import EncodedInstance
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.resources import Instance


@dataclass(frozen=True)
class Gone:
    pass


@dataclass(frozen=True)
class SetAside:
    """The instance is a thin slice that has left the queue unfetched."""


@dataclass(frozen=True)
class Encoded:
    stored: Instance
    study: str
    described: EncodedInstance
    frame_of_reference: str = ""


@dataclass(frozen=True, kw_only=True)
class AnnotatedFinding:
    """It is stored as JSON under these names, which are part of the index's format."""

    id: str
    source: str
    study: str
    instance: str
    version: str
    """Of the image's file."""
    frame: int
    region: Box
    size_mm: tuple[float, float] | None
    labels: tuple[str, ...]
    text: str
    series: str = ""
    depth: float | None = None
    """Where its frame lies along its normal, in millimetres."""

    @property
    def image(self) -> str:
        return self.instance


@dataclass(frozen=True)
class Annotated:
    """The instance is no picture, but of a kind that can mark lesions."""

    stored: Instance
    study: str
    reason: str
    findings: Sequence[AnnotatedFinding] = ()
    missing: int = 0
    """How many of its marks have no image."""
    awaited: Set[str] = frozenset()
    """The UIDs of the images and frames of reference whose arrival may change its findings."""
    is_by_position: bool = False
    """Whether a mark has only a position, so that a nearer slice may yet come."""
    problem: str = ""
    """Why a part of it could not be read."""
    left_out: Set[LeftOut] = frozenset()
    name: str = ""
    """Its patient and its UID. The next two name other annotations in the same way."""
    cites: Set[str] = frozenset()
    replaces: Set[str] = frozenset()


@dataclass(frozen=True)
class Rejected:
    """The instance is skipped or has failed, and another try would end the same way."""

    stored: Instance
    study: str
    state: State
    reason: str


@dataclass(frozen=True)
class RetryableFailure:
    """A failure after which another try may go better."""

    stored: Instance
    study: str
    reason: str
    may_crash_again: bool
    """If so it is given up after a few tries. If not, it is tried for as long as it takes."""


Outcome = Gone | SetAside | Encoded | Annotated | Rejected | RetryableFailure
