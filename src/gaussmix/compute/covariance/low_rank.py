"""Low-rank plus diagonal covariances, and the statistics that estimate them. Storage is O(n_features x rank)."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gaussmix.compute.covariance.base import Covariance, Regression, SecondMoments, Selection
from gaussmix.compute.covariance.explicit import FullCovariance


class Spectrum(NamedTuple):
    """In features divided by the noise's standard deviations, a covariance is I + axes^T diag(excesses) axes.

    Attributes:
        axes: (n_components, rank, n_features), with orthonormal rows.
        excesses: (n_components, rank). An axis with an excess of 0 still takes part in the next E-step's sketch.
    """

    axes: np.ndarray
    excesses: np.ndarray


class LowRankCovariance(Covariance):
    """W W^T + diag(noise_variances). Row 0 of `values` holds the noise variances, and the other rows hold W^T."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def from_loadings(cls, loadings: np.ndarray, noise_variances: np.ndarray) -> Self:
        """From `loadings` (n_components, n_features, rank) and `noise_variances` (n_components, n_features)."""
        return cls(np.concatenate([noise_variances[:, None], loadings.mT], axis=1))

    @classmethod
    def from_spectrum(cls, spectrum: Spectrum, noise_variances: np.ndarray) -> Self:
        loadings = spectrum.axes * np.sqrt(spectrum.excesses)[:, :, None] * np.sqrt(noise_variances)[:, None]
        covariances = cls.from_loadings(loadings.mT, noise_variances)
        covariances.spectrum = spectrum
        return covariances

    @property
    def noise_variances(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def loadings(self) -> np.ndarray:
        return self.values[:, 1:].mT

    @property
    def rank(self) -> int:
        return self.values.shape[1] - 1

    @cached_property
    def noise_deviations(self) -> np.ndarray:
        """(n_components, 1, n_features)"""
        return np.sqrt(self.values[:, :1])

    @cached_property
    def spectrum(self) -> Spectrum:
        _, singular_values, axes = np.linalg.svd(self.values[:, 1:] / self.noise_deviations, full_matrices=False)
        return Spectrum(axes, singular_values**2)

    @cached_property
    def variances(self) -> np.ndarray:  # type: ignore[override]
        return self.noise_variances + np.vecdot(self.loadings, self.loadings)

    def take(self, components: Selection) -> Self:
        taken = type(self)(self.values.take(components, axis=0))
        if hasattr(self, "log_determinants"):
            taken.spectrum = Spectrum(*(field.take(components, axis=0) for field in self.spectrum))
            taken.log_determinants = self.log_determinants.take(components)
        return taken

    def factorize(self, min_variances: np.ndarray | None = None) -> Self | None:
        if not np.isfinite(self.values).all() or (self.noise_variances <= 0).any():
            return None
        if min_variances is not None and (self.noise_variances < min_variances).any():
            return None
        self.log_determinants = np.log(self.noise_variances).sum(axis=1) + np.log1p(self.spectrum.excesses).sum(axis=1)
        return self

    def compute_precision_diagonals(self) -> np.ndarray:
        """The diagonals of the inverses: (n_components, n_features)."""
        axes, excesses = self.spectrum
        return (1 - np.vecmat(excesses / (1 + excesses), axes * axes)) / self.noise_variances

    def to_full(self) -> FullCovariance:
        return FullCovariance(self.loadings @ self.loadings.mT).add_variances(self.noise_variances).symmetrize()

    def to_explicit(self) -> FullCovariance:
        return self.to_full()

    def scale(self, factors: np.ndarray) -> Self:
        return self.from_spectrum(self.spectrum, self.noise_variances * factors[:, None])

    def select_features(self, features: Selection) -> Self:
        return type(self)(self.values.take(features, axis=2))

    def regress_features(self, given: Selection, others: Selection) -> Regression:
        known, unknown = self.select_features(given), self.select_features(others)
        weighted = known.loadings / known.noise_variances[:, :, None]
        latent_precisions = np.eye(self.rank) + known.loadings.mT @ weighted
        latent_roots = np.linalg.inv(np.linalg.cholesky(latent_precisions)).mT
        loadings = unknown.loadings @ latent_roots
        return Regression(weighted @ latent_roots, loadings.mT, self.from_loadings(loadings, unknown.noise_variances))

    def transform(self, matrix: np.ndarray) -> FullCovariance:
        loadings = matrix @ self.loadings
        noise = np.array([(matrix * variances) @ matrix.T for variances in self.noise_variances])
        return FullCovariance(loadings @ loadings.mT + noise).symmetrize()

    def whiten(self, deviations: np.ndarray) -> np.ndarray:
        axes, excesses = self.spectrum
        scaled = deviations / self.noise_deviations
        return scaled + (scaled @ axes.mT * (1 / np.sqrt(1 + excesses) - 1)[:, None]) @ axes

    def color(self, labels: np.ndarray, means: np.ndarray, Z: np.ndarray) -> None:
        axes, excesses = self.spectrum
        for k in np.unique(labels):
            members = labels == k
            draws = Z[members]
            draws += (draws @ axes[k].T * (np.sqrt(1 + excesses[k]) - 1)) @ axes[k]
            Z[members] = means[k] + draws * self.noise_deviations[k]

    def create_empty_moments(self) -> CovarianceSketch:
        basis = self.spectrum.axes / self.noise_deviations
        return CovarianceSketch(np.zeros((len(self), 1 + basis.shape[1], self.n_features)), basis)

    def has_same_matrices(self, other: Covariance) -> bool:
        return isinstance(other, LowRankCovariance) and np.array_equal(self.values, other.values)


class CovarianceSketch(SecondMoments):
    """Of each sample covariance S: its diagonal in row 0 of `values`, and `basis @ S` in the other rows.

    `basis` has the shape (n_components, rank, n_features). Only sketches with the same basis can be merged.
    """

    def __init__(self, values: np.ndarray, basis: np.ndarray) -> None:
        self.values, self.basis = values, basis

    @property
    def variances(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def products(self) -> np.ndarray:
        return self.values[:, 1:]

    def take(self, components: Selection) -> Self:
        return type(self)(self.values.take(components, axis=0), self.basis.take(components, axis=0))

    def with_values(self, values: np.ndarray) -> Self:
        return type(self)(values, self.basis)

    def add_variances(self, variances: np.ndarray) -> Self:
        """Add diag(variances), of shape (n_features,), to each matrix."""
        return self.with_values(self.values + np.insert(self.basis, 0, 1.0, axis=1) * variances)

    def compute_outer_products(self, vectors: np.ndarray) -> np.ndarray:
        rows = vectors[:, None, :]
        return np.concatenate([rows * rows, (self.basis @ rows.mT) * rows], axis=1)
