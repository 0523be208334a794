"""Folding text, and splitting it into words."""

import re
import unicodedata
from collections.abc import Iterable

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
