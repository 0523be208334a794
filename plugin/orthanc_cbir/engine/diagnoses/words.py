"""Folding, masking and excerpting text."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

MASK = "***"
_EXCERPT, _LEAD = 240, 60
_MARKS = "\u0300-\u036f\u3099\u309a"
_WORD = re.compile(rf"(?:[^\W_]|[{_MARKS}])+")
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
# Letters that Unicode does not take apart, and the German way of typing without umlauts.
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


def fold(text: str) -> str:
    """Without case or accents."""
    parts = unicodedata.normalize("NFKD", text).casefold()
    return re.sub(f"[{_MARKS}]", "", parts).translate(_LETTERS)


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def spaced(text: str) -> str:
    """Chinese and Japanese have no spaces, so each character is a word, and a word a phrase."""
    return _UNSPACED.sub(r" \g<0> ", text)


def distinct(labels: Iterable[str]) -> list[str]:
    """The first spelling of each."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(fold(label), label)
    return list(spellings.values())


class Masker:
    """Hides one patient's name and IDs, however they are cased or accented."""

    def __init__(self, patient: Mapping[str, str | None]) -> None:
        """`patient` is Orthanc's `PatientMainDicomTags`."""
        # PS3.5 6.2.1: family, given and middle name. The prefix and suffix are titles.
        groups = (patient.get("PatientName") or "").split("=")
        parts = [part for group in groups for part in group.split("^")[:3]]
        name = unicodedata.normalize("NFC", " ".join(parts)).lower()
        joined = ["".join(words(word)) for word in name.split()]
        spellings = {*words(name), *words(name.translate(_UMLAUTS)), *joined}
        self._names = {word for word in spellings if len(word) > 1 or not word.isascii()}
        ids = "\\".join(patient.get(tag) or "" for tag in ("PatientID", "OtherPatientIDs"))
        known = [each.strip()[:64] for each in ids.split("\\")[:16]]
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
        return _WORD.sub(lambda word: MASK if self._is_name(word[0]) else word[0], text)

    def _is_name(self, word: str) -> bool:
        if word.isascii():
            return word.lower() in self._names
        typed = unicodedata.normalize("NFC", word).lower().translate(_UMLAUTS)
        return fold(word) in self._names or fold(typed) in self._names


def excerpt(text: str, wanted: Iterable[str] = ()) -> str:
    """From shortly before the first of the `wanted` words, or else from the beginning."""
    text, stems = " ".join(text.split()), tuple(word[:6] for word in wanted if len(word) > 2)
    if len(text) <= _EXCERPT:
        return text
    found = (word.start() for word in _WORD.finditer(text) if fold(word[0]).startswith(stems))
    first = next(found, 0) if stems else 0
    start = text.rfind(" ", 0, max(first - _LEAD, 0)) + 1 if first < len(text) else 0
    start = max(start, first - 2 * _LEAD)
    end = start + _EXCERPT
    shown = text[start:] if end >= len(text) else text[start:end].rsplit(" ", 1)[0] + "…"
    return ("…" if start else "") + shown
