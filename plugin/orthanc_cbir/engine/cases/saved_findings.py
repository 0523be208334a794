"""The saved findings as a source: those that are on their pixels now, and are not withheld."""

from collections.abc import Iterable

from orthanc_cbir.engine.cases.finding_store import FindingStore, StoredFinding
from orthanc_cbir.engine.cases.findings import Finding
from orthanc_cbir.engine.orthanc.client import Archive


class SavedFindings:
    def __init__(self, archive: Archive, store: FindingStore) -> None:
        self._archive, self._store = archive, store

    def get(self, finding: str) -> Finding | None:
        """Decides from Orthanc's present state, so that none is shown on an overwritten image."""
        record = self._store.get(finding)
        return record.as_finding() if record and self._is_shown(record) else None

    def of_study(self, study: str) -> list[Finding]:
        """As they were last followed. Orthanc is not asked, since each start reads them all."""
        return [each.as_finding() for each in self._store.of_study(study) if _is_placed(each)]

    def studies(self) -> Iterable[str]:
        return self._store.studies()

    def _is_shown(self, record: StoredFinding) -> bool:
        if not _is_placed(record):
            return False
        instance = self._archive.instance(record.anchor.instance)
        return instance is not None and instance.version == record.file


def _is_placed(record: StoredFinding) -> bool:
    return record.file is not None and not record.is_withheld
