"""Diagonal and full covariances."""

from functools import cached_property
from typing import Self

import numpy as np

from gaussmix.compute.covariance.base import Covariance, ExplicitCovariance, MatrixStack, Regression, Selection
from gaussmix.compute.covariance.blocked import factorize_wide_matrices
from gaussmix.compute.covariance.kernels import (
    MAX_KERNEL_ROWS,
    MIN_RELATIVE_VARIANCE,
    color_samples,
    factorize_matrices,
)

_NO_FLOOR = np.empty((0, 0))


def _factorize[Form: ExplicitCovariance](covariances: Form, min_variances: np.ndarray | None) -> Form | None:
    values = covariances.values
    floor = _NO_FLOOR if min_variances is None else min_variances.reshape(-1, values.shape[2])
    precision_factors = np.empty(values.shape)
    log_determinants = np.empty(len(values))
    if values.shape[1] > MAX_KERNEL_ROWS:
        is_valid = factorize_wide_matrices(values, floor, precision_factors, log_determinants)
    else:
        is_valid = factorize_matrices(values, floor, precision_factors, log_determinants)
    return covariances.with_factors(precision_factors, log_determinants) if is_valid else None


class DiagonalCovariance(ExplicitCovariance):
    """`values` has the shape (n_components, 1, n_features)."""

    is_diagonal = True

    @classmethod
    def from_variances(cls, variances: np.ndarray) -> Self:
        return cls(np.ascontiguousarray(variances[:, None, :]))

    @classmethod
    def convert(cls, other: MatrixStack) -> Self:
        return other if isinstance(other, cls) else cls.from_variances(other.variances)

    @classmethod
    def create_zeros(cls, n_components: int, n_features: int) -> Self:
        return cls(np.zeros((n_components, 1, n_features)))

    @property
    def variances(self) -> np.ndarray:
        return self.values[:, 0]

    def to_full(self) -> FullCovariance:
        return FullCovariance.from_variances(self.variances)

    def factorize(self, min_variances: np.ndarray | None = None) -> Self | None:
        return _factorize(self, min_variances)

    def compute_outer_products(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors * vectors)[..., None, :]

    def add_variances(self, variances: np.ndarray | float) -> Self:
        return self.with_values((self.variances + variances)[:, None])

    def compute_log_determinants(self) -> np.ndarray:
        return np.log(self.variances).sum(axis=1)

    def compute_precisions(self) -> Self:
        return self.with_values(self.precision_factors * self.precision_factors)

    def compute_precision_diagonals(self) -> np.ndarray:
        return self.compute_precisions().variances

    def compute_relative_eigenvalues(self, reference: Self) -> np.ndarray:
        return np.sort(self.variances / reference.variances, axis=1)

    def compute_floor_ratios(self, min_variances: np.ndarray) -> np.ndarray:
        return (self.variances / min_variances).min(axis=1)

    def select_features(self, features: Selection) -> Self:
        return self.with_values(self.values.take(features, axis=2))

    def embed_features(self, features: np.ndarray, variances: np.ndarray) -> Self:
        embedded = np.broadcast_to(variances, (len(self), variances.shape[-1])).copy()
        embedded[:, features] = self.variances
        return self.from_variances(embedded)

    def regress_features(self, given: Selection, others: Selection) -> Regression:
        projections = np.zeros((len(self), len(given), 0))
        loadings = np.zeros((len(self), 0, len(others)))
        return Regression(projections, loadings, self.select_features(others))

    def transform(self, matrix: np.ndarray) -> FullCovariance:
        return FullCovariance(np.array([(matrix * variances) @ matrix.T for variances in self.variances])).symmetrize()

    def whiten(self, deviations: np.ndarray) -> np.ndarray:
        return deviations * self.precision_factors

    def color(self, labels: np.ndarray, means: np.ndarray, Z: np.ndarray) -> None:
        color_samples(labels, means, self._roots, True, Z)

    def find_principal_axes(self) -> np.ndarray:
        is_longest = np.arange(self.n_features) == self.variances.argmax(axis=1)[:, None]
        return np.sqrt(self.variances) * is_longest

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.sqrt(self.values)


