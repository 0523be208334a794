"""Reading a whole report into the terms that it affirms, doubts and denies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from cbir_core.text.reading.lexicon import Concept, Lexicon
from cbir_core.text.reading.lexicon_file import Section
from cbir_core.text.reading.mentions import Mention, MentionFinder, Term, terms_of
from cbir_core.text.reading.scope import Certainty
from cbir_core.text.reading.sentences import Sentence, sentences

# Stands between terms that were not neighbours, so that no phrase matches across it.
GAP = "0z"


@dataclass(frozen=True)
class Reading:
    """Each string is terms with spaces between, in the report's order."""

    affirmed: str
    doubted: str
    """What is uncertain, and what the history or the indication mentions."""
    denied: str
    findings: list[str]
    """The names of the lexicon's findings that are affirmed, the conclusions first."""
    conclusions: list[str]
    """The most specific names of what the report concludes, the main diagnosis first."""
    is_normal: bool
    """Whether it calls the study normal, and concludes nothing, not even as a doubt."""


class ReadSentence(NamedTuple):
    sentence: Sentence
    terms: list[Term]
    mentions: list[Mention]


def read(text: str, lexicon: Lexicon) -> Reading:
    columns: tuple[list[str], ...] = [], [], []
    findings: dict[str, None] = {}
    concluded: dict[str, None] = {}
    for sentence, terms, mentions in read_sentences(text, lexicon):
        previous = None
        for term in terms:
            column = columns[term.certainty]
            if column is not previous and column:
                column.append(GAP)
            column.append(term.text)
            previous = column
        written = {(term.text, term.certainty) for term in terms} if mentions else set()
        for mention in mentions:
            certainty = mention.certainty
            for concept in concepts_of(mention):
                for each in concept.term, *concept.words:
                    if (each, certainty) not in written:
                        written.add((each, certainty))
                        columns[certainty].append(each)
                if certainty == Certainty.AFFIRMED and concept.label:
                    findings[concept.label] = None
                    if sentence.section == Section.IMPRESSION:
                        concluded[concept.label] = None
    affirmed, doubted, denied = map(" ".join, columns)
    conclusions = lexicon.narrowest(concluded or findings)
    is_normal = not findings and bool({"normal", "no"} & set(text.lower().split()))
    ordered = list(dict.fromkeys([*conclusions, *findings]))
    return Reading(affirmed, doubted, denied, ordered, conclusions, is_normal)


def concepts_of(mention: Mention) -> list[Concept]:
    """A glioblastoma is a glioma, but "no glioblastoma" does not deny every glioma."""
    concept = mention.concept
    return [concept] if mention.certainty == Certainty.DENIED else [concept, *concept.broader]


def read_sentences(text: str, lexicon: Lexicon) -> Iterator[ReadSentence]:
    split = [(s, lexicon.words(text[s.start : s.end])) for s in sentences(text, lexicon)]
    everything = list(chain.from_iterable(words for _, words in split))
    usual = lexicon.language_of(everything)
    finder = MentionFinder(lexicon, _main_contexts({word.term for word in everything}, lexicon))
    for sentence, words in split:
        language = lexicon.languages[lexicon.language_of(words, usual)]
        background = sentence.section == Section.BACKGROUND
        terms = terms_of(words, language, Certainty.DOUBTED if background else Certainty.AFFIRMED)
        yield ReadSentence(sentence, terms, finder.find(words, terms))


def _main_contexts(present: set[str], lexicon: Lexicon) -> set[str]:
    counts = {name: len(terms & present) for name, terms in lexicon.contexts.items()}
    most = max([1, *counts.values()])
    return {name for name, count in counts.items() if count == most}
