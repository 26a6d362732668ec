"""Low-rank parameters from a partition, by each component's principal axes."""

from functools import partial

import numpy as np

from gaussmix.compute.parameters import MixtureParameters, assemble_parameters
from gaussmix.compute.threads import map_in_threads
from gaussmix.fitting.initialization.given import match_family
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.m_step.low_rank import LowRankMStep
from gaussmix.fitting.wide.memberships import Partition
from gaussmix.fitting.wide.rank import choose_rank, compute_penalty, compute_rank_limit, compute_small_sample_factors
from gaussmix.fitting.wide.scales import compute_scales

_MAX_AUTO_RANK = 32
_MAX_EXACT_SIZE = 256  # a larger Gram matrix is first reduced by subspace iteration
_POWER_ITERATIONS = 4


def _find_principal_axes(deviations: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` leading eigenvalues of D^T D, and their axes as rows. Those beyond its rank are 0."""
    n_samples, n_features = deviations.shape
    if min(n_samples, n_features) > max(_MAX_EXACT_SIZE, 4 * count):
        basis = deviations @ np.random.default_rng(0).standard_normal((n_features, 2 * count + 8))
        for _ in range(_POWER_ITERATIONS):
            basis = deviations @ np.linalg.qr(deviations.T @ basis)[0]
        deviations = np.linalg.qr(basis)[0].T @ deviations
    if len(deviations) >= n_features:
        eigenvalues, axes = np.linalg.eigh(deviations.T @ deviations)
        return np.maximum(eigenvalues[: -count - 1 : -1], 0), axes.T[: -count - 1 : -1]
    leading = np.linalg.eigh(deviations @ deviations.T)[1].T[: -count - 1 : -1] @ deviations
    axes, triangle = np.linalg.qr(np.pad(leading, [(0, count - len(leading)), (0, 0)]).T)
    return triangle.diagonal() ** 2, axes.T


def _decompose_component(
    partition: Partition, scales: np.ndarray, count: int, component: int
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """The mean, and in scaled features the total variance, eigenvalues and axes."""
    mean, deviations = partition.centre_members(component)
    deviations /= scales
    return mean, float(np.vdot(deviations, deviations)), *_find_principal_axes(deviations, count)


def fit_low_rank(
    partition: Partition, factory: MStepFactory, rank: int | None
) -> tuple[LowRankMStep, MixtureParameters]:
    """With no `rank`, it is chosen."""
    scales, n_components = compute_scales(factory), len(partition.members)
    n_varying = int(np.count_nonzero(~factory.floor.is_constant))
    limit = min(_MAX_AUTO_RANK, compute_rank_limit(partition.sample_count, n_components, n_varying))
    memory_limit = factory.options.compute_component_limit(len(scales)) // n_components
    decompose = partial(_decompose_component, partition, scales, rank or max(1, min(limit, memory_limit)))
    means, traces, eigenvalues, axes = map(np.array, zip(*map_in_threads(decompose, range(n_components)), strict=True))
    weights = partition.occupancy / partition.occupancy.sum()
    if rank is None:
        penalty = compute_penalty(partition.sample_count, n_components)
        penalties = penalty * compute_small_sample_factors(partition.sample_count, n_components, eigenvalues.shape[1])
        rank = max(1, limit and choose_rank(eigenvalues, weights, weights @ traces, n_varying, penalties).rank)
    m_step = factory.create_low_rank(rank, scales)
    covariances = m_step.fit_covariances(axes, eigenvalues, weights, weights @ traces)
    if m_step.equal_weights:
        weights = np.full(n_components, 1 / n_components)
    return m_step, match_family(assemble_parameters(weights, means, covariances), m_step)
