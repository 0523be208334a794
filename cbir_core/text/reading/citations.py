"""Finds the images that a report cites, as in "series 3, image 45", and what it says is on them."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from cbir_core.text.reading.lexicon import Lexicon
from cbir_core.text.reading.lexicon_file import Section
from cbir_core.text.reading.report import read
from cbir_core.text.reading.sentences import sentences

_NUMBER = r"\.?\s?(?:[#:]|n[or°]\.?|number)?\s?"
_SERIES = rf"\b(?:s[eé]ries?|ser|se|sr|s(?=\d)){_NUMBER}(?P<series>\d{{1,5}})"
_IMAGE = (
    r"(?:images?|imag(?:en|enes)|imgs?|ima|im|i(?=\d)|slices?|bild(?:er)?|schicht|coupes?|corte)"
    rf"{_NUMBER}(?P<first>\d{{1,4}})(?:\s?(?:-|–|to|through|bis|à)\s?(?P<last>\d{{1,4}}))?"
    r"(?![\d.,]*\s?[cm]m\b)(?!\d)"
)
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_SERIES}\s?[,;/:]?\s?(?:(?:axial|coronal|sagittal|on|and)\s)?{_IMAGE}",
        rf"\b{_IMAGE}(?:\s?(?:of|/)\s?\d+)?\s?[,;/]?\s?(?:(?:of|in|on|der|de la)\s)?"
        rf"(?:the\s)?{_SERIES}",
        r"(?:\(|\bimage\s)(?P<series>\d{1,5}):(?P<first>[1-9]\d{0,3})(?:-(?P<last>\d{1,4}))?\b(?=[),;.])",
        rf"\b{_IMAGE}(?![:/])(?P<series>)",
    )
]
"""The first that fits at a place counts. The last names no series."""
_MAY_CITE = re.compile(r"(?:[a-zà°#.:] ?|\d:)\d", re.IGNORECASE)
_OTHER_STUDY = re.compile(
    r"\b(?:prior|previous(?:ly)?|earlier|outside|compar\w+|vor(?:unters|aufn)\w+|précédent\w*"
    r"|previo|(?:19|20)\d\d)\b",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"clock|nipple|position|call|phone|discuss|communicat|notif", re.IGNORECASE)
_POINTER = re.compile(r"(?:\W|seen?|best|on)*", re.IGNORECASE)
"""The rest of a sentence that only points to the image of the one before."""
_LONGEST_RANGE, _MOST = 60, 32


class Citation(NamedTuple):
    series: int | None
    """The Series Number, if it is given."""
    image: int
    """The Instance Number. Of a range, the middle."""
    labels: list[str]
    """What its sentence affirms, the most specific first."""


def citations(text: str, lexicon: Lexicon) -> list[Citation]:
    """Return the images of this study that are cited for something that is there."""
    found = list(_matches(text))[:_MOST]
    if not (split := list(sentences(text, lexicon)) if found else []):
        return []
    starts, cited = [each.start for each in split], []
    for match in found:
        at = max(bisect_right(starts, match.start()) - 1, 0)
        around = text[starts[at] : match.start()] + text[match.end() : split[at].end]
        if at and _POINTER.fullmatch(around):
            at -= 1
        start, end, section = split[at]
        sentence, before = text[start:end], text[start : match.start()]
        said = read(sentence, lexicon)
        is_short = match.re is _FORMS[2]
        if (
            section == Section.BACKGROUND
            or _OTHER_STUDY.search(before)
            or (is_short and _CLOCK.search(sentence))
            or not (said.findings or not (is_short or said.denied or said.is_normal))
        ):
            continue
        first, last = int(match["first"]), int(match["last"] or match["first"])
        image = (first + last) // 2 if 0 <= last - first <= _LONGEST_RANGE else first
        cited.append(
            Citation(int(match["series"]) if match["series"] else None, image, said.findings)
        )
    return cited


def _matches(text: str) -> Iterator[re.Match[str]]:
    found = (
        [match for form in _FORMS for match in form.finditer(text)]
        if _MAY_CITE.search(text)
        else []
    )
    done = 0
    for match in sorted(found, key=lambda match: match.start()):
        if match.start() >= done:
            done = match.end()
            yield match
