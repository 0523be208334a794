"""Splitting a report into sections at its headings, and these into sentences."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from cbir_core.text.reading.lexicon import Lexicon
from cbir_core.text.reading.lexicon_file import Section
from cbir_core.text.reading.tokens import TOKEN

_HEADING_END = re.compile(r"[:\r\n]|\Z")
_LONGEST_HEADING, _MOST_HEADING_WORDS = 60, 8
_STOP = re.compile(
    r"(?=[.!?\u3002\u2022\r\n\x0b\x0c\u2028])(?:"  # a short cut past all other characters
    # A full stop, but not that of an abbreviation or in a number.
    r"\.(?<!\b[^\W\d]\.)(?<!\b(?:vs|Vs|VS|Dr|ca|re|li)\.)(?<!\b(?:bds|bzw)\.)"
    r"(?<!\b(?:evtl|insb|in[ck]l|susp)\.)(?<!\b(?:Nachw|patho)\.)(?<!\b(?:approx|pathol|signif)\.)"
    r"(?<!\b[Kk]ein path\.)(?<!\b[Kk]eine path\.)(?! (?:n?or|oder|ou|ni) )(?:(?!\d)|(?<!\d\.))"
    # One after a capital, as in "hepatitis B. No".
    r"|\.(?<=[ -][A-Z]\.)(?= +[A-Z])|[!\u3002\u2022]|\?(?= +(?!N[Oo]\.)[A-Z])"
    r"|(?P<line>[\r\n\x0b\x0c\u2028]\s*))"
)
_BULLET = re.compile(r"[-*\u2013\u2022]|\d{1,2}[.)]\s")
_LABEL = re.compile(r"[^\W\d][\w /-]{1,40}:")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n|\r\r")
_REST_OF_SENTENCE = re.compile(r"(\w{1,64})[^\r\n.]{0,200}\.")
_WRAPPED_LINE = 55


class Sentence(NamedTuple):
    start: int
    end: int
    section: Section


def sentences(text: str, lexicon: Lexicon) -> Iterator[Sentence]:
    """The sentences in order, without the headings."""
    start, section, first = 0, Section.FINDINGS, True
    for before, after, following in _headings(text, lexicon):
        closed = following != Section.IMPRESSION
        yield from _section(text, start, before, section, lexicon, closed=closed)
        start, section, first = after, following, first and following == Section.BACKGROUND
    last = _section(text, start, len(text), section, lexicon, closed=False)
    if first and "\n" not in text[start:].strip():
        # In "History: cough. Small pneumothorax." only the first sentence is history.
        yield from islice(last, 1)
        yield from (sentence._replace(section=Section.FINDINGS) for sentence in last)
    else:
        yield from last


def _headings(text: str, lexicon: Lexicon) -> Iterator[tuple[int, int, Section]]:
    """A heading fills a line, or stands before a colon. Any "Reason for ...:" is one."""
    previous = 0
    for mark in _HEADING_END.finditer(text):
        start, previous, end = previous, mark.end(), mark.start()
        colon = mark[0] == ":"
        if not colon and (end - start > _LONGEST_HEADING or text[start - 1 : start] == ":"):
            continue
        tokens = list(TOKEN.finditer(text, max(start, end - _LONGEST_HEADING), end))
        if not colon and len(tokens) > _MOST_HEADING_WORDS:
            continue
        tokens = tokens[-_MOST_HEADING_WORDS:]
        words = tuple(lexicon.word(token[0]).plain for token in tokens)
        for first, token in enumerate(tokens if colon else tokens[:1]):
            section = lexicon.headings.get(words[first:])
            if section or (colon and words[first] in lexicon.background_openers):
                before = text[max(start, token.start() - 4) : token.start()].strip()
                opens = before[-1:] in ("", ".") and "." not in text[token.end() : end]
                if opens or (section and token[0][0].isupper()):
                    section = section or Section.BACKGROUND
                    yield token.start(), previous, section
                    break


def _section(
    text: str, start: int, end: int, section: Section, lexicon: Lexicon, *, closed: bool
) -> Iterator[Sentence]:
    """A history must not swallow findings that have no heading.

    It ends at a blank line. Unless a later heading has `closed` it, it is one line or one list.
    """
    previous = None
    for first, last in _split(text, start, end, lexicon):
        if section == Section.BACKGROUND and previous is not None:
            gap = text[previous:first]
            new_line = "\n" in gap and not _BULLET.match(text, first)
            if _BLANK_LINE.search(gap) or (new_line and not closed):
                section = Section.FINDINGS
        previous = last
        yield Sentence(first, last, section)


def _split(text: str, start: int, end: int, lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    heading = text[max(start - _WRAPPED_LINE, 0) : start].rpartition("\n")[2]
    line, listing = start - len(heading), False
    for stop in _STOP.finditer(text, start, end):
        if stop["line"]:
            written = text[max(line, start) : stop.start()].rstrip()
            width, line = len(text[line : stop.start()].rstrip()), stop.end()
            bullet = bool(_BULLET.match(text, line))
            # The items under "No evidence of:" belong to its sentence.
            listing = bullet and (listing or (written[-1:] == ":" and _is_open(written, lexicon)))
            if listing or (not bullet and _runs_on(written, width, stop, lexicon)):
                continue
        last = stop.start() if stop["line"] else stop.end()
        if TOKEN.search(text, start, last):
            yield start, last
        start = stop.end()
    if TOKEN.search(text, start, end):
        yield start, end


def _runs_on(written: str, width: int, stop: re.Match[str], lexicon: Lexicon) -> bool:
    """Whether a line of this `width`, which ends in an unfinished sentence, was only wrapped."""
    text, following = stop.string, stop.end()
    if not written or _LABEL.match(text, following):
        return False
    is_lower, is_full = text[following : following + 1].islower(), width >= _WRAPPED_LINE
    if _BLANK_LINE.search(stop[0]):  # some systems double every line end
        return is_lower and is_full and not written.islower()
    if written[-1] in ",:" or _is_open(written, lexicon):
        return True
    if is_lower:
        return is_full or not written.islower()
    if not is_full or text[following : following + 2].isupper():
        return is_full
    # A German noun or a name. A new sentence more often begins with a small word.
    rest, last = _REST_OF_SENTENCE.match(text, following), written.split()[-1]
    if not rest or not last.islower() or lexicon.word(rest[1]).languages:
        return False
    return all(lexicon.word(last).plain not in each.seen for each in lexicon.languages.values())


def _is_open(written: str, lexicon: Lexicon) -> bool:
    """Whether a line ends in a word such as "of", on which no sentence ends."""
    words = [word for word in lexicon.words(written[-_LONGEST_HEADING:]) if word.plain != ":"]
    if not words or ":" in written[-8:-1] or (words[-1].capitals and not written.isupper()):
        return False
    return any(words[-1].plain in lexicon.languages[each].common for each in words[-1].languages)
