"""A light model of labels, used only to rank: its probabilities never leave the search."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property

import numpy as np

from cbir_core.arrays import Arrays, Codes, Floats
from cbir_core.codes.codec import Probe
from cbir_core.codes.hamming import hamming_probe
from cbir_core.features.descriptor import unit

COLUMN = "learnt"
_HALF_BITS = 128
CODE_BYTES = 2 * _HALF_BITS // 8
WEIGHT = 10.0
"""Of agreement on the labels, beside 1 for visual similarity."""


@dataclass(frozen=True)
class Model:
    """All take a method's `vectors`, (images, values)."""

    mean: Floats
    """The partition's, when the model was fitted."""
    weights: Floats
    """(values, classes) of a logistic regression. The last class is all the rare labels."""
    biases: Floats
    prototypes: Floats
    """(prototypes, values): what the labelled images look like."""
    ramp: Floats
    """The cosines to the nearest prototype at which familiarity is 0 and 1."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Model | None":
        names = [f"{COLUMN}_{field.name}" for field in fields(cls)]
        return cls(*(arrays[name] for name in names)) if names[0] in arrays else None

    def arrays(self) -> Arrays:
        return {f"{COLUMN}_{name}": array for name, array in asdict(self).items()}

    def familiarity(self, vectors: Floats) -> Floats:
        """From 1 for an image like the labelled ones to 0 for one unlike them all."""
        nearest = (unit(vectors - self.mean) @ self.prototypes.T).max(axis=1)
        return np.asarray(np.interp(nearest, self.ramp, [0, 1]), np.float32)

    def beliefs(self, vectors: Floats) -> Floats:
        """(images, common labels), fading to 0 for an unfamiliar image.

        The product of two images' beliefs is the chance that they share a label.
        """
        logits = unit(vectors - self.mean) @ self.weights + self.biases
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        scale = self.familiarity(vectors)[:, None] / odds.sum(axis=1, keepdims=True)
        return np.asarray(odds[:, :-1] * scale, np.float32)

    def encode(self, vectors: Floats, sharpness: int = 1) -> Codes:
        """Half the bits follow the beliefs, and half the picture, which decides among equals."""
        beliefs = self.beliefs(vectors) ** sharpness
        for_labels, for_pictures = self._planes
        halves = beliefs @ for_labels, (vectors - self.mean) @ for_pictures
        return np.packbits(np.hstack(halves) > 0, axis=1)

    def probe(self, vectors: Floats) -> Probe:
        # The best partners of a query are surer of its label than the query itself is.
        return hamming_probe(COLUMN, self.encode(vectors, sharpness=2))

    @cached_property
    def _planes(self) -> tuple[Floats, Floats]:
        # This generator's numbers are frozen across NumPy's releases, as stored codes require.
        random = np.random.RandomState(0)
        values, classes = self.weights.shape
        labels, pictures = (random.normal(size=(n, _HALF_BITS)) for n in (classes - 1, values))
        return labels.astype(np.float32), pictures.astype(np.float32)
