"""The findings that were read from annotations."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from cbir_core.index import StoreError
from orthanc_cbir.engine.cases.findings import Finding
from orthanc_cbir.engine.indexing.annotations.tables import AnnotationTables
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.outcomes import AnnotatedFinding

T = TypeVar("T")


class AnnotatedFindings:
    """A `FindingSource` over one generation of the index. Each gives a finding the same ID."""

    def __init__(self, generation: Callable[[], Generation]) -> None:
        self._generation = generation

    def get(self, finding: str) -> Finding | None:
        found = self._read(lambda tables: tables.get(finding))
        return _as_finding(found) if found else None

    def of_study(self, study: str) -> list[Finding]:
        return list(map(_as_finding, self._read(lambda tables: tables.of_study(study)) or ()))

    def studies(self) -> Iterable[str]:
        return self._read(AnnotationTables.studies) or ()

    def _read(self, question: Callable[[AnnotationTables], T]) -> T | None:
        """A damaged index has none. It is about to be replaced, and must not hold up the text's."""
        try:
            with self._generation().store.read() as transaction:
                return question(AnnotationTables(transaction))
        except StoreError:
            return None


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
