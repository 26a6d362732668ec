"""Terms of the divergences between two covariances, each a factorized stack of one matrix.

Diagonal and low-rank matrices are not made dense.
"""

import numpy as np

from gaussmix.compute.covariance import Covariance, FullCovariance, LowRankCovariance


def _as_low_rank(covariance: Covariance) -> LowRankCovariance:
    if isinstance(covariance, LowRankCovariance):
        return covariance
    return LowRankCovariance.from_loadings(np.empty((1, covariance.n_features, 0)), covariance.variances)


def _has_dense_matrix(first: Covariance, second: Covariance) -> bool:
    return isinstance(first, FullCovariance) or isinstance(second, FullCovariance)


def compute_relative_trace(covariance: Covariance, reference: Covariance) -> float:
    """trace(inv(reference) @ covariance)"""
    if _has_dense_matrix(covariance, reference):
        return float(np.sum(reference.whiten(np.linalg.cholesky(covariance.to_full().values).mT) ** 2))
    covariance, reference = _as_low_rank(covariance), _as_low_rank(reference)
    axes, excesses = reference.spectrum
    precision_diagonal = (1 - (excesses / (1 + excesses))[0] @ axes[0] ** 2) / reference.noise_variances[0]
    return float(
        precision_diagonal @ covariance.noise_variances[0] + np.sum(reference.whiten(covariance.loadings.mT) ** 2)
    )


def average_covariances(first: Covariance, second: Covariance) -> Covariance:
    """Factorized."""
    average: Covariance
    if _has_dense_matrix(first, second):
        average = FullCovariance((first.to_full().values + second.to_full().values) / 2)
    else:
        first, second = _as_low_rank(first), _as_low_rank(second)
        loadings = np.concatenate([first.loadings, second.loadings], axis=2) / np.sqrt(2)
        average = LowRankCovariance.from_loadings(loadings, (first.noise_variances + second.noise_variances) / 2)
    factorized = average.factorize()
    assert factorized is not None
    return factorized
