"""The names and IDs under which a study has been seen, so that former ones stay masked."""

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict

from orthanc_cbir.engine.diagnoses.masking import Identity
from orthanc_cbir.engine.diagnoses.store_file import StoreFile

_PAGE = 500


class IdentityStore:
    """Only studies with text to mask have any. Changes are made within a transaction."""

    def __init__(self, file: StoreFile) -> None:
        self._query = file.query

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
