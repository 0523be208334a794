"""Product quantisation with 8-bit sub-codes, and asymmetric distance search, by FAISS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np

from cbir_core.arrays import Arrays, Codes, Features, Floats, Positions
from cbir_core.codes.codec import Probe

SUB_CODES = 32
_CENTROIDS = 256


class ProductCodec:
    """The codes make the shortlist, which is then ranked on the vectors that they were made of."""

    def __init__(self, vectors: Callable[[Features], Floats], centroids: Floats) -> None:
        """`vectors` are of unit length. `centroids` is (SUB_CODES, 256, values of a part)."""
        self.vectors = vectors
        self.code_bytes = {"code": SUB_CODES}
        self._centroids = centroids
        self._quantiser: Any = faiss.ProductQuantizer(SUB_CODES * centroids.shape[2], SUB_CODES, 8)
        faiss.copy_array_to_vector(centroids.ravel(), self._quantiser.centroids)

    @staticmethod
    def train(sample: Floats) -> Floats:
        """The centroids. A sample too small for them all is repeated."""
        quantiser = faiss.ProductQuantizer(sample.shape[1], SUB_CODES, 8)
        quantiser.cp.min_points_per_centroid = 1
        quantiser.train(np.resize(sample, (max(len(sample), _CENTROIDS), sample.shape[1])))
        centroids: Floats = faiss.vector_to_array(quantiser.centroids)
        return centroids.reshape(SUB_CODES, _CENTROIDS, -1)

    def encode(self, features: Features) -> dict[str, Codes]:
        return {"code": self._quantiser.compute_codes(self.vectors(features))}

    def decode(self, codes: Codes) -> Floats:
        decoded: Floats = self._quantiser.decode(codes)
        return decoded

    def probes(self, queries: Features) -> list[Probe]:
        return [Probe(("code",), len(queries), partial(self._nearest, self.vectors(queries)))]

    def similarity(self, queries: Features, candidates: Features) -> Floats:
        return np.asarray(np.minimum(self.vectors(queries) @ self.vectors(candidates).T, 1))

    def arrays(self) -> Arrays:
        return {"centroids": self._centroids}

    def _nearest(self, queries: Floats, columns: Arrays, count: int) -> Positions:
        """The queries stay unquantised, and the codes are scanned where they lie."""
        codes = columns["code"]
        distances = np.empty((len(queries), count), np.float32)
        positions = np.empty((len(queries), count), np.int64)
        heaps = faiss.float_maxheap_array_t()
        heaps.nh, heaps.k = len(queries), count
        heaps.val, heaps.ids = faiss.swig_ptr(distances), faiss.swig_ptr(positions)
        self._quantiser.search(
            faiss.swig_ptr(queries), len(queries), faiss.swig_ptr(codes), len(codes), heaps
        )
        return positions
