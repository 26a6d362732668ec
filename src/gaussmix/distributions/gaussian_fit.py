"""The maximum-likelihood Gaussian of a small array, without the fixed cost of setting up an E-step."""

import numpy as np

from gaussmix.compute.covariance import FullCovariance
from gaussmix.compute.jit import Matrix, OutMatrix, OutStack, compile_entry_point
from gaussmix.compute.moments import fit_regular_gaussian
from gaussmix.compute.parameters import LOG_2PI, MixtureParameters
from gaussmix.distributions.parameter_validation import freeze_array

_MAX_OPERATIONS = 100_000  # n_samples x n_features^2, above which the E-step's vectorized kernel is faster
_MIN_EIGENVALUE_RATIO = 1e-6  # relative to the features' variances; above it a covariance needs no floor
_UNIT_WEIGHT = freeze_array(np.ones(1))


@compile_entry_point
def _compute_moments(X: Matrix, means: OutMatrix, covariances: OutStack, min_variances: OutMatrix) -> None:
    n_samples, n_features = X.shape
    for j in range(n_features):
        shift = 0.0
        for i in range(n_samples):
            shift += X[i, j] - X[0, j]  # keeps a constant feature exactly constant
        means[0, j] = X[0, j] + shift / n_samples
        for p in range(j + 1):
            mean_j, mean_p, even, odd = means[0, j], means[0, p], 0.0, 0.0  # two sums halve the wait for additions
            for i in range(1, n_samples, 2):
                even += (X[i - 1, j] - mean_j) * (X[i - 1, p] - mean_p)
                odd += (X[i, j] - mean_j) * (X[i, p] - mean_p)
            if n_samples % 2:
                even += (X[-1, j] - mean_j) * (X[-1, p] - mean_p)
            covariances[0, j, p] = covariances[0, p, j] = (even + odd) / n_samples
        min_variances[0, j] = _MIN_EIGENVALUE_RATIO * covariances[0, j, j]


def fit_gaussian_directly(X: np.ndarray, weights: np.ndarray | None) -> MixtureParameters | None:
    """The result of `fit_regular_gaussian`: None if values are missing or the covariance is nearly singular."""
    n_samples, n_features = X.shape
    if weights is not None or n_samples <= n_features or X.size * n_features > _MAX_OPERATIONS:
        return fit_regular_gaussian(X, weights)
    means, min_variances = np.empty((1, n_features)), np.empty((1, n_features))
    matrices = np.empty((1, n_features, n_features))
    _compute_moments(np.ascontiguousarray(X, float), means, matrices, min_variances)
    if (covariances := FullCovariance(matrices).factorize(min_variances)) is None:
        return None
    log_normalizers = np.array([-0.5 * (covariances.log_determinants[0] + n_features * LOG_2PI)])
    return MixtureParameters(
        weights=_UNIT_WEIGHT, means=means, covariances=covariances, log_normalizers=log_normalizers
    )
