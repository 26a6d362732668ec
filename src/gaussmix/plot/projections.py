"""Linear maps from a mixture's features to the one or two axes of a panel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from sklearn.utils.extmath import randomized_svd

from gaussmix.distributions.mixture import Mixture
from gaussmix.plot.plot_data import MAX_DENSE_FEATURES, FeatureSelection, PlotData

_BASIS_SIZE = 32  # directions taken from the means, and as many from the samples, to reduce a wide mixture
_BASIS_SAMPLES = 2000
_SEPARATION_SAMPLES = 4000
_MIN_EIGENVALUE_RATIO = 1e-8
_TIE_BREAK_WEIGHT = 1e-4


@dataclass(frozen=True)
class Projection:
    """A selection of features, optionally followed by the affine map `matrix @ x + offset`."""

    features: tuple[int, ...]
    axis_names: tuple[str, ...]
    matrix: np.ndarray | None = None
    offset: np.ndarray | None = None

    def project_mixture(self, mixture: Mixture) -> Mixture:
        marginal = mixture.marginal(list(self.features))
        return marginal if self.matrix is None else marginal.transform(self.matrix, self.offset)

    def project_samples(self, X: np.ndarray) -> np.ndarray:
        selected = X.take(self.features, axis=1)
        return selected if self.matrix is None else selected @ self.matrix.T + self.offset


@dataclass(frozen=True)
class _ReducedMixture:
    """The inlier components, centred, in the orthonormal rows of `basis`, which span standardized features."""

    basis: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @property
    def within_covariance(self) -> np.ndarray:
        return np.tensordot(self.weights, self.covariances, 1)

    @property
    def between_covariance(self) -> np.ndarray:
        return (self.weights * self.means.T) @ self.means

    @property
    def total_covariance(self) -> np.ndarray:
        return self.within_covariance + self.between_covariance


def select_axes(data: PlotData, features: Sequence[int]) -> Projection:
    """Return the projection whose axes are `features` themselves."""
    return Projection(tuple(features), tuple(data.feature_names[feature] for feature in features))


def choose_projection(data: PlotData, columns: FeatureSelection = None) -> Projection:
    """Return the selected features if there are at most two, else their discriminant projection."""
    features = data.select_features(columns)
    return select_axes(data, features) if len(features) <= 2 else compute_discriminant_projection(data, features)


def compute_principal_projection(data: PlotData, features: Sequence[int]) -> Projection:
    """Return the two leading principal axes of the standardized features."""
    reduced = _reduce_mixture(data, features)
    variances, directions = _decompose_symmetric(reduced.total_covariance)
    titles = [f"axis {rank + 1} ({variance / len(features):.0%})" for rank, variance in enumerate(variances[:2])]
    return _build_projection(data, features, reduced, directions[:2], titles)


def compute_discriminant_projection(data: PlotData, features: Sequence[int]) -> Projection:
    """Return the two uncorrelated axes that separate the components, or the principal axes of a single component.

    In coordinates where the mixture has identity covariance, the axes are the leading eigenvectors of a kernel with
    one term for the means' differences and one for the covariances' (Scrucca, 2010). The second term can be mostly
    estimation noise, so it has full weight only if the projected components then overlap less.
    """
    if data.inlier_mask.sum() == 1 or len(features) == 1:
        return compute_principal_projection(data, features)
    reduced = _reduce_mixture(data, features)
    variances, principal_directions = _decompose_symmetric(reduced.total_covariance)
    rank = max(2, np.count_nonzero(variances > _MIN_EIGENVALUE_RATIO * variances[0]))
    whitening = principal_directions[:rank] / np.sqrt(variances[:rank, None])

    between_covariance = whitening @ reduced.between_covariance @ whitening.T
    covariance_differences = whitening @ (reduced.covariances - reduced.within_covariance) @ whitening.T
    mean_kernel = between_covariance @ between_covariance
    covariance_kernel = np.tensordot(reduced.weights, covariance_differences @ covariance_differences, 1)
    # Where neither term determines an axis (two components with equal covariances), the variance does.
    variance_kernel = _TIE_BREAK_WEIGHT**2 * np.diag(variances[:rank] / variances[0])

    candidates = []
    for covariance_weight in (_TIE_BREAK_WEIGHT, 1.0):
        kernel = mean_kernel + covariance_weight * covariance_kernel + variance_kernel
        _, eigenvectors = _decompose_symmetric(kernel)
        candidates.append(eigenvectors[:2] @ whitening)
    directions = min(candidates, key=lambda candidate: _estimate_overlap(reduced, candidate))
    return _build_projection(data, features, reduced, directions, ["discriminant 1", "discriminant 2"])


def _estimate_overlap(reduced: _ReducedMixture, directions: np.ndarray) -> float:
    """Return the Bayes error of the components projected on `directions`, to the nearest percent."""
    covariances = directions @ reduced.covariances @ directions.T
    regularized = covariances + _MIN_EIGENVALUE_RATIO * np.eye(len(directions))
    projected = Mixture(reduced.weights, reduced.means @ directions.T, regularized)
    samples = projected.sample(_SEPARATION_SAMPLES, random_state=0)
    return round(1 - projected.assign(samples).probability.mean(), 2)


def _reduce_mixture(data: PlotData, features: Sequence[int]) -> _ReducedMixture:
    indices = list(features)
    scales = np.sqrt(data.total_variances[indices])
    marginal = data.mixture.marginal(indices)
    standardized_means = (marginal.means - data.feature_means[indices]) / scales
    if len(indices) <= MAX_DENSE_FEATURES:
        basis = np.eye(len(indices))
        covariances = marginal.covariances / np.outer(scales, scales)
    else:
        basis = _compute_basis(data, indices, standardized_means)
        covariances = marginal.transform(basis / scales).covariances
    mask = data.inlier_mask
    return _ReducedMixture(basis, data.inlier_weights[mask], standardized_means[mask] @ basis.T, covariances[mask])


def _compute_basis(data: PlotData, features: list[int], standardized_means: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the leading directions of the component means and of the samples."""
    samples = data.X
    if len(samples) > _BASIS_SIZE:
        subsample = data.subsample(_BASIS_SAMPLES)
        samples = subsample.imputed_X[data.inlier_mask[subsample.labels] & (subsample.labels >= 0)]
    if len(samples) <= _BASIS_SIZE:
        samples = data.inlier_mixture.sample(_BASIS_SAMPLES, random_state=0)
    standardized_samples = (samples[:, features] - data.feature_means[features]) / np.sqrt(
        data.total_variances[features]
    )
    weighted_means = np.sqrt(data.inlier_weights)[:, None] * standardized_means
    # Dividing by the within-component variances gives the discriminant directions of a diagonal mixture.
    within_fractions = (data.within_variances / data.total_variances)[features]
    matrices = (standardized_samples, weighted_means, weighted_means / within_fractions)
    directions = np.vstack([_find_leading_directions(matrix, _BASIS_SIZE) for matrix in matrices])
    return _find_leading_directions(directions, len(directions))


