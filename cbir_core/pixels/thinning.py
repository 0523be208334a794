"""Chooses which slices of a thin stack are encoded.

The patient is cut into slabs of one step each, wherever the stack begins, so a slice that comes or
goes changes only its own surroundings.
"""

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from itertools import pairwise

MODALITIES = ("CT", "MR", "PT")
WIDEST_GAP = 1.5
"""In steps. At a step of 3 mm, a ball of 6 mm is at least 4 mm wide on some encoded slice."""
_SAME_PLACE_MM = 0.01


def is_one_pass(depths: Sequence[float]) -> bool:
    """Whether slices, in the order of their numbers, go one way and meet no place twice.

    If not, they are of several phases, echoes or b-values, and none stands for another.
    """
    moves = [after - before for before, after in pairwise(depths)]
    return all(m > _SAME_PLACE_MM for m in moves) or all(m < -_SAME_PLACE_MM for m in moves)


def slab_of(depth: float, step: float) -> int:
    return math.floor(round(depth / step + 0.5, 6))


def chosen(depths: Sequence[float], step: float, fixed: Set[int], preferred: Set[int]) -> set[int]:
    """The places in `depths` to encode: those `fixed`, one in each slab, and one in each wide gap.

    The depths are those of one pass, in its order.
    """
    slabs = defaultdict(list)
    for place, depth in enumerate(depths):
        slabs[slab_of(depth, step)].append(place)

    def nearest(places: Sequence[int], depth: float) -> int:
        return min(places, key=lambda place: (place not in preferred, abs(depths[place] - depth)))

    kept = set(fixed)
    for slab, places in slabs.items():
        if kept.isdisjoint(places):
            kept.add(nearest(places, slab * step))
    gaps = list(pairwise(sorted(kept)))
    while gaps:
        first, last = gaps.pop()
        if last - first > 1 and abs(depths[last] - depths[first]) > WIDEST_GAP * step:
            kept.add(middle := nearest(range(first + 1, last), (depths[first] + depths[last]) / 2))
            gaps += (first, middle), (middle, last)
    return kept
