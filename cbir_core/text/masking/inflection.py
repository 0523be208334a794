"""Recognises the parts of a name however they are cased, accented, transliterated or inflected."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cbir_core.text.masking.vocabulary import ENDINGS
from cbir_core.text.words import fold

_LONGEST_WORD = 80
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# A report may be in Cyrillic or Greek where the modality took the name in Latin letters. Both are
# brought to one rough spelling, which a leading mark keeps apart from words in Latin letters.
_ROUGH = "~"
_TO_LATIN = str.maketrans(
    dict(zip("абвгдезиклмнопрстуфхцыэіє", "abvgdeziklmnoprstufhcieie", strict=True))
    | {"ж": "zh", "ч": "ch", "ш": "sh", "щ": "shch", "ю": "iu", "я": "ia", "ь": "", "ъ": ""}
    | dict(zip("αβγδεζηικλμνοπρστυφχω", "avgdeziiklmnoprstifho", strict=True))
    | {"θ": "th", "ξ": "ks", "ψ": "ps"}
)
_LATIN = (("y", "i"), ("j", "i"), ("kh", "h"), ("ts", "c"), ("x", "ks"), ("w", "v"))
# How the end of a name changes before an ending.
_STEM_CHANGES = {
    **dict.fromkeys(("a", "e", "i", "o", "u", "y", "ii", "ia", "aia", "oi", "ei"), ("",)),
    **dict.fromkeys(("as", "is", "os", "us"), ("",)),  # Greek and Baltic
    **{"ek": ("k",), "ec": ("c",), "el": ("l",), "ka": ("c",), "ga": ("dz", "z")},  # Slavic
    **{"ra": ("rz",), "ta": ("ci",), "da": ("dzi",), "tr": ("trz",), "ki": ("c", "e")},
    **{"nen": ("s",), "hti": ("hde",), "hto": ("hdo",), "nta": ("nna",), "mi": ("me",)},  # Finnish
    **{c + c + vowel: (c + vowel,) for c in "kpt" for vowel in "aiou"},
}


@dataclass(frozen=True)
class Form:
    """A word, seen as a form of one part of a name."""

    part: str
    """The part of the name, folded."""
    stem: int | None
    """How many letters come before the ending. None if it has none."""


class NameForms:
    def __init__(self, parts: Iterable[str]) -> None:
        self._exact: dict[str, str] = {}
        self._stems: dict[str, str] = {}
        for part in parts:
            folded = fold(part)
            for spelling in {*_spellings(part), _rough(folded)}:
                self._exact[spelling] = folded
                self._stems |= dict.fromkeys(_stems(spelling), folded)
        self._starts = tuple(self._stems)

    def may_be_in(self, text: str) -> bool:
        """A quick test that spares most texts a look at each word."""
        return not text.isascii() or any(map(text.lower().__contains__, self._starts))

    def form_of(self, word: str) -> Form | None:
        spellings = _spellings(word) if len(word) <= _LONGEST_WORD else ()
        for spelling in spellings:
            if spelling in self._exact:
                return Form(self._exact[spelling], None)
        for spelling in spellings:
            if spelling.startswith(self._starts):
                for cut in range(len(spelling) - 1, 1, -1):
                    stem, ending = spelling[:cut], spelling[cut:]
                    if stem in self._stems and _is_ending(stem, ending):
                        return Form(self._stems[stem], len(stem.lstrip(_ROUGH)))
        return None


@functools.lru_cache(maxsize=20_000)
def _spellings(word: str) -> tuple[str, ...]:
    if word.isascii():
        return (word.lower(),)
    folded = fold(word)
    if folded.translate(_TO_LATIN) != folded:
        return (_rough(folded),)
    return folded, fold(unicodedata.normalize("NFC", word).lower().translate(_UMLAUTS))


def _rough(folded: str) -> str:
    spelling = folded.replace("ου", "ou").translate(_TO_LATIN)  # noqa: RUF001
    for letters, plain in _LATIN:
        spelling = spelling.replace(letters, plain)
    return _ROUGH + spelling


def _stems(spelling: str) -> Iterator[str]:
    yield spelling
    for cut in 1, 2, 3:
        if len(kept := spelling[:-cut].lstrip(_ROUGH)) >= 2 or (kept and cut == 3):
            for change in _STEM_CHANGES.get(spelling[-cut:], ()):
                if len(kept + change) >= 2:
                    yield spelling[:-cut] + change
    # Hungarian doubles the first letter of a digraph: Kováccsal, Naggyal.
    if re.search("(cs|gy|ly|ny|sz|zs)$", spelling):
        yield spelling[:-1] + spelling[-2:]


def _is_ending(stem: str, ending: str) -> bool:
    """Hungarian's "with" doubles the last consonant: Péterrel."""
    is_doubled = stem[-2:-1] == stem[-3:-2] and ending in ("al", "el")
    return ending in ENDINGS or is_doubled or ending in (stem[-1] + "al", stem[-1] + "el")
