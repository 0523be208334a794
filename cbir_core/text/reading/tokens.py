"""Splitting a sentence into words and punctuation, and reducing a word to its stem."""

import re

import Stemmer

from cbir_core.text.words import fold

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese characters, each of which is a word."""
_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0300-\u036f])"
_PREFIX = r"(?i:non[ ]|(?:non|sub|sous|intra|extra|epi|peri|micro|macro|pseudo)[-\u2010\u2011])"
# "BIRADS4" is two words. "non-calcified" is one, so that it is not found by "calcified", and so
# are "sub-dural" and "stone-free".
TOKEN = re.compile(
    r"(?![Nn][Oo][Nn] )[A-Za-z]{1,64}+(?=[ ,.])"  # a short cut for most words
    r"|[A-Za-z]{0,4}(?:RADS|rads)(?=\d)"
    rf"|{_PREFIX}?{_LETTER}{{1,64}}(?:-(?:free|FREE)\b)?"
    rf"|[{UNSPACED}][\u3099\u309a]?|[,:()?]|;(?<!&nbsp;)"
)
PUNCTUATION = frozenset(",;:()?")
STEMMER_VERSION: str = Stemmer.version()

_NOT_ALPHANUMERIC = re.compile(r"[\W_]")
_BRITISH = [
    (re.compile(pattern), american)
    for pattern, american in [
        (r"[ao]e(?=[a-z]{2})", "e"),
        (r"(?<=[a-z]{3})our(?=s?$|ed$|al$|ing$)", "or"),
        (r"(?<=[a-z]{3})is(?=ations?$|ed$|ing$)", "iz"),
        (r"(?<=[a-z]{2}[tb])re(?=s?$)", "er"),
    ]
]
# Latin and Greek endings, which Snowball does not know. The first that fits applies.
_ENDINGS = [
    (re.compile(rf"(?<=[a-z]{{{least}}})(?:{pattern})$"), root)
    for least, pattern, root in [
        (3, "iz(?:ations?|ed|ing|es?)", "iz"),  # an embolization is no embolism
        (3, "osis|oses|otic", "os"),
        (2, "tas(?:is|es|ia)|(?<=tas)tatic|(?<=ec)tatic", "tas"),
        (3, "itis|itides|itic", "it"),
        (2, "(?<=m)(?:ata|atous|atic)", ""),
        (2, "esis|eses|etic", "es"),
        (3, "ax|aces|acic", "ac"),
        (3, "ix|ex|ices|iceal", "ic"),
        (3, "icular", "icl"),
        (3, "ular", "ul"),
        (4, "i?(?:ae|as?|um|al(?:e[mnrs]?)?|aux)|(?<!o)i?us(?:es)?|ii?|ic(?:os?)?|iques?", ""),
    ]
]


def plain(token: str) -> str:
    """The token without case, accents or hyphen."""
    return token if token in PUNCTUATION else _NOT_ALPHANUMERIC.sub("", fold(token))


def stem(word: str) -> str:
    """What a plain word shares with its plural, its adjective and its British spelling."""
    if not word.isalpha():
        return word
    for pattern, american in _BRITISH:
        word = pattern.sub(american, word)
    for pattern, root in _ENDINGS:
        if found := pattern.search(word):
            return word[: found.start()] + root
    # A stemmer may not be shared between threads, and costs little to make.
    stemmed: str = Stemmer.Stemmer("english", 0).stemWord(word)
    return stemmed.removesuffix("i") if len(stemmed) > 4 else stemmed
