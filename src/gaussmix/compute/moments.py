"""The mean and covariance of samples, in one pass."""

import numpy as np

from gaussmix.compute.backend import HostBatch
from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import ExplicitCovariance, FullCovariance
from gaussmix.compute.parameters import MixtureParameters, create_parameters
from gaussmix.compute.statistics import TINY, SufficientStatistics

_MIN_EIGENVALUE_RATIO = 1e-6  # relative to the features' variances; above it a covariance needs no floor


def compute_moments(batch: Batch, form: type[ExplicitCovariance] = FullCovariance) -> SufficientStatistics:
    return HostBatch(batch).compute_moments(form)


def compute_observed_means(X: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each feature's mean over its observed values, or NaN if it has none. It is exact for a constant feature."""
    weights = np.ones(len(X)) if weights is None else weights
    origin = np.fmax.reduce(X, axis=0).astype(float)
    return origin + weights @ np.nan_to_num(X - origin) / (weights @ ~np.isnan(X) + TINY)


def impute_means(X: np.ndarray, weights: np.ndarray | None = None, fallback: np.ndarray | float = 0.0) -> np.ndarray:
    """Replace each NaN with its feature's mean, or with `fallback` if the feature has no observed value."""
    means = compute_observed_means(X, weights)
    return np.where(np.isnan(X), np.where(np.isnan(means), fallback, means), X)


def fit_regular_gaussian(X: np.ndarray, weights: np.ndarray | None) -> MixtureParameters | None:
    """The maximum-likelihood Gaussian, or None if values are missing or the covariance is nearly singular."""
    if len(X) <= X.shape[1]:
        return None
    moments = compute_moments(Batch(X, weights))
    covariances = moments.explicit_covariances
    return create_parameters(np.ones(1), moments.means, covariances, _MIN_EIGENVALUE_RATIO * covariances.variances)
