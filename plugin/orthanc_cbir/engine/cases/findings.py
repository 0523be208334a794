"""A finding: a marked region of one frame, saved by a person or read from an annotation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.orthanc.caller import Caller


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    study: str
    """Orthanc's identifier of the study that now holds its image, as `instance` is of the image."""
    instance: str
    frame: int
    region: Box
    """In the stored picture."""
    size_mm: tuple[float, float] | None = None
    """The region's width and height."""
    labels: Sequence[str] = ()
    text: str = ""
    """As written. These two are masked before anyone is shown them."""
    source: str | None = None
    """The instance that it was read from, or None if a person saved it."""


def may_read(caller: Caller, finding: Finding) -> bool:
    """Whether Orthanc lets the caller read the finding's image, and its source if it has one."""
    return all(map(caller.instance, filter(None, [finding.instance, finding.source])))


class FindingSource(Protocol):
    """Tells the findings whose images are in the archive. It checks no permissions."""

    def get(self, finding: str) -> Finding | None: ...

    def of_study(self, study: str) -> list[Finding]: ...

    def studies(self) -> Iterable[str]:
        """All that have a finding."""


class AllFindings:
    """Several sources as one."""

    def __init__(self, *sources: FindingSource) -> None:
        self._sources = sources

    def get(self, finding: str) -> Finding | None:
        return next(filter(None, (source.get(finding) for source in self._sources)), None)

    def of_study(self, study: str) -> list[Finding]:
        return [finding for source in self._sources for finding in source.of_study(study)]

    def studies(self) -> Iterable[str]:
        return {study for source in self._sources for study in source.studies()}
