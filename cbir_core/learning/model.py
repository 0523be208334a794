"""A light model of labels, used only to rank: its probabilities never leave the search."""

import hashlib
import unicodedata
from dataclasses import asdict, dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Arrays, Codes, Floats, Mask, Positions
from cbir_core.codes.codec import Probe
from cbir_core.codes.hamming import hamming_probe
from cbir_core.features.descriptor import unit

COLUMN = "learnt"
_HALF_BITS = 128
CODE_BYTES = 2 * _HALF_BITS // 8
BALANCED_WEIGHT, LEARNT_WEIGHT = 1.0, 10.0
"""Of agreement on the labels, beside 1 for visual similarity."""
_NEARER, _LEAST_NEARER = 5, 12
"""How many unlabelled images may be nearer to a query than any labelled one: so many times what
chance gives, and at least enough for the query's own patient."""


def label_number(label: str) -> int:
    """Hashes a label, whatever its case and accents, so that a model stores no words."""
    letters = unicodedata.normalize("NFKD", label.casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return int.from_bytes(hashlib.blake2b(plain.encode(errors="replace"), digest_size=8).digest())


@dataclass(frozen=True)
class LabelModel:
    """Predicts labels from a method's `vectors`, (images, values), which all its methods take."""

    mean: Floats
    """The partition's, when the model was fitted."""
    weights: Floats
    """(values, classes) of logistic regressions: the labels, then each group's "none of them"."""
    biases: Floats
    groups: Positions
    """Each class's group. The classes of a group exclude each other, and no others."""
    strengths: Floats
    """How much agreement on each label counts, up to 1."""
    prototypes: Floats
    """(prototypes, values): what the labelled images look like."""
    ramp: Floats
    """The cosines to the nearest prototype at which familiarity is 0 and 1."""
    labels: NDArray[np.uint64]
    """The `label_number` of each label."""
    incidental: NDArray[np.uint64]
    """The same of the common labels that the pictures were found not to show."""
    landmarks: Floats
    """(landmarks, values): some of the labelled images, as they are."""
    radii: Floats
    """How far from each landmark a query may lie."""
    unlabelled: Floats
    """(images, values): a sample of the rest of the partition."""

    @classmethod
    def of(cls, arrays: Arrays) -> "LabelModel | None":
        """The model among a partition's stored arrays, if there is one."""
        if f"{COLUMN}_weights" not in arrays:
            return None
        return cls(**{each.name: arrays[f"{COLUMN}_{each.name}"] for each in fields(cls)})

    def arrays(self) -> Arrays:
        return {f"{COLUMN}_{name}": array for name, array in asdict(self).items()}

    def applies_to(self, vectors: Floats) -> Mask:
        """Whether each image is of a kind that the model learnt from.

        It must lie near a labelled image, in distance as well as in direction, and not among
        unlabelled ones alone, as the images of another anatomy do.
        """
        apart = distances(vectors, self.landmarks)
        nearer = distances(vectors, self.unlabelled) < apart.min(axis=1, keepdims=True)
        allowed = max(_LEAST_NEARER, _NEARER * len(self.unlabelled) / len(self.landmarks))
        is_near = (apart <= self.radii).any(axis=1) & (self.familiarity(vectors) >= 0.5)
        return np.asarray(is_near & (nearer.sum(axis=1) <= allowed))

    def likeliest_labels(self, vectors: Floats) -> list[tuple[float, int]]:
        """For each image, the greatest probability and the number of its label."""
        return [
            (float(row.max()), int(self.labels[row.argmax()]))
            for row in self.label_probabilities(vectors)
        ]

    def familiarity(self, vectors: Floats) -> Floats:
        """From 1 for an image like the labelled ones to 0 for one unlike them all."""
        nearest = (unit(vectors - self.mean) @ self.prototypes.T).max(axis=1)
        return np.asarray(np.interp(nearest, self.ramp, [0, 1]), np.float32)

    def label_probabilities(self, vectors: Floats) -> Floats:
        """The probabilities, (images, labels), fading for a weak label or an unfamiliar image.

        The dot product of two images' rows is how many labels they can be expected to share, each
        counted by its strength, and is at most 1.
        """
        logits = unit(vectors - self.mean) @ self.weights + self.biases
        odds = np.exp(logits.astype(np.float64))
        totals = odds @ (self.groups[:, None] == self.groups[: len(self.strengths)])
        weighted = odds[:, : len(self.strengths)] / totals * np.sqrt(self.strengths)
        scale = self.familiarity(vectors) / np.maximum(np.linalg.norm(weighted, axis=1), 1)
        return np.asarray(weighted * scale[:, None], np.float32)

    def encode(self, vectors: Floats, sharpness: int = 1) -> Codes:
        """Binary codes: half the bits follow the labels, and half the picture, to break ties."""
        label_probabilities = self.label_probabilities(vectors) ** sharpness
        for_labels, for_pictures = self._planes
        halves = label_probabilities @ for_labels, (vectors - self.mean) @ for_pictures
        return np.packbits(np.hstack(halves) > 0, axis=1)

    def probe(self, vectors: Floats) -> Probe:
        # The best partners of a query are surer of its label than the query itself is.
        return hamming_probe(COLUMN, self.encode(vectors, sharpness=2))

    @cached_property
    def _planes(self) -> tuple[Floats, Floats]:
        # This generator's numbers are frozen across NumPy's releases, as stored codes require.
        random = np.random.RandomState(0)
        sizes = len(self.strengths), len(self.weights)
        labels, pictures = (random.normal(size=(n, _HALF_BITS)) for n in sizes)
        return labels.astype(np.float32), pictures.astype(np.float32)


def distances(these: Floats, those: Floats) -> Floats:
    """Euclidean distances, (these, those)."""
    squares = np.sum(these**2, axis=1)[:, None] + np.sum(those**2, axis=1) - 2 * these @ those.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)), np.float32)
