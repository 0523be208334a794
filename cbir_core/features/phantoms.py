"""Drawn pictures with the edges, textures and noise of real ones, the same on every machine."""

import cv2
import numpy as np

from cbir_core.arrays import Floats, Picture

_PAINTS = 12


def phantom(number: int, side: int) -> Picture:
    """Soft and sharp shapes of all sizes, laid over each other. Every third is in colour."""
    # This generator's numbers are frozen across NumPy's releases.
    random = np.random.RandomState(number)
    channels = 3 if number % 3 == 2 else 1
    paints = [_paint(random, side, channels) for _ in range(_PAINTS)]
    picture = paints[0] * random.choice([0, 0.3, 1])
    radii = np.exp(random.uniform(np.log(2), np.log(side / 2), random.randint(4, side // 2)))
    for radius in np.sort(radii)[::-1]:
        blurred = cv2.GaussianBlur(_shape(random, side, radius), (0, 0), random.lognormal(0, 0.7))
        cover = blurred[..., None] * random.uniform(0.2, 1)
        picture = picture * (1 - cover) + paints[random.randint(_PAINTS)] * cover
    return np.asarray(np.rint(255 * picture.clip(0, 1)), np.uint8).squeeze()


def _paint(random: np.random.RandomState, side: int, channels: int) -> Floats:
    tint, grain = random.normal(size=(2, channels)) * (channels > 1)
    texture = _cloud(random, side, random.uniform(0.5, 2.5)) * random.uniform(0, 0.18)
    colour = random.uniform() + random.choice([0.05, 0.15, 0.4]) * tint
    return np.asarray(colour + texture[..., None] * (1 + 0.3 * grain), np.float32)


def _shape(random: np.random.RandomState, side: int, radius: float) -> Floats:
    """Ragged patches, or an ellipse or its outline."""
    if random.uniform() < 0.2:
        patches = _cloud(random, side, random.uniform(1.2, 2.5)) > random.uniform(0.8, 2.2)
        return patches.astype(np.float32)
    mask = np.zeros((side, side), np.float32)
    centre = random.normal(side / 2, side / 4, 2).tolist()
    axes = 2 * radius, 2 * radius * random.uniform(0.1, 1)
    line = int(random.choice([cv2.FILLED, cv2.FILLED, 1, 3]))
    cv2.ellipse(mask, (centre, axes, random.uniform(0, 180)), [1], line)
    return mask


def _cloud(random: np.random.RandomState, side: int, slope: float) -> Floats:
    """Noise of unit variance, whose amplitude falls with frequency to the power of `slope`."""
    frequencies = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    frequencies[0, 0] = np.inf
    cloud = np.fft.irfft2(np.fft.rfft2(random.normal(size=(side, side))) / frequencies**slope)
    return np.asarray(cloud / cloud.std(), np.float32)
