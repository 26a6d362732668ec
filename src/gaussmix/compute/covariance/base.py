"""The interfaces that covariance forms implement."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gaussmix.compute.covariance.kernels import MAX_KERNEL_ROWS, allocate_scratch, clamp_matrices, shrink_matrices
from gaussmix.compute.threads import map_in_threads
lazy from gaussmix.compute.covariance.explicit import DiagonalCovariance, FullCovariance

type Selection = np.ndarray | Sequence[int]


class MatrixStack(ABC):
    """One symmetric (n_features, n_features) matrix per component, stored in `values` of shape (n_components, m,
    n_features). Each form gives its own meaning to the m rows.
    """

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_features(self) -> int:
        return self.values.shape[2]

    @property
    @abstractmethod
    def variances(self) -> np.ndarray:
        """The diagonals: (n_components, n_features)."""

    @abstractmethod
    def take(self, components: Selection) -> Self: ...

    def to_diagonal(self) -> DiagonalCovariance:
        """Drop the correlations."""
        return DiagonalCovariance.from_variances(self.variances)


class SecondMoments(MatrixStack):
    """A form whose `values` are linear in the matrices, so that statistics can be accumulated and merged in it."""

    @abstractmethod
    def with_values(self, values: np.ndarray) -> Self: ...

    @abstractmethod
    def compute_outer_products(self, vectors: np.ndarray) -> np.ndarray:
        """The `values` of v v^T for each component's vector v."""

    def add_outer_products(self, vectors: np.ndarray, factor: float = 1.0) -> Self:
        return self.with_values(self.values + factor * self.compute_outer_products(vectors))

    def scale(self, factors: np.ndarray) -> Self:
        """Multiply each component's matrix by its factor."""
        return self.with_values(self.values * factors[:, None, None])


class Regression(NamedTuple):
    """Given deviations g of some features from their means, the others deviate by `g @ projections @ loadings`.

    Attributes:
        projections: (n_components, n_given, m).
        loadings: (n_components, m, n_others).
        covariances: the conditional covariances of the other features.
    """

    projections: np.ndarray
    loadings: np.ndarray
    covariances: Covariance

    def predict_deviations(self, deviations: np.ndarray) -> np.ndarray:
        """(n_components, n_samples, n_given) -> (n_components, n_samples, n_others)."""
        return deviations @ self.projections @ self.loadings


class Covariance(MatrixStack):
    """The covariances of a mixture. `log_determinants` and `whiten` need the result of `factorize`."""

    has_fused_kernel: ClassVar[bool] = False
    log_determinants: np.ndarray

    @abstractmethod
    def factorize(self, min_variances: np.ndarray | None = None) -> Self | None:
        """The same matrices with their factors, or None unless each is positive definite and at least
        diag(min_variances), which has the shape (n_features,) or (n_components, n_features).
        """

    @abstractmethod
    def to_full(self) -> FullCovariance: ...

    @abstractmethod
    def scale(self, factors: np.ndarray) -> Self:
        """Multiply each component's matrix by its factor."""

    @abstractmethod
    def select_features(self, features: Selection) -> Self:
        """The marginal covariances."""

    @abstractmethod
    def regress_features(self, given: Selection, others: Selection) -> Regression: ...

    @abstractmethod
    def transform(self, matrix: np.ndarray) -> FullCovariance:
        """A C A^T for A of shape (n_outputs, n_features)."""

    @abstractmethod
    def whiten(self, deviations: np.ndarray) -> np.ndarray:
        """Multiply (n_components, n_samples, n_features) by a square root of each component's precision."""

    @abstractmethod
    def color(self, labels: np.ndarray, means: np.ndarray, Z: np.ndarray) -> None:
        """In place, turn standard normal samples Z (n_samples, n_features) into draws from the components `labels`."""

    @abstractmethod
    def create_empty_moments(self) -> SecondMoments:
        """Zeros, in the form in which an E-step with these covariances accumulates second moments."""

    @abstractmethod
    def to_explicit(self) -> ExplicitCovariance:
        """The same matrices in a form that can be added and averaged."""

    @abstractmethod
    def has_same_matrices(self, other: Covariance) -> bool: ...


