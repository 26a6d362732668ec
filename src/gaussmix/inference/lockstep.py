"""EM on many small resamples at once. Their components are stacked, so an iteration is one E-step and one M-step."""

from dataclasses import replace
from typing import NamedTuple, TypeIs

import numpy as np

from gaussmix.compute.backend import HostBatch
from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.parameters import MixtureParameters, assemble_parameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import get_structure

_MAX_ITERATIONS = 400  # about the cost of one accelerated run of `run_em`
_MAX_WORK = 200_000  # multiply-adds in an E-step; above this, the time in Python that lockstep saves is negligible


class LockstepResult(NamedTuple):
    """`parameters` has the components of the first resample, then those of the second, and so on."""

    parameters: MixtureParameters
    is_converged: np.ndarray


def is_separable(m_step: MixtureMStep) -> TypeIs[StructuredMStep]:
    """Whether each component's update needs only its own statistics, or those pooled over its mixture."""
    if type(m_step) is not StructuredMStep or not m_step.structure.is_linear:
        return False
    has_prior = m_step.prior is not None or m_step.weight_prior != 1
    return not (has_prior or m_step.fixed or m_step.is_student or m_step.noise_log_widths is not None)


def suits_lockstep(batch: Batch, parameters: MixtureParameters) -> bool:
    """The kernel reorders samples that have missing values, which would mix the resamples."""
    is_plain = not batch.has_missing and batch.labels is None
    return is_plain and HostBatch(batch).estimate_work(parameters) <= _MAX_WORK


def run_lockstep_em(
    X: np.ndarray, weights: np.ndarray, m_step: StructuredMStep, initial: MixtureParameters, tolerance: float
) -> LockstepResult:
    """Run plain EM for each row of `weights` (n_resamples, n_samples), to within `tolerance` in log-likelihood."""
    n_resamples, size = len(weights), len(initial)
    resamples, samples = np.nonzero(weights)
    batch = HostBatch(Batch(X.take(samples, axis=0), weights[resamples, samples]))
    bounds = np.searchsorted(resamples, np.arange(n_resamples + 1))

    parameters = initial.take(np.tile(np.arange(size), n_resamples))
    final_weights, final_means = np.empty(parameters.weights.shape), np.empty(parameters.means.shape)
    final_values = np.empty(parameters.covariances.values.shape)
    active = np.arange(n_resamples)
    previous_objectives, previous_gains = np.full(n_resamples, -np.inf), np.full(n_resamples, np.inf)
    for _ in range(_MAX_ITERATIONS):
        jobs = np.column_stack([bounds[active], bounds[active + 1], size * np.arange(len(active))])
        statistics = batch.accumulate_groups(parameters, jobs, EStepOptions(hard=m_step.hard))
        objectives = statistics.get_group_log_likelihoods(size)
        parameters = _update_groups(m_step, statistics, size)
        components = _list_components(active, size)
        final_weights[components], final_means[components] = parameters.weights, parameters.means
        final_values[components] = parameters.covariances.values

        gains = np.abs(objectives - previous_objectives)
        remaining = np.flatnonzero(~_find_converged(gains, previous_gains, tolerance))
        active, previous_objectives, previous_gains = active[remaining], objectives[remaining], gains[remaining]
        if len(active) == 0:
            break
        if len(active) < len(jobs):
            parameters = parameters.take(_list_components(remaining, size))
    covariances = initial.explicit_covariances.with_values(final_values).factorize()
    assert covariances
    is_converged = ~np.isin(np.arange(n_resamples), active)
    return LockstepResult(assemble_parameters(final_weights, final_means, covariances), is_converged)


def _list_components(groups: np.ndarray, size: int) -> np.ndarray:
    return (size * groups[:, None] + np.arange(size)).ravel()


def _find_converged(gains: np.ndarray, previous_gains: np.ndarray, tolerance: float) -> np.ndarray:
    """Whether the last gain, and Aitken's estimate of the sum of the gains to come, are both within `tolerance`."""
    is_converged = (gains < tolerance) & np.isfinite(previous_gains)
    small, previous = gains[is_converged], previous_gains[is_converged]
    is_converged[is_converged] = (small**2 <= tolerance * (previous - small)) | (small < tolerance**2)
    return is_converged


def _update_groups(m_step: StructuredMStep, statistics: SufficientStatistics, size: int) -> MixtureParameters:
    """Pool what a mixture's components share; the M-step of the unconstrained structure then does the rest."""
    occupancy = statistics.occupancy.reshape(-1, size)
    weights = occupancy / (occupancy.sum(axis=1, keepdims=True) + TINY)
    if m_step.structure.is_shared:
        covariances = statistics.explicit_covariances
        grouped = covariances.values.reshape(*weights.shape, *covariances.values.shape[1:])
        pooled = np.einsum("rk,rkij->rij", weights, grouped)
        statistics = replace(statistics, covariances=covariances.with_values(pooled).repeat(size))
    floor = m_step.floor
    if floor.variances.ndim == 2:
        floor = floor._replace(variances=np.tile(floor.variances, (len(weights), 1)))
    structure = get_structure(m_step.structure.letters.replace("E", "V"))
    updated = replace(m_step, structure=structure, floor=floor).update_parameters(statistics)
    weights = np.full(weights.size, 1 / size) if m_step.equal_weights else weights.ravel()
    return assemble_parameters(weights, updated.means, updated.covariances)
