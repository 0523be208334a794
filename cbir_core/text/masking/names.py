"""Finds a person's name in text, and tells it from the ordinary word that is spelt the same."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from cbir_core.text.masking import vocabulary
from cbir_core.text.masking.inflection import Form, NameForms
from cbir_core.text.masking.tokens import TOKEN, UNSPACED, Span
from cbir_core.text.masking.vocabulary import Sense, is_medical, sense_of
from cbir_core.text.words import fold

_UNSPACED = re.compile(f"[{UNSPACED}]+")
_UNSPACED_TITLES = (
    "先生",
    "女士",
    "小姐",
    "某",
    "さん",
    "様",
    "氏",
    "殿",
    "씨",
    "님",
    " 씨",
    " 환자",
)
_APOSTROPHES = ("'", "\u2019")
_WITHIN_NAME = re.compile(r"[ \t\xa0,^_/'\u2019-]{1,4}|\.|\r?\n")
_AFTER_TITLE = re.compile(r"[.:]?\s{0,40}")
_WITHIN_PHRASE = re.compile(r"['\u2019]?[ \xa0-]{1,2}")
_OPENS_SENTENCE = re.compile(r"[.:;!?\n(*•-]")


class Name:
    def __init__(self, parts: Iterable[str], folder: Iterable[str] = ()) -> None:
        """`folder` has the words of an imported folder's name, which are seldom a person's."""
        parts = [unicodedata.normalize("NFC", part) for part in parts]
        spaced = [word for part in parts for word in part.split()]
        pieces = [[p for p in TOKEN.findall(word) if not p.isdigit()] for word in spaced]
        words = [piece for word in pieces for piece in word]
        self.initials = {fold(word)[:1] for word in words}
        # Written as one: OBrien, MarySmall.
        wholes = ["".join(word) for word in pieces]
        words += wholes + [
            a + b for a in wholes[:4] for b in wholes[:4] if a != b and a[1:] and b[1:]
        ]
        words = [word for word in words if len(word) > 1]
        folder = [word for word in folder if len(word) > 1 and not word.isdigit()]
        self.folder = set(map(fold, folder)) - set(map(fold, words))
        self._forms = NameForms([*folder, *words])
        self._unspaced = [run for part in parts for run in _UNSPACED.findall(part)]

    def find(self, text: str, *, is_label: bool) -> Iterator[Span]:
        yield from self._find_unspaced(text)
        if not self._forms.may_be_in(text):
            return
        found = ((word, self._forms.form_of(word)) for word in set(TOKEN.findall(text)))
        if forms := {word: form for word, form in found if form}:
            yield from _Passage(self, text, forms, is_label).names()

    def _find_unspaced(self, text: str) -> Iterator[Span]:
        """One character is also part of many words, so it needs a title or the rest of the name."""
        for run in self._unspaced:
            others = tuple(
                gap + o for o in self._unspaced if o != run for gap in ("", " ", "\u3000")
            )
            before = (
                "患者",
                *(other[1:] + other[0] if other[0].isspace() else other for other in others),
            )
            start = text.find(run)
            while start >= 0:
                end = start + len(run)
                is_set_off = not (
                    text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
                )
                is_led = text.endswith(before, 0, start)
                if (
                    run[1:]
                    or is_set_off
                    or is_led
                    or text.startswith(others + _UNSPACED_TITLES, end)
                ):
                    yield start, end
                start = text.find(run, end)


class _Passage:
    """A text in which some words look like the name. Words are known by their place in it."""

    def __init__(self, name: Name, text: str, forms: dict[str, Form], is_label: bool) -> None:
        self._name, self._text, self._forms, self._is_label = name, text, forms, is_label
        self._tokens = list(TOKEN.finditer(text))

    def names(self) -> Iterator[Span]:
        for place, token in enumerate(self._tokens):
            if token[0] in self._forms and self._is_name(place, self._forms[token[0]]):
                yield token.span()

    def _is_name(self, place: int, form: Form) -> bool:
        if self._qualifies(place):
            return False
        if self._follows_title(place):
            return True
        if self._is_other_word(place, form):
            return False
        if any(self._joins(place, form, step) for step in (-1, 1)):
            return True
        if form.part in self._name.folder or self._is_eponym(place, form) or self._is_month(place):
            return False
        word, sense = self._word(place), self._sense(place, form)
        if sense is None:
            return form.stem is None or self._is_inflected_name(place, form.part, form.stem)
        if sense is Sense.PARTICLE or self._is_label:
            return False
        if word.islower():
            return sense is not Sense.DISEASE and self._is_possessive(place)
        if sense is Sense.DISEASE:
            return not self._is_disease(place)
        if self._is_person(place):
            return True
        return sense is Sense.WORD and not self._is_ordinary(place)

    def _qualifies(self, place: int) -> bool:
        """Whether it denies or places what follows, as in "Patient: No fever" for a Mr No."""
        following = self._next(place)
        return (
            self._folded(place) in vocabulary.QUALIFIERS
            and self._folded(place - 1) not in vocabulary.TITLES
            and following.isalpha()
            and following not in vocabulary.VERBS
            and sense_of(following) is not Sense.PARTICLE
            and self._word(place + 1) not in self._forms
        )

    def _sense(self, place: int, form: Form) -> Sense | None:
        folded = self._folded(place)
        return sense_of(folded) or (Sense.TERM if is_medical(folded) else sense_of(form.part))

    def _is_other_word(self, place: int, form: Form) -> bool:
        """Whether it only looks like the name with an ending, as "there" does for Thea."""
        return form.stem is not None and sense_of(self._folded(place)) is not None

    def _is_month(self, place: int) -> bool:
        """As in "5 Jan", "Jan 2020" and "Jan 5, 2020"."""
        if not any(self._folded(place) in names for names in vocabulary.MONTHS.values()):
            return False
        day, following = self._previous(place), self._next(place)
        has_year = any(re.fullmatch(r"(19|20)\d\d", self._word(place + n)) for n in (1, 2))
        return (day.isdigit() and len(day) < 3) or (following.isdigit() and has_year)

    def _follows_title(self, place: int) -> bool:
        if not _AFTER_TITLE.fullmatch(self._gap(place)):
            return False
        title, word = self._word(place - 1), self._word(place)
        if title in ("MR", "MS", "mr", "ms"):  # also a modality and a disease
            return not (is_medical(fold(word)) or is_medical(self._next(place)))
        if fold(title) in vocabulary.TITLES:
            return title.islower() or not word.islower() or "." not in self._gap(place)
        if "." in self._gap(place) and len(title) > 3:  # unlike "Pat.", it ends a sentence
            return False
        is_described = sense_of(fold(word)) and is_medical(self._next(place))
        return fold(title) in vocabulary.ROLES and not word.islower() and not is_described

    def _joins(self, place: int, form: Form, step: int) -> bool:
        """Whether the neighbour on one side is another part of the name, or its initial."""
        word, beside = self._word(place), self._word(place + step)
        gap, sense = self._gap(max(place, place + step)), self._sense(place, form)
        is_folder = form.part in self._name.folder
        if len(beside) == 1 and beside.isupper() and not word.islower() and not is_folder:
            is_dotted = self._text.startswith(".", self._tokens[place + step].end())
            is_own = fold(beside) in self._name.initials
            return is_own and (gap in (". ", ".") if step < 0 else is_dotted and gap in (" ", ", "))
        other = self._forms.get(beside)
        if not other or other.part == form.part or not _WITHIN_NAME.fullmatch(gap):
            return False
        if self._is_other_word(place + step, other):
            return False
        senses = {sense, self._sense(place + step, other)}
        if is_folder or other.part in self._name.folder:
            return senses == {None} and word.istitle() and beside.istitle() and not self._is_label
        if senses <= {Sense.TERM, Sense.DISEASE}:  # a teaching file, named for what it shows
            return False
        # "Mary, small cell carcinoma"
        return not word.islower() or beside.islower() or sense in (None, Sense.PARTICLE)

    def _is_inflected_name(self, place: int, part: str, stem: int) -> bool:
        """The shorter the stem, the likelier that an ordinary word begins with it."""
        word = self._word(place)
        if stem >= 6 or stem == len(part) == 5:
            return True
        if word.islower() or stem < 3:
            return (
                stem == 2 and word.istitle() and len(word) == len(part) and self._is_inside(place)
            )
        return stem >= 4 or (word.istitle() and (stem == len(part) or self._is_inside(place)))

    def _is_eponym(self, place: int, form: Form) -> bool:
        beside = vocabulary.EPONYMS.get(form.part.replace("ue", "u"), frozenset())
        return self._next(place) in beside or self._previous(place) in beside

    def _is_disease(self, place: int) -> bool:
        if {self._previous(place), self._next(place)} & vocabulary.DISEASE_WORDS:
            return True
        # "History of Crohn's."
        following = self._next(place)
        return self._is_possessive(place) and (
            not following or sense_of(following) is Sense.PARTICLE
        )

    def _is_person(self, place: int) -> bool:
        has_age = self._gap(place + 1) in (", ", " (") and self._word(place + 1).isdigit()
        return has_age or self._is_possessive(place) or self._next(place) in vocabulary.VERBS

    def _is_ordinary(self, place: int) -> bool:
        """Whether a capitalised everyday word has a reason for its capital."""
        following = self._next(place)
        if is_medical(following):
            return True
        goes_on = following or (self._gap(place + 1) == ", " and self._word(place + 1).islower())
        if self._word(place).isupper():
            return (
                bool(goes_on)
                and self._word(place + 1).isupper()
                and sense_of(following) is not Sense.PARTICLE
            )
        return bool(goes_on) and not self._is_inside(place)

    def _is_inside(self, place: int) -> bool:
        return place > 0 and not _OPENS_SENTENCE.search(self._gap(place))

    def _is_possessive(self, place: int) -> bool:
        return self._gap(place + 1) in _APOSTROPHES and self._folded(place + 1) == "s"

    def _next(self, place: int) -> str:
        """The following word of the same phrase, folded, or nothing."""
        place += 1 + self._is_possessive(place)
        return self._folded(place) if _WITHIN_PHRASE.fullmatch(self._gap(place)) else ""

    def _previous(self, place: int) -> str:
        """The preceding word of the same phrase, passing over "of" as in "maladie de Crohn"."""
        place -= self._folded(place - 1) in ("of", "de", "di", "van")
        return self._folded(place - 1) if _WITHIN_PHRASE.fullmatch(self._gap(place)) else ""

    def _word(self, place: int) -> str:
        return self._tokens[place][0] if 0 <= place < len(self._tokens) else ""

    def _folded(self, place: int) -> str:
        word = self._word(place)
        return word.lower() if word.isascii() else fold(word)

    def _gap(self, place: int) -> str:
        """What stands between a word and the one before it."""
        if not 0 < place < len(self._tokens):
            return "\0"
        return self._text[self._tokens[place - 1].end() : self._tokens[place].start()]
