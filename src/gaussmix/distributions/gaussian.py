"""The multivariate Gaussian and its geometry."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.covariance import DiagonalCovariance, FullCovariance
from gaussmix.distributions.blocks import iterate_blocks
from gaussmix.distributions.divergences import average_covariances, compute_relative_trace
from gaussmix.distributions.elliptical import EllipticalDensity
from gaussmix.distributions.gaussian_fit import fit_gaussian_directly
from gaussmix.distributions.parameter_validation import as_parameter, create_checked_parameters
from gaussmix.distributions.validation import (
    FeatureNames,
    Samples,
    as_choice,
    as_floats,
    as_samples,
    as_weights,
    check_feature_names,
    get_feature_names,
    get_sample_weight,
    has_missing_values,
    is_dask,
    is_device_array,
)
lazy from gaussmix.distributions.prior import NormalInverseWishart
lazy from gaussmix.fitting.api import fit

_BLOCK_ELEMENTS = 1 << 15
_MAX_REPR_FEATURES = 10
_WHITENING_METHODS = "pca", "zca", "cholesky"


class Gaussian(EllipticalDensity):
    """An immutable multivariate Gaussian.

    Parameters
    ----------
    mean : array-like of shape (n_features,)
    covariance : array-like of shape (n_features, n_features)
        Positive definite. With one feature, both may be scalars.
    columns : iterable of str, optional
        The feature names.

    Examples
    --------
    >>> Gaussian([0, 0], [[1, 0.5], [0.5, 1]]).condition({1: 2.0})
    Gaussian(mean=[1.0], covariance=[[0.7...]])
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike, columns: Iterable[str] | None = None) -> None:
        centre = np.atleast_1d(as_parameter(mean, "mean"))
        matrix = as_parameter(covariance, "covariance")
        n_features = centre.size
        has_matching_shape = matrix.shape == (n_features, n_features) or matrix.size == n_features == 1
        if centre.ndim != 1 or n_features == 0 or not has_matching_shape:
            raise ValueError(
                f"A mean of d values needs a d x d covariance, but their shapes are {centre.shape} and {matrix.shape}."
            )
        covariances = FullCovariance(matrix.reshape(1, n_features, n_features))
        self._set_parameters(create_checked_parameters(np.ones(1), centre[None], covariances, "The matrix"), columns)

    def __repr__(self) -> str:
        if self.n_features > _MAX_REPR_FEATURES:
            return f"<Gaussian with n_features={self.n_features}>"
        names = f", columns={self.columns}" if self.columns else ""
        return f"Gaussian(mean={self.mean.tolist()}, covariance={self.covariance.tolist()}{names})"

    @staticmethod
    def fit(
        X: Samples, sample_weight: ArrayLike | None = None, prior: NormalInverseWishart | bool | None = None
    ) -> Gaussian:
        """Fit by maximum likelihood, which divides by n_samples, or find the posterior mode under a prior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            NaN is a missing value.
        sample_weight : array-like of shape (n_samples,), optional
        prior : NormalInverseWishart or bool, optional
            True stands for `NormalInverseWishart.from_data`.

        Returns
        -------
        Gaussian

        Examples
        --------
        >>> Gaussian.fit([1, 3])
        Gaussian(mean=[2.0], covariance=[[1.0]])
        """
        sample_weight = get_sample_weight(X, sample_weight)
        if not prior and (type(X) is np.ndarray or not (is_dask(X) or is_device_array(X))):
            samples = as_samples(X)
            if parameters := fit_gaussian_directly(samples, as_weights(sample_weight, len(samples))):
                return Gaussian.from_parameters(parameters, get_feature_names(X))
        # Missing values, singular covariances and priors need the EM loop.
        return fit(X, 1, "full", prior=prior, sample_weight=sample_weight).mixture[0]

    @cached_property
    def _precision_factor(self) -> np.ndarray:
        return self.parameters.convert_form(FullCovariance).explicit_covariances.precision_factors[0]

    @property
    def _is_diagonal(self) -> bool:
        return isinstance(self.parameters.covariances, DiagonalCovariance)

    @cached_property
    def _deviations(self) -> np.ndarray:
        return np.sqrt(self.parameters.covariances.variances[0])

    def _get_whitening_order(self, method: str) -> np.ndarray:
        """For a diagonal covariance, the whitening's rotation only reorders the features."""
        is_sorted = as_choice(method, "method", _WHITENING_METHODS) == "pca"
        return np.argsort(-self._deviations, kind="stable") if is_sorted else np.arange(self.n_features)

    def _get_whitening_rotation(self, method: str) -> np.ndarray:
        """Every whitening is the Cholesky one and then a rotation."""
        match as_choice(method, "method", _WHITENING_METHODS):
            case "cholesky":
                return np.eye(self.n_features)
            case "pca":
                return self._svd[2]
            case _:
                return self._svd[1] @ self._svd[2]

    def whiten(self, X: Samples, method: str = "pca") -> np.ndarray:
        """Map samples to mean 0 and the identity covariance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        method : {"pca", "zca", "cholesky"}, default "pca"
            "pca" projects on the principal axes and scales. "zca" then rotates back, to stay closest to the samples.
            "cholesky" makes output j from features 0 to j.

        Returns
        -------
        ndarray of shape (n_samples, n_features)

        Examples
        --------
        >>> Gaussian(10, 4).whiten([14])
        array([[2.]])
        """
        if self._is_diagonal:
            order = self._get_whitening_order(method)
            return self._map_blocks(X, self.columns, lambda block: ((block - self.mean) / self._deviations)[:, order])
        matrix = (self._get_whitening_rotation(method) @ self._precision_factor).T
        return self._map_blocks(X, self.columns, lambda block: (block - self.mean) @ matrix)

    def color(self, Z: Samples, method: str = "pca") -> np.ndarray:
        """Invert `whiten`.

        Parameters
        ----------
        Z : array-like of shape (n_samples, n_features)
        method : {"pca", "zca", "cholesky"}, default "pca"

        Returns
        -------
        ndarray of shape (n_samples, n_features)

        Examples
        --------
        >>> Gaussian(10, 4).color([2])
        array([[14.]])
        """
        if self._is_diagonal:
            order = np.argsort(self._get_whitening_order(method))
            return self._map_blocks(Z, None, lambda block: block[:, order] * self._deviations + self.mean)
        matrix = self._get_whitening_rotation(method) @ self._root.T
        return self._map_blocks(Z, None, lambda block: block @ matrix + self.mean)

    def _map_blocks(
        self, X: Samples, columns: FeatureNames, function: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `function` to complete samples, in blocks that stay in cache."""
        samples = as_floats(as_samples(X, self.n_features, columns))
        result = np.empty(samples.shape)
        for block in iterate_blocks(len(samples), max(256, _BLOCK_ELEMENTS // self.n_features)):
            if has_missing_values(samples[block], columns, block.start):
                raise ValueError("Whitening needs complete samples, but X has missing values (NaN). Impute them first.")
            result[block] = function(samples[block])
        return result

    def entropy(self) -> float:
        """Compute the differential entropy, in nats.

        Returns
        -------
        float

        Examples
        --------
        >>> round(Gaussian(0, 1).entropy(), 3)
        1.419
        """
        return self.n_features / 2 - float(self.parameters.log_normalizers[0])

    def _compute_mean_difference(self, other: Gaussian) -> np.ndarray:
        check_gaussian(other, "other", self)
        return other.mean - self.mean

    def kl_divergence(self, other: Gaussian) -> float:
        """Compute the Kullback-Leibler divergence KL(self || other), in nats.

        Parameters
        ----------
        other : Gaussian

        Returns
        -------
        float

        Examples
        --------
        >>> round(Gaussian(0, 1).kl_divergence(Gaussian(2, 1)), 6)
        2.0
        """
        difference = self._compute_mean_difference(other)
        reference = other.parameters.covariances
        squares = compute_relative_trace(self.parameters.covariances, reference)
        squares += np.sum(reference.whiten(difference[None, None]) ** 2)
        return max(0.0, float(squares - self.n_features) / 2 + other.entropy() - self.entropy())

    def wasserstein(self, other: Gaussian) -> float:
        """Compute the 2-Wasserstein distance (not its square).

        Parameters
        ----------
        other : Gaussian

        Returns
        -------
        float

        Examples
        --------
        >>> Gaussian(0, 1).wasserstein(Gaussian(3, 25))
        5.0
        """
        difference = self._compute_mean_difference(other)
        if self._is_diagonal and other._is_diagonal:
            return math.sqrt(difference @ difference + np.sum((self._deviations - other._deviations) ** 2))
        # The closest rotation of one root to the other; unlike the trace formula, it does not cancel near zero.
        left, _, right = np.linalg.svd(other._root.T @ self._root)
        return math.sqrt(difference @ difference + np.sum((self._root - other._root @ left @ right) ** 2))

    def bhattacharyya(self, other: Gaussian) -> float:
        """Compute the Bhattacharyya distance: minus the log of the integral of sqrt(p q).

        Parameters
        ----------
        other : Gaussian

        Returns
        -------
        float

        Examples
        --------
        >>> round(Gaussian(0, 1).bhattacharyya(Gaussian(2, 1)), 6)
        0.5
        """
        difference = self._compute_mean_difference(other)
        first, second = self.parameters.covariances, other.parameters.covariances
        average = average_covariances(first, second)
        log_ratio = average.log_determinants[0] - (first.log_determinants[0] + second.log_determinants[0]) / 2
        return max(0.0, float(np.sum(average.whiten(difference[None, None]) ** 2) / 8 + log_ratio / 2))


def check_gaussian(value: object, name: str, reference: Gaussian) -> None:
    """Raise unless `value` is a Gaussian over the features of `reference`."""
    if not isinstance(value, Gaussian) or value.n_features != reference.n_features:
        actual = f"n_features={value.n_features}" if isinstance(value, Gaussian) else type(value).__name__
        raise ValueError(f"{name} must be a Gaussian with n_features={reference.n_features}; got {actual}.")
    check_feature_names(value.columns, reference.columns)
