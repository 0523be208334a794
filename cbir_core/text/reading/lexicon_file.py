"""The format of a lexicon's TOML files, which docs/reference/reading.md describes."""

import tomllib
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cbir_core.text.reading.tokens import TOKEN, plain

_MOST_BYTES = 4 * 2**20


class LexiconError(ValueError):
    """A lexicon's file cannot be used. The message names the file and the entry."""


class Cue(StrEnum):
    """What a phrase does to the words around it."""

    DENIES_NEXT = "denies_next"
    DENIES_PREVIOUS = "denies_previous"
    DENIES_EITHER = "denies_either"
    DOUBTS_NEXT = "doubts_next"
    DOUBTS_PREVIOUS = "doubts_previous"
    DOUBTS_EITHER = "doubts_either"
    DOUBTS_BOTH = "doubts_both"
    ASIDE_NEXT = "aside_next"
    ASIDE_BOTH = "aside_both"
    ENDS_SCOPE = "ends_scope"
    PAUSES_SCOPE = "pauses_scope"
    NEUTRAL = "neutral"
    AND = "and"
    OR = "or"


class Section(StrEnum):
    BACKGROUND = "background"
    """History, indication, technique and advice: nothing in it is a finding of this study."""
    FINDINGS = "findings"
    IMPRESSION = "impression"


class Weight(StrEnum):
    """Whether a finding counts as a report's conclusion."""

    DIAGNOSIS = "diagnosis"
    SIGN = "sign"
    """Only where there is no diagnosis."""
    MINOR = "minor"
    """A sign that a normal study may have too."""
    VAGUE = "vague"
    """Only where there is nothing else. Otherwise it is not even a label."""
    INCIDENTAL = "incidental"
    """Never."""


def _worded(phrase: str) -> str:
    if not any(plain(token).isalnum() for token in TOKEN.findall(phrase)):
        raise ValueError("it has no word")
    return phrase


def _one_word(word: str) -> str:
    if not TOKEN.fullmatch(word) or not plain(word).isalnum():
        raise ValueError(f"{word!r} is not one word")
    return word


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [phrase.strip() for phrase in value.split(",") if phrase.strip()]


Phrase = Annotated[str, Field(max_length=100), AfterValidator(_worded)]
Phrases = Annotated[list[Phrase], BeforeValidator(_split)]
Words = Annotated[list[Annotated[str, AfterValidator(_one_word)]], BeforeValidator(_split)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FindingEntry(_Table):
    names: Phrases = []
    kind_of: Phrases = []
    implied_by: Phrases = []
    context: str | None = None
    unless: Phrases = []
    weight: Weight | None = None


class ScaleEntry(_Table):
    names: Phrases = []
    label: bool = True


class Grammar(_Table):
    common: Words = []
    verbs: Words = []
    plural_verbs: Words = []
    seen: Words = []
    specific: Words = []
    adjectives: Words = []
    adverbs: Words = []
    ordinals: Words = []
    before_grade: Words = []
    descriptive: Words = []
    homonyms: Words = []
    purposes: Words = []
    apart: Words = []
    prefers: Words = []
    rivals: Words = []
    background_openers: Words = []
    modalities: Words = []


class Verdicts(_Table):
    """The words that tell what a report concludes."""

    normal: Words = []
    neutral: Words = []
    abnormal: Words = []
    comparing: Words = []
    formalities: Words = []
    incidental: Words = []


def _names_alone(value: Any) -> Any:
    return value if isinstance(value, dict) else {"names": value}


class LexiconFile(_Table):
    language: str = "en"
    headings: dict[Section, Phrases] = {}
    cues: dict[Cue, Phrases] = {}
    grammar: Grammar = Grammar()
    verdicts: Verdicts = Verdicts()
    forms: list[Annotated[Words, Field(min_length=1)]] = []
    sites: Words = []
    vocabulary: Words = []
    contexts: dict[str, Words] = {}
    elsewhere: dict[str, Phrases] = {}
    scales: dict[Phrase, Annotated[ScaleEntry, BeforeValidator(_names_alone)]] = {}
    findings: dict[Phrase, Annotated[FindingEntry, BeforeValidator(_names_alone)]] = {}


def read_file(path: Path) -> LexiconFile:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise LexiconError(f"The lexicon {path} is larger than {_MOST_BYTES >> 20} MB.")
        return LexiconFile.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise LexiconError(f"The lexicon {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise LexiconError(f"The lexicon {path} must be saved as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LexiconError(f"The lexicon {path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        problems = "; ".join(map(_explain, error.errors()[:5]))
        raise LexiconError(f"The lexicon {path} has a bad entry: {problems}.") from None


def _explain(problem: Any) -> str:
    place = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "extra_forbidden":
        return f"{place} is an unknown key"
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
