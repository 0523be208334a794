"""What indexing tells the rest of the engine about studies."""

from collections.abc import Iterable
from typing import Protocol

from orthanc_cbir.engine.orthanc.client import StudyList
from orthanc_cbir.engine.orthanc.resources import Study


class StudyListener(Protocol):
    """Its methods are called from indexing's threads, and must not ask Orthanc or wait."""

    def studies_changed(self, studies: Iterable[str]) -> None:
        """These are new, or have gained or lost an instance."""

    def study_scanned(self, study: Study) -> None:
        """The walk of the archive has come to this study."""

    def scan_finished(self, listed: StudyList) -> None:
        """The walk has ended. Any study that is not `listed` may be gone."""
