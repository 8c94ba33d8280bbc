"""Improved Fisher vectors (Perronnin, Sánchez and Mensink 2010) over a diagonal Gaussian mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyreel.core.arrays import Array


@dataclass(frozen=True)
class Mixture:
    weights: Array
    means: Array
    variances: Array

    @classmethod
    def fit(cls, descriptors: Array, components: int, seed: int) -> "Mixture":
        import warnings

        from sklearn.mixture import GaussianMixture
        from threadpoolctl import threadpool_limits

        floor = 1e-3 * float(descriptors.var(axis=0).mean()) + 1e-6
        mixture = GaussianMixture(
            components,
            covariance_type="diag",
            reg_covar=floor,
            max_iter=25,
            init_params="k-means++",
            random_state=seed,
        )
        # The number of steps is bounded on purpose, so its warning says nothing.
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "openmp"):
            mixture.fit(descriptors.astype(np.float64))
        return cls(np.maximum(mixture.weights_, 1e-6), mixture.means_, mixture.covariances_)

    @cached_property
    def _log_density(self) -> Array:
        """Coefficients of 1, x and x² for each component."""
        constant = np.log(self.weights) - 0.5 * (
            np.log(self.variances) + self.means**2 / self.variances
        ).sum(axis=1)
        return np.asarray(np.c_[constant, self.means / self.variances, -0.5 / self.variances].T)

    def statistics(self, descriptors: Array) -> Array:
        """(component, 1 + 2·size): posterior-weighted sums of 1, x and x². Those of two sets add."""
        values = descriptors.astype(np.float64)
        powers = np.hstack([np.ones((len(values), 1)), values, values * values])
        log_density = powers @ self._log_density
        posterior = np.exp(log_density - log_density.max(axis=1, keepdims=True))
        return np.asarray((posterior / posterior.sum(axis=1, keepdims=True)).T @ powers)

    def vector(self, statistics: Array) -> Array:
        """Mean gradients, then variance gradients; signed square root; unit length. Zero for no descriptors."""
        count, (first, second) = statistics[:, :1], np.split(statistics[:, 1:], 2, axis=1)
        by_mean = (first - count * self.means) / np.sqrt(self.variances)
        by_variance = (
            (second - 2 * self.means * first + count * self.means**2) / self.variances - count
        ) / np.sqrt(2)
        gradient = (np.stack([by_mean, by_variance]) / np.sqrt(self.weights)[:, None]).ravel()
        return np.asarray(
            np.sign(gradient) * np.sqrt(np.abs(gradient) / (np.abs(gradient).sum() or 1)),
            np.float32,
        )
