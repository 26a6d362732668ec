"""A mixture with its samples, validated for plotting. No drawing happens here.

Nothing here forms the dense covariances of a mixture with more than `MAX_DENSE_FEATURES` features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from numpy.typing import ArrayLike

from gaussmix.compute.parameters import assemble_parameters
from gaussmix.distributions.conversion import Model, as_mixture
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.validation import as_samples, find_feature_indices, get_feature_names, move_to_host

MAX_DENSE_FEATURES = 100
# A component below both thresholds holds only outliers.
_MAX_OUTLIER_SAMPLES, _MAX_OUTLIER_WEIGHT = 4.5, 0.02
_MIN_INLIER_WEIGHT = 0.9

type FeatureSelection = Sequence[int | str] | int | str | None


@dataclass(frozen=True)
class PlotData:
    """A mixture, its samples `X` (possibly none, or a subsample of the `n_fitted_samples`) and its feature names."""

    mixture: Mixture
    X: np.ndarray
    feature_names: tuple[str, ...]
    n_fitted_samples: int

    @classmethod
    def from_model(cls, model: Model, X: ArrayLike | None = None) -> PlotData:
        mixture = as_mixture(model)
        n_features = mixture.n_features
        names = mixture.columns
        if X is None:
            samples = np.empty((0, n_features))
        else:
            samples = np.asarray(move_to_host(as_samples(X, n_features, mixture.columns)), float)
            names = names or get_feature_names(X)
        names = names or tuple(f"column {index + 1}" for index in range(n_features))
        return cls(mixture, samples, names, getattr(model, "n_rows", len(samples)))

    @cached_property
    def inlier_mask(self) -> np.ndarray:
        """False for each component fitted to a few outliers, which must not set the axes; shape (n_components,)."""
        weights = self.mixture.weights
        mask = (weights * self.n_fitted_samples > _MAX_OUTLIER_SAMPLES) | (weights >= _MAX_OUTLIER_WEIGHT)
        if not self.n_fitted_samples or weights[mask].sum() < _MIN_INLIER_WEIGHT * weights.sum():
            return np.ones(len(weights), bool)
        return mask

    @cached_property
    def inlier_weights(self) -> np.ndarray:
        """The weights renormalized with 0 for each outlier component; shape (n_components,)."""
        weights = self.mixture.weights * self.inlier_mask
        return weights / weights.sum()

    @cached_property
    def inlier_mixture(self) -> Mixture:
        """The mixture without its noise and its outlier components."""
        return select_components(self.mixture, np.flatnonzero(self.inlier_mask))

    @cached_property
    def feature_means(self) -> np.ndarray:
        return self.inlier_weights @ self.mixture.means

    @cached_property
    def within_variances(self) -> np.ndarray:
        """Each feature's pooled within-component variance; shape (n_features,)."""
        return self.inlier_weights @ self.mixture.variances

    @cached_property
    def total_variances(self) -> np.ndarray:
        """Each feature's variance under the inlier components; shape (n_features,)."""
        return self.within_variances + self.inlier_weights @ (self.mixture.means - self.feature_means) ** 2

    @cached_property
    def missing_mask(self) -> np.ndarray:
        return np.isnan(self.X)

    @cached_property
    def _assignment(self) -> tuple[np.ndarray, np.ndarray]:
        if not len(self.X):
            return np.empty(0, int), np.empty(0)
        assignment = self.mixture.assign(self.X)
        return assignment.labels, assignment.probability

    @property
    def labels(self) -> np.ndarray:
        """Each sample's component, or -1 for noise."""
        return self._assignment[0]

    @property
    def label_probabilities(self) -> np.ndarray:
        return self._assignment[1]

    @cached_property
    def imputed_X(self) -> np.ndarray:
        """`X` with each missing value at its mode in the sample's component; the mixture's mean can lie between."""
        if not self.missing_mask.any():
            return self.X
        if self.mixture.n_features > MAX_DENSE_FEATURES:  # with so many features, one component dominates anyway
            return self.inlier_mixture.impute(self.X)
        imputed = self.X.copy()
        is_incomplete = self.missing_mask.any(axis=1)
        for label in np.unique(self.labels[is_incomplete]):
            members = np.flatnonzero(is_incomplete & (self.labels == label))
            component = self.inlier_mixture if label < 0 else as_mixture(self.mixture[int(label)])
            imputed[members] = component.impute(self.X[members])
        return imputed

    @cached_property
    def constant_mask(self) -> np.ndarray:
        """True for each feature that has one value, in `X` and in every component; shape (n_features,)."""
        minima, maxima = compute_ranges(self.X).T
        is_at_value = np.abs(self.mixture.means - minima) < 1e-3 * compute_standard_deviations(self.mixture)
        return (minima == maxima) & is_at_value.all(axis=0)

    def subsample(self, max_samples: int) -> PlotData:
        """Return the same data with a reproducible subsample of at most `max_samples`."""
        if len(self.X) <= max_samples:
            return self
        indices = np.random.default_rng(0).choice(len(self.X), max_samples, replace=False)
        return replace(self, X=self.X[indices])

    def select_features(self, columns: FeatureSelection = None) -> list[int]:
        """Return the indices of `columns`; by default, of all non-constant features."""
        n_features = len(self.feature_names)
        if columns is None:
            return np.flatnonzero(~self.constant_mask).tolist() or list(range(n_features))
        return find_feature_indices(columns, self.feature_names, n_features)

    def rank_features(self, features: Sequence[int]) -> list[int]:
        """Return `features` in decreasing order of the fraction of their variance that lies between components."""
        within_fractions = self.within_variances / self.total_variances
        return sorted(features, key=lambda feature: within_fractions[feature])


def select_components(mixture: Mixture, components: np.ndarray) -> Mixture:
    """Return the mixture of `components` alone, without noise."""
    if len(components) == len(mixture) and mixture.parameters.noise is None:
        return mixture
    selected = mixture.parameters.take(components)
    weights = selected.weights / selected.weights.sum()
    parameters = assemble_parameters(weights, selected.means, selected.covariances, selected.dofs)
    return Mixture.from_parameters(parameters, mixture.columns)


def compute_standard_deviations(mixture: Mixture) -> np.ndarray:
    """Return each component's standard deviations (a Student-t's scales), shape (n_components, n_features)."""
    return np.sqrt(mixture.variances)


def compute_ranges(X: np.ndarray) -> np.ndarray:
    """Return each feature's minimum and maximum, ignoring NaN; shape (n_features, 2)."""
    # One feature at a time, since NumPy reduces a tall, narrow array along axis 0 many times more slowly.
    return np.array([[ufunc.reduce(values, initial=np.nan) for ufunc in (np.fmin, np.fmax)] for values in X.T])
