"""When a count is the total."""

import pytest

from cbir_core.search import Ranking, SearchResult
from orthanc_cbir.engine.search.total import CaseCounter, Total

WANTED = 21


def counted(fitting, up_to, *, gave_up=False):
    """The count, and how many hits it took."""
    hits, rest = list(range(min(fitting, WANTED))), iter(range(fitting))
    result = SearchResult(hits, len(hits) == WANTED or not gave_up, Ranking.LOOKS, rest)
    total = CaseCounter(up_to).count(result, WANTED, lambda: gave_up)
    return total, fitting - len(list(rest))


@pytest.mark.parametrize("fitting", [0, 20, 21, 999, 1000])
def test_all_are_counted_up_to_the_bound(fitting):
    assert counted(fitting, 1000)[0] == Total(fitting, is_exact=True)


def test_no_more_are_checked_than_tell_that_the_bound_is_passed():
    assert counted(50_000, 1000) == (Total(1001, is_exact=False), 1001)
    assert counted(50_000, 0) == (Total(WANTED, is_exact=False), 0)


@pytest.mark.parametrize("found", [5, 500])
def test_a_search_that_gave_up_has_no_total(found):
    assert counted(found, 1000, gave_up=True)[0] == Total(found, is_exact=False)
