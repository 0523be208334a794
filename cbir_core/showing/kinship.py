"""How far two labels, or a label and a query's words, speak of the same thing."""

from functools import lru_cache

from cbir_core.text.reading import Lexicon, parse_query, read
from cbir_core.text.words import fold

_REMEMBERED = 4096
_LEAST_SHARED = 0.5
"""Two kinds of one finding share half of their lineage. Tumours of two organs share less."""


def kinship(one: str, other: str, lexicon: Lexicon) -> float:
    """Return 1 for the same finding, less for a narrower, broader or sister one, and else 0."""
    ours, theirs = _lineage(one, lexicon), _lineage(other, lexicon)
    shared = len(ours & theirs) / len(ours | theirs)
    return shared if shared >= _LEAST_SHARED or is_kind_of(one, other, lexicon) else 0.0


def is_kind_of(one: str, other: str, lexicon: Lexicon) -> bool:
    """Whether the two are the same finding, or either is a kind of the other."""
    ours, theirs = _lineage(one, lexicon), _lineage(other, lexicon)
    return ours <= theirs or theirs <= ours


def broader_names(label: str, lexicon: Lexicon) -> list[str]:
    """Return the label, and then the findings that it is or is a kind of, the nearest first."""
    names = sorted(_lineage(label, lexicon), key=lambda x: (-kinship(label, x, lexicon), x))
    return list(dict.fromkeys([fold(label), *names]))


@lru_cache(_REMEMBERED)
def terms_of(text: str, lexicon: Lexicon) -> frozenset[str]:
    """Return the terms that a text affirms, with those of the broader findings."""
    terms = {t for clause in parse_query(text, lexicon) if not clause.denied for t in clause.terms}
    concepts = filter(None, map(lexicon.findings.get, terms))
    kinds = [each for concept in concepts for each in (concept, *concept.broader)]
    return frozenset(terms.union(*((each.term, *each.words) for each in kinds)))


@lru_cache(_REMEMBERED)
def _lineage(label: str, lexicon: Lexicon) -> frozenset[str]:
    """Return the findings that a label names and all broader ones, or else the label itself."""
    reading = read(label, lexicon)
    return frozenset(map(fold, [*reading.conclusions, *reading.findings] or [label]))
