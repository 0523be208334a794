"""Where a lesion is known to lie, and whether a box is on it."""

import math
from dataclasses import dataclass

from cbir_core.pixels.framing import Box

LEAST_QUERY_MM = 10
_MARGIN_MM, _LEAST_REACH_MM = 5, 12


@dataclass(frozen=True)
class Lesion:
    region: Box
    diameter_mm: float | None
    picture_mm: tuple[float, float]
    """The picture's width and height. Where it has no spacing, a pixel counts as a millimetre."""

    @property
    def is_query(self) -> bool:
        """Smaller lesions are only there to be found."""
        return self.diameter_mm is None or self.diameter_mm >= LEAST_QUERY_MM

    def is_under(self, box: Box | None) -> bool:
        """Whether the box's centre lies in the region, or near a lesion that has a diameter."""
        if box is None:
            return False
        own = self.region
        across = abs(box.x + box.width / 2 - own.x - own.width / 2)
        down = abs(box.y + box.height / 2 - own.y - own.height / 2)
        if self.diameter_mm is None:
            return across <= own.width / 2 and down <= own.height / 2
        reach = max(self.diameter_mm / 2 + _MARGIN_MM, _LEAST_REACH_MM)
        return math.hypot(across * self.picture_mm[0], down * self.picture_mm[1]) <= reach
