"""Turning what a user types into the terms to look for."""

import re
from dataclasses import dataclass

from cbir_core.text.reading.lexicon import Lexicon, Role
from cbir_core.text.reading.lexicon_file import Cue
from cbir_core.text.reading.mentions import Mention, MentionFinder, Term, terms_of
from cbir_core.text.reading.scope import Certainty, parts_of
from cbir_core.text.reading.tokens import TOKEN

QUOTE = re.compile('["\u201c\u201d\u201e\u00ab\u00bb]')
MOST_WORDS = 64
# Chinese and Japanese characters that are typed together are a phrase, as if they were quoted.
_PHRASE = re.compile('"([^"]*)"|([\u3040-\u30ff\u3400-\u9fff]+)')


@dataclass(frozen=True)
class Clause:
    terms: tuple[str, ...]
    """A phrase, if there are several."""
    denied: bool = False
    """Whether it asks for the reports that deny it."""


def parse_query(text: str, lexicon: Lexicon) -> list[Clause]:
    """One clause for each quoted phrase, each known finding, and each other word."""
    pieces = [piece or "" for piece in _PHRASE.split(QUOTE.sub('"', text))]
    words, quotes = [], []
    for number, piece in enumerate(pieces):
        tokens = TOKEN.findall(piece)[: 4 * MOST_WORDS - len(words)]
        words += map(lexicon.word, tokens)
        quotes += [number if number % 3 else 0] * len(tokens)
    language = lexicon.languages[lexicon.language_of(words)]
    terms = terms_of(words, language, Certainty.AFFIRMED)[:MOST_WORDS]
    # A cue that denies says how to search, and is not itself searched for.
    denials = {
        token
        for part in parts_of(words, language)
        if part.cue in (Cue.DENIES_NEXT, Cue.DENIES_PREVIOUS, Cue.DENIES_EITHER)
        for token in range(part.start, part.body)
    }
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
        elif term.token not in denials and (quote or not term.is_cue):
            clauses.append(Clause((term.text,), denied))
            previous = term if quote else None
    if not clauses:  # nothing but cues, such as "resolved"
        clauses = [Clause((term.text,), term.certainty == Certainty.DENIED) for term in terms]
    return list(dict.fromkeys(clauses))


def _named(mentions: list[Mention]) -> dict[int, Mention]:
    """The finding or grade that each term belongs to. The longest name wins."""
    named: dict[int, Mention] = {}
    for mention in sorted(mentions, key=lambda each: -len(each.places)):
        if mention.pattern.role != Role.IMPLIES and named.keys().isdisjoint(mention.places):
            named |= dict.fromkeys(mention.places, mention)
    return named


def _fills_quote(mention: Mention, terms: list[Term], quotes: list[int]) -> bool:
    """Whether a quote holds only a grade, which reports write in too many ways for a phrase."""
    quote = quotes[terms[mention.places[0]].token]
    quoted = tuple(at for at, term in enumerate(terms) if quotes[term.token] == quote)
    return mention.pattern.role == Role.SCALE and quoted == mention.places
