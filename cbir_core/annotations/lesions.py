"""Keeps, of the marks of one annotation, one for each lesion."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from cbir_core.pixels.framing import Box

from .marks import Placed, Shape

_LONGEST_MM, _LONGEST_SHARE = 100.0, 0.5
"""A larger mark must be called a lesion to count as one. The share holds if no scale is known."""
_SAME_OVERLAP, _SAME_CONTAINED = 0.4, 0.7


class Located(Protocol):
    """A region of one frame."""

    @property
    def series(self) -> str: ...
    @property
    def image(self) -> str: ...
    @property
    def frame(self) -> int: ...
    @property
    def region(self) -> Box: ...
    @property
    def size_mm(self) -> tuple[float, float] | None: ...
    @property
    def depth(self) -> float | None: ...


def one_for_each_lesion(placed: Mapping[int, Placed]) -> dict[int, Placed]:
    """The largest mark of each lesion, under its own key, with the words of the others."""
    # Beside a long ruler, the short ones are a part of the same measurement, as of the heart.
    measured = {_picture(each) for each in placed.values() if _is_ruler(each) and _is_large(each)}
    kept: dict[int, Placed] = {}
    for key, each in sorted(placed.items(), key=lambda pair: -_area(pair[1])):
        if _is_large(each) or (_is_ruler(each) and _picture(each) in measured):
            continue
        same = next((k for k, larger in kept.items() if _is_same_lesion(larger, each)), None)
        if same is None:
            kept[key] = each
        else:
            kept[same] = replace(kept[same], mark=kept[same].mark.with_words_of(each.mark))
    return dict(sorted(kept.items()))


def _picture(placed: Located) -> tuple[str, int]:
    return placed.image, placed.frame


def _area(placed: Located) -> float:
    return placed.region.width * placed.region.height


def _is_ruler(placed: Placed) -> bool:
    return placed.mark.shape is Shape.LINE and not placed.mark.is_named_lesion


def _is_large(placed: Placed) -> bool:
    if placed.mark.is_named_lesion:
        return False
    if placed.size_mm is None:
        return max(placed.region.width, placed.region.height) > _LONGEST_SHARE
    return max(placed.size_mm) > _LONGEST_MM


def _is_same_lesion(larger: Placed, smaller: Placed) -> bool:
    are_separate = larger.mark.segment is not None and larger.mark.segment == smaller.mark.segment
    if are_separate or larger.series != smaller.series:
        return False
    is_tracked = bool(larger.mark.lesion) and larger.mark.lesion == smaller.mark.lesion
    return is_tracked or is_same_place(larger, smaller)


def is_same_place(larger: Located, smaller: Located) -> bool:
    """Whether two regions overlap as those of one lesion do, on one slice or on near ones."""
    if larger.series != smaller.series:
        return False
    shared = smaller.region.within(larger.region)
    overlap = shared.width * shared.height
    if _picture(larger) == _picture(smaller):
        return overlap >= _SAME_OVERLAP * _area(larger)
    if larger.depth is None or smaller.depth is None or not (larger.size_mm and overlap):
        return False
    # The smaller's middle must lie in an ellipsoid, whose depth is the mean of the larger's sides.
    outer, inner = larger.region, smaller.region
    offset = math.hypot(
        (inner.x - outer.x + (inner.width - outer.width) / 2) / outer.width,
        (inner.y - outer.y + (inner.height - outer.height) / 2) / outer.height,
        (larger.depth - smaller.depth) / math.sqrt(math.prod(larger.size_mm)),
    )
    return offset <= 0.5 and overlap >= _SAME_CONTAINED * _area(smaller)
