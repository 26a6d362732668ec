"""M-steps for components that have too few samples for a full covariance."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.distributions.ridge_predictive import MIN_SAMPLES_PER_FEATURE
from gaussmix.fitting.m_step.structured import StructuredMStep

_FLOOR_MARGIN = 1.01


@dataclass(frozen=True, kw_only=True, eq=False)
class ShrunkMStep(StructuredMStep):
    """Shrinks such a covariance toward the pooled variances. The shrinkage ends at `MIN_SAMPLES_PER_FEATURE`.

    The maximum-likelihood covariance would be singular: the floor would set its likelihood, and it would reject every
    new sample. The step is no maximizer, so its stopping rule needs `allow_decrease`.

    Attributes:
        sample_weight: the occupancy that counts as one independent sample.
    """

    sample_weight: float

    @classmethod
    def from_structured(cls, m_step: StructuredMStep, **own_fields: Any) -> Self:
        return cls(**own_fields, **{field.name: getattr(m_step, field.name) for field in fields(StructuredMStep)})

    def _update_components(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None, is_rough: bool
    ) -> tuple[np.ndarray, ExplicitCovariance]:
        shrunk = self._shrink_covariances(statistics)
        if shrunk is None:
            return super()._update_components(statistics, previous, is_rough)
        return super()._update_components(replace(statistics, covariances=shrunk), None, True)

    def _shrink_covariances(self, statistics: SufficientStatistics) -> ExplicitCovariance | None:
        """None if no covariance needs it."""
        covariances, occupancy = statistics.explicit_covariances, statistics.occupancy
        counts = self._count_samples(occupancy)
        deficits = np.clip(1 - counts / (MIN_SAMPLES_PER_FEATURE * self.n_features), 0, 1)
        if not deficits.any():
            return None
        target = self._pool_variances(covariances, occupancy)
        intensities = deficits * _estimate_intensities(self._pool_shapes(covariances, occupancy).values, target, counts)
        return self._blend_covariances(covariances, target, intensities)

    @property
    def _shares_shape(self) -> bool:
        return self.structure.shape == self.structure.orientation == "E"

    def _pool_shapes(self, covariances: ExplicitCovariance, occupancy: np.ndarray) -> ExplicitCovariance:
        """One matrix for each that the structure estimates, apart from volumes."""
        return covariances.average(occupancy / occupancy.sum()) if self._shares_shape else covariances

    def _count_samples(self, occupancy: np.ndarray) -> np.ndarray:
        """The independent samples of each matrix of `_pool_shapes`."""
        counts = occupancy / self.sample_weight
        return np.array([max(counts.sum() - len(counts), 0.0)]) if self._shares_shape else counts

    def _pool_variances(self, covariances: ExplicitCovariance, occupancy: np.ndarray) -> np.ndarray:
        variances = occupancy / occupancy.sum() @ covariances.variances
        return np.maximum(variances, np.atleast_2d(self.floor.variances).min(axis=0))

    def _blend_covariances(
        self, covariances: ExplicitCovariance, target_variances: np.ndarray, intensities: np.ndarray
    ) -> ExplicitCovariance:
        # A ridge above the floor saves the eigendecomposition that clamping needs.
        ridges = np.maximum(intensities[:, None] * target_variances, _FLOOR_MARGIN * self.floor.variances)
        blended, diagonal = covariances.scale(1 - intensities), np.arange(self.n_features)
        blended.values[:, diagonal, diagonal] += ridges * (intensities > 0)[:, None]
        return blended


@dataclass(frozen=True, kw_only=True, eq=False)
class RobustShrunkMStep(ShrunkMStep):
    """For Student-t or noise components: adds one sample per feature from a sphere in scaled features.

    Robust EM discounts the samples that leave a subspace, such as those that set a rare pixel. The covariance then
    contracts toward the subspace, and more samples are discounted. The pooled variances contract with it, so they
    cannot be the target.
    """

    feature_scales: np.ndarray

    def _shrink_covariances(self, statistics: SufficientStatistics) -> ExplicitCovariance:
        covariances, occupancy = statistics.explicit_covariances, statistics.occupancy
        if tails := statistics.tails:  # parameter-expanded EM; plain EM needs O(n_features) steps to find a volume
            shared_scale = np.average(tails.scales, weights=occupancy + TINY, keepdims=True)
            latent_scales = shared_scale if self.structure.volume == "E" else tails.scales
            covariances = covariances.scale(1 / np.where(latent_scales > 0, latent_scales, 1.0))
        is_varying, squared_scales = ~self.floor.is_constant, self.feature_scales**2
        n_varying, counts = max(1, int(is_varying.sum())), self._count_samples(occupancy)
        scaled_variance = (self._pool_variances(covariances, occupancy) / squared_scales) @ is_varying / n_varying
        target, intensities = scaled_variance * squared_scales * is_varying, n_varying / (n_varying + counts)
        blended = self._blend_covariances(covariances, target, intensities)
        if not self.is_student or not (shapes := self._pool_shapes(blended, occupancy).factorize()):
            return blended
        # The degrees of freedom would otherwise fall to make up for the volume that the shrinkage adds.
        volumes = shapes.compute_precisions().compute_traces(self._pool_shapes(covariances, occupancy)) / n_varying
        volumes = (counts * volumes + 1) / (counts + 1)  # a component with one sample has no volume of its own
        return self._blend_covariances(covariances.scale(volumes), volumes[:, None] * target, intensities)


def _estimate_intensities(matrices: np.ndarray, target_variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Oracle approximating shrinkage (Chen et al., 2010), in features divided by the target's deviations."""
    precisions = 1 / target_variances
    traces = matrices.diagonal(axis1=1, axis2=2) @ precisions
    scaled_matrices = (matrix / np.sqrt(target_variances) for matrix in matrices)
    squares = np.array([np.vecdot(scaled, scaled) @ precisions for scaled in scaled_matrices])
    spreads = (counts + 1) * np.maximum(squares - traces**2 / len(precisions), 0)
    return (squares + traces**2 + TINY) / np.maximum(spreads, squares + traces**2 + TINY)
