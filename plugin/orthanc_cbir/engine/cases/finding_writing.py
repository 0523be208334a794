"""Saves, changes and erases findings for a caller, who must be allowed to read their images."""

import contextlib
import json
import logging
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cbir_core.pixels import NotSearchable
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.cases.finding_moves import FindingMoves, anchor_on
from orthanc_cbir.engine.cases.finding_reading import FindingReader
from orthanc_cbir.engine.cases.finding_store import FindingStore, FindingVersion, StoredFinding
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.store import Signature, now
from orthanc_cbir.engine.cases.writing import require_revision, tidy_labels
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.resources import Study

logger = logging.getLogger(__name__)

Change = Literal["Added", "Replaced", "Unchanged"]
Outcome = tuple[StoredFinding, Change] | ApiError


@dataclass(frozen=True)
class FindingSubmission:
    """A finding as it is sent. What is None is not mentioned."""

    instance: str | None = None
    frame: int | None = None
    region: Box | None = None
    labels: Sequence[str] | None = None
    text: str | None = None
    patient_id: str = ""


class FindingWriter:
    def __init__(
        self,
        store: FindingStore,
        identities: IdentityStore,
        reader: FindingReader,
        moves: FindingMoves,
        on_changed: Callable[[Iterable[str]], None],
    ) -> None:
        self._store, self._identities, self._reader = store, identities, reader
        self._moves, self._on_changed = moves, on_changed

    def save(self, caller: Caller, sent: FindingSubmission) -> StoredFinding:
        """Add a finding. One that is sent twice is stored once."""
        draft, study = self._draft(caller, sent)
        with self._store.transaction():
            twins = (old for old in self._at_same_place(draft) if _is_repeat(draft, old))
            record = next(twins, None) or self._add(draft, study)
        record = self._followed(record)
        self._announce(caller, "Finding saved", [record])
        return record

    def put(
        self, caller: Caller, identifier: str, sent: FindingSubmission, expected: set[str] | None
    ) -> StoredFinding:
        """Replace the labels and text, and the region if one is sent."""
        anchor = (old := self._reader.record(caller, identifier)).anchor
        if old.file is None:
            raise unknown("finding")
        if sent.instance not in (None, anchor.instance) or sent.frame not in (None, anchor.frame):
            raise _bad("A finding stays on its frame. Erase it, and save one on the other")
        place = replace(sent, instance=anchor.instance, frame=anchor.frame)
        draft, _ = self._draft(caller, replace(place, region=sent.region or old.version.region))
        with self._store.transaction():
            current = self._current(identifier, expected)
            # A reader is not told the check, and so cannot send it back with a change.
            check = sent.patient_id or ("" if current.is_withheld else current.patient_id)
            record, _ = self._replace(current, draft.version, check)
        self._announce(caller, "Finding changed", [record])
        return record

    def restore(
        self, caller: Caller, identifier: str, revision: str, expected: set[str] | None
    ) -> StoredFinding:
        """Write an earlier version again, as the newest."""
        check = self._reader.record(caller, identifier).patient_id
        for old in self._reader.open(caller, identifier).versions:
            if old.revision == revision:
                sent = FindingSubmission(None, None, old.region, old.labels, old.text, check)
                return self.put(caller, identifier, sent, expected)
        raise ApiError(404, "UnknownRevision", "The finding has no such version.")

    def erase(self, caller: Caller, identifier: str, expected: set[str] | None) -> None:
        self._reader.record(caller, identifier)
        with self._store.transaction():
            record = self._current(identifier, expected)
            self._store.delete(identifier)
        self._announce(caller, "Finding erased", [record])

    def patch_all(self, caller: Caller, rows: Sequence[FindingSubmission]) -> list[Outcome]:
        """Write rows in one transaction. One for a saved region keeps what it does not mention."""
        outcomes: dict[int, Outcome] = {}
        drafts: dict[int, tuple[StoredFinding, Study]] = {}
        for place, row in enumerate(rows):
            try:
                drafts[place] = self._draft(caller, row)
            except ApiError as error:
                outcomes[place] = error
        with self._store.transaction():
            for place, (draft, study) in drafts.items():
                outcomes[place] = self._patch(rows[place], draft, study)
        return self._announce_all(caller, "Findings saved", outcomes)

    def import_all(
        self, caller: Caller, records: Sequence[StoredFinding], *, dry_run: bool = False
    ) -> list[Outcome]:
        """Write exported records under their own IDs. Each waits until its pixels are found."""
        outcomes: dict[int, Outcome] = {}
        for place, record in enumerate(records):
            known = filter(None, [record, self._store.get(record.id)])
            if not all(self._reader.is_permitted(caller, each) for each in known):
                outcomes[place] = unknown("study")
        with contextlib.nullcontext() if dry_run else self._store.transaction():
            for place, record in enumerate(records):
                if place not in outcomes:
                    outcomes[place] = self._import(record, dry_run)
        if dry_run:
            return [outcomes[place] for place in range(len(records))]
        return self._announce_all(caller, "Findings imported", outcomes)

    def _draft(self, caller: Caller, sent: FindingSubmission) -> tuple[StoredFinding, Study]:
        """Ask Orthanc and a decoder all that the write depends on, before its transaction."""
        assert sent.instance and sent.region
        instance, frame = caller.require_instance(sent.instance), sent.frame or 0
        study = caller.require_study(caller.require_series(instance.series).study)
        if (summary := self._moves.summary(instance, frame)) is None:
            raise _bad(f"The instance has no frame {frame}. Frames are counted from 0")
        if summary.is_blank:
            raise _bad("The frame is blank")
        try:
            summary.framing.require_seen(sent.region)
        except NotSearchable as error:
            raise _bad(str(error)) from None
        labels, signature = tidy_labels(sent.labels or ()), Signature(caller.user, now())
        version = FindingVersion("", labels, sent.text or "", signature, region=sent.region)
        anchor = anchor_on(study, instance, frame, summary)
        identifier = secrets.token_hex(12)
        return StoredFinding(identifier, anchor, version, sent.patient_id, instance.version), study

    def _patch(self, row: FindingSubmission, draft: StoredFinding, study: Study) -> Outcome:
        if not (same := self._at_same_place(draft)):
            return self._add(draft, study), "Added"
        old = next((each for each in same if _is_repeat(draft, each)), same[0])
        version = replace(
            draft.version,
            labels=(old if row.labels is None else draft).version.labels,
            text=(old if row.text is None else draft).version.text,
        )
        return self._replace(old, version, row.patient_id or old.patient_id)

    def _import(self, record: StoredFinding, dry_run: bool) -> Outcome:
        if (old := self._store.get(record.id)) is None:
            return record if dry_run else self._store.write(record), "Added"
        if old.anchor.digest != record.anchor.digest:
            return _bad("A finding on another image has this ID")
        if dry_run:
            return old, "Unchanged" if _is_repeat(record, old) else "Replaced"
        return self._replace(old, record.version, record.patient_id)

    def _followed(self, record: StoredFinding) -> StoredFinding:
        return record if record.file else self._moves.follow(record)

    def _add(self, draft: StoredFinding, study: Study) -> StoredFinding:
        self._identities.add(study.uid, study.id, [study.identity])
        return self._store.write(draft)

    def _replace(
        self, old: StoredFinding, version: FindingVersion, patient_id: str
    ) -> tuple[StoredFinding, Change]:
        new = replace(old, version=version, patient_id=patient_id)
        return (old, "Unchanged") if _is_repeat(new, old) else (self._store.write(new), "Replaced")

    def _at_same_place(self, draft: StoredFinding) -> list[StoredFinding]:
        place = draft.anchor.frame, draft.anchor.digest, draft.version.region
        stored = self._store.of_instance(draft.anchor.instance)
        return [s for s in stored if (s.anchor.frame, s.anchor.digest, s.version.region) == place]

    def _current(self, identifier: str, expected: set[str] | None) -> StoredFinding:
        if (record := self._store.get(identifier)) is None:
            raise unknown("finding")
        require_revision("finding", record.version.revision, expected)
        return record

    def _announce_all(
        self, caller: Caller, what: str, outcomes: dict[int, Outcome]
    ) -> list[Outcome]:
        ordered = [
            each if isinstance(each, ApiError) else (self._followed(each[0]), each[1])
            for _, each in sorted(outcomes.items())
        ]
        self._announce(caller, what, [each[0] for each in ordered if isinstance(each, tuple)])
        return ordered

    def _announce(self, caller: Caller, what: str, records: Sequence[StoredFinding]) -> None:
        studies = list(dict.fromkeys(record.anchor.study for record in records))
        line = {**caller.audited, "Studies": studies, "Findings": [each.id for each in records]}
        logger.info("%s %s", what, json.dumps(line))
        self._on_changed(studies)


def _is_repeat(new: StoredFinding, old: StoredFinding) -> bool:
    return new.version.says_the_same(old.version) and new.patient_id == old.patient_id


def _bad(reason: str) -> ApiError:
    return ApiError(400, "BadRequest", f"{reason}.")
