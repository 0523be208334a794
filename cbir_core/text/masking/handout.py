"""Hides anybody's name, number or date in text that leaves the archive, such as a printed sheet.

`Masker` knows one patient. This goes by form alone, and errs towards hiding.
"""

import re

from cbir_core.text.masking.masker import MASK
from cbir_core.text.masking.vocabulary import MONTHS, is_medical
from cbir_core.text.words import fold

_UNIT = r"\s?(?:[mcµ]m|ml|cc|mg|HU|c?Gy|%)(?![^\W\d])"
_DAY = r"\d{1,2}(?:st|nd|rd|th|er|\.)?"
_NUMBERS = [
    r"\S+@\S+|https?://\S+",
    rf"(?<![\w.])\d{{1,4}}([./-]) ?\d{{1,2}}\1 ?\d{{1,4}}\b(?!\.\d|{_UNIT})",
    r"\d{1,4}\s?[年월년月]\s?\d{1,2}\s?[月日월일](?:\s?\d{1,2}\s?[日일])?",
    # Two numbers are a date only in some company: "L4/5", "grade 2/4" and "3-4 mm" are none.
    r"(?<![\w./-])(?:0\d/\d\d|\d\d?/[12]\d|\d\d?\.\d\d?\.(?= ))(?![\w/])",
    rf"(?:(?<=\bon )|(?<=\bfrom )|(?<=\bsince )|(?<=\bdated ))\d\d?/\d\d?\b(?!{_UNIT})",
    r"\b\d{1,2}[a-z]{3}\d{2,4}\b|\b\d{3}[ -]\d{3}[ -]\d{3,4}\b",
    # Years, and numbers of patients, orders and telephones, with all that is joined to them.
    rf"(?<![\w./-])(?!\d{{4}}{_UNIT})(?=[\w./-]*?\d{{4}})[\w./-]*\w",
    r"\b(?:9\d|1[01]\d)(?=[ -]?(?:years?\b|y/?o\b|jähr|Jahre|ans\b|años))",
]
_NUMBER = re.compile("|".join(_NUMBERS), re.IGNORECASE)
_LABELLED = re.compile(
    rf"(?i)\b(?:MRN|ID|accession|acc|nr)\b[ .:#]*(?P<hidden>[\w-]*\d\d[\w-]*)\b(?!{_UNIT})"
)
_WORD = re.compile(r"[^\W\d_]{3,}")
_DAY_BEFORE = re.compile(rf"(?<![\w.]){_DAY}(?: of| de)?[ -]?$")
_NUMBERS_AFTER = re.compile(
    rf"\.?(?:,? (?:de |of )?|-)'?\d+(?:st|nd|rd|th)?\b(?!\.\d|{_UNIT})(?:, ?\d\d+)?"
)
_MONTH_NAMES = set().union(*MONTHS.values())
_ENGLISH_MONTH = re.compile(
    r"\b(?:January|February|March|April|June|July|August|September|October|November|December"
    r"|(?<=[a-z] )May)\b"
)
_NAME = r"(?:(?:van|von|de[lnr]?|d[ai]|la|al) )*(?![a-zß-ÿ])[^\W\d_][\w'\u2019-]*(?:(?<=\b\w)\.)?"
_NAMES = rf"{_NAME}(?:,? {_NAME}){{0,3}}"
_PEOPLE = re.compile(
    r"(?:\b(?:(?i:dr|dra|dres|prof|doctor|mrs|miss|herrn?|frau|mme|sra)|Mr|Ms|Sr)\b[. ]+(?:med\. )?"
    r"|\b(?i:(?:signed|dictated|read|reported|referred|reviewed|verified) by|discussed with"
    r"|(?:communicated|called|phoned|reported) to|(?:radiologist|physician|patient|name):):? )+"
    rf"(?P<hidden>{_NAMES})"
)
_BY_DEGREE = re.compile(
    rf"(?P<hidden>{_NAME}(?: {_NAME}){{0,2}}),? (?:MD|M\.D\.|FRCR|MBBS|RN)(?!\w)"
)


def hide_identifiers(text: str) -> str:
    """Masks dates, long numbers, addresses on the net, and names that a title or a role shows."""
    text = _ENGLISH_MONTH.sub(MASK, _NUMBER.sub(MASK, _hide_written_dates(text)))
    for pattern in _PEOPLE, _BY_DEGREE, _LABELLED:
        text = pattern.sub(lambda found: found[0].replace(found["hidden"], MASK), text)
    return re.sub(r"\*{4,}", MASK, text)


def _hide_written_dates(text: str) -> str:
    """Masks a month's name, in any language that masking knows, with the numbers beside it."""
    for word in reversed(list(_WORD.finditer(text))):
        if (name := fold(word[0])) in _MONTH_NAMES and not is_medical(name):
            start, end = word.span()
            before = _DAY_BEFORE.search(text, max(start - 10, 0), start)
            after = _NUMBERS_AFTER.match(text, end)
            if before or after:
                start, end = before.start() if before else start, after.end() if after else end
                text = text[:start] + MASK + text[end:]
    return text
