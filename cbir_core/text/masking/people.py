"""Finds the names that a title, a role or a degree shows, and ends each where prose goes on."""

import re
from collections.abc import Iterator

from cbir_core.text.masking.tokens import Span
from cbir_core.text.masking.vocabulary import QUALIFIERS, VERBS, Sense, is_medical, sense_of
from cbir_core.text.reading import Lexicon, read
from cbir_core.text.words import fold, words

_LEAD = re.compile(
    r"(?:\b(?P<title>(?:(?i:dr|dra|dres|prof|mrs|mme|sra)|Mr|Ms|Sr)\b[. ]+(?:med\. )?"
    r"|(?:(?i:doctor|herrn?|frau)|Miss) )"
    r"|\b(?i:(?:signed|dictated|read|reported|referred|reviewed|verified) by|discussed with"
    r"|(?:communicated|called|phoned|reported) to|(?:radiologist|physician|(?P<patient>patient)"
    r"|name):):? )+"
)
_NAME = (
    r"(?:(?:van|von|de[lnr]?|d[ai]|la|al) )*"
    r"(?P<word>(?![a-zß-ÿ])[^\W\d_](?:[^\W\d_]|['\u2019-](?=[^\W\d_]))*)(?![\w-])(?:(?<=\b\w)\.)?"
)
_FIRST, _FURTHER = re.compile(_NAME), re.compile(rf"(?:(?P<comma>,)? |(?<=\.)){_NAME}")
_LAST = re.compile(rf"(?<![\w'-]){_NAME} ?$")
_DEGREE = re.compile(r",? (?:MD|M\.D\.|FRCR|MBBS|RN)(?!\w)")
_FOLLOWING = re.compile(r" (\w+)")
_DESCRIBES = re.compile(r"\w{5,}(?:[^m]ed|ing|ic|al|ous|ile|ive|ly|ion|ent|ness|oea|nea)")
_MOST_WORDS, _LONGEST_ACRONYM, _REACH = 4, 4, 60


def find_people(text: str, lexicon: Lexicon) -> Iterator[Span]:
    reader = _Reader(text, lexicon)
    for lead in _LEAD.finditer(text):
        yield from reader.name_after(lead)
    for degree in _DEGREE.finditer(text):
        yield from reader.name_before(degree.start())


class _Reader:
    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self._text, self._lexicon = text, lexicon

    def name_after(self, lead: re.Match[str]) -> Iterator[Span]:
        if not (first := _FIRST.match(self._text, lead.end())):
            return
        # After a title any word is a name, as in Dr Head. But DR is also a radiograph.
        is_titled = lead.end("title") == lead.end() and not lead["title"].isupper()
        is_doubtful = bool(lead["patient"]) and not _FURTHER.match(self._text, first.end())
        if is_titled:
            if fold(first["word"]) in QUALIFIERS and self._is_clinical(self._following(first)):
                return
        elif self._says_something(first, is_doubtful=is_doubtful):
            return
        last = first
        for count in range(1, _MOST_WORDS):
            further = _FURTHER.match(self._text, last.end())
            if not further or (further["comma"] and count > 1):  # unlike "Lee, Tom"
                break
            word = further["word"]
            is_acronym = word.isupper() and 1 < len(word) <= _LONGEST_ACRONYM
            if (is_acronym and not last["word"].isupper()) or self._says_something(
                further, is_doubtful=bool(further["comma"])
            ):
                break
            last = further
        yield first.start(), last.end()

    def name_before(self, end: int) -> Iterator[Span]:
        start = end
        for _ in range(_MOST_WORDS - 1):
            name = _LAST.search(self._text, max(start - _REACH, 0), start)
            if not name or self._says_something(name, is_doubtful=False):
                break
            start = name.start()
        if start < end:
            yield start, end

    def _says_something(self, name: re.Match[str], *, is_doubtful: bool) -> bool:
        """Whether a capitalised word belongs to the report. One that may be a name too does if a
        phrase goes on from it, or if little speaks for a name in its place."""
        word, following = name["word"], self._following(name)
        if len(word) == 1:  # an initial, or as in "R kidney" and "A nodule"
            return not name[0].endswith(".") and self._goes_on(following)
        head = words(word)[0]
        if self._is_clinical(head) or read(word, self._lexicon).findings:
            return True
        return self._is_known(head) and (is_doubtful or self._goes_on(following))

    def _following(self, name: re.Match[str]) -> str:
        found = _FOLLOWING.match(self._text, name.end("word"))
        return found[1] if found else ""

    def _goes_on(self, word: str) -> bool:
        """Whether a word continues a description, and not a name or a sentence about a person."""
        folded = fold(word)
        if word.isdigit() or self._is_clinical(word):
            return True
        is_about_person = folded in VERBS or folded.endswith("ed")
        is_particle = sense_of(folded) is Sense.PARTICLE
        return not (word.istitle() or is_about_person or is_particle) and self._is_known(folded)

    def _is_clinical(self, word: str) -> bool:
        folded = fold(word)
        return folded in QUALIFIERS or Sense.TERM in map(sense_of, (folded, folded.rstrip("s")))

    def _is_known(self, word: str) -> bool:
        is_listed = sense_of(word) or is_medical(word) or word in self._lexicon.spellings
        return bool(is_listed or _DESCRIBES.fullmatch(word))
