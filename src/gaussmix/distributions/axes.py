"""Principal axes of diagonal and low-rank covariances, without forming the matrices."""

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from gaussmix.compute.covariance import Covariance, DiagonalCovariance, LowRankCovariance

_MIN_LANCZOS_VECTORS = 20


def orient_axes(directions: np.ndarray) -> np.ndarray:
    """The signs that make the largest entry of each column positive."""
    return np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(directions.shape[1])])


def find_leading_axes(covariances: Covariance, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The first matrix's largest eigenvalues and their eigenvectors, or None if a dense decomposition is as cheap."""
    n_features = covariances.n_features
    if isinstance(covariances, DiagonalCovariance):
        features = np.argsort(-covariances.variances[0], kind="stable")[:count]
        return covariances.variances[0, features], (np.arange(n_features)[:, None] == features).astype(float)
    if not isinstance(covariances, LowRankCovariance) or n_features <= max(2 * count + 1, _MIN_LANCZOS_VECTORS):
        return None
    loadings = covariances.loadings[0]
    noise_variances = covariances.noise_variances[0]
    operator = LinearOperator(
        (n_features, n_features), lambda vector: loadings @ (vector @ loadings) + noise_variances * vector, dtype=float
    )
    variances, directions = eigsh(operator, count, which="LA", rng=0)
    return variances[::-1], (directions * orient_axes(directions))[:, ::-1]