class ExplicitCovariance(Covariance, SecondMoments):
    """A form that stores every nonzero entry, so that parameters and statistics have the same layout.

    `precision_factors` are the inverses of the lower Cholesky factors, in the layout of `values`.
    """

    has_fused_kernel = True
    is_diagonal: ClassVar[bool]
    precision_factors: np.ndarray

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    @abstractmethod
    def from_variances(cls, variances: np.ndarray) -> Self:
        """Diagonal matrices, from (n_components, n_features)."""

    @classmethod
    @abstractmethod
    def convert(cls, other: MatrixStack) -> Self:
        """`other` in this form. Conversion to the diagonal form drops correlations."""

    @classmethod
    @abstractmethod
    def create_zeros(cls, n_components: int, n_features: int) -> Self: ...

    @abstractmethod
    def add_variances(self, variances: np.ndarray | float) -> Self: ...

    @abstractmethod
    def compute_log_determinants(self) -> np.ndarray:
        """`log_determinants` of matrices that are not factorized and may be singular."""

    @abstractmethod
    def compute_precisions(self) -> Self:
        """The inverses of factorized matrices."""

    @abstractmethod
    def compute_precision_diagonals(self) -> np.ndarray:
        """The diagonals of those inverses: (n_components, n_features)."""

    @abstractmethod
    def compute_relative_eigenvalues(self, reference: Self) -> np.ndarray:
        """The eigenvalues of inv(reference) @ matrix in ascending order, for a factorized `reference`."""

    @abstractmethod
    def compute_floor_ratios(self, min_variances: np.ndarray) -> np.ndarray:
        """Each matrix's smallest eigenvalue relative to diag(min_variances): (n_components,)."""

    @abstractmethod
    def embed_features(self, features: np.ndarray, variances: np.ndarray) -> Self:
        """Larger matrices that have these at the indices `features`, and `variances` on the rest of the diagonal."""

    @abstractmethod
    def find_principal_axes(self) -> np.ndarray:
        """Each matrix's longest axis, one standard deviation long, with its largest entry positive."""

    def with_values(self, values: np.ndarray) -> Self:
        return type(self)(values)

    def with_factors(self, precision_factors: np.ndarray, log_determinants: np.ndarray) -> Self:
        factorized = type(self)(self.values)
        factorized.precision_factors = precision_factors
        factorized.log_determinants = log_determinants
        return factorized

    def take(self, components: Selection) -> Self:
        taken = type(self)(self.values.take(components, axis=0))
        if hasattr(self, "precision_factors"):
            taken.precision_factors = self.precision_factors.take(components, axis=0)
            taken.log_determinants = self.log_determinants.take(components)
        return taken

    def scale(self, factors: np.ndarray) -> Self:
        return SecondMoments.scale(self, factors)

    def average(self, weights: np.ndarray) -> Self:
        """The weighted sum of the matrices, as a stack of one."""
        return type(self)((weights @ self.values.reshape(len(self), -1)).reshape(1, *self.values.shape[1:]))

    def is_above(self, min_variances: np.ndarray) -> bool:
        """Whether each of these factorized matrices is at least diag(min_variances)."""
        traces = np.vecdot(self.compute_precision_diagonals(), min_variances)  # at most 1 is a proof
        return bool(traces.max() <= 1) or self.factorize(min_variances) is not None

    def clamp(self, min_variances: np.ndarray) -> Self:
        """The maximum-likelihood matrices that are at least diag(min_variances), given these sample covariances."""
        values = self.values.copy()
        floors = np.ascontiguousarray(np.broadcast_to(min_variances, (len(values), self.n_features)))
        size = 1 if values.shape[1] > MAX_KERNEL_ROWS else len(values)

        def clamp_block(k: int) -> None:
            clamp_matrices(values[k : k + size], floors[k : k + size], allocate_scratch(values.shape))

        map_in_threads(clamp_block, range(0, len(values), size))
        return type(self)(values)

    def shrink(self, occupancy: np.ndarray, pseudo_count: float, ridge: np.ndarray) -> Self:
        """Add to each component `pseudo_count` samples of the average shape plus `ridge`, at its own volume."""
        values = self.values.copy()
        shrink_matrices(values, occupancy, pseudo_count, ridge, allocate_scratch(values.shape))
        return type(self)(values)

    def repeat(self, count: int) -> Self:
        return type(self)(self.values.repeat(count, axis=0))

    def compute_traces(self, other: Self) -> np.ndarray:
        """trace(self @ other) per component; either stack may have just one matrix."""
        return (self.values * other.values).sum(axis=(1, 2))

    def create_empty_moments(self) -> Self:
        return type(self)(np.zeros(self.values.shape))

    def to_explicit(self) -> Self:
        return self

    def has_same_matrices(self, other: Covariance) -> bool:
        if type(other) is type(self):
            return np.array_equal(self.values, other.values)
        return np.array_equal(self.to_full().values, other.to_full().values)
