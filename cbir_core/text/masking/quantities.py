"""Tells a number that measures or counts something from one that may identify somebody."""

import re

from cbir_core.text.masking.vocabulary import COUNTED, MEASURES, QUALIFIERS, UNITS, is_medical
from cbir_core.text.words import fold

_NUMBER = r"\d+(?:[.,]\d+)*"
UNIT = rf"(?:{'|'.join(map(re.escape, UNITS))})(?![^\W\d])"
_UNIT_FOLLOWS = re.compile(rf"(?:\s?(?:[x×/±\u2013-]|to)\s?{_NUMBER}){{0,2}}\s?{UNIT}", re.I)
_MEASURE_LEADS = re.compile(
    rf"(?:\b(?:{'|'.join(MEASURES)})(?:[ :=(,]+(?:levels?|values?|of|is|was|at|to|now|about|von|de"
    rf"|has|(?:rose|risen|fell|fallen|up|down|\w+ed)(?: from)?|{_NUMBER}(?= to)))*[ :=(]*"
    r"|[<>≤≥~±] ?|\b1:)$",
    re.I,
)
_WORDS_FOLLOW = re.compile(r"(?: [^\W\d_]+){1,3}")
_REACH = 60


def has_unit(text: str, end: int) -> bool:
    """Whether a unit follows the number that ends here, or the range or size that it begins."""
    return bool(_UNIT_FOLLOWS.match(text, end))


def is_measured(text: str, start: int, end: int) -> bool:
    """Whether the number has a unit, or follows the name of what it measures, as in "PSA 1250"."""
    return has_unit(text, end) or bool(_MEASURE_LEADS.search(text, max(start - _REACH, 0), start))


def is_count(text: str, end: int) -> bool:
    """Whether things that are counted follow the number, as in "3/12 axillary nodes"."""
    following = _WORDS_FOLLOW.match(text, end)
    for word in fold(following[0]).split() if following else ():
        if word in COUNTED or (word.endswith("s") and is_medical(word)):
            return True
        if not (word == "of" or word in QUALIFIERS or is_medical(word)):
            break
    return False
