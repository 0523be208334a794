"""The labels that a study has from its reports, less those that an administrator has excluded."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cbir_core.text.masking import Masker
from cbir_core.text.reading import Lexicon, excerpt, read
from cbir_core.text.words import distinct, fold
from orthanc_cbir.engine.cases.diagnoses import StudyDiagnosis
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records.file import StoreFile

MOST_EXCLUDED = 10_000


class CountedLabels(NamedTuple):
    """What a case is taken to be, in a ranking or a tally."""

    names: Sequence[str]
    are_read: bool


def labels_in(
    diagnosis: StudyDiagnosis, mask: Masker, findings_in: Callable[[str], Iterable[str]]
) -> list[str]:
    """Its codes' meanings and its reports' findings, excluded or not. Notes are not read.

    The texts are masked first, or Mr Cyst would have one.
    """
    meanings = (mask.label(code.meaning or code.code) for code in diagnosis.codes)
    findings = (name for text in diagnosis.report_texts for name in findings_in(mask(text)))
    return distinct(label for label in (*meanings, *findings) if any(map(str.isalnum, label)))


class ReadLabels:
    """The text index keeps the excluded labels too, so no change here has a study read again."""

    def __init__(self, lexicon: Lexicon, store: StoreFile) -> None:
        self._lexicon, self._store = lexicon, store
        self._excluded = self._stored()

    def of(self, diagnosis: StudyDiagnosis, mask: Masker) -> list[str]:
        """From the reports in this diagnosis alone, which may be less than the study has."""
        labels = labels_in(diagnosis, mask, self._findings_in)
        return [label for label in labels if fold(label) not in self._excluded]

    @property
    def excluded(self) -> list[str]:
        return sorted(self._excluded.values())

    def change(self, exclude: Iterable[str], include: Iterable[str]) -> None:
        """Excludes some labels, and takes others back. It is on the disk when this returns."""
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

    def _findings_in(self, text: str) -> list[str]:
        """Those of the impression first, since a card has room for few."""
        findings = read(text, self._lexicon).findings
        if len(findings) < 2:
            return findings
        leading = read(excerpt(text, [], self._lexicon)[0], self._lexicon).findings
        return sorted(findings, key=lambda finding: finding not in leading)

    def _stored(self) -> dict[str, str]:
        return dict(self._store.query("SELECT folded, label FROM excluded_labels"))
