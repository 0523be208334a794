"""The passage of a report that a card shows."""

import re
from collections.abc import Iterator, Sequence

from cbir_core.text.reading.lexicon import Lexicon
from cbir_core.text.reading.lexicon_file import Section
from cbir_core.text.reading.mentions import ReadSentence
from cbir_core.text.reading.query import Clause
from cbir_core.text.reading.report import concepts_of, read_sentences
from cbir_core.text.reading.scope import Certainty
from cbir_core.text.reading.sentences import Sentence, sentences
from cbir_core.text.reading.tokens import TOKEN

Span = tuple[int, int]
_LONGEST, _LEAD = 240, 60
_SPACE = re.compile(r"\s+")


def excerpt(text: str, clauses: Sequence[Clause], lexicon: Lexicon) -> tuple[str, list[Span]]:
    """The sentence that matches best, with the spans of its matching words; or else the impression.

    A span is a start and an end, counted in code points.
    """
    best: tuple[tuple[int, int, bool], Sentence, set[int]] | None = None
    for read in read_sentences(text, lexicon) if clauses else ():
        matches = [(clause, *match) for clause in clauses for match in _matches(clause, read)]
        if not matches:
            continue
        sure = {clause for clause, _, certainty in matches if certainty != Certainty.DOUBTED}
        matched = {clause for clause, _, _ in matches}
        rank = len(sure), len(matched), read.sentence.section == Section.IMPRESSION
        if best is None or rank > best[0]:
            tokens = {read.terms[at].token for _, places, _ in matches for at in places}
            best = rank, read.sentence, tokens
    if best is None:
        return _shortened(_summary(text, lexicon), [])
    _, sentence, tokens = best
    shown = _SPACE.sub(" ", text[sentence.start : sentence.end])
    return _shortened(shown.strip(), _spans(text[sentence.start : sentence.end], tokens))


def _matches(clause: Clause, read: ReadSentence) -> Iterator[tuple[Sequence[int], Certainty]]:
    wanted, terms = clause.terms, read.terms
    for at, term in enumerate(terms):
        if term.text == wanted[0] and (term.certainty == Certainty.DENIED) == clause.denied:
            end = at + len(wanted)
            if tuple(each.text for each in terms[at:end]) == wanted:
                yield range(at, end), term.certainty
    written = {term.text for term in terms}.issuperset(wanted)
    for mention in read.mentions if not written else ():
        if (mention.certainty == Certainty.DENIED) == clause.denied and any(
            {concept.term, *concept.words}.issuperset(wanted) for concept in concepts_of(mention)
        ):
            yield mention.places, mention.certainty


def _spans(sentence: str, tokens: set[int]) -> list[Span]:
    """Where the tokens lie once each run of white space is one blank. Neighbours share a span."""
    spans: list[Span] = []
    for at, token in enumerate(TOKEN.finditer(sentence)):
        if at in tokens:
            start = spans.pop()[0] if at - 1 in tokens else token.start()
            spans.append((start, token.end()))
    moved, length, previous = [], 0, len(sentence) - len(sentence.lstrip())
    for start, end in spans:
        first = length + len(_SPACE.sub(" ", sentence[previous:start]))
        length, previous = first + len(_SPACE.sub(" ", sentence[start:end])), end
        moved.append((first, length))
    return moved


def _summary(text: str, lexicon: Lexicon) -> str:
    """The first impression, or else the findings, or else whatever there is."""
    found = list(sentences(text, lexicon))
    for section in Section.IMPRESSION, Section.FINDINGS:
        run: list[Sentence] = []
        for sentence in found:
            if sentence.section == section:
                run.append(sentence)
            elif run:
                break
        if run:
            return " ".join(text[run[0].start : run[-1].end].split())
    return " ".join(text.split())


def _shortened(text: str, spans: list[Span]) -> tuple[str, list[Span]]:
    if len(text) <= _LONGEST:
        return text, spans
    start = 0
    if spans and spans[0][1] > _LONGEST - _LEAD:
        lead = max(spans[0][0] - _LEAD, 0)
        start = text.find(" ", lead, spans[0][0]) + 1 or lead
    end = min(start + _LONGEST, len(text))
    if end < len(text) and (blank := text.rfind(" ", end - _LEAD, end)) > 0:
        end = blank
    before, after = "…" if start else "", "…" if end < len(text) else ""
    shift = len(before) - start
    kept = [(first + shift, min(last, end) + shift) for first, last in spans if first < end]
    return before + text[start:end] + after, kept
