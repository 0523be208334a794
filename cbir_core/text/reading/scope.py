"""Which words of a sentence its cues deny or doubt.

The method is that of NegEx and ConText (Chapman et al. 2001, Harkema et al. 2009), with rules for
telling a list ("no effusion, edema or mass") from a new statement ("no effusion, mild edema").
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from cbir_core.text.reading.lexicon import Language, Word
from cbir_core.text.reading.lexicon_file import Cue


class Certainty(IntEnum):
    """Where two cues reach a word, the greater holds."""

    AFFIRMED = 0
    DOUBTED = 1
    DENIED = 2


_MARKS = {",": Cue.AND, ";": Cue.ENDS_SCOPE, "?": Cue.DOUBTS_EITHER}
_MARKS |= dict.fromkeys("():", Cue.NEUTRAL)
DENIALS = {Cue.DENIES_NEXT, Cue.DENIES_PREVIOUS, Cue.DENIES_EITHER}
_FORWARD = {Cue.DENIES_NEXT, Cue.DOUBTS_NEXT, Cue.DOUBTS_BOTH}
_BACKWARD = {Cue.DENIES_PREVIOUS, Cue.DOUBTS_PREVIOUS, Cue.DOUBTS_BOTH}
_EITHER = {Cue.DENIES_EITHER, Cue.DOUBTS_EITHER}
_ACTIVE = _FORWARD | _BACKWARD | _EITHER
_ASIDES = {Cue.ASIDE_NEXT, Cue.ASIDE_BOTH}
# How far a cue looks for the rest of its list. It keeps the time linear.
_MOST_PARTS = 24
_REMEMBERED_PAIRS = 20_000


@dataclass(slots=True)
class Part:
    """A cue or a punctuation mark, and the words from there to the next."""

    cue: Cue | None
    start: int
    body: int
    """Where the cue ends."""
    end: int
    certainty: Certainty = Certainty.AFFIRMED


def parts_of(words: list[Word], language: Language) -> list[Part]:
    """Split a sentence at its cues, and judge each part."""
    plain = [word.plain for word in words]
    parts = _split(plain, language)
    if len(parts) > 1:
        cues = {part.cue for part in parts}
        if not cues.isdisjoint(_ACTIVE):
            _Scopes(plain, parts, language).apply()
        if not cues.isdisjoint(_ASIDES):
            _set_aside(plain, parts, language)
    return parts


def _set_aside(words: list[str], parts: list[Part], language: Language) -> None:
    """Doubt what a clause says of a relative, or as advice. A small "with" does not end that."""
    clause: list[Part] = []
    aside = False
    for part in parts:
        if part.cue == Cue.ENDS_SCOPE and not _is_small(words[part.start : part.body], language):
            clause, aside = [], False
        clause.append(part)
        if part.cue == Cue.ASIDE_NEXT and not aside:
            clause = [part]
        if aside := aside or part.cue in _ASIDES:
            for each in clause:
                each.certainty = max(each.certainty, Certainty.DOUBTED)
            clause = []


def _is_small(cue: list[str], language: Language) -> bool:
    return len(cue) == 1 and cue[0] in language.common and cue[0] not in language.verbs


def _split(words: list[str], language: Language) -> list[Part]:
    parts, cues, resume = [Part(None, 0, 0, len(words))], language.cues, 0
    for at, word in enumerate(words):
        if not (word in cues or word in _MARKS) or at < resume:
            continue
        second = words[at + 1] if at + 1 < len(words) else ""
        for phrase, cue in _candidates(language, word, second):
            if end := _cue_end(words, at, phrase, language.adverbs):
                parts[-1].end, resume = at, end
                parts.append(Part(cue, at, end, len(words)))
                break
    return parts


@lru_cache(_REMEMBERED_PAIRS)
def _candidates(language: Language, first: str, second: str) -> list[tuple[tuple[str, ...], Cue]]:
    """The cues that may begin with these two words, the longest first."""
    fitting = [
        (phrase, cue)
        for phrase, cue in language.cues.get(first, ())
        if phrase[1:2] in ((), (second,)) or second in language.adverbs
    ]
    return [*fitting, ((first,), _MARKS[first])] if first in _MARKS else fitting


def _cue_end(words: list[str], at: int, phrase: tuple[str, ...], adverbs: set[str]) -> int | None:
    """Where the phrase ends, if it begins `at`. "Not clearly seen" is "not seen"."""
    for wanted in phrase:
        if at < len(words) and words[at] != wanted and words[at] in adverbs:
            at += 1
        if at == len(words) or words[at] != wanted:
            return None
        at += 1
    return at


class _Scopes:
    def __init__(self, words: list[str], parts: list[Part], language: Language) -> None:
        self._words, self._parts, self._language = words, parts, language
        self._bodies = [words[part.body : part.end] for part in parts]
        self._marks = [words[part.start] if part.cue else "" for part in parts]

    def apply(self) -> None:
        running = outside = paused = Certainty.AFFIRMED
        for at, part in enumerate(self._parts):
            cue, mark = part.cue, self._marks[at]
            if cue in _ACTIVE:
                certainty = Certainty.DENIED if cue in DENIALS else Certainty.DOUBTED
                if self._answers_label(at):
                    self._reach_back(at - 1, certainty)
                backward = cue in _BACKWARD or (cue in _EITHER and not self._precedes(at))
                if backward:
                    self._reach_back(at, certainty)
                if backward and cue != Cue.DOUBTS_BOTH:
                    running = Certainty.AFFIRMED
                elif self._marks[at - 1] == "," and not self._bodies[at - 1]:
                    running = certainty  # "no effusion, possible pneumonia"
                else:
                    running = max(running, certainty)
            elif mark == "(":
                outside = running
            elif mark == ")":
                running = outside
            elif cue == Cue.ENDS_SCOPE:
                running = paused = Certainty.AFFIRMED
            elif cue == Cue.PAUSES_SCOPE:
                running, paused = Certainty.AFFIRMED, max(running, paused)
            elif cue in (Cue.AND, Cue.OR):
                running, paused = max(running, paused), Certainty.AFFIRMED
                if running and cue == Cue.AND and not self._continues_list(at):
                    running = Certainty.AFFIRMED
            part.certainty = running

    def _precedes(self, at: int) -> bool:
        """Whether a cue such as "resolved" stands before its subject."""
        before, after = self._bodies[at - 1], self._bodies[at]
        if not after or (before and before[-1] in self._language.verbs):
            return False
        return not before or after[0] not in self._language.common

    def _answers_label(self, at: int) -> bool:
        """Whether this is the "no" of "Fracture: no", or of "Fracture: no acute fracture"."""
        if at < 2 or self._marks[at - 1] not in (":", "?") or self._bodies[at - 1]:
            return False
        said = set(self._bodies[at]) - self._language.common - self._language.seen
        return not said or not said.isdisjoint(self._bodies[at - 2])

    def _has_own_verb(self, at: int) -> bool:
        """Whether a part is a statement. One such as "pneumothorax is seen" may end a list."""
        body, language = self._bodies[at], self._language
        if language.verbs.isdisjoint(body):
            return False
        return language.seen.isdisjoint(body)

    def _is_specific(self, at: int) -> bool:
        """Whether a part has a side, size or course, as only what is there can have."""
        return any(word in self._language.specific or word.isdigit() for word in self._bodies[at])

    def _continues_list(self, at: int) -> bool:
        before = self._bodies[at - 1]
        if before and self._bodies[at] and self._language.adjectives.issuperset(before):
            return True  # "no acute, displaced fracture"
        if self._has_own_verb(at):
            return False
        following = self._parts[at + 1 : at + _MOST_PARTS]
        if not self._bodies[at]:
            return bool(following) and following[0].cue in (Cue.AND, Cue.OR)
        if following and (following[0].cue in _ACTIVE or self._marks[at + 1] == ":"):
            # "..., opacity may be pneumonia"
            return False
        for part in following:
            if part.cue == Cue.OR:
                return True
            if part.cue not in (Cue.AND, Cue.NEUTRAL):
                break
        # A list of two has a conjunction, which "no fracture, osteopenia is noted" has not.
        second = self._marks[at] == "," and self._parts[at - 1].cue in _ACTIVE
        if second and not self._language.seen.isdisjoint(self._bodies[at]):
            return False
        return not self._is_specific(at)

    def _reach_back(self, at: int, certainty: Certainty) -> None:
        """Mark the subject of the cue that begins part `at`."""
        cue = self._parts[at]
        plural = not self._language.plural_verbs.isdisjoint(
            self._words[max(cue.start - 3, 0) : cue.body]
        )
        found = listed = bracketed = False
        for back in range(at - 1, max(at - _MOST_PARTS, -1), -1):
            part, mark = self._parts[back], self._marks[back]
            part.certainty = max(part.certainty, certainty)
            found = found or not self._language.common.issuperset(self._bodies[back])
            if mark == ")" or bracketed:
                bracketed = mark != "("
            elif (not found and mark != ";") or part.cue == Cue.PAUSES_SCOPE:
                continue
            elif part.cue == Cue.OR:
                listed = True
            elif part.cue == Cue.AND:
                joins = listed if mark == "," else plural
                if not joins or not self._language.verbs.isdisjoint(self._bodies[back - 1]):
                    return
                if mark == "," and self._is_specific(back - 1):
                    return
                listed = True
            else:
                return
