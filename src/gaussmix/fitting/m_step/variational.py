"""The variational M-step (Bishop, 2006, section 10.2), with scikit-learn's conventions for each covariance type."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.parameters import LOG_2PI, MixtureParameters, assemble_parameters
from gaussmix.compute.statistics import SufficientStatistics, compute_assignment_entropy
from gaussmix.compute.threads import limit_blas_threads
from gaussmix.distributions.prior import add_prior_samples
from gaussmix.fitting.em.loop import StoppingRule, run_em
from gaussmix.fitting.em.protocols import Callback, EStep
from gaussmix.fitting.m_step.structured import StructuredMStep


class Posterior(NamedTuple):
    """`concentration` has one row for a Dirichlet distribution, and two for the Beta sticks of a Dirichlet process."""

    parameters: MixtureParameters
    concentration: np.ndarray
    mean_precision: np.ndarray
    dof: np.ndarray

    def compute_expected_parameters(self) -> MixtureParameters:
        """Parameters whose log joint density is the expected log weight plus the expected log density."""
        digammas, n_features = digamma(self.concentration), self.parameters.n_features
        if len(digammas) == 1:
            log_weights = digammas[0] - digamma(self.concentration.sum())
        else:
            log_sticks, log_remainders = digammas - digamma(self.concentration.sum(axis=0))
            log_weights = log_sticks + np.concatenate([[0.0], log_remainders[:-1].cumsum()])
        corrections = digamma(self._half_dofs).sum(axis=0) + n_features * (
            np.log(2 / self.dof) - 1 / self.mean_precision
        )
        log_determinants = self.parameters.covariances.log_determinants
        log_normalizers = log_weights + (corrections - log_determinants - n_features * LOG_2PI) / 2
        return replace(self.parameters, log_normalizers=log_normalizers)

    def compute_log_normalizers(self) -> float:
        """The lower bound, without the entropy of the responsibilities and a constant."""
        n_features = self.parameters.n_features
        log_determinants = self.parameters.covariances.log_determinants
        wisharts = self.dof * (n_features * np.log(2 / self.dof) - log_determinants) / 2 + gammaln(self._half_dofs).sum(
            0
        )
        if len(self.concentration) == 1:
            weights = gammaln(self.concentration).sum() - gammaln(self.concentration.sum())
        else:
            weights = betaln(*self.concentration).sum()
        return float(wisharts.sum() + weights - n_features / 2 * np.log(self.mean_precision).sum())

    @property
    def _half_dofs(self) -> np.ndarray:
        return (self.dof - np.arange(self.parameters.n_features)[:, None]) / 2


class VariationalResult(NamedTuple):
    posterior: Posterior
    lower_bounds: list[float]
    converged: bool


@dataclass
class VariationalMStep:
    """The priors. `point_m_step` supplies the structure and the floor, and `scale` is a stack of one in its form."""

    point_m_step: StructuredMStep
    is_process: bool
    concentration: float
    mean: np.ndarray
    mean_precision: float
    dof: float
    scale: ExplicitCovariance
    hard = False

    def compute_posterior(self, statistics: SufficientStatistics) -> Posterior:
        occupancy, m_step = statistics.occupancy, self.point_m_step
        merged = add_prior_samples(statistics, self.mean, self.mean_precision)
        scatters = self.scale.with_values(merged.covariances.scale(merged.occupancy).values + self.scale.values)
        scatters = scatters.add_variances(occupancy[:, None] * (m_step.reg_covar or 0.0))
        dof = self.dof + (np.full_like(occupancy, occupancy.mean()) if m_step.structure.is_shared else occupancy)
        if self.is_process:
            later_occupancy = np.maximum(occupancy[::-1].cumsum()[::-1] - occupancy, 0)
            concentration = np.array([1 + occupancy, self.concentration + later_occupancy])
            sticks, remainders = concentration / concentration.sum(axis=0)
            weights = sticks * np.concatenate([[1.0], remainders[:-1].cumprod()])
        else:
            concentration = self.concentration + occupancy[None]
            weights = concentration[0]
        covariances = m_step.fit_covariances(scatters.scale(1 / dof), dof)
        parameters = assemble_parameters(weights / weights.sum(), merged.means, covariances)
        return Posterior(parameters, concentration, merged.occupancy, dof)

    def update_parameters(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None = None
    ) -> MixtureParameters:
        return self.compute_posterior(statistics).compute_expected_parameters()

    def compute_objective(self, parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
        """The lower bound after the update that these statistics lead to."""
        entropy = compute_assignment_entropy(parameters, statistics)
        return entropy + self.compute_posterior(statistics).compute_log_normalizers()

    @limit_blas_threads
    def maximize_bound(
        self,
        e_step: EStep,
        initial: Posterior,
        tol: float,
        max_iter: int,
        callback: Callback | None = None,
        previous_bound: float = -math.inf,
    ) -> VariationalResult:
        """Iterate until the lower bound changes by less than `tol`. `previous_bound` is that of `initial`, if known."""
        if max_iter == 0:
            return VariationalResult(initial, [], False)
        bounds = [previous_bound]

        def has_converged(parameters: MixtureParameters, statistics: SufficientStatistics, bound: float) -> bool:
            bounds.append(bound)
            if callback:
                callback(parameters, statistics, bound)
            return abs(bounds[-1] - bounds[-2]) < tol

        result = run_em(
            e_step, self, initial.compute_expected_parameters(), StoppingRule(0.0, max_iter - 1), has_converged
        )
        return VariationalResult(
            self.compute_posterior(result.statistics), bounds[1:], result.stop_reason == "callback"
        )
