"""Reads the reports that lie in a study: structured reports and encapsulated PDFs."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cbir_core.pixels import PixelError
from cbir_core.text.reports import Code, Report, Source
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance, Series
from orthanc_cbir.engine.orthanc.structured_reports import (
    ENCAPSULATED_PDF,
    StructuredReport,
    replaced,
)
from orthanc_cbir.engine.records.record import MOST_CHARACTERS
from orthanc_cbir.engine.workers.documents import MOST_PDF_BYTES, Documents
from orthanc_cbir.engine.workers.process import WorkerLost

_MOST_REPORT_BYTES, _MOST_REPORTS = MOST_PDF_BYTES + (1 << 20), 500
_DOCUMENT_MODALITIES = {"DOC", "OT", "SC", ""}
"""Under which programs file a PDF. Other series are spared the question."""
_REMEMBERED = 64


@dataclass(frozen=True)
class Reports:
    """The diagnostic reports in a study's own files."""

    current: Sequence[Report] = ()
    """Those that no other replaces."""
    instances: Sequence[str] = ()
    """Those that they depend on."""
    complete: bool = True
    """False if Orthanc's storage failed to give one, or the caller may not read one."""

    @property
    def text(self) -> str:
        texts = dict.fromkeys(each.text for each in self.current if each.text)
        return "\n\n".join(texts)[:MOST_CHARACTERS]

    @property
    def codes(self) -> list[Code]:
        return list(dict.fromkeys(code for each in self.current for code in each.codes))


class ArchivedReports:
    def __init__(self, archive: Archive, documents: Documents) -> None:
        self._archive = archive
        self._pdf_text = functools.lru_cache(_REMEMBERED)(documents.encapsulated_text)

    def of_series(self, series: Iterable[Series]) -> Reports:
        return self.read(
            instance for each in series if self._has_reports(each) for instance in each.instances
        )

    def read(self, instances: Iterable[str]) -> Reports:
        """Read those of the instances that are diagnostic reports, as they were written."""
        found, complete = {}, True
        for instance in filter(
            None, map(self._archive.instance, sorted(instances)[:_MOST_REPORTS])
        ):
            try:
                is_small = instance.size <= _MOST_REPORT_BYTES
                if is_small and (report := self._archive.structured_report(instance.id)):
                    found[instance.id] = self._with_text(report, instance)
            except (FileUnreadable, RecursionError, ValueError):
                complete = False
            except WorkerLost as error:
                complete &= not error.killed
        outdated = replaced(found.values())
        current = {i: r.report for i, r in found.items() if r.report.text and r.uid not in outdated}
        return Reports(
            sorted(current.values(), key=lambda report: report.issued or ""),
            [i for i, report in found.items() if i in current or report.predecessors],
            complete,
        )

    def _has_reports(self, series: Series) -> bool:
        return series.modality == "SR" or (
            series.modality in _DOCUMENT_MODALITIES
            and any(self._archive.sop_class(i) == ENCAPSULATED_PDF for i in series.instances[:1])
        )

    def _with_text(self, found: StructuredReport, instance: Instance) -> StructuredReport:
        if found.report.source is not Source.PDF:
            return found
        try:
            return found.saying(self._pdf_text(instance)[:MOST_CHARACTERS])
        except PixelError:  # damaged or locked: it would be no better at a second try
            return found
