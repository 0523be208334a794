"""What every way of running VGG-16 has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from cbir_core.arrays import Floats, Picture

SIDE = 224
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
"""The convolutions of each block, by their place in torchvision's `vgg16().features`."""
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255

Runtime = Literal["auto", "cuda", "int8", "float32"]


@dataclass(frozen=True)
class Compute:
    """Where the weights are, and what may be used to run them."""

    weights: Path | None = None
    threads: int = 1
    runtime: Runtime = "auto"
    warning: str | None = None
    """Why the configured method is not the one that runs. It is shown with the runtime."""


@dataclass(frozen=True)
class Maps:
    """The outputs of the last two pooling layers, and the finer cells."""

    pool4: Floats
    """(images, 14, 14, 512)"""
    pool5: Floats
    """(images, 7, 7, 512)"""
    cells: Floats
    """(images, 28, 28, 128), as `cells.py` defines them."""

    def __getitem__(self, images: slice) -> "Maps":
        return Maps(self.pool4[images], self.pool5[images], self.cells[images])


class Network(Protocol):
    description: str
    """Which runtime this is and, if it is a fallback, why."""
    batch: int
    """How many pictures at a time keep it busy."""

    def __call__(self, pictures: Sequence[Picture]) -> Maps: ...


def as_rgb(picture: Picture) -> Picture:
    return picture if picture.ndim == 3 else np.repeat(picture[..., None], 3, axis=2)
