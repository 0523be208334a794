"""Finding the cases most like some examples."""

from cbir_core.search.filters import Filter, StudySet
from cbir_core.search.query import Example, Hit, Level, Query, Ranking, Verdict
from cbir_core.search.search import Outcome, search

__all__ = [
    "Example",
    "Filter",
    "Hit",
    "Level",
    "Outcome",
    "Query",
    "Ranking",
    "StudySet",
    "Verdict",
    "search",
]
