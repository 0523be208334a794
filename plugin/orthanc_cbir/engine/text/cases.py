"""Reads the cases of a search's hits, taking from the text index what it has read already."""

from collections.abc import Sequence
from functools import cache

from cbir_core.text.reading import Clause, read
from cbir_core.text.reports import Report
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.access import Access
from orthanc_cbir.engine.records.archived_reports import Reports
from orthanc_cbir.engine.records.case import Case
from orthanc_cbir.engine.records.finding_source import Finding, may_read
from orthanc_cbir.engine.text.index import Entry, TextIndex
from orthanc_cbir.engine.text.read_labels import ExcludedLabels, labels_in


class CaseReader:
    """Serves one request. Each method is given a study that its caller may read."""

    def __init__(self, access: Access, index: TextIndex, excluded: ExcludedLabels) -> None:
        self.access, self.masker, self._index, self._excluded = (
            access,
            access.masker,
            index,
            excluded,
        )
        self._entry = cache(lambda study: index.get(study.id) or Entry())
        self.case, self.read_labels = cache(self._case), cache(self._read_labels)
        self.findings = cache(self._findings)

    def hides_words(self, study: Study) -> bool:
        """Whether the index finds the study by words that are forbidden, withheld or withdrawn."""
        entry, case = self._entry(study), self.case(study)
        return not (
            case.archived.complete
            and entry.revisions <= case.revisions
            and (not entry.findings or entry.findings <= {each.id for each in self.findings(study)})
        )

    def best_texts(self, study: Study, wanted: Sequence[Clause]) -> list[str]:
        """Return the text that matches best, or else the first. All if the index cannot tell."""
        texts = self.case(study).texts
        if len(texts) < 2 or not wanted:
            return texts[:1]
        if not self._is_current(study):
            return texts
        return [texts[self._index.best_text(study.id, wanted, len(texts))]]

    def _case(self, study: Study) -> Case:
        """The reports in its files are the text index's, and so are masked."""
        entry = self._entry(study)
        reports = [Report(entry.reports, entry.codes)] if entry.reports or entry.codes else []
        return self.access.case(study, Reports(reports, entry.report_instances))

    def _read_labels(self, study: Study) -> list[str]:
        """Return the masked labels of the reports that the caller sees, less the excluded."""
        labels = self._entry(study).read_labels if self._is_current(study) else None
        if labels is None:
            mask, lexicon = self.masker(study), self._index.lexicon
            labels = labels_in(self.case(study), mask, lambda t: read(mask(t), lexicon).findings)
        return [label for label in labels if label not in self._excluded]

    def _findings(self, study: Study) -> list[Finding]:
        found = self.access.records.findings.of_study(study.id)
        return [each for each in found if may_read(self.access.caller, each)]

    def _is_current(self, study: Study) -> bool:
        case = self.case(study)
        return case.archived.complete and self._entry(study).revisions == case.revisions
