"""The findings that were read from annotations."""

from collections.abc import Callable, Iterable

from orthanc_cbir.engine.cases.findings import Finding
from orthanc_cbir.engine.indexing.annotations.tables import AnnotationTables
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.outcomes import AnnotatedFinding


class AnnotatedFindings:
    """A `FindingSource` over one generation of the index. Each gives a finding the same ID."""

    def __init__(self, generation: Callable[[], Generation]) -> None:
        self._generation = generation

    def get(self, finding: str) -> Finding | None:
        with self._generation().store.read() as transaction:
            found = AnnotationTables(transaction).get(finding)
        return _as_finding(found) if found else None

    def of_study(self, study: str) -> list[Finding]:
        with self._generation().store.read() as transaction:
            return list(map(_as_finding, AnnotationTables(transaction).of_study(study)))

    def studies(self) -> Iterable[str]:
        with self._generation().store.read() as transaction:
            return AnnotationTables(transaction).studies()


def _as_finding(found: AnnotatedFinding) -> Finding:
    return Finding(
        id=found.id,
        study=found.study,
        instance=found.instance,
        frame=found.frame,
        region=found.region,
        size_mm=found.size_mm,
        labels=found.labels,
        text=found.text,
        source=found.source,
    )
