"""Binary codes from the low frequencies of a feature vector."""

import numpy as np
import scipy.fft

from cbir_core.arrays import Codes, Floats


def centred_fft_code(centred: Floats, bits: int) -> Codes:
    """The signs of the real and the imaginary parts of the lowest `bits / 2` frequencies.

    The DC term is left out, since it carries no pattern. A vector needs more than `bits` values.
    """
    spectrum = scipy.fft.rfft(centred, axis=1)[:, 1 : bits // 2 + 1]
    return np.packbits(np.hstack([spectrum.real > 0, spectrum.imag > 0]), axis=1)


def paper_code(selected: Floats, bits: int) -> Codes:
    """Ahmad et al. 2017, equations 1 to 4: the sign of the real part over the DC term.

    The paper leaves two cases open. Without any activation, all bits are 0. With fewer values
    than `bits`, so are those past the last frequency.
    """
    positive = np.zeros((len(selected), bits), np.bool_)
    if selected.shape[1]:
        real = scipy.fft.fft(selected.astype(np.float64), axis=1).real[:, :bits]
        direct = real[:, :1]
        normalised = np.divide(real, direct, out=np.zeros_like(real), where=direct != 0)
        positive[:, : real.shape[1]] = normalised > 0
    return np.packbits(positive, axis=1)
