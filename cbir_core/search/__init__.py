"""Finding the cases most like some examples."""

from cbir_core.search.filters import Filter, StudySet
from cbir_core.search.query import Example, Hit, HitDecision, Level, Query, Ranking
from cbir_core.search.search import SearchResult, search

__all__ = [
    "Example",
    "Filter",
    "Hit",
    "HitDecision",
    "Level",
    "Query",
    "Ranking",
    "SearchResult",
    "StudySet",
    "search",
]
