"""The names and IDs under which a study has been seen, so that former ones stay masked.

It also knows which PatientIDs a RIS has said to be one person's.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict

from cbir_core.text.masking import Identity, Masker
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.file import StoreFile

_PAGE = 500
SAME_PERSON = (
    "SELECT patient_id FROM merged_patients"
    " WHERE person = (SELECT person FROM merged_patients WHERE patient_id = {})"
)


class IdentityStore:
    """Keeps identities beside the records, for those studies that have text to mask."""

    def __init__(self, store: StoreFile) -> None:
        self._store, self._query = store, store.query

    def masker(self, study: Study) -> Masker:
        """Hides the names and IDs that the patient has, or had."""
        return Masker(self._of_study(study))

    def anonymiser(self, study: Study) -> Masker:
        """Hides who an anonymised study was of, even from a reader who asks for names."""
        return Masker(self._of_study(study) - {study.identity} if study.anonymized_from else ())

    def merged_with(self, patient_id: str) -> list[str]:
        """Return all PatientIDs of this person, or none if no other is known."""
        return [each for (each,) in self._query(SAME_PERSON.format("?"), patient_id)]

    def merge(self, former: str, current: str) -> None:
        """Note, within a transaction, that two PatientIDs are one person's."""
        for each in {former, current, *self.merged_with(former), *self.merged_with(current)}:
            self._query("REPLACE INTO merged_patients VALUES (?, ?)", each, current)

    def remember(self, study: Study, texts: Sequence[str]) -> None:
        """Keep all identities if the study has a record, or else those that its `texts` hold."""
        known = self._of_study(study)

        def wanted() -> set[Identity]:
            if self.are_needed(study.uid):
                return known
            maskers = ((each, Masker([each])) for each in known)
            return {each for each, mask in maskers if any(mask(text) != text for text in texts)}

        if wanted() != self.of(study.uid):
            with self._store.transaction():
                self.delete(study.uid)
                self.add(study.uid, study.id, wanted())

    def are_needed(self, study_uid: str) -> bool:
        """Whether a record belongs to a study with the UID."""
        return bool(self._query("SELECT 1 FROM records WHERE owner_uid = ? LIMIT 1", study_uid))

    def _of_study(self, study: Study) -> set[Identity]:
        return self.of(study.uid, study.anonymized_from or study.modified_from) | {study.identity}

    def of(self, study_uid: str, source: str | None = None) -> set[Identity]:
        """Those seen under the UID, and those of the `source` study that this one was made from."""
        statement = "SELECT identity FROM identities WHERE study_uid = ? OR study = ?"
        fields = (json.loads(text) for (text,) in self._query(statement, study_uid, source))
        return {Identity(**each | {"ids": tuple(each["ids"])}) for each in fields}

    def add(self, study_uid: str, study: str, identities: Collection[Identity]) -> None:
        for identity in identities:
            statement = "REPLACE INTO identities VALUES (?, ?, ?, NULL)"
            self._query(statement, study_uid, study, json.dumps(asdict(identity)))

    def delete(self, study_uid: str) -> None:
        """Forget those of a UID, unless a record still needs them."""
        if not self.are_needed(study_uid):
            self._query("DELETE FROM identities WHERE study_uid = ?", study_uid)

    def set_absent_since(self, study_uid: str, since: float | None) -> None:
        self._query("UPDATE identities SET absent_since = ? WHERE study_uid = ?", since, study_uid)

    def absences(self) -> Iterator[tuple[str, float | None]]:
        """Each UID, and since when its study is known to be absent."""
        statement = (
            "SELECT study_uid, max(absent_since) FROM identities WHERE study_uid > ?"
            " GROUP BY 1 ORDER BY 1 LIMIT ?"
        )
        last = ""
        while rows := self._query(statement, last, _PAGE):
            yield from rows
            last = rows[-1][0]
