"""Which hits of a marked search go behind the others."""

from itertools import count, islice

import pytest

from cbir_core.pixels.framing import WHOLE
from cbir_core.search import Hit
from cbir_core.search.setting_back import set_back


def hit(place, kind):
    """`g` is a good match and `p` a poor one. In capitals, its study was reported normal."""
    return Hit(
        -place, None, place, kind, 0, b"", None, place, region=(kind in "gG" and WHOLE) or None
    )


def is_normal(found):
    return found.instance.isupper()


@pytest.mark.parametrize(
    ("kinds", "order"),
    [
        ("gGGgG", [0, 1, 3, 2, 4]),
        ("pgGGg", [1, 2, 4, 3, 0]),
        ("gPPGg", [0, 1, 4, 3, 2]),
        ("ppp", [0, 1, 2]),
        ("", []),
    ],
)
def test_normal_studies_but_the_closest_go_behind_and_poor_matches_last(kinds, order):
    hits = [hit(place, kind) for place, kind in enumerate(kinds)]
    assert [each.key for each in set_back(hits, is_normal)] == order


def test_an_archive_of_normal_studies_is_not_read_through():
    places = count()
    first = list(islice(set_back((hit(place, "G") for place in places), is_normal), 10))
    assert [each.key for each in first] == list(range(10)) and next(places) <= 40
