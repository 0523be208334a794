"""The terms of one sentence, and the findings and grades that it mentions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from cbir_core.text.reading.lexicon import Concept, Language, Lexicon, Pattern, Role, Word
from cbir_core.text.reading.lexicon_file import Cue, Weight
from cbir_core.text.reading.scope import Certainty, Part, parts_of
from cbir_core.text.reading.sentences import Sentence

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


class ReadSentence(NamedTuple):
    sentence: Sentence
    terms: list[Term]
    mentions: list[Mention]
    words: list[Word]


def terms_of(words: list[Word], language: Language, least: Certainty) -> list[Term]:
    """The words that are searched, each at `least` as uncertain as its section."""
    terms: list[Term] = []
    statement, common = 0, language.common
    make = tuple.__new__  # which takes half the time of a call to the class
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
        terms += [
            make(Term, (word.term, at, certainty, statement, None))
            for at, word in enumerate(words[part.body : part.end], part.body)
            if word.term and word.plain not in common
        ]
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
    is_english: bool = False
    """Whether the abbreviations of other languages mean something else."""

    def find(self, words: list[Word], terms: list[Term]) -> list[Mention]:
        texts = tuple(["" if term.cue else term.text for term in terms])
        phrases, pairs = self.lexicon.phrases, self.lexicon.pairs
        openers = self.lexicon.openers
        found: list[Mention] = []
        for at, text in enumerate(texts):
            if text not in openers:
                continue
            longer = phrases.get(texts[at : at + 2], ()) if at + 1 < len(texts) else ()
            for pattern in (*phrases.get((text,), ()), *longer):
                end = at + len(pattern.terms)
                if texts[at:end] != pattern.terms:
                    continue
                if pattern.role == Role.SCALE:
                    found += self._grades(words, terms, at, pattern)
                elif terms[at].statement == terms[end - 1].statement and (
                    not pattern.capitals or self._abbreviates(words[terms[at].token], pattern)
                ):
                    found.append(_mention(pattern, tuple(range(at, end)), terms))
            for pattern in pairs.get(text, ()):
                wanted = pattern.terms[0]
                if wanted in texts and (partner := self._partner(terms, at, wanted)) is not None:
                    found.append(_mention(pattern, (partner, at), terms))
        return self._sift(found, words, terms) if found else found

    def _abbreviates(self, word: Word, pattern: Pattern) -> bool:
        is_foreign = self.is_english and pattern.language != "en"
        return self.any_case or (word.capitals and not is_foreign)

    def _partner(self, terms: list[Term], head: int, wanted: str) -> int | None:
        """Where the "rib" of a "fracture" stands, if the two are not simply side by side."""
        statement, sites = terms[head].statement, self.lexicon.sites
        has_site = _site_before(terms, head, sites) is not None
        for at in range(max(head - _PAIR_REACH, 0), min(head + _PAIR_REACH + 1, len(terms))):
            if terms[at].text != wanted or at == head:
                continue
            between = terms[min(at, head) + 1 : max(at, head)]
            after = [term for term in terms[at + 1 : at + 2] if term.statement == statement]
            if any(term.text in self.lexicon.apart for term in between + after):
                continue
            if terms[at].statement == statement:
                other = at > head or terms[head - 1].text != wanted
                if other and not (has_site and wanted in sites):
                    return at
            elif terms[at].certainty == terms[head].certainty and self._is_listed(terms, head, at):
                return at
        return None

    def _is_listed(self, terms: list[Term], head: int, at: int) -> bool:
        """Whether `at` is one of a list of sites, before or after their finding.

        So it is in "pleural and pericardial effusions" and "metastases in the liver and lungs".
        """
        sites = self.lexicon.sites
        if at < head:
            between = terms[at + 1 : head]
            return bool(_site_before(terms, head, sites)) and all(t.text in sites for t in between)
        ends = at + 1 == len(terms) or all(term.text in sites for term in terms[at + 1 : at + 3])
        others = [term for term in terms[head + 1 : at + 1] if term.text not in sites]
        return (
            ends
            and not _site_before(terms, head, sites)
            and all(term.statement == terms[head].statement for term in others)
        )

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
        concept = Concept(label, scale.term + number, scale.words, weight=Weight.SIGN)
        if letter := grade[2]:
            label = concept.label and concept.label + letter.upper()
            concept = Concept(label, concept.term + letter, scale.words, [concept], Weight.SIGN)
        yield Mention(concept, tuple(range(at, last + 1)), terms[at].certainty, pattern)

    def _sift(self, found: list[Mention], words: list[Word], terms: list[Term]) -> list[Mention]:
        """Drop what is implied where the words say something else, and doubt the exceptions."""
        excepted: set[tuple[Concept, int]] = set()
        inherited: set[tuple[Concept, int]] = set()
        taken: set[int] = set()
        names: dict[int, list[Mention]] = {}
        for mention in found:
            concept, places, _, pattern = mention
            if pattern.role == Role.EXCEPTION:
                excepted.update([(concept, place) for place in places])
                if _is_phrase(mention):  # "mass effect on the liver" is no liver mass either
                    inherited.update([(concept, place) for place in places])
            elif len(places) > 1:
                taken.update(places)
                if pattern.role == Role.NAME and _is_phrase(mention):
                    for place in places:
                        names.setdefault(place, []).append(mention)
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
            if not (
                any((concept, place) in excepted for place in places)
                or (inherited and not inherited.isdisjoint(product(concept.broader, places)))
                or any(_hides(longer, mention) for longer in names.get(places[0], ()))
                or self._means_otherwise(mention, words, terms)
            ):
                kept.append(mention)
            elif pattern.role == Role.NAME and certainty != Certainty.DENIED:
                # "Emphysema" should find "subcutaneous emphysema", but after the real thing.
                pattern = pattern._replace(role=Role.EXCEPTION)
                kept.append(Mention(concept, places, Certainty.DOUBTED, pattern))
        return self._doubt_alternatives(kept, words, terms) if len(kept) > 1 else kept

    def _means_otherwise(self, mention: Mention, words: list[Word], terms: list[Term]) -> bool:
        """Whether a name only describes, names a protocol, or is another thing in this region."""
        lexicon, pattern = self.lexicon, mention.pattern
        if self.any_case or pattern.role == Role.SCALE:
            return False
        tokens = [terms[place].token for place in mention.places]
        if not pattern.descriptive and any(words[at].plain in lexicon.descriptive for at in tokens):
            return True
        following = [word.plain for word in words[max(tokens) + 1 : max(tokens) + 3]]
        if following and following[0] in lexicon.modalities:  # "stroke CT protocol"
            del following[0]
        if following and following[0] in lexicon.purposes:
            return True
        others = lexicon.elsewhere.get(pattern.terms) or lexicon.elsewhere.get(
            mention.concept.words
        )
        if not others:
            return False
        here = lexicon.contexts_of({term.text for term in terms}) or self.contexts
        return bool(here) and here <= others

    def _doubt_alternatives(
        self, mentions: list[Mention], words: list[Word], terms: list[Term]
    ) -> list[Mention]:
        """Of "meningioma or schwannoma", neither is affirmed. Nor is B in "favors A over B"."""
        affirmed = [each for each in mentions if each.certainty == Certainty.AFFIRMED]
        firsts = {terms[min(each.places)].statement: min(each.places) for each in affirmed[::-1]}
        doubted: set[int] = set()
        for mention in affirmed:
            if self._is_rival(words, terms, min(mention.places)):
                doubted.update(mention.places)
            last = terms[end := max(mention.places)]
            following = firsts.get(last.statement + 1)
            if following and words[last.token + 1].plain in self.lexicon.alternatives:
                doubted.update(range(end, min(following, end + _PAIR_REACH) + 1))
        return [
            each
            if doubted.isdisjoint(each.places)
            else each._replace(certainty=max(each.certainty, Certainty.DOUBTED))
            for each in mentions
        ]

    def _is_rival(self, words: list[Word], terms: list[Term], at: int) -> bool:
        token, lexicon = terms[at].token, self.lexicon
        before = [word.plain for word in words[max(token - 2 * _PAIR_REACH, 0) : token]]
        return not lexicon.rivals.isdisjoint(before[-2:]) and not lexicon.prefers.isdisjoint(before)

    def _in_context(self, terms: list[Term], at: int, context: str) -> bool:
        """A site beside the word decides, as in "shoulder effusion", or else the whole report."""
        if site := _site_before(terms, at, self.lexicon.sites):
            return site in self.lexicon.contexts[context]
        return context in self.contexts


def _is_phrase(mention: Mention) -> bool:
    return mention.places == tuple(range(mention.places[0], mention.places[-1] + 1))


def _hides(longer: Mention, inner: Mention) -> bool:
    """Whether a name is only part of another's, as "aneurysm" is of "false aneurysm".

    Nor can a site be borrowed from another name: "lung cancer metastases" are not in the lung.
    """
    if not _is_phrase(inner) and inner.pattern.role == Role.NAME:
        return inner.places[-1] not in longer.places
    is_kind = inner.concept is longer.concept or inner.concept in longer.concept.broader
    return not is_kind and set(inner.places) < set(longer.places)


def _site_before(terms: list[Term], at: int, sites: set[str]) -> str | None:
    if at and terms[at - 1].statement == terms[at].statement and terms[at - 1].text in sites:
        return terms[at - 1].text
    return None


def _mention(pattern: Pattern, places: tuple[int, ...], terms: list[Term]) -> Mention:
    certainty = max([terms[place].certainty for place in places])
    return Mention(pattern.concept, places, certainty, pattern)
