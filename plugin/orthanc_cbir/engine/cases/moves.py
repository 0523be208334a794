"""Follows a study to the one that replaces it, after Orthanc's `/modify`, `/merge` or `/split`.

`/modify` names the source in the new study. The other two leave no trace but their job, which
names only the target, so the source is recognised there by the pixels of one of its images.
"""

import hashlib
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from cbir_core.text.words import distinct
from orthanc_cbir.engine.cases.diagnoses import Diagnoses
from orthanc_cbir.engine.cases.identities import IdentityStore
from orthanc_cbir.engine.cases.store import (
    MOST_CHARACTERS,
    MOST_LABELS,
    DiagnosisStore,
    Fingerprint,
    Owner,
    Signature,
    StoredDiagnosis,
    now,
)
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance, Study, identifier_of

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
        self,
        archive: Archive,
        store: DiagnosisStore,
        diagnoses: Diagnoses,
        identities: IdentityStore,
        modified_from: Callable[[str], list[str]],
    ) -> None:
        """`modified_from` gives the studies that name a study as their source."""
        self._archive, self._store = archive, store
        self._diagnoses, self._identities = diagnoses, identities
        self._modified_from = modified_from
        self._job_targets: deque[str] = deque(maxlen=_MOST_JOB_TARGETS)

    def take_due_fingerprints(self) -> bool:
        """Take a few of those that are due. False if there were none."""
        self.take_fingerprints(due := self._store.fingerprints_due(10))
        return bool(due)

    def take_fingerprints(self, studies: Iterable[str]) -> None:
        taken = {study: self._fingerprint(study) for study in studies}
        if taken:
            with self._store.transaction():
                for study, fingerprint in taken.items():
                    self._store.set_fingerprint(study, fingerprint)

    def read_jobs(self) -> None:
        """Note the studies that jobs have written to. Orthanc lists only its last ten jobs."""
        for target in self._archive.job_targets():
            if target not in self._job_targets:
                self._job_targets.append(target)

    def follow_studies(self, studies: Iterable[str]) -> list[str]:
        """Follow the diagnoses that these studies own, which may have been replaced."""
        if uids := {uid for study in studies for uid in self._store.owned_by(study)}:
            self.read_jobs()
        return [target for uid in uids for target in self.follow(uid)]

    def follow(self, uid: str) -> list[str]:
        """Move the diagnoses whose study has been replaced. Returns the studies that got one."""
        targets = []
        for given in self._store.get(uid):
            if given.owner and (target := self._successor(uid, given.owner)):
                self._move(given, target)
                targets.append(target.id)
                logger.info("The diagnosis of %s moves to %s", given.owner.study, target.id)
        return targets

    def _successor(self, uid: str, owner: Owner) -> Study | None:
        namesakes = filter(
            None, map(self._archive.study, self._archive.find("StudyInstanceUID", uid))
        )
        if any(self._diagnoses.claimant(study).succeeds(owner) for study in namesakes):
            return None
        fingerprint = self._store.fingerprint(owner.study)
        was_anonymised = bool(fingerprint and fingerprint.is_anonymised)
        for study in self.possible_successors(owner, was_anonymised):
            if study.modified_from == owner.study or (
                fingerprint and self._holds(study.id, fingerprint)
            ):
                return study
        return None

    def possible_successors(
        self, owner: Owner, was_anonymised: bool, also: Iterable[str] = ()
    ) -> Iterator[Study]:
        """The studies that the owner's images may have gone to, under other UIDs."""
        candidates = [
            *also,
            *self._modified_from(owner.study),
            *reversed(self._job_targets.copy()),
            *self._archive.studies_of_patient(identifier_of(owner.patient_id))[:_MOST_JOB_TARGETS],
        ]
        for study in filter(None, map(self._archive.study, dict.fromkeys(candidates))):
            # An anonymised copy was made to hold nothing about the patient.
            may_be_anonymised = was_anonymised and study.anonymized_from != owner.study
            if may_be_anonymised or not self._is_anonymised(study, owner):
                yield study

    def _is_anonymised(self, study: Study, owner: Owner) -> bool:
        """Whether `/anonymize` made the study, or a stored one between it and the owner."""
        seen = {study.id, owner.study}
        while not study.anonymized_from:
            source = study.modified_from
            if not source or source in seen or not (earlier := self._archive.study(source)):
                return False
            seen.add(source)
            study = earlier
        return True

    def _move(self, given: StoredDiagnosis, target: Study) -> None:
        """Give a record to the target. Where that has a diagnosis too, the two become one."""
        uid, claimant = target.uid, self._diagnoses.claimant(target)
        moved = replace(given, study_uid=uid, owner=claimant.as_owner)
        own = [old for old in self._store.get(uid) if not claimant.mismatch(old)]
        joins = own and not claimant.mismatch(moved)
        with self._store.transaction():
            if not all(old in self._store.get(old.study_uid) for old in (given, *own)):
                return  # written meanwhile; the next look follows it
            self._identities.add(uid, target.id, self._identities.of(given.study_uid))
            if joins:
                self._store.add(_joined(own[0], moved), [*own, given])
            else:
                self._store.set_owner(given, claimant.as_owner, uid)

    def _fingerprint(self, study: str) -> Fingerprint | None:
        """Fingerprint the middle image of the longest series, the least likely to be blank."""
        instances = self._archive.instances_of_study(study)
        lengths = Counter(each.series for each in instances)
        for series, _ in lengths.most_common(4):
            members = sorted((i for i in instances if i.series == series), key=lambda i: i.number)
            middle = members[len(members) // 2]
            if digest := self._digest(middle):
                resource = self._archive.study(study)
                is_anonymised = bool(resource and resource.anonymized_from)
                return Fingerprint(middle.number, middle.size, digest, is_anonymised)
        return None

    def _holds(self, study: str, wanted: Fingerprint) -> bool:
        alike = [
            each
            for each in self._archive.instances_of_study(study)
            if each.number == wanted.number and abs(each.size - wanted.size) <= _HEADER_BYTES
        ]
        alike.sort(key=lambda each: abs(each.size - wanted.size))
        return any(self._digest(each) == wanted.digest for each in alike[:_MOST_COMPARED])

    def _digest(self, stored: Instance) -> str | None:
        if stored.size > _MOST_FILE_BYTES:
            return None
        try:
            frame = self._archive.raw_frame(stored.id)
        except FileUnreadable:
            return None
        is_blank = len(set(frame[:: len(frame) // 65521 | 1])) < _FEWEST_BYTE_VALUES
        return None if is_blank else hashlib.sha256(frame).hexdigest()


def _joined(own: StoredDiagnosis, moved: StoredDiagnosis) -> StoredDiagnosis:
    text = "\n\n".join(dict.fromkeys(filter(None, [own.text, moved.text])))
    return replace(
        own,
        labels=distinct([*own.labels, *moved.labels])[:MOST_LABELS],
        text=text[:MOST_CHARACTERS],
        patient_id=own.patient_id or moved.patient_id,
        owner=moved.owner,
        signature=Signature(time=now()),  # nobody wrote it as it now stands
    )
