"""What a misspelt query may have meant."""

import re
from collections.abc import Callable, Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from cbir_core.text.reading.lexicon import Lexicon
from cbir_core.text.reading.query import MOST_WORDS
from cbir_core.text.reading.tokens import TOKEN

_SHORTEST, _LONG = 4, 8
_MOST = 3


def respellings(
    text: str,
    lexicon: Lexicon,
    is_used: Callable[[str], bool] = lambda term: False,
    vocabulary: Iterable[str] = (),
) -> list[str]:
    """The query with its unknown words corrected, in up to three ways, the likeliest first.

    A word is known if the lexicon has it or its term `is_used`. Corrections come from the lexicon,
    which holds nothing of any patient, and from `vocabulary`, which must be the caller's to read.
    """
    spellings = sorted(lexicon.spellings.union(vocabulary))
    known = {lexicon.word(spelling).term for spelling in spellings}
    choices: dict[str, list[str]] = {}
    for token in list(dict.fromkeys(TOKEN.findall(text)))[:MOST_WORDS]:
        word = lexicon.word(token)
        if len(word.plain) < _SHORTEST or not word.plain.isalpha():
            continue
        if word.term not in known and not is_used(word.term):
            choices[token] = _nearest(word.plain, spellings)

    def respelt(rank: int) -> str:
        def choose(token: re.Match[str]) -> str:
            near = choices.get(token[0]) or [token[0]]
            return near[min(rank, len(near) - 1)]

        return TOKEN.sub(choose, text)

    return [each for each in dict.fromkeys(map(respelt, range(_MOST))) if each != text]


def _nearest(word: str, spellings: list[str]) -> list[str]:
    edits = 2 if len(word) >= _LONG else 1
    found = process.extract(word, spellings, scorer=OSA.distance, score_cutoff=edits, limit=None)
    # People seldom get the first letter wrong.
    found.sort(key=lambda each: (each[1], each[0][0] != word[0]))
    return [spelling for spelling, _, _ in found[:_MOST]]
