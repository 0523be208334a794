"""Names for the arrays that pass between the stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
"""(height, width) grey, or (height, width, 3) RGB."""

Features = NDArray[np.uint8]
"""(images, bytes): what a method stores for each image. Only that method can read them."""

Codes = NDArray[np.uint8]
"""(images, bytes): the compact form that a shortlist is scanned on."""

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

Arrays = dict[str, NDArray[Any]]
"""Named arrays: the form in which anything fitted is stored."""


def spread(count: int, most: int) -> Positions:
    """At most `most` positions below `count`, each in the middle of an equal share."""
    taken = min(count, most)
    return ((np.arange(taken) + 0.5) * count / max(taken, 1)).astype(np.int64)
