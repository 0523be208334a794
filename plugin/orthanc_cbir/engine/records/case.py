"""All that is shown with one study: its note, its reports and Orthanc's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cbir_core.text.reports import Code, Report, in_force
from cbir_core.text.words import distinct
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.archived_reports import Reports
from orthanc_cbir.engine.records.names import claimants
from orthanc_cbir.engine.records.record import Conflict, Kind, Record, Version
from orthanc_cbir.engine.records.store import RecordStore
from orthanc_cbir.engine.records.subject import by_order, place


@dataclass(frozen=True)
class Case:
    study: Study
    notes: Sequence[Record]
    """Those that are this study's, newest first. The first is in force."""
    conflict: Conflict | None
    """Why a note under its UID is withheld."""
    sent: Sequence[Record]
    """The reports in force that a RIS has sent."""
    archived: Reports
    """The reports in the study's own files."""
    orthanc_labels: Sequence[str]

    @property
    def note(self) -> Version:
        return self.notes[0].version if self.notes else Version()

    @property
    def revisions(self) -> set[str]:
        return {each.version.revision for each in (*self.notes[:1], *self.sent)}

    @property
    def labels(self) -> list[str]:
        return distinct([*self.note.labels, *self.orthanc_labels])

    @property
    def reports(self) -> list[Report]:
        return [*(each.report for each in self.sent), *self.archived.current]

    @property
    def codes(self) -> list[Code]:
        return list(dict.fromkeys(code for each in self.reports for code in each.codes))

    @property
    def report_texts(self) -> list[str]:
        """Each text once. The reports in the study's files count as one."""
        texts = [*(each.report.text for each in self.sent), self.archived.text]
        return list(dict.fromkeys(filter(None, texts)))

    @property
    def texts(self) -> list[str]:
        """The note and then the reports, kept apart so that no heading reaches into another."""
        return list(filter(None, [self.note.text, *self.report_texts]))


def case_of(
    study: Study, studies: Studies, store: RecordStore, archived: Reports, prefix: str | None
) -> Case:
    """Decide from Orthanc's present state, so that nothing is shown with the wrong patient."""
    studies.know(study)
    shown, conflict = [], None
    for record in store.of_study(study, [Kind.NOTE, Kind.REPORT]):
        if study.id in (placement := place(record, claimants(record, studies))).shown:
            shown.append(record)
        elif record.kind is Kind.NOTE and study.id in placement.named:
            conflict = placement.conflict
    orders = by_order(study, [each for each in shown if each.kind is Kind.REPORT])
    sent = [each for order in orders for each in in_force(order)]
    notes = [each for each in reversed(shown) if each.kind is Kind.NOTE]
    return Case(study, notes, conflict, sent, archived, own_labels(study.labels, prefix))


def own_labels(labels: Iterable[str], prefix: str | None) -> list[str]:
    """Return those of Orthanc's labels that carry the prefix, without it."""
    if prefix is None:
        return []
    return sorted(filter(None, (x.removeprefix(prefix) for x in labels if x.startswith(prefix))))
