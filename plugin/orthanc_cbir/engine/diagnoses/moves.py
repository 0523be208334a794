"""Follows a study to the one that replaces it, after Orthanc's `/modify`, `/merge` or `/split`.

`/modify` names the source in the new study. The other two leave no trace but their job, which
names only the target, so the source is recognised there by the pixels of one of its images.
"""

import hashlib
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from orthanc_cbir.engine.archive import Archive, FileUnreadable, Stored
from orthanc_cbir.engine.diagnoses.reports import MOST_CHARACTERS
from orthanc_cbir.engine.diagnoses.sources import Sources, uid_of
from orthanc_cbir.engine.diagnoses.store import Fingerprint, Given, Owner
from orthanc_cbir.engine.diagnoses.words import distinct

logger = logging.getLogger(__name__)

_MOST_JOB_TARGETS = 200
_MOST_FILE_BYTES = 256 << 20
_HEADER_BYTES = 8192
"""By how much new tags may change the size of a file."""
_MOST_COMPARED = 100
_FEWEST_BYTE_VALUES = 8
"""A frame with fewer is blank, and like that of any other study."""


class Moves:
    def __init__(
        self, archive: Archive, sources: Sources, modified_from: Callable[[str], list[str]]
    ) -> None:
        """`modified_from` gives the studies that name a study as their source."""
        self._archive, self._sources, self._store = archive, sources, sources.store
        self._modified_from = modified_from
        self._job_targets: deque[str] = deque(maxlen=_MOST_JOB_TARGETS)

    def take_fingerprints(self, studies: Iterable[str]) -> None:
        taken = {study: self._fingerprint(study) for study in studies}
        if taken:
            with self._store.transaction():
                for study, fingerprint in taken.items():
                    self._store.set_fingerprint(study, fingerprint)

    def read_jobs(self) -> None:
        """Note the studies that jobs have written to. Orthanc lists only its last ten jobs."""
        for job in self._archive.get("/jobs?expand") or []:
            content = job.get("Content") or {}
            is_modification = (
                job["Type"] == "ResourceModification" and content.get("Type") == "Study"
            )
            target = content.get("ID") if is_modification else content.get("TargetStudy")
            if target and target not in self._job_targets:
                self._job_targets.append(target)

    def follow(self, uid: str) -> list[str]:
        """Move the diagnoses whose study has been replaced. Returns the studies that got one."""
        targets = []
        for given in self._store.get(uid):
            if given.owner and (target := self._successor(uid, given.owner)):
                self._move(given, target)
                targets.append(target["ID"])
                logger.info("The diagnosis of %s moves to %s", given.owner.study, target["ID"])
        return targets

    def _successor(self, uid: str, owner: Owner) -> Any:
        namesakes = map(self._study, self._sources.studies(uid))
        if any(study and self._sources.is_owner(owner, study) for study in namesakes):
            return None
        named = [s for s in map(self._study, self._modified_from(owner.study)) if _may_inherit(s)]
        if len(named) == 1:
            return named[0]
        patient = hashlib.sha1(owner.patient_id.encode()).digest().hex("-", 4)  # as Orthanc does
        siblings = (self._archive.get(f"/patients/{patient}") or {}).get("Studies", [])
        candidates = [*(s["ID"] for s in named), *reversed(self._job_targets.copy()), *siblings]
        fingerprint = self._store.fingerprint(owner.study)
        for study in map(self._study, list(dict.fromkeys(candidates))[: 2 * _MOST_JOB_TARGETS]):
            if _may_inherit(study) and (
                study.get("ModifiedFrom") == owner.study
                or (fingerprint and self._holds(study["ID"], fingerprint))
            ):
                return study
        return None

    def _move(self, given: Given, target: Any) -> None:
        """Where the target has a diagnosis of its own, the two become one."""
        uid, owner = uid_of(target), self._sources.as_owner(target)
        moved = replace(given, study_uid=uid, owner=owner)
        own = [old for old in self._store.get(uid) if not self._sources.mismatch(old, target)]
        joins = own and not self._sources.mismatch(moved, target)
        with self._store.transaction():
            if not all(old in self._store.get(old.study_uid) for old in (given, *own)):
                return  # written meanwhile; the next look follows it
            identities = self._sources.identities
            identities.add(uid, target["ID"], identities.of(given.study_uid))
            if joins:
                self._store.add(_joined(own[0], moved), [*own, given])
            else:
                self._store.set_owner(given, owner, uid)

    def _fingerprint(self, study: str) -> Fingerprint | None:
        """Of the middle image of the longest series, which is the least likely to be blank."""
        instances = self._instances(study)
        lengths = Counter(each.series for each in instances)
        for series, _ in lengths.most_common(4):
            members = sorted((i for i in instances if i.series == series), key=lambda i: i.number)
            middle = members[len(members) // 2]
            if digest := self._digest(middle):
                return Fingerprint(middle.number, middle.size, digest)
        return None

    def _holds(self, study: str, wanted: Fingerprint) -> bool:
        alike = [
            each
            for each in self._instances(study)
            if each.number == wanted.number and abs(each.size - wanted.size) <= _HEADER_BYTES
        ]
        alike.sort(key=lambda each: abs(each.size - wanted.size))
        return any(self._digest(each) == wanted.digest for each in alike[:_MOST_COMPARED])

    def _digest(self, stored: Stored) -> str | None:
        if stored.size > _MOST_FILE_BYTES:
            return None
        try:
            frame = self._archive.raw_frame(stored.instance)
        except FileUnreadable:
            return None
        is_blank = len(set(frame[:: len(frame) // 65521 | 1])) < _FEWEST_BYTE_VALUES
        return None if is_blank else hashlib.sha256(frame).hexdigest()

    def _instances(self, study: str) -> list[Stored]:
        return list(map(Stored.of, self._archive.get(f"/studies/{study}/instances") or []))

    def _study(self, identifier: str) -> Any:
        return self._archive.get(f"/studies/{identifier}")


def _may_inherit(study: Any) -> bool:
    """An anonymised copy was made to hold nothing about the patient."""
    return bool(study) and not study.get("AnonymizedFrom")


def _joined(own: Given, moved: Given) -> Given:
    text = "\n\n".join(dict.fromkeys(filter(None, [own.text, moved.text])))
    return replace(
        own,
        labels=distinct([*own.labels, *moved.labels])[:64],
        text=text[:MOST_CHARACTERS],
        owner=moved.owner,
    )
