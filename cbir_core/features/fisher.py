"""Fisher vectors of local descriptors: gradients of the means of a diagonal Gaussian mixture."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Floats
from cbir_core.features.descriptor import unit

DIMENSIONS = 192
COMPONENTS = 64
_VARIANCE_FLOOR = 0.01
"""The least variance, as a share of the mean. Grey pictures have none in 64 of the dimensions."""


@dataclass(frozen=True)
class Mixture:
    centre: Floats
    axes: Floats
    """(descriptor values, DIMENSIONS), by PCA."""
    weights: Floats
    means: Floats
    variances: Floats

    @classmethod
    def fit(cls, descriptors: NDArray[np.uint8]) -> "Mixture":
        from sklearn.decomposition import PCA
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        pca = PCA(DIMENSIONS, svd_solver="covariance_eigh")
        reduced = pca.fit_transform(descriptors.astype(np.float32))
        floor = _VARIANCE_FLOOR * float(reduced.var(axis=0).mean()) + 1
        mixture = GaussianMixture(
            COMPONENTS,
            covariance_type="diag",
            reg_covar=floor,
            max_iter=25,
            init_params="k-means++",
            random_state=0,
        )
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            mixture.fit(reduced)
        parts = pca.mean_, pca.components_.T, mixture.weights_, mixture.means_, mixture.covariances_
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def fisher_vector(self, descriptors: NDArray[np.uint8]) -> Floats:
        """Encode descriptors as one vector, power- and L2-normalised (Perronnin et al. 2010)."""
        points = (descriptors.reshape(-1, len(self.centre)) - self.centre) @ self.axes
        precisions = 1 / self.variances
        constant = 2 * np.log(self.weights) - np.sum(
            np.log(self.variances) + self.means**2 * precisions, axis=1
        )
        logs = points @ (self.means * precisions).T - points**2 @ precisions.T / 2 + constant / 2
        # Clipped, since arithmetic on denormal numbers is a hundred times slower.
        shares = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        gradient = shares.T @ points - shares.sum(axis=0)[:, None] * self.means
        gradient *= np.sqrt(precisions / self.weights[:, None])
        return unit((np.sign(gradient) * np.sqrt(np.abs(gradient))).ravel())
