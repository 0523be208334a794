"""Folding and excerpting text."""

import re
import unicodedata
from collections.abc import Iterable

_EXCERPT, _LEAD = 240, 60
_MARKS = "\u0300-\u036f\u3099\u309a"
WORD = re.compile(rf"(?:[^\W_]|[{_MARKS}])+")
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
# Letters that Unicode does not take apart.
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001


def fold(text: str) -> str:
    """The text without case or accents."""
    parts = unicodedata.normalize("NFKD", text).casefold()
    return re.sub(f"[{_MARKS}]", "", parts).translate(_LETTERS)


def words(text: str) -> list[str]:
    return WORD.findall(fold(text))


def spaced(text: str) -> str:
    """Puts spaces around Chinese and Japanese characters, so that each is searched as a word."""
    return _UNSPACED.sub(r" \g<0> ", text)


def distinct(labels: Iterable[str]) -> list[str]:
    """The first spelling of each."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(fold(label), label)
    return list(spellings.values())


def excerpt(text: str, wanted: Iterable[str] = ()) -> str:
    """A passage from shortly before the first `wanted` word, or else from the beginning."""
    text, stems = " ".join(text.split()), tuple(word[:6] for word in wanted if len(word) > 2)
    if len(text) <= _EXCERPT:
        return text
    found = (word.start() for word in WORD.finditer(text) if fold(word[0]).startswith(stems))
    first = next(found, 0) if stems else 0
    start = text.rfind(" ", 0, max(first - _LEAD, 0)) + 1 if first < len(text) else 0
    start = max(start, first - 2 * _LEAD)
    end = start + _EXCERPT
    shown = text[start:] if end >= len(text) else text[start:end].rsplit(" ", 1)[0] + "…"
    return ("…" if start else "") + shown
