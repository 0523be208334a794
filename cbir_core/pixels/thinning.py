"""Chooses which slices of a thin stack are encoded.

The patient is cut into slabs of one step each, wherever the stack begins, so a slice that comes or
goes changes only its own surroundings. The choice depends on nothing but the slices, since a copy
of a study is recognised by the pixels of its encoded ones.
"""

import math
from collections.abc import Sequence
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
    return math.floor(round(depth / step, 6))


def chosen(depths: Sequence[float], step: float) -> set[int]:
    """The places to encode: the first of each slab, and the middle of each gap that is too wide.

    The depths are in the order of the slices' numbers, in which they mostly arrive too.
    """
    if not (step and is_one_pass(depths)):
        return set(range(len(depths)))
    firsts: dict[int, int] = {}
    for place, depth in enumerate(depths):
        firsts.setdefault(slab_of(depth, step), place)
    kept, gaps = set(firsts.values()), list(pairwise(firsts.values()))
    while gaps:
        first, last = gaps.pop()
        if last - first > 1 and abs(depths[last] - depths[first]) > WIDEST_GAP * step:
            centre = (depths[first] + depths[last]) / 2
            _, middle = min((abs(depths[at] - centre), at) for at in range(first + 1, last))
            kept.add(middle)
            gaps += (first, middle), (middle, last)
    return kept
