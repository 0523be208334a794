"""The cues, headings, word forms and findings of all files, arranged for quick look-up."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from cbir_core.text.reading.lexicon_file import (
    Cue,
    LexiconError,
    LexiconFile,
    Section,
    Verdicts,
    Weight,
    read_file,
)
from cbir_core.text.reading.tokens import PUNCTUATION, STEMMER_VERSION, TOKEN, plain, stem

# Raise this when a change of the code reads the same text differently.
_RULES_VERSION = 6
_SHIPPED = sorted((Path(__file__).parent / "data").rglob("*.toml"))
_REMEMBERED_WORDS = 50_000
_LONGEST_AMBIGUOUS_ABBREVIATION = 3
_LONGEST_UNSTEMMED_FORM = 4


class Word(NamedTuple):
    plain: str
    term: str
    """Empty for punctuation."""
    capitals: bool
    languages: tuple[str, ...]
    """Those that have it as a cue or a word of grammar."""


@dataclass(eq=False)
class Concept:
    """A finding, or a grade on a scale."""

    label: str | None
    term: str
    words: tuple[str, ...] = ()
    """The terms of its own name, so that "embolism" finds "PE"."""
    broader: list["Concept"] = field(default_factory=list)
    """All that it is a kind of, however remotely."""
    weight: Weight = Weight.DIAGNOSIS


class Role(StrEnum):
    NAME = auto()
    IMPLIES = auto()
    EXCEPTION = auto()
    SCALE = auto()


class Pattern(NamedTuple):
    """Terms that bear on a concept."""

    terms: tuple[str, ...]
    concept: Concept
    role: Role
    capitals: bool = False
    context: str | None = None
    language: str = "en"
    descriptive: bool = False
    """Whether it is itself written with a word such as "cystic"."""


@dataclass(eq=False)
class Language:
    cues: dict[str, list[tuple[tuple[str, ...], Cue]]] = field(default_factory=dict)
    """By their first word, the longest first."""
    negations: set[str] = field(default_factory=set)
    """The cues of one word that deny what follows."""
    common: set[str] = field(default_factory=set)
    verbs: set[str] = field(default_factory=set)
    plural_verbs: set[str] = field(default_factory=set)
    seen: set[str] = field(default_factory=set)
    specific: set[str] = field(default_factory=set)
    adverbs: set[str] = field(default_factory=set)
    ordinals: set[str] = field(default_factory=set)
    adjectives: set[str] = field(default_factory=set)


class Lexicon:
    def __init__(self, files: dict[Path, LexiconFile]) -> None:
        """Merge the files. Where they disagree about a cue, heading or form, the later holds."""
        content = [_RULES_VERSION, STEMMER_VERSION, *(f.model_dump_json() for f in files.values())]
        self.version = hashlib.sha256(repr(content).encode()).hexdigest()[:16]
        self.languages: dict[str, Language] = defaultdict(Language, en=Language())
        self.headings: dict[tuple[str, ...], Section] = {}
        self.before_grade: set[str] = set()
        self.descriptive: set[str] = set()
        """Words such as "cystic", which share a finding's stem but do not name it."""
        self._homonyms: set[str] = set()
        self.purposes: set[str] = set()
        """Words such as "protocol", before which a finding's name is no finding."""
        self.background_openers: set[str] = set()
        self.modalities: set[str] = set()
        self.alternatives: set[str] = set()
        """The "or" of each language."""
        self.findings: dict[str, Concept] = {}
        """By term."""
        self.phrases: dict[tuple[str, ...], list[Pattern]] = {}
        """By their first two terms: the patterns whose terms must follow each other."""
        self.pairs: dict[str, list[Pattern]] = {}
        """By second term: the patterns whose two terms may stand apart, in either order."""
        self.spellings: set[str] = set()
        """The words that a misspelt query may be corrected to."""
        self._forms: dict[str, str] = {}
        self._stems: dict[str, str] = {}
        self._markers: dict[str, dict[str, None]] = defaultdict(dict)
        self.word = lru_cache(_REMEMBERED_WORDS)(self._word)

        for file in files.values():
            self._add_language(file)
            self._add_forms(file)
            self._add_abbreviations(file)
        self.sites = {self.word(site).term for file in files.values() for site in file.sites}
        self.contexts: dict[str, set[str]] = {}
        for file in files.values():
            for name, words in file.contexts.items():
                self.contexts.setdefault(name, set()).update(self.word(w).term for w in words)
        self.apart = {self.word(w).term for file in files.values() for w in file.grammar.apart}
        """Words such as "abutting", which part a finding from a site."""
        self.prefers = {plain(w) for file in files.values() for w in file.grammar.prefers}
        self.rivals = {plain(w) for file in files.values() for w in file.grammar.rivals}
        """Words such as "over", after which stands what is not preferred."""
        self.verdicts = {
            kind: {self.word(w).term for f in files.values() for w in getattr(f.verdicts, kind)}
            for kind in Verdicts.model_fields
        }
        self.verdicts["neutral"].update(self.sites, (self.word(w).term for w in self.modalities))
        self.elsewhere: dict[tuple[str, ...], set[str]] = {}
        """By the terms of a name: the contexts in which it means something else."""
        for path, file in files.items():
            self._add_findings(path, file)
            for name, phrases in file.elsewhere.items():
                for phrase in phrases:
                    self.elsewhere.setdefault(self._terms(phrase, file.language), set()).add(name)
        self._link_findings(files)
        self.openers = {terms[0] for terms in self.phrases} | set(self.pairs)
        """The terms under which a pattern is looked up."""

    @staticmethod
    @cache
    def shipped() -> "Lexicon":
        return Lexicon({path: read_file(path) for path in _SHIPPED})

    @staticmethod
    def load(site_files: Sequence[Path]) -> "Lexicon":
        """The shipped lexicon with a site's additions. Raises `LexiconError`."""
        if not site_files:
            return Lexicon.shipped()
        return Lexicon({path: read_file(path) for path in [*_SHIPPED, *site_files]})

    def words(self, text: str) -> list[Word]:
        return list(map(self.word, TOKEN.findall(text)))

    def narrowest(self, names: Iterable[str]) -> list[str]:
        """Drops the findings that are broader than another of these. Unknown names stay."""
        concepts = {name: self.findings.get(self._concept_term(name)) for name in names}
        broader = {each for concept in concepts.values() if concept for each in concept.broader}
        grades = {name[:-1] for name in concepts if name[-2:-1].isdigit() and name[-1].isalpha()}
        return [n for n, concept in concepts.items() if concept not in broader and n not in grades]

    def contexts_of(self, present: set[str]) -> set[str]:
        """The part of the body that these terms are most about. Several, if they tie."""
        counts = {name: len(terms & present) for name, terms in self.contexts.items()}
        most = max([1, *counts.values()])
        return {name for name, count in counts.items() if count == most}

    def language_of(self, words: Iterable[Word], usual: str | None = None) -> str:
        """The language that has most of these words, or English. A `usual` one has a head start."""
        counts = {usual or "en": 0}
        for word in words:
            for language in word.languages:
                counts[language] = counts.get(language, 0) + 1
        if usual and counts[usual]:
            counts[usual] += 1
        return max(counts, key=counts.__getitem__)

    def _word(self, token: str) -> Word:
        word = plain(token)
        if word in PUNCTUATION:
            return Word(word, "", False, ())
        capitals = token.removesuffix("s").isupper()
        if capitals and token.endswith("s") and len(token) > 2:  # "PEs"
            word = word[:-1]
        root = stem(word)
        term = self._forms.get(word) or self._stems.get(root, root)
        return Word(word, term, capitals, tuple(self._markers.get(word, ())))

    def _add_language(self, file: LexiconFile) -> None:
        language, grammar = self.languages[file.language], file.grammar
        for section, headings in file.headings.items():
            self.headings |= dict.fromkeys(map(_plain_words, headings), section)
        for cue, phrases in file.cues.items():
            for words in map(_plain_words, phrases):
                alike = dict(language.cues.get(words[0], [])) | {words: cue}
                language.cues[words[0]] = sorted(alike.items(), key=lambda each: -len(each[0]))
                if cue == Cue.DENIES_NEXT and len(words) == 1:
                    language.negations.add(words[0])
        language.verbs.update(map(plain, grammar.verbs + grammar.plural_verbs))
        language.plural_verbs.update(map(plain, grammar.plural_verbs))
        language.common.update(map(plain, grammar.common), language.verbs)
        language.seen.update(map(plain, grammar.seen))
        language.specific.update(map(plain, grammar.specific))
        language.adjectives.update(map(plain, grammar.adjectives + grammar.specific))
        language.adverbs.update(map(plain, grammar.adverbs))
        language.ordinals.update(map(plain, grammar.ordinals))
        self.before_grade.update(map(plain, grammar.before_grade))
        self.descriptive.update(map(plain, grammar.descriptive))
        self._homonyms.update(map(plain, grammar.homonyms))
        self.purposes.update(map(plain, grammar.purposes))
        self.background_openers.update(map(plain, grammar.background_openers))
        self.modalities.update(map(plain, grammar.modalities))
        self.alternatives.update(map(plain, file.cues.get(Cue.OR, ())))
        in_cues = {word for alike in language.cues.values() for cue, _ in alike for word in cue}
        for word in in_cues | language.common | language.seen | language.specific:
            self._markers[word][file.language] = None
            self.spellings.add(word)
        self.spellings.update(map(plain, file.vocabulary + file.sites))

    def _add_forms(self, file: LexiconFile) -> None:
        """A group of one keeps a word apart from those that share its stem.

        A short form is taken as it is written, since the stem of "mets" is also that of "met".
        """
        for group in file.forms:
            first, *others = map(plain, group)
            self.spellings.update([first, *others])
            if others:
                term = self._forms.get(first) or self._stems.get(stem(first), stem(first))
                for other in others:
                    if len(other) > _LONGEST_UNSTEMMED_FORM:
                        self._stems[stem(other)] = term
                    else:
                        self._forms |= dict.fromkeys([other, f"{other}s"], term)
            else:
                self._forms |= dict.fromkeys([first, f"{first}s"], f"{first}0")

    def _add_abbreviations(self, file: LexiconFile) -> None:
        """An abbreviation has no stem: "STEMI" is not a form of "stem"."""
        for entry in file.findings.values():
            for phrase in filter(str.isupper, entry.names + entry.implied_by):
                self._forms.setdefault(plain(phrase), plain(phrase))

    def _terms(self, phrase: str, language: str) -> tuple[str, ...]:
        words = [word for word in self.words(phrase) if word.term]
        common = self.languages[language].common
        telling = [word for word in words if word.plain not in common] or words
        return tuple(word.term for word in telling)

    def _concept_term(self, name: str) -> str:
        return "0" + "".join(word.term for word in self.words(name))

    def _add_findings(self, path: Path, file: LexiconFile) -> None:
        for name, scale in file.scales.items():
            label = name if scale.label else None
            concept = Concept(label, self._concept_term(name), self._terms(name, file.language))
            for phrase in name, *scale.names:
                self._add_pattern(phrase, file.language, concept, Role.SCALE)
        for name, entry in file.findings.items():
            if entry.context and entry.context not in self.contexts:
                raise LexiconError(
                    f"The lexicon {path} gives {name} the unknown context {entry.context!r}."
                )
            term = self._concept_term(name)
            concept = self.findings.setdefault(term, Concept(name, term, self._terms(name, "en")))
            concept.weight = entry.weight or concept.weight
            # A search for "tumor" is one for the word, which the narrower findings have too.
            role = Role.IMPLIES if concept.weight == Weight.VAGUE else Role.NAME
            for phrase in name, *entry.names:
                self._add_pattern(phrase, file.language, concept, role)
            for phrase in entry.implied_by:
                self._add_pattern(phrase, file.language, concept, Role.IMPLIES, entry.context)
            for phrase in entry.unless:
                self._add_pattern(phrase, file.language, concept, Role.EXCEPTION)

    def _add_pattern(
        self, phrase: str, language: str, concept: Concept, role: Role, context: str | None = None
    ) -> None:
        terms = self._terms(phrase, language)
        is_short = len(phrase) <= _LONGEST_AMBIGUOUS_ABBREVIATION
        capitals = phrase.isupper() and (is_short or phrase.lower() in self._homonyms)
        written = [word.plain for word in self.words(phrase)]
        descriptive = not self.descriptive.isdisjoint(written)
        own = language if capitals else "en"
        pattern = Pattern(terms, concept, role, capitals, context, own, descriptive)
        self.spellings.update(written)
        if pattern in self.phrases.setdefault(terms[:2], []):
            return
        self.phrases[terms[:2]].append(pattern)
        # The words of "pelvic kidney" must stay together, or it would be any renal pelvis.
        at_site = terms[0] in self.sites and terms[-1] not in self.sites and role != Role.EXCEPTION
        if len(terms) == 2 and (at_site or " + " in phrase):
            self.pairs.setdefault(terms[1], []).append(pattern)

    def _link_findings(self, files: dict[Path, LexiconFile]) -> None:
        for path, file in files.items():
            for name, entry in file.findings.items():
                for kind in entry.kind_of:
                    if not (broader := self.findings.get(self._concept_term(kind))):
                        raise LexiconError(
                            f"The lexicon {path} makes {name} a kind of the unknown {kind}."
                        )
                    self.findings[self._concept_term(name)].broader.append(broader)
        for concept in self.findings.values():
            concept.broader += [c for c in self._named_after(concept) if c not in concept.broader]
        for concept in self.findings.values():
            for broader in concept.broader:  # which grows meanwhile
                concept.broader += [
                    c for c in broader.broader if c not in concept.broader and c is not concept
                ]

    def _named_after(self, concept: Concept) -> list[Concept]:
        """The findings whose name ends this one's: a rib fracture is a fracture."""
        terms = concept.words
        inside = [
            (at, pattern)
            for at in range(len(terms))
            for start in dict.fromkeys([terms[at : at + 1], terms[at : at + 2]])
            for pattern in self.phrases.get(start, ())
            if terms[at : at + len(pattern.terms)] == pattern.terms
        ]
        apart = {concept, *(each.concept for _, each in inside if each.role == Role.EXCEPTION)}
        return [
            each.concept
            for at, each in inside
            if each.role == Role.NAME and terms[at:] == each.terms and each.concept not in apart
        ]


def _plain_words(phrase: str) -> tuple[str, ...]:
    return tuple(map(plain, TOKEN.findall(phrase)))
