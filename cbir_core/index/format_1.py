"""The rows of the first release's index, which did not store their own description."""

import numpy as np

from cbir_core.arrays import Arrays
from cbir_core.codes.codec import Codec

_FACTS = [
    ("key", "<u4"),
    ("study", "<u8"),
    ("series", "<u4"),
    ("date", "<u4"),
    ("age", "u1"),
    ("modality", "<u2"),
    ("body_part", "<u2"),
    ("sex", "<u2"),
]


def row_type(codec: Codec, arrays: Arrays) -> np.dtype[np.void]:
    """The rows of a partition with this codec, and these stored arrays of codec and model."""
    sizes = dict(codec.code_bytes)
    if "cell_mean" in arrays:
        sizes["regions"] = 160
    if "learnt_weights" in arrays:
        sizes["learnt"] = 32
    return np.dtype([*_FACTS, *((name, "u1", (size,)) for name, size in sizes.items())])
