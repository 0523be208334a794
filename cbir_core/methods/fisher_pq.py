"""Strezoski et al. 2015: dense OpponentSIFT, Fisher vectors, projection, product quantisation."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cbir_core.arrays import Arrays, Features, Floats, Picture
from cbir_core.codes.product import ProductCodec
from cbir_core.features import opponent_sift
from cbir_core.features.descriptor import unit
from cbir_core.features.fisher import Mixture
from cbir_core.features.network import Compute
from cbir_core.features.view import View
from cbir_core.methods.method import Encoder, Recipe

PROJECTED = 256
_POINTS_PER_IMAGE = 800
_MIXTURE_POINTS = 60_000


def vectors(features: Features) -> Floats:
    return np.ascontiguousarray(features).view("<f2").astype(np.float32)


@dataclass(frozen=True)
class FisherPq:
    model: Arrays = field(default_factory=dict, repr=False)
    """Empty until trained."""

    name = "fisher-pq"
    has_regions = False
    view = View(opponent_sift.SIDE, keep_shape=True)
    feature_bytes = 2 * PROJECTED
    training_images = 200

    @property
    def recipe(self) -> Recipe:
        return {"method": self.name, "version": 1}

    @cached_property
    def default_codec(self) -> ProductCodec:
        return self.codec(self.model)

    def train(self, pictures: Sequence[Picture], threads: int) -> Iterator[str | Arrays]:
        grids = []
        with ThreadPoolExecutor(threads) as pool:
            # Every other point each way: a quarter of the work, and much the same statistics.
            step = 2 * opponent_sift.STEP
            for grid in pool.map(
                lambda picture: opponent_sift.opponent_sift(picture, step), pictures
            ):
                grids.append(grid)
                yield f"describing image {len(grids)} of {len(pictures)}"
        yield "fitting the mixture"
        with threadpool_limits(threads):
            mixture = Mixture.fit(_some_points(grids))
            yield "fitting the projection and the quantiser"
            # The halves of each picture count as pictures too, or there would be too few.
            sample = np.stack([mixture.fisher_vector(part) for g in grids for part in _parts(g)])
            model = asdict(mixture) | _projection(sample)
        yield model | {"centroids": ProductCodec.train(_projected(model, sample))}

    def trained(self, model: Arrays) -> "FisherPq":
        return FisherPq(model)

    def fisher_vectors(self, pictures: Sequence[Picture], threads: int) -> Floats:
        mixture = Mixture(*(self.model[part.name] for part in fields(Mixture)))
        with ThreadPoolExecutor(threads) as pool:
            grids = pool.map(
                lambda p: mixture.fisher_vector(opponent_sift.opponent_sift(p)), pictures
            )
            return np.stack(list(grids))

    def compressed(self, fisher_vectors: Floats) -> Features:
        return _projected(self.model, fisher_vectors).astype("<f2").view(np.uint8)

    def encoder(self, compute: Compute) -> Encoder:
        return Encoder(
            lambda pictures: self.compressed(self.fisher_vectors(pictures, compute.threads)),
            "OpenCV",
            2 * compute.threads,
        )

    def vectors(self, features: Features) -> Floats:
        return vectors(features)

    def fit(self, sample: Features) -> ProductCodec:
        return ProductCodec(vectors, ProductCodec.train(vectors(sample)))

    def codec(self, arrays: Arrays) -> ProductCodec:
        return ProductCodec(vectors, arrays["centroids"])


def _some_points(grids: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    random = np.random.default_rng(0)
    flat = [grid.reshape(-1, grid.shape[-1]) for grid in grids]
    points = np.vstack([random.choice(each, _POINTS_PER_IMAGE) for each in flat])
    return random.permutation(points)[:_MIXTURE_POINTS]


def _parts(grid: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    return [grid, *np.array_split(grid, 2, axis=0), *np.array_split(grid, 2, axis=1)]


def _projection(sample: Floats) -> Arrays:
    """PCA, then a random rotation that gives each sub-code an equal share of the variance."""
    from sklearn.utils.extmath import randomized_svd

    mean = sample.mean(axis=0)
    axes = randomized_svd(sample - mean, min(PROJECTED, len(sample)), random_state=0)[2]
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(PROJECTED, PROJECTED)))[0]
    return {"mean": mean, "projection": (axes.T @ rotation[: len(axes)]).astype(np.float32)}


def _projected(model: Arrays, fisher_vectors: Floats) -> Floats:
    return unit((fisher_vectors - model["mean"]) @ model["projection"])