class FullCovariance(ExplicitCovariance):
    """`values` has the shape (n_components, n_features, n_features)."""

    is_diagonal = False

    @classmethod
    def from_variances(cls, variances: np.ndarray) -> Self:
        return cls(variances[:, None, :] * np.eye(variances.shape[1]))

    @classmethod
    def convert(cls, other: MatrixStack) -> Self:
        assert isinstance(other, Covariance)
        return other if isinstance(other, cls) else cls(other.to_full().values)

    @classmethod
    def create_zeros(cls, n_components: int, n_features: int) -> Self:
        return cls(np.zeros((n_components, n_features, n_features)))

    @property
    def variances(self) -> np.ndarray:
        return self.values.diagonal(axis1=1, axis2=2)

    def to_full(self) -> Self:
        return self

    def symmetrize(self) -> Self:
        return self.with_values((self.values + self.values.mT) / 2)

    def factorize(self, min_variances: np.ndarray | None = None) -> Self | None:
        return _factorize(self, min_variances)

    def compute_outer_products(self, vectors: np.ndarray) -> np.ndarray:
        return vectors[..., None, :] * vectors[..., None]

    def add_variances(self, variances: np.ndarray | float) -> Self:
        values = self.values.copy()
        values.reshape(len(values), -1)[:, :: self.n_features + 1] += variances
        return self.with_values(values)

    def compute_log_determinants(self) -> np.ndarray:
        return np.linalg.slogdet(self.values)[1]

    def compute_precisions(self) -> Self:
        return self.with_values(self.precision_factors.mT @ self.precision_factors)

    def compute_precision_diagonals(self) -> np.ndarray:
        return np.einsum("kij,kij->kj", self.precision_factors, self.precision_factors)

    def compute_partial_variance_ratios(self) -> np.ndarray:
        """Each feature's variance given the earlier features, over its own variance: (n_components, n_features)."""
        return 1 / (self.precision_factors.diagonal(axis1=1, axis2=2) ** 2 * self.variances)

    def compute_relative_eigenvalues(self, reference: Self) -> np.ndarray:
        return np.linalg.eigvalsh(reference.precision_factors @ self.values @ reference.precision_factors.mT)

    def compute_floor_ratios(self, min_variances: np.ndarray) -> np.ndarray:
        resolvable = self.n_features * MIN_RELATIVE_VARIANCE * self.variances
        units = self.compute_outer_products(np.sqrt(np.maximum(min_variances, resolvable)))
        return np.linalg.eigvalsh(self.values / units)[:, 0]

    def select_features(self, features: Selection) -> Self:
        return self.with_values(self.values.take(features, axis=1).take(features, axis=2))

    def embed_features(self, features: np.ndarray, variances: np.ndarray) -> Self:
        embedded = self.from_variances(np.broadcast_to(variances, (len(self), variances.shape[-1])))
        embedded.values[:, features[:, None], features] = self.values
        return embedded

    def regress_features(self, given: Selection, others: Selection) -> Regression:
        # With the given features first, the Cholesky factor holds the slopes and a remainder that stays positive.
        roots = np.linalg.cholesky(self.select_features([*given, *others]).values)
        count = len(given)
        remainders = roots[:, count:, count:]
        projections = np.linalg.inv(roots[:, :count, :count]).mT
        return Regression(projections, roots[:, count:, :count].mT, self.with_values(remainders @ remainders.mT))

    def transform(self, matrix: np.ndarray) -> Self:
        return self.with_values(matrix @ self.values @ matrix.T).symmetrize()

    def whiten(self, deviations: np.ndarray) -> np.ndarray:
        return deviations @ self.precision_factors.mT

    def color(self, labels: np.ndarray, means: np.ndarray, Z: np.ndarray) -> None:
        color_samples(labels, means, self._roots, False, Z)

    def find_principal_axes(self) -> np.ndarray:
        eigenvalues, axes = np.linalg.eigh(self.values)
        longest = axes[:, :, -1]
        signs = np.sign(np.take_along_axis(longest, np.abs(longest).argmax(axis=1, keepdims=True), axis=1))
        return longest * signs * np.sqrt(eigenvalues[:, -1:])

    @cached_property
    def _roots(self) -> np.ndarray:
        """Upper triangular R with R^T R = covariance."""
        return np.linalg.cholesky(self.values).mT.copy()
