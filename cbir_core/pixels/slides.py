"""Puts the tiles of a small level of a whole-slide image together (PS3.3 C.7.6.17.3)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from . import tags

MAX_LEVEL_PIXELS = 25_000_000
_MOST_TILES = 2000


def is_small_level(header: Dataset) -> bool:
    """Whether it shows a whole slide in so few pixels that they can be one picture."""
    rows, columns = _size(header)
    is_whole = "ConcatenationUID" not in header and min(rows, columns) > 0
    has_few_tiles = tags.integer(header, "NumberOfFrames") <= _MOST_TILES
    return is_whole and has_few_tiles and rows * columns <= MAX_LEVEL_PIXELS


def whole_level(header: Dataset, count: int, tile: Callable[[int], NDArray[Any]]) -> NDArray[Any]:
    """Return the first focal plane and optical path. Where no tile lies, there is only glass."""
    first, (rows, columns) = tile(0), _size(header)
    if count == 1:
        return first[:rows, :columns]
    whole = np.full((rows, columns, *first.shape[2:]), first.max(), first.dtype)
    across, filled = -(-columns // first.shape[1]), set()
    for index in range(count):
        top, left = index // across * first.shape[0], index % across * first.shape[1]
        place = tags.functional_groups(header, index, "PlanePositionSlideSequence")[0]
        if "RowPositionInTotalImagePixelMatrix" in place:
            # Some writers count from 0.
            top = (tags.integer(place, "RowPositionInTotalImagePixelMatrix") or 1) - 1
            left = (tags.integer(place, "ColumnPositionInTotalImagePixelMatrix") or 1) - 1
        if 0 <= top < rows and 0 <= left < columns and (top, left) not in filled:
            filled.add((top, left))
            part = tile(index)[: rows - top, : columns - left]
            whole[top : top + part.shape[0], left : left + part.shape[1]] = part
    return whole


def _size(header: Dataset) -> tuple[int, int]:
    rows, columns = (tags.integer(header, f"TotalPixelMatrix{s}") for s in ("Rows", "Columns"))
    return rows, columns
