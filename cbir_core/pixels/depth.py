"""Finds which bits of a decoded sample hold its value, where the tags and the data disagree.

A wrong reading wraps values around, and so tears neighbouring pixels apart. The header's reading
stands unless it does that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .codestream import Codestream
from .layout import Layout

_SAMPLE_ROWS = 128
# Unrelated values lie a third of their range apart on average, and wrapped ones further.
_TORN = 0.25
# What it takes to overrule the header's sign, when no stream contradicts it.
_WRAPPED, _LEAST_VALUES = 0.75, 8


def stored_values(
    samples: NDArray[Any], layout: Layout, stream: Codestream | None
) -> tuple[NDArray[Any], int]:
    """The values and their number of bits. `samples` is overwritten."""
    stated, signed = layout.bits_stored, bool(layout.pixel_representation) and samples.ndim == 2
    if samples.dtype.kind == "f" or layout.bits_allocated == 1:
        return samples, stated
    precision = stream.precision if stream else 8 * samples.itemsize
    bits = min(stated, precision)
    if layout.photometric_interpretation == "PALETTE COLOR":
        return _low_bits(samples, bits, signed=signed), bits
    if precision > stated and not _fits(samples, stated):
        if stated <= layout.high_bit < min(precision, layout.bits_allocated):
            samples >>= layout.high_bit + 1 - stated
        elif (stream and stream.lossy) or _is_deeper(samples, stated, precision, signed=signed):
            bits = precision
    if bits <= 8 < stated:
        # A lossless encoder may spend few bits on a dark frame, whose values are still true.
        signed = signed and _is_signed(samples, bits, stated=True, in_doubt=True)
        samples = _low_bits(samples, bits, signed=signed)
        if (stream and stream.lossy) or samples.ndim == 3 or samples.max() >= 128:
            return samples.view(np.uint8), bits
        return samples.astype("i2" if signed else "u2"), stated
    stream_signed = stream.signed if stream else None
    # In few bits, or after lossy coding, the edge of white text looks like negative values.
    exact = bits == 16 and samples.ndim == 2 and not (stream and stream.lossy)
    if signed or stream_signed or exact:
        in_doubt = stream_signed == (not signed) or precision < stated
        signed = _is_signed(samples, bits, stated=signed, in_doubt=in_doubt)
    values = _low_bits(samples, bits, signed=signed)
    return values.astype(f"{values.dtype.kind}1", copy=False) if bits <= 8 else values, bits


def _fits(samples: NDArray[Any], bits: int) -> bool:
    low, high = int(samples.min()), int(samples.max())
    return bool(high < 2**bits if low >= 0 else max(-low - 1, high) < 2 ** (bits - 1))


def _low_bits(samples: NDArray[Any], bits: int, *, signed: bool) -> NDArray[Any]:
    """The number that the lowest bits make, computed in place."""
    values = samples.view(f"{'i' if signed else 'u'}{samples.itemsize}")
    if unused := 8 * samples.itemsize - bits:
        values <<= unused
        values >>= unused
    return values


def _rows(samples: NDArray[Any], bits: int, *, signed: bool) -> NDArray[np.float64]:
    """Some evenly spread rows, under one reading."""
    rows = samples[:: -(-len(samples) // _SAMPLE_ROWS)].copy()
    return _low_bits(rows, bits, signed=signed).astype(np.float64)


def _is_deeper(samples: NDArray[Any], stated: int, precision: int, *, signed: bool) -> bool:
    """Whether the bits above Bits Stored belong to the picture, and are no overlay or litter."""
    cut, whole = (
        np.diff(_rows(samples, bits, signed=signed), axis=1) for bits in (stated, precision)
    )
    changed = cut != whole
    if not changed.any():
        return False
    tear, step = np.abs(cut[changed]).mean(), np.abs(whole[changed]).mean()
    # With one bit more there may just be a sign, so keeping it has to mend the tear.
    return bool(tear > _TORN * 2**stated and (2 * step < tear or not _fits(samples, stated + 1)))


def _is_signed(samples: NDArray[Any], bits: int, *, stated: bool, in_doubt: bool) -> bool:
    """Keeps the stated sign, unless the other is smoother where the two differ."""
    if int(samples.min()) >= 0 and int(samples.max()) < 2 ** (bits - 1):
        return stated
    rows = _rows(samples, bits, signed=stated)
    upper = rows < 0 if stated else rows >= 2 ** (bits - 1)
    crossing = upper[:, 1:] != upper[:, :-1]
    ends = np.sort([rows[:, 1:][crossing], rows[:, :-1][crossing]], axis=0)
    # White text or a white margin beside black is no wrap, and has one value on its side.
    if min(len(np.unique(side)) for side in ends) < (1 if in_doubt else _LEAST_VALUES):
        return stated
    steps = np.unique(ends[1] - ends[0])
    return stated != bool(steps.mean() > (0.5 if in_doubt else _WRAPPED) * 2**bits)
