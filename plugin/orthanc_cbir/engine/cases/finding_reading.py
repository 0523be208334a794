"""Reads findings for a caller, who sees only those on images that Orthanc lets them read."""

from dataclasses import dataclass

from cbir_core.text.masking import Masker
from orthanc_cbir.engine.cases.finding_moves import FindingMoves
from orthanc_cbir.engine.cases.finding_store import FindingStore, FindingVersion, StoredFinding
from orthanc_cbir.engine.cases.findings import Finding, FindingSource, may_read
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive

OTHER_PATIENT = "The PatientID given with the finding is not the study's"


@dataclass(frozen=True)
class OpenedFinding:
    finding: Finding
    versions: list[FindingVersion]
    """Newest first. There are none if it was read from an annotation."""
    mask: Masker
    anonymise: Masker
    """Applies even where names are asked for."""


class FindingReader:
    def __init__(
        self,
        archive: Archive,
        store: FindingStore,
        findings: FindingSource,
        moves: FindingMoves,
        identities: IdentityStore,
    ) -> None:
        self._archive, self._store, self._findings = archive, store, findings
        self._moves, self._identities = moves, identities

    def open(self, caller: Caller, identifier: str) -> OpenedFinding:
        """A finding of either kind, as it was written. Raises if it waits or is withheld."""
        if record := self._store.get(identifier):
            record = self._moves.follow(record)
            if record.file and record.is_withheld and caller.instance(record.anchor.instance):
                raise ApiError(409, "FindingWithheld", f"{OTHER_PATIENT}, so it is withheld.")
        finding = self._findings.get(identifier)
        if not (finding and may_read(caller, finding)):
            raise unknown("finding")
        return self._opened(caller, finding)

    def of_study(self, caller: Caller, study: str) -> list[OpenedFinding]:
        self._moves.follow_study(study, caller.require_study(study))
        findings = self._findings.of_study(study)
        return [self._opened(caller, each) for each in findings if may_read(caller, each)]

    def record(self, caller: Caller, identifier: str) -> StoredFinding:
        """A saved finding that is to be changed. It may be waiting or withheld."""
        if record := self._store.get(identifier):
            if self.is_permitted(caller, record := self._moves.follow(record)):
                return record
        elif (finding := self._findings.get(identifier)) and may_read(caller, finding):
            message = "This finding is read from an annotation, and lasts as long as that does."
            raise ApiError(409, "FindingNotSaved", message)
        raise unknown("finding")

    def page(
        self, caller: Caller, after: str, limit: int, state: str | None = None
    ) -> list[tuple[StoredFinding, bool]]:
        """The saved findings as they are exported, each with whether the caller may have it."""
        records = self._store.page(after, limit, state)
        return [(each, self.is_permitted(caller, each)) for each in records]

    def is_permitted(self, caller: Caller, record: StoredFinding) -> bool:
        """Whether the caller may read as much of a finding's image and study as is stored."""
        anchor = record.anchor
        if caller.instance(anchor.instance):
            return True
        studies = self._archive.find("StudyInstanceUID", anchor.study_uid)
        return not self._archive.instance(anchor.instance) and all(map(caller.study, studies))

    def _opened(self, caller: Caller, finding: Finding) -> OpenedFinding:
        study, record = caller.require_study(finding.study), self._store.get(finding.id)
        maskers = self._identities.masker(study), self._identities.anonymiser(study)
        if record is None or record.anchor.instance != finding.instance:
            return OpenedFinding(finding, [], *maskers)
        # From the one record, so that the revision is that of the words.
        return OpenedFinding(record.as_finding(), self._store.history(record), *maskers)
