"""The saved findings as a source: those that are on their pixels now, and are not withheld."""

from collections.abc import Iterable

from orthanc_cbir.engine.cases.finding_store import FindingStore, StoredFinding
from orthanc_cbir.engine.cases.findings import Finding
from orthanc_cbir.engine.orthanc.client import Archive


class SavedFindings:
    """Decides from Orthanc's present state, so that none is shown on an overwritten image."""

    def __init__(self, archive: Archive, store: FindingStore) -> None:
        self._archive, self._store = archive, store

    def get(self, finding: str) -> Finding | None:
        record = self._store.get(finding)
        return record.as_finding() if record and self._is_shown(record) else None

    def of_study(self, study: str) -> list[Finding]:
        return [each.as_finding() for each in self._store.of_study(study) if self._is_shown(each)]

    def studies(self) -> Iterable[str]:
        return self._store.studies()

    def _is_shown(self, record: StoredFinding) -> bool:
        if record.file is None or record.is_withheld:
            return False
        instance = self._archive.instance(record.anchor.instance)
        return instance is not None and instance.version == record.file
