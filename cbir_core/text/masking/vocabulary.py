"""The word lists of vocabulary.toml, folded."""

import tomllib
from enum import Enum, auto
from pathlib import Path

from cbir_core.text.words import fold

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_SHORTEST_DISEASE = 8


def _set(listed: str) -> frozenset[str]:
    return frozenset(fold(listed).split())


TITLES, ROLES, VERBS = (_set(_LISTS[name]) for name in ("titles", "roles", "verbs"))
QUALIFIERS, COUNTED = _set(_LISTS["qualifiers"]), _set(_LISTS["counted"])
UNITS, MEASURES = _LISTS["units"].split(), _LISTS["measures"].split()
DISEASE_WORDS = _set(_LISTS["disease_words"])
ENDINGS = _set(" ".join(_LISTS["endings"].values()))
EPONYMS = {name: _set(beside) for name, beside in _LISTS["eponyms"].items()}
MONTHS = {
    int(month): {name[:n] for name in _set(names) for n in range(3, len(name))} | _set(names)
    for month, names in _LISTS["months"].items()
}
MONTH_NAMES = {
    name for names in _LISTS["months"].values() for name in _set(names.partition(" ")[2])
}
"""In full, and without the Roman numerals."""


class Sense(Enum):
    """What a word can be, other than a name."""

    TERM = auto()
    WORD = auto()
    PARTICLE = auto()
    DISEASE = auto()


_SENSES = {word: sense for sense in Sense for word in _set(_LISTS[f"{sense.name.lower()}s"])}
_SENSES |= dict.fromkeys(_set(_LISTS["terms"]), Sense.TERM)
_SENSES |= dict.fromkeys(ROLES | TITLES, Sense.PARTICLE)
_DISEASE_ENDINGS = tuple(_set(_LISTS["disease_endings"]))


def sense_of(word: str) -> Sense | None:
    """The sense of a folded word, or None if it can only be a name."""
    if word in _SENSES:
        return _SENSES[word]
    if len(word) >= _SHORTEST_DISEASE and word.endswith(_DISEASE_ENDINGS):
        return Sense.DISEASE
    return None


def is_medical(word: str) -> bool:
    """Whether a folded word is a term or a disease, in the singular or the plural."""
    return any(sense_of(form) in (Sense.TERM, Sense.DISEASE) for form in (word, word.rstrip("s")))
