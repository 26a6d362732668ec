"""The distribution of new samples under a full covariance that was fitted to few samples per feature.

Such a covariance is singular or has been shrunk, so the F distribution of `predictive` does not apply. Its sample
covariance is recovered and given a ridge. The mean and the variance of a new sample's squared Mahalanobis distance then
follow from the eigenvalues, as in generalized cross-validation. Without a ridge they are the F distribution's.
"""

from typing import NamedTuple

import numpy as np

MIN_SAMPLES_PER_FEATURE = 2  # with fewer, a sample covariance is singular or nearly so
_MAX_INTENSITY = 0.99


class RidgePredictive(NamedTuple):
    """A Student-t's scale matrix, and the reciprocal of its degrees of freedom."""

    scale: np.ndarray
    inverse_dof: float


def estimate_ridge_predictive(
    covariance: np.ndarray, pooled_variances: np.ndarray, scatter_count: float, is_student: bool
) -> RidgePredictive | None:
    """`scatter_count` is the number of samples less the number of means. None if the samples are all alike."""
    n_features, deviations = len(covariance), np.sqrt(pooled_variances)
    units = np.outer(deviations, deviations)
    fitted_eigenvalues, axes = np.linalg.eigh(covariance / units)
    eigenvalues = _remove_shrinkage(np.maximum(fitted_eigenvalues, 1e-300), scatter_count, is_student)
    if not eigenvalues.any():
        return None
    regularized = eigenvalues + eigenvalues.mean() * n_features / scatter_count
    leverages = eigenvalues / regularized
    total, squares = leverages.sum(), leverages @ leverages
    # The second term is the small-sample correction: without a ridge, the divisor is scatter_count - n_features - 1.
    residual_fraction = 1 - (total + squares / total) / scatter_count
    relative_variance = (squares / total**2 - 1 / scatter_count) / (1 - total / scatter_count) ** 2
    scale = (axes * regularized) @ axes.T * units * (total / residual_fraction / n_features)
    return RidgePredictive((scale + scale.T) / 2, max(relative_variance - 1 / n_features, 0.0))


def _remove_shrinkage(eigenvalues: np.ndarray, scatter_count: float, is_student: bool) -> np.ndarray:
    """The sample covariance's eigenvalues, from the ascending ones of its blend with the identity."""
    n_features = len(eigenvalues)
    # The sample covariance's own smallest eigenvalue is 0, or the Marchenko-Pastur edge.
    edge = max(1 - np.sqrt(n_features / scatter_count), 0.0) ** 2 * eigenvalues.mean()
    intensity = np.clip(eigenvalues[0] - edge, 0, _MAX_INTENSITY)
    recovered = (eigenvalues - intensity) / (1 - intensity)
    recovered[: max(0, n_features - int(np.ceil(scatter_count)))] = 0
    if is_student and recovered.any():  # a fitted Student-t's samples have a mean weighted distance of n_features
        recovered /= np.mean(recovered / eigenvalues)
    return recovered
