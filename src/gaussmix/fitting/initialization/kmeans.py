"""Deterministic k-means by repeated bisection (Linde, Buzo and Gray, 1980)."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.covariance import DiagonalCovariance, ExplicitCovariance
from gaussmix.compute.parameters import MixtureParameters, assemble_parameters
from gaussmix.compute.statistics import SufficientStatistics, concatenate_statistics, split_statistics
from gaussmix.compute.updates import UpdateRule
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.em.fused import HostEStep, run_fused_em
from gaussmix.fitting.em.loop import StoppingRule
from gaussmix.fitting.m_step.structures import get_structure

_LLOYD_RULE = StoppingRule(0.0, 4)
_MIN_VARIANCE = 1e-12  # keeps rounding errors from making a standardized variance negative


class KMeansMStep(NamedTuple):
    """Equal weights and one fixed, factorized covariance turn hard EM into k-means in the metric of `covariance`."""

    covariance: ExplicitCovariance
    hard: bool = True
    update_rule: UpdateRule = UpdateRule(
        get_structure("EEE").constraints, has_equal_weights=True, holds_covariances=True
    )

    def update_parameters(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None = None
    ) -> MixtureParameters:
        size = len(statistics)
        return assemble_parameters(np.ones(size), statistics.means, self.covariance.take(np.zeros(size, int)))

    def compute_objective(self, parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
        return statistics.log_likelihood


def run_bisecting_kmeans(
    subsample: Subsample,
    n_clusters: int,
    variances: np.ndarray | None = None,
    form: type[ExplicitCovariance] = DiagonalCovariance,
) -> SufficientStatistics:
    """The clusters' statistics in `form`. Features are measured in `variances`, by default their own.

    The widest clusters are halved along their principal axes, which in the diagonal form are features.
    """
    statistics = subsample.compute_moments(form)
    if variances is None:
        variances = np.maximum(statistics.covariances.variances[0], subsample.resolution.min_variances)
    metric = form.from_variances(variances[None]).factorize()
    deviations = np.sqrt(variances)
    assert metric
    m_step, options = KMeansMStep(metric), EStepOptions(True, SEARCH_CUTOFF)
    while len(statistics) < n_clusters:
        covariances = statistics.explicit_covariances
        standardized = covariances.with_values(covariances.values / covariances.compute_outer_products(deviations))
        axes = standardized.add_variances(_MIN_VARIANCE).find_principal_axes()
        order = np.argsort(-statistics.occupancy * np.vecdot(axes, axes), kind="stable")
        chosen, others = np.split(order, [min(n_clusters - len(order), (len(order) + 1) // 2)])
        halves = split_statistics(statistics.take(chosen), axes[chosen] * deviations)
        initial = m_step.update_parameters(concatenate_statistics(statistics.take(others), *halves))
        statistics = run_fused_em(HostEStep(subsample.batch), m_step, initial, _LLOYD_RULE, options=options).statistics
    return statistics
