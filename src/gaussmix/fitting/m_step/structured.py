"""The maximum-likelihood and MAP M-step for the 14 covariance structures."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.parameters import MixtureParameters, assemble_parameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.compute.updates import UpdateRule
from gaussmix.distributions.prior import NormalInverseWishart, add_prior_samples
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.floor import FlooredStructure, share_floor
from gaussmix.fitting.m_step.structures import Structure
from gaussmix.fitting.m_step.student import MAX_DOF, MIN_DOF


class _CovariancePrior(NamedTuple):
    """Per component, the prior as a number of samples and their scatter, with the log of its constant."""

    pseudo_count: float
    scatter: ExplicitCovariance
    log_normalizer: float


@dataclass(frozen=True, kw_only=True, eq=False)
class StructuredMStep(MixtureMStep):
    """With `divide_prior`, `prior` is that of one component, and its scale is divided among however many there are."""

    structure: Structure
    prior: NormalInverseWishart | None = None
    divide_prior: bool = False

    @property
    def covariance_type(self) -> str:
        return self.structure.name

    @cached_property
    def _floored_structure(self) -> FlooredStructure:
        return FlooredStructure(self.structure, self.floor, bool(self.prior) and self.structure.is_linear)

    @cached_property
    def min_variances(self) -> np.ndarray | None:
        """The floor in force."""
        return None if self.reg_covar is not None else self._floored_structure.min_variances

    @cached_property
    def update_rule(self) -> UpdateRule | None:
        """This M-step for compiled code, if that covers it."""
        if self.prior or self.weight_prior != 1 or self.fixed or self.is_student or self.noise_log_widths is not None:
            return None
        if self.reg_covar is None:
            rule = self._floored_structure.create_update_rule()
        else:
            ridges = np.full((1, self.n_features), self.reg_covar)
            rule = self.structure.update_rule._replace(ridges=ridges)
        return rule._replace(has_equal_weights=True) if rule and self.equal_weights else rule

    def count_covariance_parameters(self, n_components: int) -> int:
        return self.structure.count_parameters(n_components, self.n_features)

    def raise_floor(self, variances: np.ndarray, weights: np.ndarray) -> Self:
        return super().raise_floor(share_floor(variances, self.structure, weights), weights)

    def _update_components(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None, is_rough: bool
    ) -> tuple[np.ndarray, ExplicitCovariance]:
        occupancy = statistics.occupancy + TINY
        if self.prior:
            statistics = add_prior_samples(statistics, self.prior.mean, self.prior.shrinkage)
        statistics = self._hold_means(statistics)
        covariances = statistics.explicit_covariances
        if self.prior:
            count, scatter, _ = self._get_covariance_prior(len(occupancy))
            occupancy = occupancy + count + 1
            scatters = covariances.scale(statistics.occupancy).values + scatter.values
            covariances = covariances.with_values(scatters / occupancy[:, None, None])
        if self.reg_covar:
            covariances = covariances.add_variances(self.reg_covar)
        earlier = None if previous is None else previous.explicit_covariances
        if self.fixed and self.fixed.covariances.any():
            return statistics.means, self._fit_free_covariances(covariances, occupancy, earlier)
        start = covariances if is_rough and earlier is None else earlier
        return statistics.means, self.fit_covariances(covariances, occupancy, start, is_feasible=earlier is not None)

    def _fit_free_covariances(
        self, sample_covariances: ExplicitCovariance, occupancy: np.ndarray, previous: ExplicitCovariance | None
    ) -> ExplicitCovariance:
        """The structure constrains only the covariances that are not fixed."""
        assert self.fixed
        free = np.flatnonzero(~self.fixed.covariances)
        values = self.fixed.values.covariances.values.copy()
        if len(free):
            variances = self.floor.variances
            m_step = (
                replace(self, floor=self.floor._replace(variances=variances[free])) if variances.ndim == 2 else self
            )
            earlier = previous and previous.take(free)
            values[free] = m_step.fit_covariances(sample_covariances.take(free), occupancy[free], earlier, True).values
        factorized = sample_covariances.with_values(values).factorize()
        assert factorized
        return factorized

    def fit_covariances(
        self,
        sample_covariances: ExplicitCovariance,
        occupancy: np.ndarray,
        previous: ExplicitCovariance | None = None,
        is_feasible: bool = False,
    ) -> ExplicitCovariance:
        """The factorized maximum-likelihood covariances that have the structure and are above the floor."""
        if self.reg_covar is None:
            return self._floored_structure.fit_covariances(sample_covariances, occupancy, previous, is_feasible)
        if not self.structure.is_linear and not sample_covariances.factorize():
            sample_covariances = sample_covariances.clamp(self.floor.variances)
        factorized = self.structure.fit_covariances(sample_covariances, occupancy, previous).factorize()
        if factorized is None:
            raise ValueError(
                f"A component collapsed, and reg_covar={self.reg_covar} does not keep its covariance positive "
                "definite. Leave reg_covar out to use the variance floor, or lower n_components."
            )
        return factorized

    def project_parameters(
        self,
        weights: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        dofs: np.ndarray | None,
        nearby: MixtureParameters,
    ) -> MixtureParameters | None:
        extrapolated, noise = self.structure.form(covariances), nearby.noise
        if noise:
            weights, noise = weights[:-1], noise._replace(weight=float(weights[-1]))
        if dofs is not None:
            dofs = np.clip(dofs, MIN_DOF, MAX_DOF) if self.dof is None else nearby.dofs
        factorized = extrapolated.factorize(self.min_variances)
        if not factorized or not self.structure.is_linear:
            if not (factorized or extrapolated.factorize()) or (self.fixed and self.fixed.covariances.any()):
                return None
            factorized = self.fit_covariances(extrapolated, weights, nearby.explicit_covariances)
        return assemble_parameters(weights, means, factorized, dofs, noise)

    def compute_log_prior(self, parameters: MixtureParameters) -> float:
        total = super().compute_log_prior(parameters)
        if self.prior:
            count, scatter, log_normalizer = self._get_covariance_prior(len(parameters))
            total += self.prior.log_kernel(parameters, count, scatter) + len(parameters) * log_normalizer
        return total

    def _get_covariance_prior(self, n_components: int) -> _CovariancePrior:
        """Diagonal and spherical covariances have inverse gamma priors. A shared covariance has one prior in all."""
        assert self.prior
        prior, n_features, form = self.prior, self.n_features, self.structure.form
        scatter = form.convert(prior.scale_covariance)
        variances = prior.scale_covariance.variances[0]
        if self.structure.is_spherical:
            count, n_scales = (prior.dof + 2) / n_features, 1
            scatter = form.from_variances(np.full((1, n_features), variances.mean() / n_features))
            log_normalizer = prior.log_normaliser(1, variances.mean(keepdims=True))
        elif form.is_diagonal:
            count = prior.dof + 2
            n_scales = n_features
            log_normalizer = prior.log_normaliser(1, variances)
        else:
            count = prior.dof + n_features + 1
            n_scales = n_features
            log_normalizer = prior.log_normaliser(n_features)
        scale_factor = n_components ** (-2 / n_features) if self.divide_prior else 1.0
        log_normalizer += n_scales * prior.dof / 2 * math.log(scale_factor)
        fraction = 1 / n_components if self.structure.is_shared else 1.0
        return _CovariancePrior(
            fraction * count, scatter.scale(np.array([fraction * scale_factor])), fraction * log_normalizer
        )
