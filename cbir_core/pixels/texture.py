"""Signs, in decoded samples, that they were read in the wrong width or made up by a codec."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_SIDE, _SAMPLE_ROWS = 32, 64
_SHEARED, _MENDED, _ROUNDING = 3, 2, 2
_PERIOD = 16
"""Of the widest block that JPEG codes."""
_LAST_SHARE, _REGULAR = 64, 0.9


def can_be_judged(samples: NDArray[Any]) -> bool:
    return bool(min(samples.shape[:2]) >= _LEAST_SIDE)


def misfit(samples: NDArray[Any]) -> float:
    """How badly each row fits between its neighbours."""
    return _roughness(samples)[0]


def is_sheared(samples: NDArray[Any]) -> bool:
    """Whether the picture is far rougher down its columns than along its rows."""
    down, along = _roughness(samples)
    return down > max(_SHEARED * along, _ROUNDING) and along > 0


def is_mended(sheared: NDArray[Any], other: NDArray[Any]) -> bool:
    """Whether the rows of another reading of the same data clearly fit together better."""
    return _MENDED * misfit(other) < misfit(sheared)


def ends_in_a_pattern(samples: NDArray[Any]) -> bool:
    """Whether the last rows are plain or repeat themselves, as they do where a codec ran dry."""
    last = samples[-max(len(samples) // _LAST_SHARE, 1) :].astype(np.int32)
    steps = np.diff(last, axis=1)
    same = np.abs(steps[:, _PERIOD:] - steps[:, :-_PERIOD]) <= 1
    return bool(same.size and same.mean() > _REGULAR)


def _roughness(samples: NDArray[Any]) -> tuple[float, float]:
    """The mean bend of the values down and along some rows. An even slope has none."""
    rows = np.arange(1, len(samples) - 1, -(-len(samples) // _SAMPLE_ROWS))
    above, here, below = (samples[rows + step].astype(np.float64) for step in (-1, 0, 1))
    with np.errstate(all="ignore"):
        down, along = above + below - 2 * here, np.diff(here, 2, axis=1)
        return float(np.abs(down).mean()), float(np.abs(along).mean())
