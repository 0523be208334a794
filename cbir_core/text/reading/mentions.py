"""The terms of one sentence, and the findings and grades that it mentions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cbir_core.text.reading.lexicon import Concept, Language, Lexicon, Pattern, Role, Word
from cbir_core.text.reading.lexicon_file import Cue
from cbir_core.text.reading.scope import Certainty, parts_of

_GRADE = re.compile(r"(\d{1,2}|iv|vi?|i{1,3})([a-fmsx]?)|([a-e])")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}
_UNITS = {"mm", "cm"}
_PAIR_REACH = 7


class Term(NamedTuple):
    text: str
    token: int
    """Its place among the sentence's words and punctuation."""
    certainty: Certainty
    statement: int
    """Changes at a comma, an "and" or a "but"."""
    is_cue: bool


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
        statement += part.cue in (Cue.AND, Cue.OR, Cue.ENDS_SCOPE, Cue.PAUSES_SCOPE)
        certainty, body = max(part.certainty, least), part.body
        for at in range(part.start, part.end):
            word = words[at]
            if word.term and word.plain not in common:
                terms.append(Term(word.term, at, certainty, statement, at < body))
    return terms


@dataclass
class MentionFinder:
    lexicon: Lexicon
    contexts: set[str]
    """The parts of the body that the report is about."""
    any_case: bool = False
    """Whether "pe" is taken for "PE", as it is in a query."""

    def find(self, words: list[Word], terms: list[Term]) -> list[Mention]:
        texts = tuple([term.text for term in terms])
        phrases, pairs = self.lexicon.phrases, self.lexicon.pairs
        found: list[Mention] = []
        for at, text in enumerate(texts):
            for pattern in phrases.get(text, ()):
                end = at + len(pattern.terms)
                if texts[at:end] != pattern.terms:
                    continue
                if pattern.role == Role.SCALE:
                    found += self._grades(words, terms, at, pattern)
                elif not _is_interrupted(words, terms[at], terms[end - 1]) and (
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
            if grade := _GRADE.fullmatch(word):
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
        concept = Concept(scale.label and f"{scale.label} {number.upper()}", scale.term + number)
        if letter := grade[2]:
            label = concept.label and concept.label + letter.upper()
            concept = Concept(label, concept.term + letter, broader=[concept])
        yield Mention(concept, tuple(range(at, last + 1)), terms[at].certainty, pattern)

    def _sift(self, found: list[Mention], terms: list[Term]) -> list[Mention]:
        """Drop the exceptions, and what is only implied where the words say something else."""
        excepted, named = set(), set()
        for concept, places, _, pattern in found:
            if pattern.role == Role.EXCEPTION:
                excepted.update([(concept, place) for place in places])
            elif pattern.role == Role.NAME and len(places) > 1:
                named.update(places)
        kept = []
        for mention in found:
            concept, places, _, pattern = mention
            if excepted and any((concept, place) in excepted for place in places):
                continue
            if pattern.role == Role.IMPLIES:
                if pattern.context and pattern.context not in self.contexts:
                    continue
                if len(places) == 1 and (
                    places[0] in named or self._is_elsewhere(terms, places[0], pattern)
                ):
                    continue
            kept.append(mention)
        return kept

    def _is_elsewhere(self, terms: list[Term], at: int, pattern: Pattern) -> bool:
        """Whether the word has a site outside its context, as in "shoulder effusion"."""
        site = _site_before(terms, at, self.lexicon.sites)
        return bool(site and pattern.context and site not in self.lexicon.contexts[pattern.context])


def _site_before(terms: list[Term], at: int, sites: set[str]) -> str | None:
    if at and terms[at - 1].statement == terms[at].statement and terms[at - 1].text in sites:
        return terms[at - 1].text
    return None


def _is_interrupted(words: list[Word], first: Term, last: Term) -> bool:
    return first.statement != last.statement and any(
        not word.term for word in words[first.token : last.token]
    )


def _mention(pattern: Pattern, places: tuple[int, ...], terms: list[Term]) -> Mention:
    certainty = max([terms[place].certainty for place in places])
    return Mention(pattern.concept, places, certainty, pattern)