def _find_leading_directions(matrix: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` leading right singular vectors, as rows, without those of the null space."""
    _, singular_values, directions = randomized_svd(matrix, min(max_count, *matrix.shape), random_state=0)
    return directions[singular_values > _MIN_EIGENVALUE_RATIO * singular_values[0]]


def _decompose_symmetric(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues in decreasing order, and the eigenvectors as rows."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return eigenvalues[::-1], eigenvectors.T[::-1]


def _build_projection(
    data: PlotData, features: Sequence[int], reduced: _ReducedMixture, directions: np.ndarray, titles: list[str]
) -> Projection:
    """Map `directions` back to the features, and name and orient each axis by its most correlated feature."""
    indices = list(features)
    loadings = directions @ reduced.total_covariance @ reduced.basis
    leading = np.abs(loadings).round(9).argmax(axis=1)
    signs = np.sign(loadings[np.arange(len(leading)), leading])
    matrix = signs[:, None] * (directions @ reduced.basis) / np.sqrt(data.total_variances[indices])
    leading_names = [data.feature_names[indices[index]] for index in leading]
    axis_names = tuple(f"{title}, led by {name}" for title, name in zip(titles, leading_names, strict=True))
    return Projection(tuple(indices), axis_names, matrix, -matrix @ data.feature_means[indices])
