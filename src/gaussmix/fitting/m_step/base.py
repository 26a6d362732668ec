"""The part of the M-step that every covariance type shares: weights, means, degrees of freedom and fixed values."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gaussmix.compute.covariance import Covariance
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent, assemble_parameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.fitting.m_step.floor import VarianceFloor
from gaussmix.fitting.m_step.student import INITIAL_DOF, update_dofs


class FixedParameters(NamedTuple):
    """The values to hold, and per component whether its weight, mean and covariance are held."""

    values: MixtureParameters
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureMStep(ABC):
    """Everything about a fit but its samples and its number of components.

    Attributes:
        reg_covar: added to every variance in place of `floor`.
        weight_prior: the concentration of a symmetric Dirichlet prior; 1 is flat.
        is_student: whether the components are Student-t. `dof` then holds their degrees of freedom, if not None.
        noise_log_widths: those of the noise component, if there is one.
    """

    floor: VarianceFloor
    hard: bool = False
    equal_weights: bool = False
    reg_covar: float | None = None
    weight_prior: float = 1.0
    is_student: bool = False
    dof: float | None = None
    noise_log_widths: np.ndarray | None = None
    fixed: FixedParameters | None = None

    @property
    @abstractmethod
    def covariance_type(self) -> str: ...

    @abstractmethod
    def count_covariance_parameters(self, n_components: int) -> int: ...

    @abstractmethod
    def _update_components(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None, is_rough: bool
    ) -> tuple[np.ndarray, Covariance]:
        """The means, and the factorized covariances."""

    def raise_floor(self, variances: np.ndarray, weights: np.ndarray) -> Self:
        """The same M-step with a floor per component: (n_components, n_features)."""
        return replace(self, floor=self.floor._replace(variances=np.maximum(self.floor.variances, variances)))

    @property
    def n_features(self) -> int:
        return len(self.floor.is_constant)

    def count_parameters(self, n_components: int) -> int:
        """The free parameters of a whole mixture. As in mclust, noise adds its weight and its volume."""
        n_weights = n_means = n_covariances = n_components
        if fixed := self.fixed:
            n_weights, n_means, n_covariances = (int((~is_held).sum()) for is_held in fixed[1:])
        count = 0 if self.equal_weights else max(n_weights - 1, 0)
        count += n_means * self.n_features + (self.count_covariance_parameters(n_covariances) if n_covariances else 0)
        return count + n_components * (self.is_student and self.dof is None) + 2 * (self.noise_log_widths is not None)

    def update_parameters(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None = None, is_rough: bool = False
    ) -> MixtureParameters:
        """If `is_rough`, an iterative structure takes only a few iterations, which is enough for an initialization."""
        weights, noise = self._update_weights(statistics)
        means, covariances = self._update_components(statistics, previous, is_rough)
        return assemble_parameters(weights, means, covariances, self._update_dofs(statistics), noise)

    def _update_weights(self, statistics: SufficientStatistics) -> tuple[np.ndarray, NoiseComponent | None]:
        counts = statistics.occupancy + (self.weight_prior - 1) if self.weight_prior != 1 else statistics.occupancy
        if self.equal_weights:
            counts = np.full(len(counts), counts.mean())
        noise_count = 0.0 if self.noise_log_widths is None else statistics.noise_occupancy
        if self.fixed and (is_held := self.fixed.weights).any():
            held_weights = self.fixed.values.weights
            scale = max(1 - held_weights[is_held].sum(), 0.0) / (counts[~is_held].sum() + noise_count + TINY)
            weights = np.where(is_held, held_weights, counts * ~is_held * scale)
        else:
            total = counts.sum() + noise_count
            weights, scale = counts / total, 1 / total
        if self.noise_log_widths is None:
            return weights, None
        return weights, NoiseComponent(float(noise_count * scale), self.noise_log_widths)

    def _update_dofs(self, statistics: SufficientStatistics) -> np.ndarray | None:
        if not self.is_student:
            return None
        if self.dof is not None or statistics.tails is None:
            return np.full(len(statistics), self.dof or INITIAL_DOF)
        return update_dofs(statistics.tails, self.n_features)

    def _hold_means(self, statistics: SufficientStatistics) -> SufficientStatistics:
        """The statistics with the fixed means, and with second moments about them."""
        if not self.fixed or not self.fixed.means.any():
            return statistics
        means = np.where(self.fixed.means[:, None], self.fixed.values.means, statistics.means)
        scales = np.sqrt(statistics.tails.scales)[:, None] if statistics.tails else 1.0
        covariances = statistics.covariances.add_outer_products((statistics.means - means) * scales)
        return replace(statistics, means=means, covariances=covariances)

    def compute_objective(self, parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
        """The log-likelihood (of the assigned components, if hard) plus the log prior."""
        return statistics.log_likelihood + self.compute_log_prior(parameters)

    def compute_log_prior(self, parameters: MixtureParameters) -> float:
        if self.weight_prior == 1 or self.equal_weights:
            return 0.0
        concentration, size = self.weight_prior, len(parameters)
        normalizer = math.lgamma(size * concentration) - size * math.lgamma(concentration)
        return normalizer + (concentration - 1) * float(np.log(parameters.weights + TINY).sum())
