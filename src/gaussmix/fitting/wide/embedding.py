"""Samples in their leading principal components, where clustering is cheap and most of the noise is gone."""

from typing import NamedTuple

import numpy as np

_OVERSAMPLING = 8  # extra columns of the randomized subspace iteration
_POWER_ITERATIONS = 2
_MIN_RESOLVED_VARIANCE = 1e-5  # of the total
_FAR_RATIO = 10.0  # of the distance between clusters to their radius
_CLUSTER_SPACING = 2.0  # in ranges
_NEIGHBOUR_COUNT = 256
_OUTLIER_RATIO = 2.0  # of the median squared distance to a nearest neighbour


class Embedding(NamedTuple):
    """Centred float32 coordinates with a total variance of about 1, whatever the features' units.

    Attributes:
        Z: (n_samples, n_dimensions), in descending order of variance.
        weights: (n_samples,), which sum to 1.
        sample_count: the number of independent samples, for penalties.
        signal_dimensions: how many leading dimensions have more variance than noise would give them.
        is_projection: whether the features are more than the dimensions that were asked for.
    """

    Z: np.ndarray
    weights: np.ndarray
    sample_count: float
    signal_dimensions: int
    is_projection: bool

    def truncate(self, n_dimensions: int) -> Embedding:
        return self._replace(Z=np.ascontiguousarray(self.Z[:, :n_dimensions]))


def embed_samples(
    X: np.ndarray, weights: np.ndarray, scales: np.ndarray, sample_count: float, n_dimensions: int
) -> Embedding:
    """Project complete samples, with each feature divided by its scale, on at most `n_dimensions` principal axes."""
    embedding = _project_samples(X, weights, scales, sample_count, n_dimensions)
    variances = embedding.weights @ embedding.Z**2
    if np.count_nonzero(variances > _MIN_RESOLVED_VARIANCE) > min(n_dimensions, *X.shape) // 2:
        return embedding
    # Most dimensions are flat, or else far clusters take so much of the variance that float32 resolves nothing in them.
    clusters = _find_far_clusters((X - X[0]) / scales, n_dimensions)
    if clusters is None:
        return embedding
    return _project_samples(
        _move_clusters_closer(X, clusters), weights, np.ones(len(scales)), sample_count, n_dimensions
    )


def _find_far_clusters(scaled: np.ndarray, max_clusters: int) -> np.ndarray | None:
    """Labels of clusters that are far narrower than their distances, by farthest-point traversal; None without any."""
    distances = np.vecdot(scaled, scaled)
    labels = np.zeros(len(scaled), np.intp)
    clusters = None
    for label in range(1, min(max_clusters, len(scaled) // 2)):
        previous_radius = distances.max()
        deviations = scaled - scaled[distances.argmax()]
        new_distances = np.vecdot(deviations, deviations)
        labels = np.where(new_distances < distances, label, labels)
        distances = np.minimum(new_distances, distances)
        if 0 < distances.max() < previous_radius / _FAR_RATIO**2:
            clusters = labels
    return clusters


def centre_clusters(X: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Each sample's deviation from the mean of its cluster."""
    deviations = np.empty(X.shape)
    for cluster in np.unique(clusters):
        members = X[clusters == cluster]
        deviations[clusters == cluster] = members - (members[0] + (members - members[0]).mean(axis=0))
    return deviations


def _move_clusters_closer(X: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Scale the features by their ranges within clusters, and put the clusters at a distance that separates them.

    Each gets a direction of its own, since the choice of size would take a row of clusters for one long component.
    """
    moved = centre_clusters(X, clusters)
    ranges = np.ptp(moved, axis=0)
    corners = np.random.default_rng(0).integers(2, size=(clusters.max() + 1, X.shape[1]))
    return moved / np.where(ranges > 0, ranges, 1.0) + _CLUSTER_SPACING * corners[clusters]


def _project_samples(
    X: np.ndarray, weights: np.ndarray, scales: np.ndarray, sample_count: float, n_dimensions: int
) -> Embedding:
    weights = (weights / weights.sum()).astype(np.float32)
    scaled = np.divide(X - X[0], scales, out=np.empty(X.shape, np.float32), casting="same_kind")
    scaled -= weights @ scaled
    total_variance = float(weights @ np.vecdot(scaled, scaled)) or 1.0
    Z = scaled
    if scaled.shape[1] > n_dimensions + _OVERSAMPLING:
        Z = scaled @ _find_leading_subspace(scaled, weights, n_dimensions + _OVERSAMPLING)
    variances, axes = np.linalg.eigh((Z.T * weights) @ Z)
    # A dimension without variance would pass for a direction in which the clusters have no noise.
    count = max(1, min(n_dimensions, np.count_nonzero(variances > 1e-6 * total_variance)))
    variances = variances[::-1][:count] / total_variance
    axes = axes[:, ::-1][:, :count]
    Z = Z @ (axes / np.float32(np.sqrt(total_variance)))
    signal_dimensions = _count_signal_dimensions(variances, X.shape[1], sample_count)
    return Embedding(Z, weights, sample_count, signal_dimensions, X.shape[1] > n_dimensions)


def _find_leading_subspace(scaled: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Randomized subspace iteration (Halko, Martinsson and Tropp, 2011): (n_features, size), orthonormal."""
    basis = np.random.default_rng(0).standard_normal((scaled.shape[1], size), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis * weights[:, None]))[0]
    return basis


def _count_signal_dimensions(variance_fractions: np.ndarray, n_features: int, sample_count: float) -> int:
    """The leading variances that exceed the Marchenko-Pastur edge of the variance that they leave."""
    remaining = 1 - np.cumsum(variance_fractions) + variance_fractions
    noise_variances = remaining / (n_features - np.arange(len(variance_fractions)))
    is_signal = variance_fractions > noise_variances * (1 + np.sqrt(n_features / sample_count)) ** 2
    return int(np.argmin(np.append(is_signal, False)))


def find_inliers(X: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The indices of the samples that are not isolated. In many dimensions neighbours' distances vary little."""
    scaled = (X - X[0]) / scales
    norms = np.vecdot(scaled, scaled)
    neighbours = np.arange(0, len(X), max(1, len(X) // _NEIGHBOUR_COUNT))
    distances = norms[:, None] + norms[neighbours] - 2 * scaled @ scaled[neighbours].T
    distances[neighbours, np.arange(len(neighbours))] = np.inf
    nearest = distances.min(axis=1)
    return np.flatnonzero(nearest <= _OUTLIER_RATIO * max(np.median(nearest), 0.0))
