"""Finds one date in text, however it is written."""

import re
from collections.abc import Iterator

from cbir_core.text.masking.tokens import TOKEN, Span
from cbir_core.text.masking.vocabulary import MONTHS
from cbir_core.text.words import fold

_DATE = re.compile(r"([0-9]{4})[.-]?(0[1-9]|1[0-2])[.-]?([0-9]{2})")
_FILLERS = frozenset(("st", "nd", "rd", "th", "er", "of", "de", "del", "º", "го"))  # noqa: RUF001
_GAP = re.compile(rf"(?:[\s.,/'\u2019°\u2010-\u2015年月년월-]|{'|'.join(_FILLERS)}){{0,6}}", re.I)
_MARK = re.compile(r"[./\u2010-\u2015年月년월-]")


def find_date(text: str, date: str) -> Iterator[Span]:
    """The places where `text` gives the day, month and year of a DICOM date."""
    parsed = _DATE.fullmatch(date.strip())
    if not parsed or parsed[1][2:] not in text:
        return
    year, month, day = parsed.groups()
    years = (year, year[2:])
    compact = {s for y in years for s in (y + month + day, day + month + y, month + day + y)}
    tokens = [token for token in TOKEN.finditer(text) if token[0].lower() not in _FILLERS]
    for place, token in enumerate(tokens):
        # Followed by a time or by the rest of a national number, it is still the date.
        if token[0] in compact or token[0].startswith(year + month + day):
            yield token.span()
        elif token[0] in years:
            for start, others in (place - 2, slice(0, 2)), (place, slice(1, 3)):
                three = tokens[max(start, 0) : start + 3]
                if len(three) < 3 or not _is_one_date(text, three):
                    continue
                first, second = (each[0] for each in three[others])
                is_day_first = _is_number(first, day) and _is_month(second, month)
                is_month_first = _is_month(first, month) and _is_number(second, day)
                is_year_first = start == place and not text.startswith(",", token.end())
                if (is_month_first and is_year_first) or (
                    start < place and (is_month_first or is_day_first)
                ):
                    yield three[0].start(), three[2].end()


def _is_one_date(text: str, three: list[re.Match[str]]) -> bool:
    """Short numbers need dots, slashes or dashes between them, or they are only a list."""
    gaps = [text[three[n].end() : three[n + 1].start()] for n in (0, 1)]
    if not all(map(_GAP.fullmatch, gaps)):
        return False
    return any(len(token[0]) > 2 for token in three) or all(map(_MARK.search, gaps))


def _is_number(token: str, number: str) -> bool:
    return token.zfill(2) == number


def _is_month(token: str, month: str) -> bool:
    return _is_number(token, month) or fold(token) in MONTHS[int(month)]
