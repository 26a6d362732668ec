"""The choice of rank, from each component's leading eigenvalues."""

import math
from typing import NamedTuple

import numpy as np

_MIN_PENALTY = 1.0  # AIC's


class RankChoice(NamedTuple):
    """`gain` is the penalized log-likelihood per sample over that of rank 0."""

    rank: int
    gain: float


def compute_penalty(sample_count: float, n_components: int) -> float:
    """Log-likelihood per sample and parameter. It is BIC's, with the samples of one component, which estimate it."""
    return max(_MIN_PENALTY, math.log(sample_count / n_components) / 2) / sample_count


def compute_small_sample_factors(sample_count: float, n_components: int, max_rank: int) -> np.ndarray:
    """How much more than its parameters each axis overfits: the slope of generalized cross-validation's correction."""
    leverages = (np.arange(max_rank) + 2) * n_components / sample_count
    return (1 - np.minimum(leverages, 0.9)) ** -3


def compute_rank_limit(sample_count: float, n_components: int, n_features: int) -> int:
    """Half of an average component's samples are left to estimate the noise."""
    return max(0, min(n_features - 1, int(sample_count / n_components / 2) - 1))


def choose_rank(
    eigenvalues: np.ndarray, weights: np.ndarray, total_variance: float, n_features: int, penalty: float | np.ndarray
) -> RankChoice:
    """The number of leading axes that each gain more log-likelihood than `penalty` times their parameters.

    `eigenvalues` is (n_components, max_rank) in descending order, and `total_variance` the mean trace. `penalty` may
    differ by axis.
    """
    ranks = np.arange(eigenvalues.shape[1] + 1)
    residuals = total_variance - np.append(0.0, np.cumsum(weights @ eigenvalues))
    noise_variances = np.maximum(residuals, 1e-12 * total_variance + 1e-300) / (n_features - ranks)
    axis_terms = weights @ np.log(np.maximum(eigenvalues, noise_variances[1:]))
    gains = -(axis_terms + np.diff((n_features - ranks) * np.log(noise_variances))) / 2
    net_gains = gains - penalty * len(weights) * (n_features - ranks[:-1])
    rank = int(np.argmin(np.append(net_gains > 0, False)))
    return RankChoice(rank, float(net_gains[:rank].sum()))
