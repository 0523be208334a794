"""Per-pixel arithmetic in pieces, so that its temporaries stay small however large the frame."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STRIP_PIXELS = 1 << 16


def strips(pixels: NDArray[Any]) -> Iterator[slice]:
    rows = max(_STRIP_PIXELS // pixels.shape[1], 1)
    return (slice(top, top + rows) for top in range(0, len(pixels), rows))


def map_strips(
    function: Callable[[NDArray[Any]], NDArray[Any]], pixels: NDArray[Any]
) -> NDArray[Any]:
    """The same as `function(pixels)`, for a function that treats each row by itself."""
    probe = function(pixels[:1])
    result = np.empty((len(pixels), *probe.shape[1:]), probe.dtype)
    for strip in strips(pixels):
        result[strip] = function(pixels[strip])
    return result
