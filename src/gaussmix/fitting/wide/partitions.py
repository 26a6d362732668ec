"""Initial partitions of embedded samples. None depends on the samples' order."""

from typing import NamedTuple

import numpy as np

from gaussmix.fitting.wide.embedding import Embedding

_POWER_ITERATIONS = 3
_LLOYD_ITERATIONS = 6
_LANDMARKS_PER_CLUSTER, _MIN_LANDMARKS = 5, 100
_LINK_WEIGHTS = np.array([12, 6, 4, 3], np.float32) / 25  # from a sample to its four nearest landmarks, as 1 / rank
_TINY = np.float32(1e-30)


class _Bisection(NamedTuple):
    """A cluster's two halves, and the weighted sum of squares that separating them removes."""

    gain: float
    halves: tuple[np.ndarray, np.ndarray]


def create_indicators(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """(n_clusters, n_samples) in float32."""
    return (labels == np.arange(n_clusters)[:, None]).astype(np.float32)


def _compute_centres(
    Z: np.ndarray, weights: np.ndarray, labels: np.ndarray, n_clusters: int
) -> tuple[np.ndarray, np.ndarray]:
    """The clusters' means and weights."""
    weighted = np.zeros((n_clusters, len(Z)), np.float32)
    weighted[labels, np.arange(len(Z))] = weights
    sizes = np.bincount(labels, weights, n_clusters).astype(np.float32) + _TINY
    return weighted @ Z / sizes[:, None], sizes


def _score_centres(Z: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(n_samples, n_centres), highest for the nearest."""
    scores = Z @ centres.T
    scores -= np.vecdot(centres, centres) / 2
    return scores


def _run_lloyd(Z: np.ndarray, weights: np.ndarray, labels: np.ndarray, n_clusters: int, max_iter: int) -> np.ndarray:
    """Stop before any cluster would become empty."""
    for _ in range(max_iter):
        updated = _score_centres(Z, _compute_centres(Z, weights, labels, n_clusters)[0]).argmax(axis=1)
        if np.array_equal(updated, labels) or not np.bincount(updated, minlength=n_clusters).all():
            break
        labels = updated
    return labels


def _bisect_cluster(Z: np.ndarray, weights: np.ndarray, members: np.ndarray) -> _Bisection:
    """The best cut across the cluster's principal axis."""
    if len(members) < 2:
        return _Bisection(-1.0, (members, members[:0]))
    deviations, weights = Z.take(members, axis=0), weights[members] + _TINY
    deviations -= weights @ deviations / weights.sum()
    positions = deviations @ deviations[np.vecdot(deviations, deviations).argmax()]
    for _ in range(_POWER_ITERATIONS):
        axis = (weights * positions) @ deviations
        positions = deviations @ (axis / (np.sqrt(axis @ axis) + _TINY))
    order = np.argsort(positions)
    sizes = np.cumsum(weights[order], dtype=float)
    sums = np.cumsum((weights * positions)[order], dtype=float)
    gains = sums[:-1] ** 2 * (1 / sizes[:-1] + 1 / (sizes[-1] - sizes[:-1] + _TINY))
    cut = int(gains.argmax()) + 1
    return _Bisection(float(gains[cut - 1]), (members[order[:cut]], members[order[cut:]]))


def _merge_by_ward(centres: np.ndarray, sizes: np.ndarray, n_clusters: int) -> np.ndarray:
    """A label below `n_clusters` for each centre."""
    centres, sizes, merged_labels = centres.astype(float), sizes.astype(float), np.arange(len(centres))
    norms = np.vecdot(centres, centres)
    costs = (norms[:, None] + norms - 2 * centres @ centres.T) / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    for _ in range(len(centres) - n_clusters):
        i, j = divmod(int(costs.argmin()), len(costs))
        merged = (sizes[i] + sizes) * costs[i] + (sizes[j] + sizes) * costs[j] - sizes * costs[i, j]
        costs[i] = costs[:, i] = merged / (sizes[i] + sizes[j] + sizes)  # Lance and Williams' update
        costs[j] = costs[:, j] = np.inf
        sizes[i] += sizes[j]
        merged_labels[merged_labels == j] = i
    return np.unique(merged_labels, return_inverse=True)[1]


def partition_by_kmeans(Z: np.ndarray, weights: np.ndarray, n_clusters: int) -> np.ndarray:
    """Bisect to twice as many clusters and merge back, which repairs the early cuts that went through a cluster."""
    n_leaves = min(2 * n_clusters, len(Z))
    leaves = [_bisect_cluster(Z, weights, np.arange(len(Z)))]
    while len(leaves) < n_leaves:
        best = max(range(len(leaves)), key=lambda index: leaves[index].gain)
        leaves += [_bisect_cluster(Z, weights, half) for half in leaves.pop(best).halves]
    labels = np.empty(len(Z), np.intp)
    for label, leaf in enumerate(leaves):
        labels[np.concatenate(leaf.halves)] = label
    labels = _run_lloyd(Z, weights, labels, n_leaves, _LLOYD_ITERATIONS // 2)
    merged_labels = _merge_by_ward(*_compute_centres(Z, weights, labels, n_leaves), n_clusters)
    return _run_lloyd(Z, weights, merged_labels[labels], n_clusters, _LLOYD_ITERATIONS)


def count_landmarks(n_samples: int, n_clusters: int) -> int:
    """0 if the samples are too few for `partition_by_graph`."""
    count = min(max(_MIN_LANDMARKS, _LANDMARKS_PER_CLUSTER * n_clusters), n_samples // 4)
    return count if count >= max(2 * n_clusters, 2 * len(_LINK_WEIGHTS)) else 0


def partition_by_graph(embedding: Embedding, n_clusters: int, seed: int) -> np.ndarray:
    """Landmark spectral clustering (Chen and Cai, 2011). It follows elongated clusters, which k-means cuts across."""
    Z, weights, samples = embedding.Z, embedding.weights, np.arange(len(embedding.Z))
    n_landmarks = count_landmarks(len(Z), n_clusters)
    # Drawing by distance from the mean makes the landmarks independent of the samples' order.
    by_distance = np.argsort(np.vecdot(Z, Z))
    landmarks = Z[np.random.default_rng(seed).choice(by_distance, n_landmarks, replace=False)]
    for _ in range(2):
        landmarks = _compute_centres(Z, weights, _score_centres(Z, landmarks).argmax(axis=1), n_landmarks)[0]

    scores = _score_centres(Z, landmarks)
    links = np.zeros((len(Z), n_landmarks), np.float32)
    for link_weight in _LINK_WEIGHTS:
        nearest = scores.argmax(axis=1)
        links[samples, nearest], scores[samples, nearest] = link_weight, -np.inf
    links /= np.sqrt(weights @ links + _TINY)
    weighted = links * np.sqrt(weights)[:, None]
    coordinates = links @ np.linalg.eigh(weighted.T @ weighted)[1][:, -n_clusters:]
    coordinates /= np.sqrt(np.vecdot(coordinates, coordinates))[:, None] + _TINY
    return partition_by_kmeans(coordinates, weights, n_clusters)
