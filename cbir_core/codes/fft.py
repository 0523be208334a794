"""Binary codes from the low frequencies of a feature vector."""

import numpy as np
import scipy.fft

from cbir_core.arrays import Codes, Floats


def mended_code(centred: Floats, bits: int) -> Codes:
    """The signs of the real and the imaginary parts of the lowest `bits / 2` frequencies.

    The DC term is left out, since it carries no pattern. A vector needs more than `bits` values.
    """
    spectrum = scipy.fft.rfft(centred, axis=1)[:, 1 : bits // 2 + 1]
    return np.packbits(np.hstack([spectrum.real > 0, spectrum.imag > 0]), axis=1)
