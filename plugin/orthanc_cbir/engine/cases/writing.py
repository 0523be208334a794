"""Writes and erases diagnoses for a caller, who must be allowed to read their studies."""

import contextlib
import json
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cbir_core.text.masking import Masker
from cbir_core.text.words import distinct
from orthanc_cbir.engine.cases.diagnoses import Diagnoses
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.ownership import Draft, Write, conflict
from orthanc_cbir.engine.cases.reading import DiagnosisReader, Placement
from orthanc_cbir.engine.cases.store import DiagnosisStore, Signature, StoredDiagnosis, now
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.errors import ApiError, OperationalError, unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Study

logger = logging.getLogger(__name__)

_PROPER_UID = re.compile(r"[0-9]+(\.[0-9]+)+")
_CATCH_UP_SECONDS = 10


@dataclass(frozen=True)
class Submission:
    """A diagnosis as it is sent. Labels or text that are None are not mentioned."""

    uid: str
    labels: Sequence[str] | None
    text: str | None
    patient_id: str = ""
    accession_number: str = ""
    verbatim: bool = False
    signature: Signature | None = None
    """None for the caller's, as of now."""


@dataclass(frozen=True)
class Receipt:
    placement: Placement
    before: StoredDiagnosis | None
    anonymise: Masker | None
    """For showing `before`. None if the study is absent, so that nobody's right to it is known."""


