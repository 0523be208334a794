"""Finds any date, and any number that may be a person's, an order's or a telephone's."""

import re
from collections.abc import Iterator

from cbir_core.text.masking.quantities import UNIT, has_unit, is_count, is_measured
from cbir_core.text.masking.tokens import Span
from cbir_core.text.masking.vocabulary import MONTH_NAMES, MONTHS, is_medical
from cbir_core.text.words import fold

_DAY, _YEAR = r"(?:[12]\d|3[01]|0?[1-9])", r"(?:19|20)\d\d"
_ORDINAL = r"(?:st|nd|rd|th|er)"
_ALWAYS = re.compile(
    r"[\w.+-]{1,64}@[^\W\d][\w-]*(?:\.[\w-]+)+|https?://\S+"
    r"|\d{1,4}\s?[年월년月]\s?\d{1,2}\s?[月日월일](?:\s?\d{1,2}\s?[日일])?"
    rf"|(?<![\w.])(?:{_DAY}([./-]) ?{_DAY}\1 ?{_YEAR}|{_YEAR}([./-]) ?{_DAY}\2 ?{_DAY})\b"
    r"|\b(?:9\d|1[01]\d)(?=[ -]?(?:years?\b|y/?o\b|jähr|Jahre|ans\b|años))",
    re.I,
)
_UNLESS_MEASURED = re.compile(
    rf"(?<![\w./-])(?:{_DAY}([./-]){_DAY}\1\d\d|\d\d([./-]){_DAY}\2{_DAY})\b(?![./-]\d)"
    r"|(?<![\w./-])(?:0[1-9]/\d\d|\d\d?/0[1-9]|0[1-9]\.\d\d?\.)(?![\w/])"
    r"|\b\d{3}[ -]\d{3}[ -]\d{3,4}\b"
)
# Two numbers are a date only in some company: "3/12 nodes", "GCS 14/15" and "L4/5" are none.
_DATED = (
    r"\b(?:on|since|dated?|dob|until|am|vom|seit|du|le|ct|mri?|study|scan|exam|examination"
    r"|(?P<start>from))(?: of)?:? "
)
_SHORT_DATE = re.compile(
    rf"{_DATED}(?P<hidden>{_DAY}(?:/\d\d?(?![\w/]|\.\d)|\.{_DAY}\.(?!\d)))(?(start)(?! to \d))",
    re.I,
)
_LABELLED = re.compile(
    r"\b(?:MRN|ID|accession|acc|nr|number|tel|phone|ext|extension|bleep|pager)\b[ .:#]*"
    r"(?P<hidden>[\w-]*\d\d[\w-]*)\b(?![./]\d)",
    re.I,
)
_LONG = re.compile(r"(?<![\w./-])(?=[\w./-]*?\d{4})[\w./-]*\w")
"""A word with four digits in a row, and all that is joined to it."""
_VALUE = re.compile(
    rf"(?!{_YEAR}\b)-?[1-9]\d{{3}}(?:\.\d+)?|\d{{1,3}}\.(?!{_YEAR}\b)\d+|1/\d+000?"
    rf"|b-?\d{{4}}|[A-Z]\d{{4}}[A-Z]|[\d.x/-]+(?i:{UNIT})(?:/\w+)?"
)
"""As in 1250, 0.0012, 1/1000, b1000, the mutation G2019S and 12000ml."""
_NUMERIC = re.compile(r"-?\d+(?:\.\d+)?(?:[x/-][1-9]\d*(?:\.\d+)?)*")

_WORD = re.compile(r"[^\W\d_]{3,}")
_DAY_BEFORE = re.compile(rf"(?<![\w./]){_DAY}(?:{_ORDINAL}|\.)?(?: of| de)?[ -]?$", re.I)
_DAY_AFTER = re.compile(rf"\.?[ -]{_DAY}{_ORDINAL}?\b(?![./]\d)", re.I)
_YEAR_AFTER = re.compile(rf"\.?(?:, (?=\d{{4}})| (?:de |of )?|-)?(?:{_YEAR}|'?\d\d)\b(?![./]\d)")
_ANY_MONTH = set().union(*MONTHS.values())
_USUAL_ABBREVIATIONS = re.compile("jan|feb|mar|apr|ju[nl]|aug|sept?|o[ck]t|nov|de[cz]")
_ENGLISH_MONTH = re.compile(
    "January|February|March|April|June|July|August|September|October|November|December"
)
_NO_MONTH = re.compile(
    r"march fractur|may (?:not|be|have|also|well|still|represent|reflect|indicate|show)\b", re.I
)
_BEFORE_MAY = re.compile(r"\b(?:on|in|of|from|since|until|last|next|early|late|mid)[ -]$", re.I)


def find_dates_and_numbers(text: str) -> Iterator[Span]:
    yield from (found.span() for found in _ALWAYS.finditer(text))
    for found in _UNLESS_MEASURED.finditer(text):
        if not (is_measured(text, *found.span()) or is_count(text, found.end())):
            yield found.span()
    for found in (*_SHORT_DATE.finditer(text), *_LABELLED.finditer(text)):
        if not _is_quantity(text, found.end()):
            yield found.span("hidden")
    for found in _LONG.finditer(text):
        is_value = _NUMERIC.fullmatch(found[0]) and is_measured(text, *found.span())
        if not (is_value or _VALUE.fullmatch(found[0])):
            yield found.span()
    for word in _WORD.finditer(text):
        if (name := fold(word[0])) in _ANY_MONTH and not is_medical(name):
            yield from _written_date(text, word)


def _written_date(text: str, word: re.Match[str]) -> Iterator[Span]:
    """Finds a month's name with the numbers beside it. The more the name is like another word, as
    in "6 may be" and "3 out of 12", the more of a date must stand around it."""
    if _NO_MONTH.match(text, word.start()):
        return
    (start, end), name = word.span(), fold(word[0])
    if day := _DAY_BEFORE.search(text, max(start - 10, 0), start):
        start = day.start()
    elif (day := _DAY_AFTER.match(text, end)) and not _is_quantity(text, day.end()):
        end = day.end()
    else:
        day = None
    year = _YEAR_AFTER.match(text, end)
    is_taken = has_unit if year and re.search(_YEAR, year[0]) else _is_quantity
    if year := year if year and not is_taken(text, year.end()) else None:
        end = year.end()
    if name == "may":
        is_led = _BEFORE_MAY.search(text, max(start - 7, 0), start)
        is_date = (
            year or (is_led and not word[0].islower()) or (day and (is_led or word[0] == "May"))
        )
    elif name in MONTH_NAMES or _USUAL_ABBREVIATIONS.fullmatch(name):
        is_date = day or year or _ENGLISH_MONTH.fullmatch(word[0])
    else:
        is_date = year and " of " not in year[0] and (re.search(_YEAR, year[0]) or "-" in year[0])
    if is_date:
        yield start, end


def _is_quantity(text: str, end: int) -> bool:
    return has_unit(text, end) or is_count(text, end)
