"""Keeps each saved finding on its pixels, whatever becomes of the instance that held them."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from orthanc_cbir.engine.cases.finding_store import Anchor, FindingStore, StoredFinding
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.moves import Moves
from orthanc_cbir.engine.cases.store import Owner
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Instance, Study
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.decoding import FrameSummary
from orthanc_cbir.engine.workers.pictures import Pictures

logger = logging.getLogger(__name__)

_MOST_COMPARED = 100
"""In one study."""
_REMEMBERED = 4096


class FindingMoves:
    def __init__(
        self,
        archive: Archive,
        store: FindingStore,
        identities: IdentityStore,
        moves: Moves,
        pictures: Pictures,
        on_changed: Callable[[Iterable[str]], None],
    ) -> None:
        self._archive, self._store, self._identities = archive, store, identities
        self._moves, self._on_changed = moves, on_changed
        self.summary: Callable[[Instance, int], FrameSummary | None] = functools.lru_cache(
            _REMEMBERED
        )(functools.partial(pictures.run, decoding.summary))
        """Decodes a frame. None if the instance has no such frame."""

    def studies_on(self, instance: str) -> set[str]:
        return {record.anchor.study for record in self._store.of_instance(instance)}

    def follow_study(self, identifier: str, study: Study | None) -> None:
        """Follow the findings that a changed or deleted study held, or may now hold."""
        records = self._store.of_study(identifier)
        if study:
            records += self._store.of_study_uid(study.uid)
            records += self._store.of_study(study.modified_from or "")
        for record in {record.id: record for record in records}.values():
            self.follow(record, study)

    def follow(self, record: StoredFinding, arrived: Study | None = None) -> StoredFinding:
        """Put a finding on the instance that has its pixels, or else let it wait."""
        anchor = record.anchor
        own = self._archive.instance(anchor.instance)
        if own and own.version == record.file:
            return record
        placed = replace(record, file=None)
        for study, instance in self._candidates(anchor, arrived):
            if (summary := self._readable_summary(instance, anchor.frame)) and (
                summary.digest.hex() == anchor.digest
            ):
                moved = anchor_on(study, instance, anchor.frame, summary)
                placed = replace(record, anchor=moved, file=instance.version, absent_since=None)
                break
        if placed != record:
            self._place(record, placed)
        return placed

    def _place(self, old: StoredFinding, new: StoredFinding) -> None:
        before, after = old.anchor, new.anchor
        with self._store.transaction():
            stored = self._store.get(old.id)
            if not stored or (stored.anchor, stored.file) != (before, old.file):
                return  # erased or followed meanwhile
            if after.study_uid != before.study_uid:
                identities = self._identities.of(before.study_uid)
                self._identities.add(after.study_uid, after.study, identities)
            self._store.place(new)
        if after.instance != before.instance:
            logger.info("The finding %s moves to %s", old.id, after.instance)
        self._on_changed({before.study, after.study})

    def _candidates(
        self, anchor: Anchor, arrived: Study | None
    ) -> Iterator[tuple[Study, Instance]]:
        """The instances that may be the anchor's under the same or other UIDs, likeliest first."""
        for study in self._studies(anchor, arrived):
            alike = [
                each
                for each in self._archive.instances_of_study(study.id)
                if each.uid == anchor.instance_uid
                or (each.position == anchor.position != "")
                or (each.position, each.number) == (anchor.position, anchor.number)
            ]
            alike.sort(key=lambda i: (i.uid != anchor.instance_uid, i.number != anchor.number))
            yield from ((study, instance) for instance in alike[:_MOST_COMPARED])

    def _studies(self, anchor: Anchor, arrived: Study | None) -> Iterator[Study]:
        if own := self._archive.study(anchor.study):
            yield own
        namesakes = self._archive.find("StudyInstanceUID", anchor.study_uid)
        yield from filter(None, map(self._archive.study, set(namesakes) - {anchor.study}))
        self._moves.read_jobs()
        owner, also = Owner(anchor.study, anchor.patient_id, []), [arrived.id] if arrived else []
        for study in self._moves.possible_successors(owner, anchor.is_anonymised, also):
            if study.id not in namesakes:
                yield study

    def _readable_summary(self, instance: Instance, frame: int) -> FrameSummary | None:
        try:
            return self.summary(instance, frame)
        except ApiError:
            return None


def anchor_on(study: Study, instance: Instance, frame: int, summary: FrameSummary) -> Anchor:
    return Anchor(
        study=study.id,
        study_uid=study.uid,
        patient_id=study.patient_id,
        is_anonymised=bool(study.anonymized_from),
        instance=instance.id,
        instance_uid=instance.uid,
        number=instance.number,
        position=instance.position,
        frame=frame,
        digest=summary.digest.hex(),
        picture_mm=list(summary.size_mm) if summary.size_mm else None,
    )
