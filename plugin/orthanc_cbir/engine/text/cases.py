"""Reads the cases of a search's hits, taking from the text index what it has read already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from cbir_core.text.reading import Clause, read
from cbir_core.text.reports import Report
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.access import Access
from orthanc_cbir.engine.records.archived_reports import Reports
from orthanc_cbir.engine.records.case import Case
from orthanc_cbir.engine.records.finding_source import Finding, may_read
from orthanc_cbir.engine.text.conclusions import Outcome, Reported, most_specific
from orthanc_cbir.engine.text.index import Entry, TextIndex
from orthanc_cbir.engine.text.key_images import KeyImage
from orthanc_cbir.engine.text.read_labels import ExcludedLabels

_MOST_KEY_IMAGES = 16


class CaseReader:
    """Serves one request. Each method is given a study that its caller may read."""

    def __init__(self, access: Access, index: TextIndex, excluded: ExcludedLabels) -> None:
        self.access, self.masker, self._index, self._excluded = (
            access,
            access.masker,
            index,
            excluded,
        )
        self.lexicon = index.lexicon
        self._entry = cache(lambda study: index.get(study.id) or Entry())
        self.case, self._reported = cache(self._case), cache(self._read_reports)
        self.findings = cache(self._findings)

    def read_labels(self, study: Study) -> list[str]:
        """Return the masked labels of the reports that the caller sees, less the excluded."""
        return [label for label in self._reported(study).labels if label not in self._excluded]

    def is_normal(self, study: Study) -> bool:
        def recorded() -> Iterator[str]:  # looked up only if the reports say so
            yield from self.case(study).labels
            yield from (label for each in self.findings(study) for label in each.labels)

        return self._reported(study).is_normal(recorded(), self.lexicon)

    def outcome(self, study: Study, finding: Finding | None) -> Outcome:
        """Return what a hit counts as. The labels of its finding outrank its study's."""
        if self.is_normal(study):
            return Outcome(is_normal=True)
        if recorded := (finding.labels if finding else ()) or self.case(study).labels:
            masked = map(self.masker(study).label, recorded)
            return Outcome(most_specific(masked, self.lexicon))
        return Outcome([x for x in self._reported(study).conclusions if x not in self._excluded])

    def key_images(self, study: Study) -> list[KeyImage]:
        """Return the flagged and cited images that the caller may read, the best first."""
        entry, may_read = self._entry(study), self.access.caller.instance
        if not entry.key_images:
            return []
        case, concluded = self.case(study), self._reported(study).conclusions
        may_cite = case.archived.complete and entry.revisions <= case.revisions
        found = [k for k in entry.key_images if (may_read(k.source) if k.source else may_cite)]
        # One that names nothing is likelier to show the diagnosis than one of something else.
        found.sort(key=lambda key: (set(concluded).isdisjoint(key.labels), bool(key.labels)))
        return [
            replace(key, labels=[label for label in key.labels if label not in self._excluded])
            for key in found[:_MOST_KEY_IMAGES]
            if may_read(key.instance)
        ]

    def hides_words(self, study: Study) -> bool:
        """Whether the index finds the study by words that are forbidden, withheld or withdrawn."""
        entry, case = self._entry(study), self.case(study)
        findings = self.findings(study) if entry.findings else []
        return not (
            case.archived.complete
            and entry.revisions <= case.revisions
            and entry.findings <= {part.id for each in findings for part in each.parts or [each]}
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

    def _read_reports(self, study: Study) -> Reported:
        if self._is_current(study) and (known := self._entry(study).reported):
            return known
        mask, lexicon = self.masker(study), self.lexicon
        return Reported.of(self.case(study), mask, lexicon, lambda text: read(mask(text), lexicon))

    def _findings(self, study: Study) -> list[Finding]:
        found = self.access.records.findings.of_study(study.id)
        return [each for each in found if may_read(self.access.caller, each)]

    def _is_current(self, study: Study) -> bool:
        case = self.case(study)
        return case.archived.complete and self._entry(study).revisions == case.revisions
