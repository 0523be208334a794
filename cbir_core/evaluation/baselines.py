"""Other hashing methods, to compare the FFT codes with. The product uses none of them.

Each is fitted on centred vectors, (images, values), and scores them against one another.
"""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Floats, Mask, Positions
from cbir_core.evaluation.metrics import Scorer

_RABITQ_FACTOR_BITS = 64


def by_hamming(bits: Mask) -> Scorer:
    signs = np.where(bits, 1, -1).astype(np.float32)
    return lambda queries: signs[queries] @ signs.T


class Baselines:
    def __init__(self, vectors: Floats) -> None:
        self._vectors = vectors - vectors.mean(axis=0)
        axes = np.linalg.eigh(self._vectors.T @ self._vectors)[1][:, ::-1]
        self._principal = self._vectors @ axes

    def all(self) -> dict[str, Callable[[int], Scorer | None]]:
        """Each takes a size in bits, and gives None where it has no code of that size."""
        return {
            "LSH": self.lsh,
            "SH": self.spectral,
            "SpH": self.spherical,
            "PCAH": self.pca,
            "PCA-RR": self.pca_rotated,
            "DSH": self.density_sensitive,
            "CBE-opt": self.circulant,
            "ITQ": self.itq,
            "RaBitQ": self.rabitq,
        }

    def lsh(self, bits: int) -> Scorer:
        """Charikar 2002: random hyperplanes."""
        return by_hamming(self._vectors @ _random().normal(size=(self._vectors.shape[1], bits)) > 0)

    def pca(self, bits: int) -> Scorer:
        return by_hamming(self._leading(bits) > 0)

    def pca_rotated(self, bits: int) -> Scorer:
        return by_hamming(self._leading(bits) @ _rotation(bits) > 0)

    def itq(self, bits: int) -> Scorer:
        """Gong and Lazebnik 2011: the rotation under which taking signs loses least."""
        points, rotation = self._leading(bits), _rotation(bits)
        for _ in range(50):
            left, _, right = np.linalg.svd(points.T @ np.sign(points @ rotation))
            rotation = left @ right
        return by_hamming(points @ rotation > 0)

    def spectral(self, bits: int) -> Scorer:
        """Weiss et al. 2008: the slowest sinusoids along the principal axes."""
        points = self._leading(bits)
        spans = np.ptp(points, axis=0) + 1e-9
        frequencies = np.pi * np.arange(1, bits + 1)[:, None] / spans
        mode, axis = np.unravel_index(np.argsort(frequencies, axis=None)[:bits], frequencies.shape)
        return by_hamming(
            np.cos((points - points.min(axis=0))[:, axis] * frequencies[mode, axis]) > 0
        )

    def spherical(self, bits: int) -> Scorer:
        """Heo et al. 2012: spheres that each hold half, moved until any two share a quarter."""
        points, quarter = self._vectors, len(self._vectors) / 4
        pivots = points[_random().integers(len(points), size=(bits, 10))].mean(axis=1)
        pairs = ~np.eye(bits, dtype=np.bool_)
        for _ in range(50):
            distances = (
                np.sum(pivots**2, axis=1)
                - 2 * points @ pivots.T
                + np.sum(points**2, axis=1)[:, None]
            )
            inside = (distances <= np.median(distances, axis=0)).astype(np.float32)
            excess = (inside.T @ inside - quarter) / quarter * pairs
            if np.abs(excess[pairs]).mean() <= 0.1 and excess[pairs].std() <= 0.15:
                break
            pivots = pivots + (excess.sum(axis=1)[:, None] * pivots - excess @ pivots) / (2 * bits)

        def spherical_hamming(queries: Positions) -> Floats:
            shared = inside[queries] @ inside.T
            differing = inside[queries].sum(axis=1)[:, None] + inside.sum(axis=1) - 2 * shared
            return np.asarray(-differing / (shared + 0.1), np.float32)

        return spherical_hamming

    def density_sensitive(self, bits: int) -> Scorer | None:
        """Jin et al. 2014: of the planes between neighbouring clusters, those that split evenly."""
        points, groups = self._vectors, bits * 3 // 2
        if len(points) < groups:
            return None
        clustering: Any = faiss.Kmeans(points.shape[1], groups, niter=3, min_points_per_centroid=1)
        clustering.train(points)
        centres = clustering.centroids
        sizes = np.bincount(clustering.assign(points)[1], minlength=groups) / len(points)
        nearest = clustering.index.search(centres, 4)[1][:, 1:]
        pairs = np.stack([np.repeat(np.arange(groups), 3), nearest.ravel()], axis=1)
        first, second = centres[np.unique(np.sort(pairs, axis=1), axis=0).T]
        normals, offsets = (first - second).T, np.sum(first**2 - second**2, axis=1) / 2
        best = np.argsort(np.abs(sizes @ (centres @ normals > offsets) - 0.5))[:bits]
        return by_hamming(points @ normals[:, best] > offsets[best])

    def circulant(self, bits: int) -> Scorer | None:
        """Yu et al. 2014: a circulant projection, optimised by turns in time and in frequency."""
        size = self._vectors.shape[1]
        if size < bits:
            return None
        points = self._vectors * _random().choice([-1, 1], size)
        spectra = np.fft.rfft(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9))
        energy = np.sum(np.abs(spectra) ** 2, axis=0) / size
        response = np.fft.rfft(_random().normal(size=size))
        lengths = np.linspace(0, 3, 301)[:, None]
        for _ in range(10):
            codes = np.sign(np.fft.irfft(spectra * response, size)) / np.sqrt(size)
            codes[:, bits:] = 0
            pull = np.sum(np.fft.rfft(codes) * spectra.conj(), axis=0) / size
            # For each frequency: the distance to the codes, plus the departure from a rotation.
            cost = energy * lengths**2 - 2 * np.abs(pull) * lengths + (lengths**2 - 1) ** 2
            response = lengths[cost.argmin(axis=0), 0] * np.exp(1j * np.angle(pull))
        return by_hamming(np.fft.irfft(spectra * response, size)[:, :bits] > 0)

    def rabitq(self, bits: int) -> Scorer | None:
        """Gao and Long 2024, by FAISS. Its two floats a code count towards the size."""
        size = bits - _RABITQ_FACTOR_BITS
        if size <= 0:
            return None
        points = np.ascontiguousarray(self._leading(size) @ _rotation(size), np.float32)
        index = faiss.IndexRaBitQ(size)
        index.train(points)
        index.add(points)

        def estimated(queries: Positions) -> Floats:
            distances, found = index.search(points[queries], len(points))
            scores = np.empty_like(distances)
            np.put_along_axis(scores, found, -distances, axis=1)
            return np.asarray(scores, np.float32)

        return estimated

    def _leading(self, count: int) -> Floats:
        """The first principal components, filled up with zeros if there are too few."""
        leading = self._principal[:, :count]
        return np.pad(leading, ((0, 0), (0, count - leading.shape[1])))


def _random() -> np.random.Generator:
    return np.random.default_rng(0)


def _rotation(size: int) -> NDArray[Any]:
    return np.linalg.qr(_random().normal(size=(size, size)))[0].astype(np.float32)
