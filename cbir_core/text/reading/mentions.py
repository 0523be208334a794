"""The terms of one sentence, and the findings and grades that it mentions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cbir_core.text.reading.lexicon import Concept, Language, Lexicon, Pattern, Role, Word
from cbir_core.text.reading.lexicon_file import Cue
from cbir_core.text.reading.scope import Certainty, Part, parts_of

_GRADE = re.compile(r"(10|\d|iv|vi?|i{1,3})([a-fmsx]?)|([a-e])")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}
_UNITS = {"mm", "cm"}
_PAIR_REACH = 7
_DIVIDING = {Cue.OR, Cue.ENDS_SCOPE, Cue.PAUSES_SCOPE}


class Term(NamedTuple):
    text: str
    token: int
    """Its place among the sentence's words and punctuation."""
    certainty: Certainty
    statement: int
    """Changes at a comma, an "and" or a "but"."""
    cue: Cue | None
    """That of which it is a word."""


class Mention(NamedTuple):
    concept: Concept
    places: tuple[int, ...]
    """Among the sentence's terms."""
    certainty: Certainty
    pattern: Pattern


def terms_of(words: list[Word], language: Language, least: Certainty) -> list[Term]:
    """The words that are searched, each at `least` as uncertain as its section."""
    terms: list[Term] = []
    statement, common = 0, language.common
    for part in parts_of(words, language):
        if part.cue:
            first = words[part.start]
            statement += _divides(part, words, language)
            # "No change" denies nothing that follows, but it does deny a change.
            own = Certainty.DENIED if first.plain in language.negations else least
            for at in range(part.start, part.body):
                if words[at].term and words[at].plain not in common:
                    terms.append(Term(words[at].term, at, own, statement, part.cue))
        certainty = max(part.certainty, least)
        for at in range(part.body, part.end):
            word = words[at]
            if word.term and word.plain not in common:
                terms.append(Term(word.term, at, certainty, statement, None))
    return terms


def _divides(part: Part, words: list[Word], language: Language) -> bool:
    """Whether a cue stands between two things, as the "and" of "5th and 6th ribs" does not."""
    if part.cue == Cue.AND:
        before = [word.plain for word in words[max(part.start - 2, 0) : part.start] if word.term]
        return not (before and (before[-1][0].isdigit() or before[-1] in language.ordinals))
    return part.cue in _DIVIDING or (part.cue == Cue.NEUTRAL and bool(words[part.start].term))


@dataclass
class MentionFinder:
    lexicon: Lexicon
    contexts: set[str]
    """The part of the body that the report is most about. Several, if they tie."""
    any_case: bool = False
    """Whether "pe" is taken for "PE", as it is in a query."""

    def find(self, words: list[Word], terms: list[Term]) -> list[Mention]:
        texts = tuple(["" if term.cue else term.text for term in terms])
        phrases, pairs = self.lexicon.phrases, self.lexicon.pairs
        found: list[Mention] = []
        for at, text in enumerate(texts):
            for pattern in phrases.get(text, ()):
                end = at + len(pattern.terms)
                if texts[at:end] != pattern.terms:
                    continue
                if pattern.role == Role.SCALE:
                    found += self._grades(words, terms, at, pattern)
                elif terms[at].statement == terms[end - 1].statement and (
                    self.any_case or not pattern.capitals or words[terms[at].token].capitals
                ):
                    found.append(_mention(pattern, tuple(range(at, end)), terms))
            for pattern in pairs.get(text, ()):
                if (partner := self._partner(terms, at, pattern.terms[0])) is not None:
                    found.append(_mention(pattern, (partner, at), terms))
        return self._sift(found, terms) if found else found

    def _partner(self, terms: list[Term], head: int, wanted: str) -> int | None:
        """Where the "rib" of a "fracture" stands, if the two are not simply side by side."""
        statement, sites = terms[head].statement, self.lexicon.sites
        has_site = _site_before(terms, head, sites) is not None
        for at in range(max(head - _PAIR_REACH, 0), min(head + _PAIR_REACH + 1, len(terms))):
            if terms[at].text != wanted or at == head:
                continue
            if terms[at].statement == statement:
                other = at > head or terms[head - 1].text != wanted
                if other and not (has_site and wanted in sites):
                    return at
            elif at == head - 2 and has_site and terms[at].certainty == terms[head].certainty:
                return at  # "pleural and pericardial effusions"
        return None

    def _grades(
        self, words: list[Word], terms: list[Term], at: int, pattern: Pattern
    ) -> Iterator[Mention]:
        """The grade after a scale's name. A 4A is also a 4."""
        first = terms[at + len(pattern.terms) - 1].token + 1
        for token in range(first, min(first + 5, len(words))):
            word = words[token].plain
            grade = _GRADE.fullmatch(word)
            if grade and (not grade[3] or words[token].capitals or self.any_case):
                break
            if word not in self.lexicon.before_grade and word not in (":", "("):
                return
        else:
            return
        if token + 1 < len(words) and words[token + 1].plain in _UNITS:
            return
        scale, last = pattern.concept, at
        while last + 1 < len(terms) and terms[last + 1].token <= token:
            last += 1
        number = _ROMAN.get(grade[1], grade[1]) or grade[3]
        label = scale.label and f"{scale.label} {number.upper()}"
        concept = Concept(label, scale.term + number, scale.words)
        if letter := grade[2]:
            label = concept.label and concept.label + letter.upper()
            concept = Concept(label, concept.term + letter, scale.words, [concept])
        yield Mention(concept, tuple(range(at, last + 1)), terms[at].certainty, pattern)

    def _sift(self, found: list[Mention], terms: list[Term]) -> list[Mention]:
        """Drop what is implied where the words say something else, and doubt the exceptions."""
        excepted: set[tuple[Concept, int]] = set()
        taken: set[int] = set()
        for concept, places, _, pattern in found:
            if pattern.role == Role.EXCEPTION:
                excepted.update([(concept, place) for place in places])
            elif len(places) > 1:
                taken.update(places)
        kept = []
        for mention in found:
            concept, places, certainty, pattern = mention
            if pattern.role == Role.EXCEPTION:
                continue
            if pattern.context and (
                (len(places) == 1 and places[0] in taken)
                or not self._in_context(terms, places[0], pattern.context)
            ):
                continue
            if not any((concept, place) in excepted for place in places):
                kept.append(mention)
            elif pattern.role == Role.NAME and certainty != Certainty.DENIED:
                # "Emphysema" should find "subcutaneous emphysema", but after the real thing.
                pattern = pattern._replace(role=Role.EXCEPTION)
                kept.append(Mention(concept, places, Certainty.DOUBTED, pattern))
        return kept

    def _in_context(self, terms: list[Term], at: int, context: str) -> bool:
        """A site beside the word decides, as in "shoulder effusion", or else the whole report."""
        if site := _site_before(terms, at, self.lexicon.sites):
            return site in self.lexicon.contexts[context]
        return context in self.contexts


def _site_before(terms: list[Term], at: int, sites: set[str]) -> str | None:
    if at and terms[at - 1].statement == terms[at].statement and terms[at - 1].text in sites:
        return terms[at - 1].text
    return None


def _mention(pattern: Pattern, places: tuple[int, ...], terms: list[Term]) -> Mention:
    certainty = max([terms[place].certainty for place in places])
    return Mention(pattern.concept, places, certainty, pattern)
