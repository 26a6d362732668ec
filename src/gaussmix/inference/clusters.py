"""The clusters and thresholds that summaries, plots and labelled output show beside the components."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.statistics import TINY
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.number_formats import format_at_scale

_PROBE_DEVIATIONS = 1e-3  # far above the rounding error of a threshold


class ClusterTotals(NamedTuple):
    """Per cluster: the indices of its components, and their pooled size, weight and means."""

    components: list[list[int]]
    sizes: np.ndarray
    weights: np.ndarray
    means: np.ndarray


def find_clusters(mixture: Mixture) -> np.ndarray | None:
    """Return each component's cluster, or None if every component is a cluster of its own."""
    clusters = mixture.group_components()
    return clusters if len(np.unique(clusters)) < len(mixture) else None


def pool_components(mixture: Mixture, clusters: np.ndarray, sizes: np.ndarray) -> ClusterTotals:
    """`clusters` and `sizes` have a value per component."""
    is_member = np.arange(clusters.max() + 1)[:, None] == clusters
    fractions = is_member * (mixture.weights + TINY)
    means = fractions / fractions.sum(axis=1, keepdims=True) @ mixture.means
    components = [np.flatnonzero(row).tolist() for row in is_member]
    return ClusterTotals(components, is_member @ sizes, is_member @ mixture.weights, means)


def is_cluster_boundary(mixture: Mixture, clusters: np.ndarray, threshold: float) -> bool:
    """Whether the most probable components just below and above `threshold` are in different clusters."""
    offset = _PROBE_DEVIATIONS * np.sqrt(mixture.variances.min())
    below, above = clusters[mixture.drop_noise().predict([threshold - offset, threshold + offset])]
    return bool(below != above)


def format_thresholds(mixture: Mixture) -> dict[float, str]:
    """Return the distinct thresholds of a mixture of one feature, each with its text."""
    thresholds = mixture.find_thresholds()
    distinct = np.unique(thresholds[~np.isnan(thresholds)])
    texts = format_at_scale(distinct, float(np.sqrt(np.median(mixture.variances))))
    return dict(zip(distinct.tolist(), texts, strict=True))
