"""The labels that a study has from its reports, and those that an administrator has excluded."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cbir_core.text.words import fold
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records.file import StoreFile

MOST_EXCLUDED = 10_000


class CountedLabels(NamedTuple):
    """What a case is taken to be, in a ranking."""

    names: Sequence[str]
    are_read: bool


class ExcludedLabels:
    """The text index keeps the excluded labels too, so no change here has a study read again."""

    def __init__(self, store: StoreFile) -> None:
        self._store = store
        self._excluded = self._stored()

    def __contains__(self, label: str) -> bool:
        return fold(label) in self._excluded

    @property
    def excluded(self) -> list[str]:
        return sorted(self._excluded.values())

    def change(self, exclude: Iterable[str], include: Iterable[str]) -> None:
        """Exclude some labels, and take others back. It is on the disk when this returns."""
        with self._store.transaction():
            for label in exclude:
                statement = "INSERT OR IGNORE INTO excluded_labels VALUES (?, ?)"
                self._store.query(statement, fold(label), label)
            for label in include:
                self._store.query("DELETE FROM excluded_labels WHERE folded = ?", fold(label))
            if len(self._stored()) > MOST_EXCLUDED:
                message = f"At most {MOST_EXCLUDED:,} labels can be excluded."
                raise ApiError(400, "TooLarge", message)
        with self._store.transaction():  # so that of two changes at once, the later one stays
            self._excluded = self._stored()

    def _stored(self) -> dict[str, str]:
        return dict(self._store.query("SELECT folded, label FROM excluded_labels"))
