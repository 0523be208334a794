"""Turning what a user types into the terms to look for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cbir_core.text.reading.lexicon import Lexicon, Role, Word
from cbir_core.text.reading.lexicon_file import Weight
from cbir_core.text.reading.mentions import Mention, MentionFinder, Term, terms_of
from cbir_core.text.reading.scope import DENIALS, Certainty
from cbir_core.text.reading.tokens import TOKEN, UNSPACED

MOST_WORDS = 64
_QUOTE = re.compile('["\u201c\u201d\u201e\u00ab\u00bb]')
_UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
_FULL_STOP = re.compile(r"(?<=\w{4})\.(?=\s)")
_NAMING = Role.NAME, Role.SCALE


@dataclass(frozen=True)
class Clause:
    terms: tuple[str, ...]
    """A phrase, if there are several."""
    denied: bool = False
    """Whether it asks for the reports that deny it."""


def parse_query(text: str, lexicon: Lexicon) -> list[Clause]:
    """One clause for each quoted phrase, each known finding, and each other word."""
    words: list[Word] = []
    quotes: list[int] = []
    for number, (piece, quoted) in enumerate(_pieces(text), 1):
        tokens = TOKEN.findall(piece)[: 4 * MOST_WORDS - len(words)]
        words += map(lexicon.word, tokens)
        quotes += [number if quoted else 0] * len(tokens)
    language = lexicon.languages[lexicon.language_of(words)]
    terms = terms_of(words, language, Certainty.AFFIRMED)[:MOST_WORDS]
    named = _named(MentionFinder(lexicon, set(), any_case=True).find(words, terms))

    clauses: list[Clause] = []
    previous: Term | None = None
    for at, term in enumerate(terms):
        quote, denied = quotes[term.token], term.certainty == Certainty.DENIED
        mention = named.get(at)
        if mention and (not quote or _fills_quote(mention, terms, quotes)):
            clauses.append(Clause((mention.concept.term,), mention.certainty == Certainty.DENIED))
            previous = None
        elif previous and quote == quotes[previous.token] and term.certainty == previous.certainty:
            clauses[-1] = Clause((*clauses[-1].terms, term.text), denied)
        elif term.cue not in DENIALS:  # which say how to search, and not what for
            clauses.append(Clause((term.text,), denied))
            previous = term if quote else None
    if not clauses:  # nothing but cues, such as "resolved"
        clauses = [Clause((term.text,), term.certainty == Certainty.DENIED) for term in terms]
    return list(dict.fromkeys(clauses))


def labels_named(name: str, lexicon: Lexicon) -> set[str]:
    """Return the lexicon's labels of which this whole text is a synonym or another spelling."""
    words = lexicon.words(name)[: 4 * MOST_WORDS]
    terms = terms_of(words, lexicon.languages[lexicon.language_of(words)], Certainty.AFFIRMED)
    return {
        concept.label
        for concept, places, certainty, pattern in MentionFinder(lexicon, set(), True).find(
            words, terms
        )
        if concept.label
        and len(places) == len(terms)
        and certainty == Certainty.AFFIRMED
        and (pattern.role in _NAMING or concept.weight == Weight.VAGUE)
    }


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The stretches of the text, and whether each is a phrase. A Chinese word is one."""
    pieces = _QUOTE.split(_FULL_STOP.sub(";", text))
    for number, piece in enumerate(pieces):
        if number % 2 and number < len(pieces) - 1:
            yield piece, True
        else:
            yield from ((run, bool(at % 2)) for at, run in enumerate(_UNSPACED_RUN.split(piece)))


def _named(mentions: list[Mention]) -> dict[int, Mention]:
    """The finding or grade that each term belongs to. The longest name wins."""
    named: dict[int, Mention] = {}
    for mention in sorted(mentions, key=lambda each: -len(each.places)):
        if mention.pattern.role in _NAMING and named.keys().isdisjoint(mention.places):
            named |= dict.fromkeys(mention.places, mention)
    return named


def _fills_quote(mention: Mention, terms: list[Term], quotes: list[int]) -> bool:
    """Whether a quote holds only a grade, which reports write in too many ways for a phrase."""
    quote = quotes[terms[mention.places[0]].token]
    quoted = tuple(at for at, term in enumerate(terms) if quotes[term.token] == quote)
    return mention.pattern.role == Role.SCALE and quoted == mention.places
