"""Finds the study that replaces another, after Orthanc's `/modify`, `/merge` or `/split`.

`/modify` names the source in the new study. The other two leave no trace but their job, which
names only the target, so the source is recognised there by the pixels of one of its images.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator

from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.orthanc.resources import Instance, Study, identifier_of
from orthanc_cbir.engine.records.record import Owner
from orthanc_cbir.engine.records.store import RecordStore

MOST_COMPARED = 100
"""Images of one study."""
_MOST_TARGETS = 200
_MOST_FILE_BYTES = 256 << 20
_HEADER_BYTES = 8192
"""By how much new tags may change the size of a file."""
_FEWEST_BYTE_VALUES = 8
"""A frame with fewer is blank, and like that of any other study."""


class Successors:
    """Keeps a fingerprint of each owner: the number, size and digest of one of its images."""

    def __init__(self, archive: Archive, store: RecordStore) -> None:
        self._archive, self._store = archive, store
        self._job_targets: list[str] = []
        """The latest first. They are kept since Orthanc lists only its last ten jobs."""

    def of(self, owner: Owner, studies: Studies) -> Study | None:
        """Return the study that holds the images of an owner that has gone."""
        statement = "SELECT fingerprint FROM fingerprints WHERE study = ? AND fingerprint NOT NULL"
        taken = [json.loads(text) for (text,) in self._store.query(statement, owner.study)]
        for study in self.possible(owner, studies):
            if study.modified_from == owner.study or any(
                self._holds(studies, study, f["number"], f["size"], f["digest"]) for f in taken
            ):
                return study
        return None

    def possible(self, owner: Owner, studies: Studies) -> Iterator[Study]:
        """Yield the studies that the owner's images may have gone to, under other UIDs."""
        targets = dict.fromkeys([*reversed(studies.job_targets()), *self._job_targets])
        self._job_targets = list(targets)[:_MOST_TARGETS]
        own = studies.of_patient(identifier_of(owner.patient_id))[:_MOST_TARGETS]
        candidates = dict.fromkeys([*studies.made_from(owner.study), *self._job_targets, *own])
        for study in filter(None, map(studies.study, candidates)):
            # An anonymised copy was made to hold nothing about the patient.
            may_be_anonymised = owner.is_anonymised and study.anonymized_from != owner.study
            if may_be_anonymised or not _is_anonymised(study, owner, studies):
                yield study

    def expect(self, study: str, *, again: bool) -> None:
        """Note, within a transaction, that a study needs a fingerprint, or needs a new one."""
        statement = "INSERT INTO fingerprints VALUES (?, NULL, 1) ON CONFLICT DO UPDATE"
        self._store.query(f"{statement} SET due = max(due, ?)", study, again)

    def take_fingerprints(self, among: Iterable[str] | None = None) -> bool:
        """Take a few of those that are due. False if there were none."""
        chosen = "" if among is None else "AND study IN (SELECT value FROM json_each(?))"
        statement = f"SELECT study FROM fingerprints WHERE due {chosen} LIMIT 10"
        due = self._store.query(statement, *([] if among is None else [json.dumps(list(among))]))
        if taken := {study: self._fingerprint(study) for (study,) in due}:
            update = "UPDATE fingerprints SET fingerprint = coalesce(?, fingerprint), due = 0"
            with self._store.transaction():
                for study, fingerprint in taken.items():
                    self._store.query(f"{update} WHERE study = ?", fingerprint, study)
        return bool(taken)

    def _fingerprint(self, study: str) -> str | None:
        """Fingerprint the middle image of the longest series, the least likely to be blank."""
        try:
            instances = self._archive.instances_of_study(study)
        except ArchiveDown:
            self._archive.require_up()
            return None
        for series, _ in Counter(each.series for each in instances).most_common(4):
            members = sorted((i for i in instances if i.series == series), key=lambda i: i.number)
            if digest := self._digest(middle := members[len(members) // 2]):
                return json.dumps({"number": middle.number, "size": middle.size, "digest": digest})
        return None

    def _holds(self, studies: Studies, study: Study, number: int, size: int, digest: str) -> bool:
        alike = [
            each
            for each in studies.instances(study.id)
            if each.number == number and abs(each.size - size) <= _HEADER_BYTES
        ]
        alike.sort(key=lambda each: abs(each.size - size))
        return any(self._digest(each) == digest for each in alike[:MOST_COMPARED])

    def _digest(self, stored: Instance) -> str | None:
        try:
            frame = self._archive.raw_frame(stored.id) if stored.size <= _MOST_FILE_BYTES else b""
        except FileUnreadable:
            return None
        is_blank = len(set(frame[:: len(frame) // 65521 | 1])) < _FEWEST_BYTE_VALUES
        return None if is_blank else hashlib.sha256(frame).hexdigest()


def _is_anonymised(study: Study, owner: Owner, studies: Studies) -> bool:
    """Whether `/anonymize` made the study, or a stored one between it and the owner."""
    seen = {study.id, owner.study}
    while not study.anonymized_from:
        source = study.modified_from
        if not source or source in seen or not (earlier := studies.study(source)):
            return False
        seen.add(source)
        study = earlier
    return True
