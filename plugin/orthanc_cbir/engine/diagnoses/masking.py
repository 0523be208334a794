"""Hides a patient's name and IDs in text."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from orthanc_cbir.engine.diagnoses.words import WORD, fold, words

MASK = "***"
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


@dataclass(frozen=True)
class Identity:
    """What names a patient, as DICOM spells it."""

    name: str
    ids: tuple[str, ...]
    birth_date: str

    @classmethod
    def of(cls, patient: Mapping[str, str | None]) -> "Identity":
        """Reads Orthanc's `PatientMainDicomTags`."""
        listed = "\\".join(patient.get(tag) or "" for tag in ("PatientID", "OtherPatientIDs"))
        ids = filter(None, (each.strip()[:64] for each in listed.split("\\")[:16]))
        name, born = patient.get("PatientName") or "", patient.get("PatientBirthDate") or ""
        return cls(name, tuple(ids), born)


class Masker:
    """Hides the names and IDs that a study's patient has had, however cased or accented."""

    def __init__(self, identities: Iterable[Identity]) -> None:
        identities = list(identities)
        # PS3.5 6.2.1: family, given and middle name. The prefix and suffix are titles.
        groups = [group for each in identities for group in each.name.split("=")]
        parts = [part for group in groups for part in group.split("^")[:3]]
        name = unicodedata.normalize("NFC", " ".join(parts)).lower()
        joined = ["".join(words(word)) for word in name.split()]
        spellings = {*words(name), *words(name.translate(_UMLAUTS)), *joined}
        self._names = {word for word in spellings if len(word) > 1 or not word.isascii()}
        known = [each for identity in identities for each in identity.ids]
        known += [short for each in known if len(short := each.lstrip("0")) > 4]
        patterns = [
            r"(?<![^\W_])" + r"[\s./_-]?".join(map(re.escape, pieces)) + r"(?![^\W_])"
            for pieces in (re.findall(r"[^\s./_-]", each) for each in known)
            if len(pieces) > 2  # a shorter one would hide grades and sizes, and nobody
        ]
        # A long ID is hidden even inside a word, and so is a name in a script without spaces.
        patterns += [re.escape(each) for each in known if len(each) > 5]
        patterns += [re.escape(word) for word in name.split() if min(word) >= "\u2e80"]
        self._others = "|".join(patterns) or "(?!)"
        self._characters = [set(fold(re.sub(r"[\s./_-]", "", each))) for each in known if each]

    def __call__(self, text: str) -> str:
        # Compiling a pattern for every hit would take longer than finding the hits.
        if not text.isascii() or any(map(set(text.lower()).issuperset, self._characters)):
            text = re.sub(self._others, MASK, text, flags=re.IGNORECASE)
        return WORD.sub(lambda word: MASK if self._is_name(word[0]) else word[0], text)

    def label(self, label: str) -> str:
        return self(label)

    def _is_name(self, word: str) -> bool:
        if word.isascii():
            return word.lower() in self._names
        typed = unicodedata.normalize("NFC", word).lower().translate(_UMLAUTS)
        return fold(word) in self._names or fold(typed) in self._names
