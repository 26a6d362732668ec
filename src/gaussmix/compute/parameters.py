"""The parameters of a mixture, factorized for an E-step."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
lazy from scipy.special import digamma, gammaln

from gaussmix.compute.covariance import Covariance, ExplicitCovariance
from gaussmix.compute.covariance.base import Selection

LOG_2PI = math.log(2 * math.pi)
LOWEST_SCORE = -1e300  # replaces the log density of a sample whose distance overflows


class NoiseComponent(NamedTuple):
    """A constant density exp(-sum(log_widths)). Its marginals drop entries of `log_widths`, of shape (n_features,)."""

    weight: float
    log_widths: np.ndarray

    @property
    def log_weight(self) -> float:
        return math.log(self.weight) if self.weight > 0 else -math.inf


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class MixtureParameters:
    """Build these with `create_parameters`.

    Attributes:
        weights: (n_components,). Together with the noise component's they sum to 1.
        means: (n_components, n_features).
        covariances: factorized. For Student-t components these are the scale matrices.
        log_normalizers: (n_components,), the log weight plus the Gaussian log density at the mean.
        dofs: (n_components,) degrees of freedom, or None for Gaussian components.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: Covariance
    log_normalizers: np.ndarray
    dofs: np.ndarray | None = None
    noise: NoiseComponent | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_features(self) -> int:
        return self.means.shape[1]

    @property
    def explicit_covariances(self) -> ExplicitCovariance:
        """`covariances`, for code that serves only the diagonal and full forms."""
        return cast(ExplicitCovariance, self.covariances)

    def take(self, components: Selection) -> MixtureParameters:
        """Select or reorder components. The weights are not normalized again."""
        return MixtureParameters(
            weights=self.weights.take(components),
            means=self.means.take(components, axis=0),
            covariances=self.covariances.take(components),
            log_normalizers=self.log_normalizers.take(components),
            dofs=None if self.dofs is None else self.dofs.take(components),
            noise=self.noise,
        )

    def with_covariances(self, covariances: Covariance) -> MixtureParameters:
        """Replace the covariances with others that are known to be positive definite."""
        parameters = create_parameters(self.weights, self.means, covariances, dofs=self.dofs, noise=self.noise)
        assert parameters is not None
        return parameters

    def convert_form(self, form: type[ExplicitCovariance]) -> MixtureParameters:
        """Conversion to the diagonal form drops correlations."""
        return self if isinstance(self.covariances, form) else self.with_covariances(form.convert(self.covariances))

    def drop_normalizers(self) -> MixtureParameters:
        """Parameters whose log joint density is minus half the squared Mahalanobis distance."""
        return replace(self, log_normalizers=np.zeros(len(self)), dofs=None, noise=None)


def create_parameters(
    weights: np.ndarray,
    means: np.ndarray,
    covariances: Covariance,
    min_variances: np.ndarray | None = None,
    *,
    dofs: np.ndarray | None = None,
    noise: NoiseComponent | None = None,
) -> MixtureParameters | None:
    """Return None unless every covariance is positive definite and at least diag(min_variances)."""
    factorized = covariances.factorize(min_variances)
    return None if factorized is None else assemble_parameters(weights, means, factorized, dofs, noise)


def assemble_parameters(
    weights: np.ndarray,
    means: np.ndarray,
    factorized: Covariance,
    dofs: np.ndarray | None = None,
    noise: NoiseComponent | None = None,
) -> MixtureParameters:
    """From covariances that are already factorized."""
    log_normalizers = (
        np.log(weights)
        if np.count_nonzero(weights) == len(weights)
        else np.log(weights, np.full(len(weights), -np.inf), where=weights > 0)
    )
    log_normalizers -= 0.5 * (factorized.log_determinants + means.shape[1] * LOG_2PI)
    return MixtureParameters(
        weights=weights, means=means, covariances=factorized, log_normalizers=log_normalizers, dofs=dofs, noise=noise
    )


def create_moment_parameters(origins: np.ndarray, form: type[ExplicitCovariance]) -> MixtureParameters:
    """Components of constant density: an E-step of one of them takes the samples' moments about its origin."""
    zeros = form.create_zeros(*origins.shape)
    covariances = zeros.with_factors(zeros.values, np.zeros(len(origins)))
    return MixtureParameters(
        weights=np.ones(len(origins)), means=origins, covariances=covariances, log_normalizers=np.zeros(len(origins))
    )


def compute_student_offsets(dofs: np.ndarray, n_observed: np.ndarray | int) -> np.ndarray:
    """The log of a Student-t's normalizing constant over a Gaussian's, for `n_observed` features."""
    return gammaln((dofs + n_observed) / 2) - gammaln(dofs / 2) - n_observed / 2 * np.log(dofs / 2)


def compute_dof_offsets(dofs: np.ndarray, n_observed: np.ndarray | int) -> np.ndarray:
    """The h in: d log density / d dof = (h + 1 + log u - u) / 2, with u = (dof + n_observed) / (dof + distance^2)."""
    return digamma((dofs + n_observed) / 2) - digamma(dofs / 2) - np.log1p(n_observed / dofs)