class DiagnosisWriter:
    def __init__(
        self,
        archive: Archive,
        store: DiagnosisStore,
        diagnoses: Diagnoses,
        identities: IdentityStore,
        reader: DiagnosisReader,
        moves: Moves,
        texts: TextIndexUpdater,
    ) -> None:
        self._archive, self._store, self._diagnoses = archive, store, diagnoses
        self._identities, self._reader, self._moves, self._texts = identities, reader, moves, texts

    def put(
        self, caller: Caller, submission: Submission, expected: set[str] | None
    ) -> tuple[Placement, str | None]:
        """Replace what was given, if its revision is one of `expected`. Returns the new one too."""
        draft, studies = self._draft(caller, submission)
        with self._store.transaction():
            require_revision("diagnosis", self._store.revision(submission.uid), expected)
            self._apply(write := draft.put(self._store.get(submission.uid)))
            revision = self._store.revision(submission.uid)
        self._announce(caller, "Diagnosis written", studies)
        with contextlib.suppress(OperationalError):  # it stays due
            self._moves.take_fingerprints([draft.target.as_owner.study] if draft.target else [])
        return Placement(write.new, bool(studies), conflict(write.new, draft.claimants)), revision

    def restore(
        self, caller: Caller, uid: str, revision: str, expected: set[str] | None
    ) -> tuple[Placement, str | None]:
        """Write an earlier version again, as the newest."""
        opened = self._reader.open(caller, uid)
        for old in opened.versions:
            if old.revision == revision and (given := opened.diagnosis.given):
                submission = Submission(uid, old.labels, old.text, given.patient_id)
                return self.put(caller, submission, expected)
        raise ApiError(404, "UnknownRevision", "The diagnosis has no such version.")

    def erase(self, caller: Caller, uid: str, expected: set[str] | None) -> None:
        studies = self._writable(caller, uid)
        with self._store.transaction():
            require_revision("diagnosis", self._store.revision(uid), expected)
            self._store.delete(uid)
            if not studies:  # otherwise, those that its reports hold are still needed
                self._identities.delete(uid)
        self._announce(caller, "Diagnosis erased", studies)

    def patch_all(
        self, caller: Caller, rows: Sequence[Submission], *, dry_run: bool
    ) -> list[Receipt | ApiError]:
        """Write rows in one transaction. Each keeps what it does not mention."""
        results: dict[int, Receipt | ApiError] = {}
        drafts: dict[tuple[str, str], tuple[int, Draft, list[Study]]] = {}
        for place, row in enumerate(rows):
            try:
                draft, studies = self._draft(caller, row)
                if drafts.setdefault(draft.key, (place, draft, studies))[0] != place:
                    raise _bad("An earlier row is for the same study")
            except ApiError as error:
                results[place] = error
        with contextlib.nullcontext() if dry_run else self._store.transaction():
            for place, draft, studies in drafts.values():
                row, stored = rows[place], self._store.get(draft.record.study_uid)
                write = draft.patch(
                    stored, has_labels=row.labels is not None, has_text=row.text is not None
                )
                if not dry_run:
                    self._apply(write)
                results[place] = self._receipt(write, draft, studies)
        if not dry_run:
            self._announce(caller, "Diagnoses written", [s for d in drafts.values() for s in d[2]])
        return [results[place] for place in range(len(rows))]

    def _draft(self, caller: Caller, sent: Submission) -> tuple[Draft, list[Study]]:
        """Ask Orthanc all that the write depends on, before its transaction begins."""
        if sent.labels is None and sent.text is None:
            raise _bad("It has neither Labels nor Text")
        uid = sent.uid or self._uid_of(caller, sent.accession_number)
        studies = self._writable(caller, uid)
        named = [s for s in studies if s.accession_number == sent.accession_number != ""]
        if sent.accession_number and not named and any(s.accession_number for s in studies):
            raise _bad("The study with this UID has another accession number")
        # Orthanc also stores studies whose UIDs break the standard.
        if not (_PROPER_UID.fullmatch(uid) or studies or sent.verbatim or self._store.get(uid)):
            raise _bad("This is no StudyInstanceUID, which has only digits and dots")
        signature = sent.signature or Signature(caller.user, now())
        record = StoredDiagnosis(
            uid, tidy_labels(sent.labels or ()), sent.text or "", sent.patient_id, signature
        )
        claimants = list(map(self._diagnoses.claimant, studies))
        return Draft(record, claimants, named[0].patient_id if len(named) == 1 else ""), studies

    def _uid_of(self, caller: Caller, accession_number: str) -> str:
        if not accession_number:
            raise _bad("It needs a StudyInstanceUID or an AccessionNumber")
        # All studies count, readable or not: the one that the caller sees may be the wrong one.
        matches = self._archive.find("AccessionNumber", accession_number)
        studies = list(filter(None, map(caller.study, matches)))
        if not studies or len(matches) > 1:
            raise _bad(f"The accession number fits {'several studies' if studies else 'no study'}")
        return studies[0].uid

    def _writable(self, caller: Caller, uid: str) -> list[Study]:
        if (studies := self._reader.permitted_studies(caller, uid)) is None:
            raise unknown("study")
        return studies

    def _apply(self, write: Write) -> None:
        for old in write.dropped:
            self._store.delete_record(old)
        if not write.repeats:
            self._store.add(write.new, write.replaced)

    def _receipt(self, write: Write, draft: Draft, studies: list[Study]) -> Receipt:
        placement = Placement(write.new, bool(studies), conflict(write.new, draft.claimants))
        target = studies[draft.claimants.index(draft.target)] if draft.target else None
        anonymise = self._identities.anonymiser(target) if target else None
        return Receipt(placement, next(iter(write.replaced), None), anonymise)

    def _announce(self, caller: Caller, what: str, studies: list[Study]) -> None:
        """Log a write, and give the text index time to take it in. It counts in any case."""
        identifiers = [study.id for study in studies]
        logger.info("%s %s", what, json.dumps({**caller.audited, "Studies": identifiers}))
        self._texts.studies_changed(identifiers)
        self._texts.catch_up(_CATCH_UP_SECONDS if studies else 0)


def tidy_labels(labels: Iterable[str]) -> list[str]:
    """Each label once, with its runs of spaces and control characters as one space."""
    return distinct(filter(None, (re.sub(r"[\0- ]+", " ", label).strip() for label in labels)))


def require_revision(kind: str, revision: str | None, expected: set[str] | None) -> None:
    """Raise unless the stored revision is one that the caller's `If-Match` allows."""
    if expected is not None and expected.isdisjoint([revision, "*"] if revision else ["none"]):
        raise ApiError(412, "Changed", f"The {kind} has changed since it was read.")


def _bad(reason: str) -> ApiError:
    return ApiError(400, "BadRequest", f"{reason}.")
