"""A Student-t mixture of the ordinary samples in contaminated data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.prior import DEFAULT_SHRINKAGE, NormalInverseWishart
from gaussmix.fitting.api import fit
from gaussmix.fitting.m_step.structures import LOW_RANK

_PRIOR_SAMPLES_PER_FEATURE = 4  # the weight of the uncorrelated covariance toward which each component is shrunk
_MIN_SHRINKAGE = 1e-3  # as a fraction of the samples; collinear features must not make rounding errors outliers
_MIN_SAMPLES_PER_FEATURE = 10  # in a component of average size, for another component to be tried
_MAX_COMPONENTS = 32
_MAX_CLUSTERED_SAMPLES = 4000  # with more, BIC spends components on the shape of a cluster, which ranks no better
_WINSOR_FACTOR = 3.0  # in widths of the central 80% of a feature's residuals
_MIN_RELATIVE_DEVIATION = 1e-6  # of a constant feature
_TOL = 1e-4
_FIT_STEPS, _REFIT_STEPS = 100, 8


@dataclass(frozen=True)
class InlierModel:
    """The samples, with frequency weights that are 0 in outlying clusters, and the options of their fits.

    Attributes:
        residuals: (n_samples, n_features), the deviations from the centre of the nearest cluster of inliers.
        clusters: the start of each fit.
        is_trimmed: masks the samples that no fit uses. They count toward the prior, so a rare value has a variance.
    """

    X: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    clusters: Mixture
    covariance_type: str
    dof: float
    is_trimmed: np.ndarray

    @classmethod
    def from_samples(
        cls,
        X: np.ndarray,
        weights: np.ndarray,
        n_components: int | None,
        covariance_type: str,
        dof: float,
        max_contamination: float,
    ) -> Self:
        """Cluster the samples. Unless `n_components` is given, set aside the clusters that may be contamination."""
        stride = max(1, len(X) // max(_MAX_CLUSTERED_SAMPLES, 100 * (n_components or 1)))
        if np.isnan(X[::stride]).all(axis=0).any():
            stride = 1
        searched = X[::stride]
        limit = int(np.clip(len(searched) // (_MIN_SAMPLES_PER_FEATURE * (X.shape[1] + 1)), 1, _MAX_COMPONENTS))
        size = n_components or ("auto" if limit > 1 else 1)
        # One component's location is all that is needed, and its covariance may be singular.
        search_type = "diag" if size == 1 and covariance_type != LOW_RANK else covariance_type
        clusters = _fit_student(
            searched, size, search_type, sample_weight=weights[::stride], dof=dof, max_components=limit
        ).mixture
        if n_components is None and (is_minor := _find_minor_clusters(clusters.weights, max_contamination)).any():
            weights = weights * ~is_minor[clusters.predict(X)]
            clusters = Mixture.from_parameters(_keep_components(clusters.parameters, np.flatnonzero(~is_minor)))
        residuals = X - clusters.means[clusters.predict(X)]
        return cls(X, weights, residuals, clusters, covariance_type, dof, np.zeros(len(X), bool))

    def find_remote_samples(self, fraction: float) -> np.ndarray:
        """Mask that fraction of the weight which is farthest from its cluster's centre, ignoring correlations."""
        variances = _compute_winsorized_variances(self.X, self.residuals, self.weights)
        n_observed = np.maximum(np.count_nonzero(~np.isnan(self.X), axis=1), 1)
        distances, labels = np.nansum(self.residuals**2 / variances, axis=1) / n_observed, self.clusters.predict(self.X)
        for label in np.unique(labels[self.weights > 0]):
            is_member = labels == label
            distances[is_member] /= _compute_quantile(distances[is_member], 0.5, self.weights[is_member]) or 1.0
        return distances > _compute_quantile(distances, 1 - fraction, self.weights)

    def fit_mixture(self, is_training: np.ndarray | None = None, start: Mixture | None = None) -> Mixture:
        """Fit the samples that the mask `is_training` selects. From a `start`, take only a few steps."""
        selection = slice(None) if is_training is None else is_training
        X, weights = self.X[selection], self.weights[selection]
        kept_weights = weights * ~self.is_trimmed[selection]
        if not (kept_weights @ ~np.isnan(X)).all() or np.count_nonzero(kept_weights) < len(self.clusters):
            return start or self.clusters  # the inliers of this selection lack a feature entirely, or are too few
        prior = None if self.covariance_type == LOW_RANK else _create_prior(X, self.residuals[selection], weights)
        result = _fit_student(
            X,
            covariance_type=self.covariance_type,
            prior=prior,
            sample_weight=kept_weights,
            start=start or self.clusters,
            dof=self.dof,
            max_iter=_REFIT_STEPS if start else _FIT_STEPS,
        )
        return result.mixture


_fit_student = partial(fit, family="t", weight_type="frequency", tol=_TOL)


def _find_minor_clusters(weights: np.ndarray, max_contamination: float) -> np.ndarray:
    """Mask the lightest clusters, up to `max_contamination` in all, that are under half a typical sample's cluster."""
    order = np.argsort(weights, kind="stable")
    is_minor = np.zeros(len(weights), bool)
    is_minor[order] = np.cumsum(weights[order]) <= max_contamination
    return is_minor & (weights < weights @ weights / 2)


def _keep_components(parameters: MixtureParameters, components: np.ndarray) -> MixtureParameters:
    kept = parameters.take(components)
    return replace(kept, weights=kept.weights / kept.weights.sum()).with_covariances(kept.covariances)


def _compute_quantile(values: np.ndarray, fraction: float | list[float], weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, fraction, axis=0, method="inverted_cdf", weights=weights)


def _compute_winsorized_variances(X: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The features' variances within clusters, which are positive. A gross error adds little, so it masks nothing."""
    observed_weights, filled = weights[:, None] * ~np.isnan(X), np.nan_to_num(residuals)
    lower, upper = _compute_quantile(filled, [0.1, 0.9], observed_weights)
    limits = np.where(upper > lower, _WINSOR_FACTOR * (upper - lower), np.inf)
    variances = np.average(np.minimum(np.abs(filled), limits) ** 2, axis=0, weights=observed_weights)
    maxima = np.nanmax(X, axis=0)
    ranges = maxima - np.nanmin(X, axis=0)
    magnitudes = np.where(ranges > 0, np.minimum(ranges, limits), np.abs(maxima) + (maxima == 0))
    return np.maximum(variances, (_MIN_RELATIVE_DEVIATION * magnitudes) ** 2)


def _create_prior(X: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> NormalInverseWishart:
    """Shrink toward the features' variances within clusters."""
    n_features = X.shape[1]
    prior_count = max(_PRIOR_SAMPLES_PER_FEATURE * n_features, _MIN_SHRINKAGE * weights.sum())
    scale = np.diag(prior_count * _compute_winsorized_variances(X, residuals, weights))
    centre = _compute_quantile(np.nan_to_num(X), 0.5, weights[:, None] * ~np.isnan(X))
    # Far from the centre, the prior on a mean would widen a narrow cluster, so it is negligible.
    return NormalInverseWishart(centre, DEFAULT_SHRINKAGE**6, n_features + 2, scale)
