"""The words of one search, as its caller may see them matched and corrected."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice

from cbir_core.index import number_of
from cbir_core.text.reading import respellings
from cbir_core.text.words import words
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.text.index import TextIndex
from orthanc_cbir.engine.text.words import MOST_MATCHES

_CHECKS_FOR_BEST, _FEW = 2000, 20
_MOST_CORRECTED = 16


class WordSearch:
    def __init__(self, text: str, caller: Caller, index: TextIndex, cases: CaseReader) -> None:
        self._text, self._caller, self._index, self._cases = text, caller, index, cases
        self._matches = index.matching(text) if text else {}

    def relevance(self) -> dict[int, float] | None:
        """Each matching study's score, as a share of the best that the caller may read.

        A share of the overall best would reveal that a forbidden study matches better.
        """
        if not self._text:
            return None
        matches = self._matches
        leading = islice(matches.items(), _CHECKS_FOR_BEST)
        readable = (s for number, s in leading if self._may_read(self._index.study_of(number)))
        best = next(readable, None) or min(matches.values(), default=1.0)
        return {number: min(score / best, 1.0) for number, score in matches.items()}

    def are_in_any(self, studies: Iterable[str]) -> bool | None:
        """Whether one of the studies has the words where the caller may read them."""
        if not self._text:
            return None
        return any(number_of(study) in self._matches and self._may_read(study) for study in studies)

    def suggestion(self, out_of_budget: Callable[[], bool]) -> str | None:
        """The text with its misspelt words corrected, or None if it seems to have none.

        Only the lexicon and the studies that the caller may read decide either. If the budget
        ends before those are known, there is none.
        """
        lexicon, index = self._index.lexicon, self._index.words
        gave_up = False

        def any_readable(find: Callable[[int], list[str]]) -> bool:
            nonlocal gave_up
            # The first few nearly always settle it.
            for most in _FEW, MOST_MATCHES:
                for study in (studies := find(most)):
                    if gave_up := gave_up or out_of_budget():
                        return False
                    if self._may_read(study):
                        return True
                if len(studies) < most:
                    break
            return False

        @cache
        def is_used(term: str) -> bool:
            return any_readable(partial(index.mentioning, term))

        typed = list(dict.fromkeys(words(self._text)))[:_MOST_CORRECTED]
        vocabulary: list[str] = []
        for word in typed:
            if word not in lexicon.spellings and not is_used(lexicon.word(word).term):
                near = index.spellings_near(word)
                vocabulary += islice(
                    (n for n in near if any_readable(partial(index.spelling, n))), 1
                )
        found = respellings(self._text, lexicon, is_used, vocabulary) if typed else []
        return found[0] if found and not gave_up else None

    def _may_read(self, identifier: str | None) -> bool:
        """Whether the caller may read all the words that a study is found by."""
        if not (identifier and (study := self._caller.study(identifier))):
            return False
        return not self._cases.hides_words(study)
