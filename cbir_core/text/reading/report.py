"""Reading a whole report into the terms that it affirms, doubts and denies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from cbir_core.text.reading.conclusions import conclude
from cbir_core.text.reading.lexicon import Concept, Lexicon, Word
from cbir_core.text.reading.lexicon_file import Section, Weight
from cbir_core.text.reading.mentions import Mention, MentionFinder, ReadSentence, terms_of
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


def read(text: str, lexicon: Lexicon) -> Reading:
    columns: tuple[list[str], ...] = [], [], []
    findings: dict[str, None] = {}
    whole = list(read_sentences(text, lexicon))
    for _, terms, mentions, _ in whole:
        previous = None
        for written_as, _, certainty, _, _ in terms:
            column = columns[certainty]
            if column is not previous and column:
                column.append(GAP)
            column.append(written_as)
            previous = column
        written = {(term.text, term.certainty) for term in terms} if mentions else set()
        for mention in mentions:
            certainty = mention.certainty
            for concept in concepts_of(mention):
                for each in concept.term, *concept.words:
                    if (each, certainty) not in written:
                        written.add((each, certainty))
                        columns[certainty].append(each)
                if certainty == Certainty.AFFIRMED and concept.label and not _is_vague(concept):
                    findings[concept.label] = None
    affirmed, doubted, denied = map(" ".join, columns)
    conclusions, is_normal = conclude(whole, lexicon)
    ordered = list(dict.fromkeys([*conclusions, *findings]))
    return Reading(affirmed, doubted, denied, ordered, conclusions, is_normal)


def _is_vague(concept: Concept) -> bool:
    return concept.weight == Weight.VAGUE


def concepts_of(mention: Mention) -> list[Concept]:
    """A glioblastoma is a glioma, but "no glioblastoma" does not deny every glioma."""
    concept = mention.concept
    return [concept] if mention.certainty == Certainty.DENIED else [concept, *concept.broader]


def read_sentences(text: str, lexicon: Lexicon) -> Iterator[ReadSentence]:
    split = [(s, lexicon.words(text[s.start : s.end])) for s in sentences(text, lexicon)]
    everything = list(chain.from_iterable(words for _, words in split))
    usual = lexicon.language_of(everything)
    contexts = lexicon.contexts_of({word.term for word in everything})
    markers = {word.languages for word in everything if word.languages}
    is_english = usual == "en" and ("en",) in markers
    is_mixed = any(usual not in languages for languages in markers)
    finder = MentionFinder(lexicon, contexts, is_english=is_english)
    if len(split) > 1 and _is_title(text, *split[0], lexicon):
        split[0] = split[0][0]._replace(section=Section.BACKGROUND), split[0][1]
    for sentence, words in split:
        language = lexicon.languages[lexicon.language_of(words, usual) if is_mixed else usual]
        background = sentence.section == Section.BACKGROUND
        terms = terms_of(words, language, Certainty.DOUBTED if background else Certainty.AFFIRMED)
        yield ReadSentence(sentence, terms, finder.find(words, terms), words)


def _is_title(text: str, sentence: Sentence, words: list[Word], lexicon: Lexicon) -> bool:
    """Whether a first line such as "CT renal stone" only names the examination."""
    written = [word.plain for word in words]
    return (
        sentence.section == Section.FINDINGS
        and text[sentence.end - 1] != "."
        and not lexicon.modalities.isdisjoint(written[:1] + written[-1:])
        and ":" not in written
        and all(language.verbs.isdisjoint(written) for language in lexicon.languages.values())
    )
