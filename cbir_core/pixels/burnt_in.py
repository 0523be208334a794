"""Text that is burnt into a picture: seeing that there is some, and cutting a scan free of it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .framing import Box

Grey = NDArray[np.uint8]
Point = tuple[float, float]

_BLACK, _FLAT = 6, 2
_STROKE_SHARE = 0.018
"""No letter's stroke is this share of the picture's height thick."""
_LEAST_SCAN_SHARE = 0.2
"""Of the largest bright area. The halves of a split screen pass, and a logo does not."""
_STRIP_TIMES_HEIGHT = 8
_LEAST_CONTRAST = 90
_LETTER_HEIGHTS = 5, 48
_LEAST_LETTERS = 4
_MOST_LETTERS = 2000


def scan_outline(screen: Grey, part: Box) -> list[Point]:
    """The convex outline of the scan in `part` of an ultrasound screen, in fractions of the screen.

    Letters are too thin to count, and a banner's ground too even or too narrow.
    Empty if no scan is found.
    """
    rows, columns = part.slices(*screen.shape)
    seen = screen[rows, columns]
    ground = np.median(seen, axis=1, keepdims=True)
    is_banner = (ground > _BLACK) & ((abs(seen - ground) <= _FLAT).mean(1, keepdims=True) > 0.5)
    black = _BLACK + np.percentile(seen, 5)
    bright = cv2.medianBlur(((seen > black) & ~is_banner).astype(np.uint8), 3)
    side = max(round(_STROKE_SHARE * len(screen)), 5) | 1
    solid = cv2.morphologyEx(bright, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    areas, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [area for area in areas if not _is_strip(area)]
    if not areas:
        return []
    least = _LEAST_SCAN_SHARE * max(map(cv2.contourArea, areas))
    hull = cv2.convexHull(np.concatenate([a for a in areas if cv2.contourArea(a) >= least]))
    corners = hull.reshape(-1, 2) + np.array([columns.start, rows.start]) + 0.5
    return [(float(x), float(y)) for x, y in (corners / screen.shape[::-1]).round(4)]


def _is_strip(area: NDArray[Any]) -> bool:
    _, _, width, height = cv2.boundingRect(area)
    return width > _STRIP_TIMES_HEIGHT * height


def only_within(picture: Grey, outline: list[Point]) -> Grey:
    """The picture, black outside a convex outline."""
    inside = np.zeros_like(picture)
    if outline:
        cv2.fillConvexPoly(inside, (np.array(outline) * picture.shape[::-1]).astype(np.int32), (1,))
    return picture * inside


def has_text(picture: Grey) -> bool:
    """Whether thin, sharp shapes of one height stand side by side, as letters do."""
    kernel = np.ones((9, 9), np.uint8)
    strokes = (
        cv2.morphologyEx(picture, op, kernel) for op in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    return any(_has_line((each > _LEAST_CONTRAST).astype(np.uint8)) for each in strokes)


def _has_line(strokes: Grey) -> bool:
    shapes = cv2.connectedComponentsWithStats(strokes)[2][1:]
    heights, (least, most) = shapes[:, cv2.CC_STAT_HEIGHT], _LETTER_HEIGHTS
    letters = shapes[(heights >= least) & (heights <= most)][:_MOST_LETTERS]
    left, top, width, height = letters[:, :4].T
    bottom = top + height
    in_line = (abs(bottom - bottom[:, None]) <= 1) & (abs(height - height[:, None]) <= 1)
    near = abs(left - left[:, None]) <= 4 * height[:, None]
    # Letters that touch make one long shape, which counts as two.
    counts = (in_line & near) @ np.where(width > 1.5 * height, 2, 1)
    return bool((counts >= _LEAST_LETTERS).any())
