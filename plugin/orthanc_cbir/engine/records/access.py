"""Reads, writes and erases records of any kind for a caller, who may not be allowed every study."""

import contextlib
import functools
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from orthanc_cbir.engine.errors import ApiError, OperationalError, bad_request, unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.directory import StudyDirectory
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.archived_reports import ArchivedReports, Reports
from orthanc_cbir.engine.records.case import Case, case_of
from orthanc_cbir.engine.records.finding_source import FindingSource
from orthanc_cbir.engine.records.follow import Follower
from orthanc_cbir.engine.records.identities import IdentityStore
from orthanc_cbir.engine.records.names import claimant, claimants
from orthanc_cbir.engine.records.record import Kind, Record
from orthanc_cbir.engine.records.store import RecordStore
from orthanc_cbir.engine.records.subject import place
from orthanc_cbir.engine.records.successors import Successors

logger = logging.getLogger(__name__)

MOST_RECORDS, MOST_CHARACTERS_IN_ALL = 2000, 1_000_000
"""Of one kind, for one study."""
_FEW = 10


@dataclass(frozen=True)
class Records:
    """The parts that all kinds of record share."""

    store: RecordStore
    identities: IdentityStore
    directory: StudyDirectory
    successors: Successors
    follower: Follower
    archived: ArchivedReports
    findings: FindingSource
    label_prefix: str | None
    on_changed: Callable[[Sequence[Record]], None]
    await_readers: Callable[[], object]
    """Waits a while for whatever was derived from the records to follow their changes."""


class Access:
    """The records as the caller of one request may use them."""

    def __init__(self, records: Records, caller: Caller) -> None:
        self.records, self.store, self.caller = records, records.store, caller
        self.studies = records.directory.view()
        self.masker = functools.cache(records.identities.masker)
        self.anonymiser = functools.cache(records.identities.anonymiser)
        self._written: list[Record] = []

    def case(self, study: Study, archived: Reports | None = None) -> Case:
        """Return all that is shown with a study which the caller may read.

        The reports in its files are read as they were written, unless `archived` gives them.
        """
        if archived is None:
            archived = self.records.archived.of_series(self.studies.series(study.id))
            if not archived.complete:
                raise OperationalError("Orthanc's storage does not give a report of this study")
        if not all(map(self.caller.instance, archived.instances)):
            archived = Reports(complete=False)  # a site may forbid the reports and not the images
        return case_of(study, self.studies, self.store, archived, self.records.label_prefix)

    def is_hidden(self, study: Study) -> bool:
        """Whether the caller may not read a study. One that was deleted meanwhile hides nothing."""
        if not self.caller.is_filtered or self.caller.study(study.id):
            return False
        return self.studies.archive.study(study.id) is not None

    def is_forbidden(self, record: Record) -> bool:
        """Whether the caller may not read the record's image, or a study that it may be for."""
        if not self.caller.is_filtered:
            return False
        if record.anchor and self.studies.instance(record.anchor.instance):
            return not self.caller.instance(record.anchor.instance)
        if any(map(self.is_hidden, self.studies.with_uid(record.subject.study_uid))):
            return True
        named = place(record, found := claimants(record, self.studies)).named
        meant = (each.study for each in found if each.study.id in named and each.may_own(record))
        return any(map(self.is_hidden, meant))

    def with_uid(self, uid: str) -> list[Study]:
        """Return all studies with a UID. Raises unless the caller may read them all."""
        if any(map(self.is_hidden, studies := self.studies.with_uid(uid))):
            raise unknown("study")
        return studies

    def to_erase(self, found: Sequence[Record], uid: str, patient_id: str | None) -> list[Record]:
        """Choose one patient's among the records that a UID leads to: the named, or the study's."""
        studies = self.with_uid(uid)
        if patient_id is not None:
            return [each for each in found if each.whose == patient_id]
        if len(studies) == 1:
            chosen = list(filter(claimant(studies[0], self.studies).owns, found))
        else:
            chosen = [] if studies or len({each.whose for each in found}) > 1 else list(found)
        if found and not chosen:
            message = "What is stored under this UID may be another patient's. To erase it, add"
            raise ApiError(409, "AmbiguousIdentifier", f"{message} ?PatientID= with its PatientID.")
        return chosen

    @contextlib.contextmanager
    def writing(self, what: str) -> Iterator[None]:
        """Make one transaction of the block's `put` and `delete`, and then log and announce it."""
        self._written = []
        with self.store.transaction():
            yield
        written = self._written
        line = {
            **self.caller.audited,
            "Studies": sorted({*(s for r in written for s in r.placement.named)}),
        }
        if findings := list(dict.fromkeys(each.id for each in written if each.anchor)):
            line["Findings"] = findings
        logger.info("%s %s", what, json.dumps(line))
        self.records.on_changed(written)
        if len(written) <= _FEW:  # those of an import are left to the background
            with contextlib.suppress(OperationalError):
                self.records.successors.take_fingerprints(
                    s for r in written for s in r.placement.shown
                )

    def put(self, record: Record, replacing: Sequence[Record] = ()) -> Record:
        """Store a settled record. Those that it replaces become its history."""
        self._written += [*replacing, record]
        return self.records.follower.file(record, self.studies, replacing)

    def require_room(self, record: Record, freed: Record | None = None) -> None:
        """Refuse a record that would take its study past the limits for its kind."""
        count, characters = self.store.size(record)
        added = record.characters - (freed.characters if freed else 0)
        if (count >= MOST_RECORDS and not freed) or (
            added > 0 and characters + added > MOST_CHARACTERS_IN_ALL
        ):
            what = "versions of reports" if record.kind is Kind.REPORT else "saved findings"
            limits = f"{MOST_RECORDS:,} {what}, with {MOST_CHARACTERS_IN_ALL:,} characters in all"
            raise bad_request(f"A study may have {limits}")

    def delete(self, record: Record) -> None:
        """Erase a record and its history."""
        self._written.append(record)
        self.store.delete(record)
        if record.owner and not record.placement.named:  # a stored study's are pruned as it is read
            self.records.identities.delete(record.owner.uid)


def require_revision(kind: str, record: Record | None, expected: set[str] | None) -> None:
    """Raise unless the record's revision is one that the caller's `If-Match` allows."""
    allowed = [record.version.revision, "*"] if record else ["none"]
    if expected is not None and expected.isdisjoint(allowed):
        raise ApiError(412, "Changed", f"The {kind} has changed since it was read.")
