"""What a Gaussian and a mixture share: a Gaussian is the case of one component."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NoReturn, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.backend import PreparedBatch
from gaussmix.compute.covariance import Covariance, LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent
from gaussmix.compute.sampling import draw_samples
from gaussmix.distributions.conditionals import condition_parameters
from gaussmix.distributions.distances import compute_squared_distances
from gaussmix.distributions.noise import has_same_noise, remove_noise, select_noise_features, transform_noise
from gaussmix.distributions.parameter_validation import as_parameter, create_checked_parameters, freeze_array
from gaussmix.distributions.predictive import Estimation
from gaussmix.distributions.scoring import map_dask_blocks, prepare_samples, score_samples
from gaussmix.distributions.validation import (
    Feature,
    FeatureNames,
    RandomState,
    Samples,
    as_count,
    as_feature_names,
    as_generator,
    find_feature_indices,
    is_dask,
    select_feature_names,
)


class Immutable:
    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable; create a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)


class Density(Immutable):
    """Samples are (n_samples, n_features), with NaN for a missing value. Features are given by index or by name."""

    parameters: MixtureParameters
    columns: FeatureNames
    estimation: Estimation | None  # None for given parameters

    @classmethod
    def from_parameters(
        cls, parameters: MixtureParameters, columns: FeatureNames = None, estimation: Estimation | None = None
    ) -> Self:
        """Wrap valid parameters that nothing else will write to.

        :meta private:
        """
        density = object.__new__(cls._select_class(parameters))
        density._set_parameters(parameters, columns, estimation)
        return cast(Self, density)

    @classmethod
    def _select_class(cls, parameters: MixtureParameters) -> type[Density]:
        return cls

    def _set_parameters(
        self, parameters: MixtureParameters, columns: Iterable[str] | None, estimation: Estimation | None = None
    ) -> None:
        for array in parameters.weights, parameters.means, parameters.covariances.values, parameters.dofs:
            if array is not None:
                freeze_array(array)
        names = as_feature_names(columns, parameters.n_features)
        self.__dict__.update(parameters=parameters, columns=names, estimation=estimation)

    def _map_features(
        self, means: np.ndarray, covariances: Covariance, noise: NoiseComponent | None, columns: FeatureNames
    ) -> Self:
        """The same components after an affine map, which keeps their weights and degrees of freedom."""
        source = self.parameters
        parameters = create_checked_parameters(
            source.weights, np.ascontiguousarray(means), covariances, "The result", dofs=source.dofs, noise=noise
        )
        return self.from_parameters(parameters, columns, self.estimation)

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[MixtureParameters, FeatureNames, Estimation | None]]:
        return self.from_parameters, (self.parameters, self.columns, self.estimation)

    def __eq__(self, other: object) -> bool:
        """Whether the parameters and the feature names are equal, however the parameters were obtained."""
        if type(other) is not type(self) or other.columns != self.columns:
            return False
        first, second = self.parameters, other.parameters
        return (
            np.array_equal(first.weights, second.weights)
            and np.array_equal(first.means, second.means)
            and (first.dofs is None or second.dofs is None or np.array_equal(first.dofs, second.dofs))
            and has_same_noise(first.noise, second.noise)
            and isinstance(first.covariances, LowRankCovariance) == isinstance(second.covariances, LowRankCovariance)
            and first.covariances.has_same_matrices(second.covariances)
        )

    def __hash__(self) -> int:
        return hash((self.columns, *self.parameters.means.flat))

    @property
    def n_features(self) -> int:
        """The number of features."""
        return self.parameters.n_features

    def rename_columns(self, columns: Iterable[str] | None) -> Self:
        """Give the same distribution other feature names.

        Parameters
        ----------
        columns : iterable of str, or None

        Returns
        -------
        A distribution of the same class.

        Examples
        --------
        >>> import gaussmix as gm
        >>> gm.Gaussian(0, 1).rename_columns(["age"]).columns
        ('age',)
        """
        return self.from_parameters(self.parameters, as_feature_names(columns, self.n_features), self.estimation)

    @cached_property
    def _dense_covariances(self) -> np.ndarray:
        return freeze_array(self.parameters.covariances.to_full().values)

    def _score[Result](self, X: Samples, operation: Callable[[PreparedBatch], Result]) -> Result:
        return score_samples(X, self.parameters, self.columns, operation)

    def _compute_distances(self, X: Samples) -> np.ndarray:
        if is_dask(X):
            return map_dask_blocks(self._compute_distances, X, self.columns)
        return compute_squared_distances(prepare_samples(X, self.parameters, self.columns), self.parameters) ** 0.5

    def logpdf(self, X: Samples) -> np.ndarray:
        """Compute the log density of each sample's observed values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> import gaussmix as gm
        >>> gm.Gaussian(0, 1).logpdf([0, 2]).round(2)
        array([-0.92, -2.92])
        """
        parameters = self.parameters
        return self._score(X, lambda batch: batch.compute_log_density(parameters))

    def pdf(self, X: Samples) -> np.ndarray:
        """Compute the density of each sample's observed values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> import gaussmix as gm
        >>> gm.Gaussian(0, 1).pdf([0]).round(2)
        array([0.4])
        """
        log_density = self.logpdf(X)
        return np.exp(log_density) if isinstance(log_density, np.ndarray) else np.e**log_density

    def sample(self, n: int = 1, random_state: RandomState = None) -> np.ndarray:
        """Draw independent samples. A noise component has no location, and gives none.

        Parameters
        ----------
        n : int, default 1
        random_state : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray of shape (n, n_features)

        Examples
        --------
        >>> import gaussmix as gm
        >>> gm.Gaussian(0, 1).sample(5, random_state=0).shape
        (5, 1)
        """
        return self._draw_samples(n, random_state)[0]

    def _draw_samples(self, n: int, random_state: RandomState) -> tuple[np.ndarray, np.ndarray]:
        return draw_samples(remove_noise(self.parameters), as_count(n, "n", minimum=0), as_generator(random_state))

    def marginal(self, columns: Feature | Iterable[Feature]) -> Self:
        """Find the distribution of some features alone.

        Parameters
        ----------
        columns : int, str or iterable of them
            The features to keep, in their new order.

        Returns
        -------
        A distribution of the same class.

        Examples
        --------
        >>> import gaussmix as gm
        >>> g = gm.Gaussian([1, 2], [[1, 0.5], [0.5, 1]], columns=["x", "y"])
        >>> g.marginal("y").mean
        array([2.])
        """
        features = find_feature_indices(columns, self.columns, self.n_features)
        parameters = self.parameters
        return self._map_features(
            parameters.means[:, features],
            parameters.covariances.select_features(features),
            select_noise_features(parameters.noise, features),
            select_feature_names(self.columns, features),
        )

    def _find_other_features(self, given: list[int]) -> list[int]:
        others = np.setdiff1d(np.arange(self.n_features), given).tolist()
        if not others:
            raise ValueError("Every feature is given, so none is left to describe.")
        return others

    def condition(self, values: Mapping[Feature, float]) -> Self:
        """Find the distribution of the other features, given the values of some.

        Parameters
        ----------
        values : mapping from int or str to float
            A row of a pandas frame is one.

        Returns
        -------
        A distribution of the same class.

        Examples
        --------
        >>> import gaussmix as gm
        >>> g = gm.Gaussian([1, 2], [[1, 0.5], [0.5, 1]], columns=["x", "y"])
        >>> g.condition({"x": 3}).mean
        array([3.])
        """
        if not hasattr(values, "keys"):
            raise ValueError(f"values must map features to numbers, as in {{0: 1.5}}; got {type(values).__name__}.")
        values = dict(values)
        if not values:
            return self
        given = find_feature_indices(values.keys(), self.columns, self.n_features)
        others = self._find_other_features(given)
        known = self.marginal(given).parameters
        sample = as_parameter(list(values.values()), "The values to condition on").reshape(1, -1)
        if sample.size != len(given):
            raise ValueError(f"values must have one number per feature; got {sample.size}. For many, use regress.")
        conditional = condition_parameters(self.parameters, known, sample, given, others)
        return self.from_parameters(conditional, select_feature_names(self.columns, others))

    def transform(self, A: ArrayLike, b: ArrayLike | None = None, columns: Iterable[str] | None = None) -> Self:
        """Find the distribution of ``A @ x + b``.

        A noise component stays uniform. With fewer outputs than features, its volume is that of a box with the
        projected covariance.

        Parameters
        ----------
        A : float or array-like of shape (n_outputs, n_features)
            Of full row rank.
        b : float or array-like of shape (n_outputs,), optional
        columns : iterable of str, optional
            The outputs' names. By default, outputs that are each made from one feature keep those features' names.

        Returns
        -------
        A distribution of the same class.

        Examples
        --------
        >>> import gaussmix as gm
        >>> g = gm.Gaussian([1, 2], [[1, 0.5], [0.5, 1]], columns=["x", "y"])
        >>> g.transform([[1, 1]])
        Gaussian(mean=[3.0], covariance=[[3.0]])
        """
        matrix = as_parameter(A, "A")
        offset = as_parameter(0.0 if b is None else b, "b")
        n_outputs, n_inputs = (self.n_features,) * 2 if matrix.ndim == 0 else np.atleast_2d(matrix).shape[:2]
        if matrix.ndim > 2 or n_inputs != self.n_features or offset.shape not in ((), (n_outputs,)):
            raise ValueError(
                f"A must have {self.n_features} columns and b one value per row of A, "
                f"but their shapes are {matrix.shape} and {offset.shape}."
            )
        names, parameters = as_feature_names(columns, n_outputs), self.parameters
        if not np.atleast_2d(matrix).any(axis=1).all():
            raise ValueError("A has a row of zeros, so the result would be singular.")
        if matrix.ndim == 0:
            return self._scale_features(float(matrix), offset, names or self.columns)
        matrix = np.atleast_2d(matrix)
        if names is None and (np.count_nonzero(matrix, axis=1) == 1).all():
            names = select_feature_names(self.columns, matrix.nonzero()[1].tolist())
        means = parameters.means @ matrix.T + offset
        covariances = parameters.covariances.transform(matrix)
        return self._map_features(means, covariances, transform_noise(parameters.noise, matrix), names)

    def _scale_features(self, factor: float, offset: np.ndarray, columns: FeatureNames) -> Self:
        parameters, noise = self.parameters, self.parameters.noise
        covariances = parameters.covariances.scale(np.full(len(parameters), factor**2))
        noise = noise and noise._replace(log_widths=noise.log_widths + np.log(abs(factor)))
        return self._map_features(parameters.means * factor + offset, covariances, noise, columns)
