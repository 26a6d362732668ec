"""The variance floor, and maximum-likelihood covariances of a structure above it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.updates import UpdateRule
from gaussmix.fitting.m_step.structures import Structure

_MARGIN = 1 + 1e-9  # keeps a variance that is set to the floor above it in spite of rounding
_MULTIPLIER_ITERATIONS = 4


class VarianceFloor(NamedTuple):
    """`variances` is (n_features,), or (n_components, n_features) where it follows each component's intervals."""

    variances: np.ndarray
    is_constant: np.ndarray


@dataclass(frozen=True)
class FlooredStructure:
    """Constant features take no part in a structure other than a sphere: all components get the floor there."""

    structure: Structure
    floor: VarianceFloor
    fits_constant_features: bool = False

    @cached_property
    def min_variances(self) -> np.ndarray:
        """The floor in force. A sphere's one variance is not raised by a constant feature."""
        variances, is_constant = self.floor
        if self.structure.is_spherical and not is_constant.all():
            variances = np.where(is_constant, 0.0, variances)
        if self.structure.is_spherical:
            return variances.max(axis=-1, keepdims=True).repeat(len(is_constant), axis=-1)
        return variances

    def create_update_rule(self) -> UpdateRule | None:
        """The same for the compiled M-step, if that covers it."""
        floors, is_linear = np.array(self.min_variances, order="C", ndmin=2), self.structure.is_linear
        rule = self.structure.update_rule._replace(
            floors=floors, singular_floors=np.array(self._singular_variances, order="C", ndmin=2)
        )
        if self._varying_features is None:
            return rule
        return rule._replace(constant_variances=_MARGIN * floors * self.floor.is_constant) if is_linear else None

    @cached_property
    def _varying_features(self) -> np.ndarray | None:
        is_constant = self.floor.is_constant
        if self.fits_constant_features or self.structure.is_spherical or is_constant.all() or not is_constant.any():
            return None
        return np.flatnonzero(~is_constant)

    def fit_covariances(
        self,
        sample_covariances: ExplicitCovariance,
        occupancy: np.ndarray,
        previous: ExplicitCovariance | None,
        is_feasible: bool,
    ) -> ExplicitCovariance:
        """Factorized covariances. `previous` starts the iteration; if `is_feasible`, the result is no worse."""
        structure, min_variances = self.structure, self.min_variances
        target = sample_covariances
        if not structure.is_linear and not target.factorize(self._singular_variances):
            target = target.clamp(self._singular_variances)  # volumes and shapes need matrices that are not singular
        fitted = self._fit_structure(target, occupancy, target if previous is sample_covariances else previous)
        factorized = fitted.factorize(min_variances)
        if factorized and target is sample_covariances:
            return factorized
        if not factorized:
            raise_to_floor = self._clamp if structure.is_linear else self._raise_iteratively
            factorized = raise_to_floor(fitted, target, occupancy).factorize()
        if factorized is None:
            raise ValueError("The variances of X overflow float64. Rescale its features.")
        if previous is not None and is_feasible and not structure.is_linear:
            # Here the floored solution is approximate, and EM must not lose likelihood.
            return min(factorized, previous, key=lambda option: _compute_cost(option, sample_covariances, occupancy))
        return factorized

    @cached_property
    def _singular_variances(self) -> np.ndarray:
        """Far enough below the floor that clamping to it changes no likelihood."""
        return 1e-3 * self.floor.variances

    def _fit_structure(
        self, sample_covariances: ExplicitCovariance, occupancy: np.ndarray, previous: ExplicitCovariance | None
    ) -> ExplicitCovariance:
        if (features := self._varying_features) is None:
            return self.structure.fit_covariances(sample_covariances, occupancy, previous)
        previous = previous and previous.select_features(features)
        fitted = self.structure.fit_covariances(sample_covariances.select_features(features), occupancy, previous)
        return fitted.embed_features(features, _MARGIN * self.floor.variances)

    def _clamp(self, fitted: ExplicitCovariance, _: ExplicitCovariance, occupancy: np.ndarray) -> ExplicitCovariance:
        """The exact solution for the linear structures, whose shared floors `share_floor` has prepared."""
        if self.structure.is_shared:
            return fitted.take([0]).clamp(np.atleast_2d(self.min_variances)[0]).repeat(len(fitted))
        return fitted.clamp(self.min_variances)

    def _raise_iteratively(
        self, fitted: ExplicitCovariance, target: ExplicitCovariance, occupancy: np.ndarray
    ) -> ExplicitCovariance:
        """Add each deficit to the sample covariances, as a Lagrange multiplier; then scale up to cover what is left."""
        min_variances, features = self.min_variances, self._varying_features
        for _ in range(_MULTIPLIER_ITERATIONS):
            target = target.with_values(target.values + fitted.clamp(min_variances).values - fitted.values)
            fitted = self._fit_structure(target, occupancy, fitted)
        if features is not None:
            fitted = fitted.select_features(features)
            min_variances = min_variances[..., features]
        factors = _MARGIN / np.clip(fitted.compute_floor_ratios(min_variances), 1e-6, 1.0)
        fitted = fitted.scale(np.full_like(factors, factors.max()) if self.structure.volume == "E" else factors)
        if features is not None:
            fitted = fitted.embed_features(features, _MARGIN * self.floor.variances)
        return fitted if fitted.factorize(self.min_variances) else fitted.clamp(self.min_variances)


def share_floor(variances: np.ndarray, structure: Structure, weights: np.ndarray) -> np.ndarray:
    """Components that share their volume or shape share the mean of their floors (n_components, n_features)."""
    return np.average(variances, axis=0, weights=weights + 1e-300) if "E" in structure.letters else variances


def _compute_cost(
    factorized: ExplicitCovariance, sample_covariances: ExplicitCovariance, occupancy: np.ndarray
) -> float:
    """Minus twice the expected complete-data log-likelihood, up to a constant."""
    traces = factorized.compute_precisions().compute_traces(sample_covariances)
    return float(occupancy @ (factorized.log_determinants + traces))
