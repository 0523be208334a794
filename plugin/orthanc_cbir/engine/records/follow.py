"""Keeps each record with its images, through deletions, corrections, merges and new UIDs."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.resources import Instance, Study
from orthanc_cbir.engine.records.identities import IdentityStore
from orthanc_cbir.engine.records.names import claimant, claimants, renamed
from orthanc_cbir.engine.records.record import (
    MOST_CHARACTERS,
    MOST_LABELS,
    Anchor,
    Kind,
    Owner,
    Record,
    Signature,
    Version,
    now,
    tidy_labels,
)
from orthanc_cbir.engine.records.store import RecordStore
from orthanc_cbir.engine.records.subject import settled
from orthanc_cbir.engine.records.successors import MOST_COMPARED, Successors
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.decoding import FrameSummary
from orthanc_cbir.engine.workers.pictures import Pictures

logger = logging.getLogger(__name__)


class Follower:
    def __init__(
        self,
        store: RecordStore,
        identities: IdentityStore,
        successors: Successors,
        pictures: Pictures,
        on_changed: Callable[[Sequence[Record]], None],
    ) -> None:
        self._store, self._identities, self._successors = store, identities, successors
        self._on_changed = on_changed
        self.summary: Callable[[Instance, int], FrameSummary | None] = functools.lru_cache(4096)(
            functools.partial(pictures.run, decoding.summary)
        )
        """Decodes a frame. None if the instance has no such frame."""

    def follow_study(self, identifier: str, studies: Studies) -> None:
        """Follow the records that a changed or deleted study had, or may have now."""
        study = studies.study(identifier)
        self.follow(
            self._store.of_study(study) if study else self._store.linked(identifier), studies
        )

    def follow(self, records: Sequence[Record], studies: Studies) -> list[Record]:
        """Decide anew where the records belong, store what has changed, and return them."""
        successor = functools.cache(lambda owner: self._successors.of(owner, studies))
        followed = [self._followed(record, studies, successor) for record in records]
        if changes := [
            (old, new) for old, new in zip(records, followed, strict=True) if old != new
        ]:
            with self._store.transaction():
                for old, new in changes:
                    if self._store.holds(old):  # otherwise, its writer has placed it
                        self._refile(old, new, studies)
            self._on_changed([record for change in changes for record in change])
        return followed

    def file(self, record: Record, studies: Studies, replacing: Sequence[Record] = ()) -> Record:
        """Store a settled record within a transaction, with all that masks it and can follow it."""
        owner = record.owner
        if owner and record.placement.shown and (study := studies.study(owner.study)):
            self._identities.add(study.uid, study.id, [study.identity])
            if not record.anchor:
                self._successors.expect(study.id, again=False)
        return self._store.put(record, replacing)

    def _followed(
        self, record: Record, studies: Studies, successor: Callable[[Owner], Study | None]
    ) -> Record:
        owner = record.owner
        if owner and record.anchor:
            record = self._on_its_pixels(record, record.anchor, owner, studies)
        elif owner and not studies.study(owner.study):
            namesakes = (claimant(study, studies) for study in studies.with_uid(owner.uid))
            target = None if any(each.succeeds(owner) for each in namesakes) else successor(owner)
            # A report on several studies stays with their patient while one of them does.
            is_shared = any(map(studies.study, record.placement.shown))
            if target and not (is_shared and target.patient_id != owner.patient_id):
                record = _moved(record, target)
        record = renamed(record, studies, self._identities)
        return settled(record, claimants(record, studies))

    def _refile(self, old: Record, new: Record, studies: Studies) -> None:
        """Store where a record is now. A note that comes to a study with a note is joined to it."""
        others: list[Record] = []
        if new.owner and not new.anchor and new.owner != old.owner:
            self._successors.expect(new.owner.study, again=True)
        if old.owner and new.owner and old.owner.uid != new.owner.uid:
            logger.info("A %s of %s moves to %s", new.kind, old.owner.study, new.owner.study)
            self._identities.add(new.owner.uid, new.owner.study, self._identities.of(old.owner.uid))
            if new.kind is Kind.NOTE and (target := studies.study(new.owner.study)):
                fits = claimant(target, studies, with_series=False).mismatch
                others = (
                    [] if fits(new) else [n for n in self._store.notes(target.uid) if not fits(n)]
                )
        self.file(_joined(others[0], new) if others else new, studies, others and [*others, old])

    def _on_its_pixels(
        self, record: Record, anchor: Anchor, owner: Owner, studies: Studies
    ) -> Record:
        """Put a finding on the instance that has its pixels, or else let it wait."""
        own = studies.instance(anchor.instance)
        if own and own.version == anchor.file:
            return record
        for study, instance in self._candidates(anchor, owner, studies):
            try:
                summary = self.summary(instance, anchor.frame)
            except ApiError:
                continue
            if summary and summary.digest.hex() == anchor.digest:
                return replace(
                    _moved(record, study), anchor=anchor_on(instance, anchor.frame, summary)
                )
        return replace(record, anchor=replace(anchor, file=None))

    def _candidates(
        self, anchor: Anchor, owner: Owner, studies: Studies
    ) -> Iterator[tuple[Study, Instance]]:
        """Yield the instances that may be the anchor's under any UIDs, the likeliest first."""
        namesakes = sorted(studies.with_uid(owner.uid), key=lambda study: study.id != owner.study)
        for group in (
            namesakes,
            (s for s in self._successors.possible(owner, studies) if s not in namesakes),
        ):
            for study in group:
                alike = [
                    each
                    for each in studies.instances(study.id)
                    if each.uid == anchor.instance_uid
                    or (each.position == anchor.position != "")
                    or (each.position, each.number) == (anchor.position, anchor.number)
                ]
                alike.sort(key=lambda i: (i.uid != anchor.instance_uid, i.number != anchor.number))
                yield from ((study, instance) for instance in alike[:MOST_COMPARED])


def anchor_on(instance: Instance, frame: int, summary: FrameSummary) -> Anchor:
    return Anchor(
        instance=instance.id,
        instance_uid=instance.uid,
        number=instance.number,
        position=instance.position,
        frame=frame,
        digest=summary.digest.hex(),
        picture_mm=summary.size_mm,
        file=instance.version,
    )


def _moved(record: Record, study: Study) -> Record:
    """Give a record to a study. A report keeps its names, which its later versions will use."""
    old = record.owner or Owner.of(study)
    is_merged = not (record.anchor or old.merged_from or study.modified_from == old.study)
    owner = Owner.of(study, old.by_number, old.study if is_merged else old.merged_from)
    uid = record.subject.study_uid if record.kind is Kind.REPORT else study.uid
    return replace(record, owner=owner, subject=replace(record.subject, study_uid=uid))


def _joined(own: Record, moved: Record) -> Record:
    first, second = own.version, moved.version
    version = Version(
        tidy_labels([*first.labels, *second.labels])[:MOST_LABELS],
        "\n\n".join(dict.fromkeys(filter(None, [first.text, second.text])))[:MOST_CHARACTERS],
        Signature(time=now()),  # nobody wrote it as it now stands
    )
    check = own.subject.patient_id or moved.subject.patient_id
    return replace(
        moved, subject=replace(moved.subject, patient_id=check), version=version, serial=None
    )
