"""What a report concludes, and whether it calls the study normal."""

import re
from collections.abc import Iterator
from itertools import groupby

from cbir_core.text.reading.lexicon import Concept, Lexicon, Role
from cbir_core.text.reading.lexicon_file import Cue, Section, Weight
from cbir_core.text.reading.mentions import Mention, ReadSentence, Term
from cbir_core.text.reading.scope import Certainty

# How the names of diseases end, whether or not the lexicon has them.
_DISEASE = re.compile(r"..(?:om(?:e|as?|ata)|itis|osis|iasis|path(?:y|ie)|cele|plasia|megaly)$")
_NORMAL_GRADES = {"BI-RADS 1", "Lung-RADS 1", "CAD-RADS 0", "PI-RADS 1", "Fazekas 0", "Fazekas 1"}


def conclude(whole: list[ReadSentence], lexicon: Lexicon) -> tuple[list[str], bool]:
    """The most specific names of the conclusions, and whether the study is reported normal."""
    body = [each for each in whole if each.sentence.section != Section.BACKGROUND]
    summary = [each for each in body if each.sentence.section == Section.IMPRESSION] or body
    found = list(_affirmed(summary, lexicon))
    for weights in {Weight.DIAGNOSIS}, {Weight.SIGN, Weight.MINOR}, {Weight.VAGUE}:
        if names := [each.label for each in found if each.weight in weights and each.label]:
            return lexicon.narrowest(names), False
    return [], _says_normal(summary, lexicon) and not any(_is_notable(s, lexicon) for s in body)


def _is_notable(sentence: ReadSentence, lexicon: Lexicon) -> bool:
    """Whether it has what no normal study has, be that only doubted or called incidental."""
    harmless = {
        place
        for concept, places, _, _ in sentence.mentions
        if concept.weight in (Weight.MINOR, Weight.INCIDENTAL) or concept.label in _NORMAL_GRADES
        for place in places
    }
    if any(m.certainty != Certainty.DENIED and _matters(m, harmless) for m in sentence.mentions):
        return True
    normal, abnormal = lexicon.verdicts["normal"], lexicon.verdicts["abnormal"]
    standing = [term for term in sentence.terms if not term.certainty and not term.cue]
    cleared = {term.statement for term in standing if term.text in normal}
    said = {term.text for term in standing if term.statement not in cleared}
    return not harmless and bool(said & abnormal - lexicon.verdicts["neutral"])


def _affirmed(sentences: list[ReadSentence], lexicon: Lexicon) -> Iterator[Concept]:
    """The findings in their order, but for the incidental."""
    for sentence in sentences:
        if any(each.certainty == Certainty.AFFIRMED for each in sentence.mentions):
            aside = _incidental(sentence, lexicon)
            for mention in sorted(sentence.mentions, key=lambda each: min(each.places)):
                if mention.certainty == Certainty.AFFIRMED and _matters(mention, aside):
                    yield mention.concept


def _incidental(sentence: ReadSentence, lexicon: Lexicon) -> set[int]:
    """The places of the findings that are incidental by nature, or are called so."""
    places: set[int] = set()
    for mention in sentence.mentions:
        concept = mention.concept
        if concept.weight == Weight.INCIDENTAL or concept.label in _NORMAL_GRADES:
            places.update(mention.places)
    for term in sentence.terms:
        if term.text in lexicon.verdicts["incidental"] and term.certainty == Certainty.AFFIRMED:
            after = {at for at, t in enumerate(sentence.terms) if t.statement >= term.statement}
            is_followed = any(not after.isdisjoint(each.places) for each in sentence.mentions)
            return places | (after if is_followed else set(range(len(sentence.terms))))
    return places


def _matters(mention: Mention, incidental: set[int]) -> bool:
    is_finding = bool(mention.concept.label) and mention.pattern.role != Role.EXCEPTION
    return is_finding and not incidental.issuperset(mention.places)


def _says_normal(summary: list[ReadSentence], lexicon: Lexicon) -> bool:
    """Whether one statement at least gives the all-clear, and none says anything else."""
    verdicts, cleared = lexicon.verdicts, False
    for sentence in summary:
        aside = _incidental(sentence, lexicon)
        for mention in sentence.mentions:
            if mention.certainty != Certainty.DENIED and _matters(mention, aside):
                return False
            cleared |= mention.concept.label == "BI-RADS 1"
        terms = [term for at, term in enumerate(sentence.terms) if at not in aside]
        if any(_warns(term, sentence, lexicon, excused=bool(aside)) for term in terms):
            return False
        if any(term.text in verdicts["formalities"] for term in terms):
            cleared |= any(term.text in verdicts["normal"] and not term.certainty for term in terms)
            continue
        explained = {sentence.terms[at].statement for at in aside}
        for statement, group in groupby(terms, lambda term: term.statement):
            said = [term for term in group if not term.cue and not term.text.isdigit()]
            standing = {term.text for term in said if term.certainty != Certainty.DENIED}
            if any(term.text in verdicts["normal"] and not term.certainty for term in said):
                cleared = True
            elif statement not in explained and not standing <= verdicts["neutral"]:
                return False
            else:
                cleared |= any(term.certainty == Certainty.DENIED for term in said)
    return cleared


def _warns(term: Term, sentence: ReadSentence, lexicon: Lexicon, *, excused: bool) -> bool:
    """Whether a word hints at disease. "No change" and "no recurrence" are no all-clear."""
    verdicts = lexicon.verdicts
    if term.text in verdicts["comparing"]:
        return not excused
    if term.certainty == Certainty.DENIED:
        is_unchanged = term.cue == Cue.ENDS_SCOPE and term.text not in verdicts["neutral"]
        return is_unchanged or (term.text in verdicts["normal"] and not term.cue)
    word = sentence.words[term.token].plain
    is_disease = term.text in verdicts["abnormal"] or bool(_DISEASE.search(word))
    return is_disease and not excused and term.text not in verdicts["neutral"]
