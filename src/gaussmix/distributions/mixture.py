"""A mixture of Gaussians."""

import operator
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.batch import Assignment
from gaussmix.compute.covariance import Covariance, LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.patterns import iterate_missing_patterns
from gaussmix.compute.statistics import SufficientStatistics, pool_statistics
from gaussmix.distributions.conditionals import Prediction, draw_missing_values, impute_expectations, predict_features
from gaussmix.distributions.density import Density
from gaussmix.distributions.display import format_html, format_text
from gaussmix.distributions.frames import fill_like
from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.grouping import group_components
from gaussmix.distributions.modes import find_modes
from gaussmix.distributions.noise import remove_noise
from gaussmix.distributions.outliers import OutlierTest
from gaussmix.distributions.parameter_validation import (
    as_low_rank_covariances,
    as_noise,
    as_parameter,
    create_checked_parameters,
    create_mixture_parameters,
    freeze_array,
)
from gaussmix.distributions.predictive import Estimation, create_predictive_parameters
from gaussmix.distributions.reduction import merge_pair, reduce_components, split_component
from gaussmix.distributions.scoring import map_dask_blocks, prepare_samples
from gaussmix.distributions.validation import (
    Feature,
    FeatureNames,
    RandomState,
    Samples,
    as_count,
    as_floats,
    as_generator,
    as_probability,
    as_samples,
    check_numeric_columns,
    find_feature_indices,
    get_feature_names,
    has_missing_values,
    is_dask,
    select_feature_names,
)
lazy from gaussmix.distributions.quantiles import UnivariateMixture
lazy from gaussmix.distributions.student import StudentComponent, StudentMixture
lazy from gaussmix.distributions.thresholds import find_thresholds


class Mixture(Density):
    """An immutable mixture of Gaussians.

    ``len(m)`` is the number of components, and ``m[k]`` is one of them as a `Gaussian`. Samples may have NaN for a
    missing value. Features are given by index or by name.

    A noise component takes part in densities, probabilities and labels. It has no location, so moments, quantiles,
    sampling, imputation, regression, outlier flags, thresholds, modes and clusters describe the other components.

    Parameters
    ----------
    weights : array-like of shape (n_components,)
        Not negative. Together with `noise_weight` they sum to 1.
    means : array-like of shape (n_components, n_features)
    covariances : array-like
        Matrices (n_components, n_features, n_features), one shared matrix, or variances (n_components, n_features) or
        (n_components,).
    columns : iterable of str, optional
        The feature names.
    noise_weight : float, default 0
        The weight of a noise component, which has a constant density.
    noise_widths : float or array-like of shape (n_features,), optional
        The noise component's range in each feature. Its density is one over their product.

    Examples
    --------
    >>> Mixture([0.25, 0.75], [160, 175], [36, 49], columns=["height"])
    Mixture of 2 components in 1 feature: mean (standard deviation)
       weight         height
    0   0.250  160.00 (6.00)
    1   0.750  175.00 (7.00)
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike | Covariance,
        columns: Iterable[str] | None = None,
        *,
        noise_weight: float = 0.0,
        noise_widths: ArrayLike | None = None,
    ) -> None:
        weights = np.atleast_1d(as_parameter(weights, "weights"))
        means = as_parameter(means, "means")
        if means.ndim < 2:
            means = means.reshape((1, -1) if len(weights) == 1 else (-1, 1))
        noise = as_noise(noise_weight, noise_widths, means.shape[1])
        self._set_parameters(create_mixture_parameters(weights, means, covariances, noise=noise), columns)

    @staticmethod
    def from_loadings(
        weights: ArrayLike,
        means: ArrayLike,
        loadings: ArrayLike,
        noise_variances: ArrayLike,
        columns: Iterable[str] | None = None,
    ) -> Mixture:
        """Build a low-rank mixture, whose covariances are ``W @ W.T + diag(noise_variances)``.

        Parameters
        ----------
        weights : array-like of shape (n_components,)
        means : array-like of shape (n_components, n_features)
        loadings : array-like of shape (n_components, n_features, rank)
            Each component's W.
        noise_variances : float or array-like of shape (n_components, n_features)
        columns : iterable of str, optional

        Returns
        -------
        Mixture

        Examples
        --------
        >>> Mixture.from_loadings([1], [[0, 0]], [[[1], [2]]], 0.5).variances
        array([[1.5, 4.5]])
        """
        return Mixture(weights, means, as_low_rank_covariances(loadings, noise_variances), columns)

    @classmethod
    def _select_class(cls, parameters: MixtureParameters) -> type[Density]:
        return Mixture if parameters.dofs is None else StudentMixture

    def __repr__(self) -> str:
        return format_text(self.parameters, self.columns)

    def _repr_html_(self) -> str:
        return format_html(self.parameters, self.columns)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, k: int) -> Gaussian:
        """Component `k`. That of a `StudentMixture` is a `StudentComponent`, which has the same geometry."""
        if not -len(self) <= operator.index(k) < len(self):
            raise IndexError(f"There is no component {k} in a mixture of {len(self)}.")
        component = self.parameters.take([operator.index(k) % len(self)])
        parameters = create_checked_parameters(
            np.ones(1), component.means, component.covariances, "The component", dofs=component.dofs
        )
        component_class = Gaussian if component.dofs is None else StudentComponent
        return cast(Gaussian, component_class.from_parameters(parameters, self.columns))

    def __iter__(self) -> Iterator[Gaussian]:
        return (self[k] for k in range(len(self)))

    @property
    def weights(self) -> np.ndarray:
        """The components' weights, which sum to ``1 - noise_weight``: (n_components,)."""
        return self.parameters.weights

    @property
    def means(self) -> np.ndarray:
        """The components' means: (n_components, n_features)."""
        return self.parameters.means

    @property
    def covariances(self) -> np.ndarray:
        """Dense matrices, whatever the covariance type: (n_components, n_features, n_features)."""
        return self._dense_covariances

    @property
    def variances(self) -> np.ndarray:
        """The covariances' diagonals: (n_components, n_features)."""
        return freeze_array(self.parameters.covariances.variances)

    def _get_low_rank_covariances(self) -> LowRankCovariance:
        if not isinstance(self.parameters.covariances, LowRankCovariance):
            raise AttributeError('Only a mixture of covariance_type="low_rank" has loadings and noise_variances.')
        return self.parameters.covariances

    @property
    def loadings(self) -> np.ndarray:
        """Of a low-rank mixture, W in covariance = W W^T + diag(noise_variances): (n_components, n_features, rank)."""
        return self._get_low_rank_covariances().loadings

    @property
    def noise_variances(self) -> np.ndarray:
        """Of a low-rank mixture, the diagonal that is added to W W^T: (n_components, n_features)."""
        return self._get_low_rank_covariances().noise_variances

    @property
    def noise_weight(self) -> float:
        """The weight of the uniform noise component, or 0 without one."""
        return self.parameters.noise.weight if self.parameters.noise else 0.0

    @cached_property
    def _components(self) -> MixtureParameters:
        return remove_noise(self.parameters)

    def drop_noise(self) -> Mixture:
        """Remove the noise component, and scale the other weights to sum to 1.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> Mixture([0.2, 0.6], [0, 4], [1, 1], noise_weight=0.2, noise_widths=20).drop_noise().weights.round(2)
        array([0.25, 0.75])
        """
        estimation = self.estimation
        if estimation and self.parameters.noise:
            estimation = estimation._replace(sample_count=estimation.sample_count * float(self.weights.sum()))
        return self.from_parameters(self._components, self.columns, estimation)

    @cached_property
    def mean(self) -> np.ndarray:
        """The whole mixture's mean, without the noise component: (n_features,)."""
        components = self._components
        diagonal = SufficientStatistics(components.weights, self.means, components.covariances.to_diagonal())
        return freeze_array(pool_statistics(diagonal).means[0])

    @cached_property
    def covariance(self) -> np.ndarray:
        """The whole mixture's covariance, without the noise component: (n_features, n_features).

        It is infinite if a Student-t component has at most 2 degrees of freedom.
        """
        components = self._components.take(np.flatnonzero(self._components.weights))
        weights = components.weights
        covariances = components.covariances
        dofs = components.dofs
        if dofs is not None:
            if (dofs <= 2).any():
                return freeze_array(np.full((self.n_features, self.n_features), np.inf))
            covariances = covariances.scale(dofs / (dofs - 2))
        deviations = (components.means - self.mean) * np.sqrt(weights)[:, None]
        total = deviations.T @ deviations
        for k, weight in enumerate(weights):  # one dense matrix at a time
            total += weight * covariances.take([k]).to_full().values[0]
        return freeze_array(total)

    def mahalanobis(self, X: Samples) -> np.ndarray:
        """Compute the Mahalanobis distance (not its square) from each component, over each sample's observed values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 4]).mahalanobis([1])
        array([[1. , 1.5]])
        """
        return self._compute_distances(X)

    def predict(self, X: Samples) -> np.ndarray:
        """Find each sample's most probable component.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Component indices, and -1 for noise.

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).predict([1, 3])
        array([0, 1])
        """
        parameters = self.parameters
        return self._score(X, lambda batch: batch.predict_labels(parameters))

    def predict_proba(self, X: Samples) -> np.ndarray:
        """Compute the responsibilities: each component's posterior probability for each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Rows sum to 1. A noise component adds one more column, the last.

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).predict_proba([2])
        array([[0.5, 0.5]])
        """
        parameters = self.parameters
        return self._score(X, lambda batch: batch.compute_responsibilities(parameters))

    def log_joint(self, X: Samples) -> np.ndarray:
        """Compute each component's log weight plus log density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A noise component adds one more column, the last.

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).log_joint([0]).round(2)
        array([[-1.61, -9.61]])
        """
        parameters = self.parameters
        return self._score(X, lambda batch: batch.compute_log_joint(parameters))

    def assign(self, X: Samples) -> Assignment:
        """Compute labels, their probabilities and log densities in one pass.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Assignment
            A named tuple of `labels`, `probability` and `log_density`, each of shape (n_samples,).

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).assign([3]).probability.round(2)
        array([0.98])
        """
        return self._score(X.compute() if is_dask(X) else X, lambda batch: batch.assign_samples(self.parameters))

    def sample_with_labels(self, n: int = 1, random_state: RandomState = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw independent samples, with the component that each came from.

        Parameters
        ----------
        n : int, default 1
        random_state : int or numpy.random.Generator, optional

        Returns
        -------
        X : ndarray of shape (n, n_features)
        labels : ndarray of shape (n,)

        Examples
        --------
        >>> Mixture([0, 1], [0, 4], [1, 1]).sample_with_labels(3)[1]
        array([1, 1, 1])
        """
        return self._draw_samples(n, random_state)

    def impute(self, X: Samples, draw: bool = False, random_state: RandomState = None) -> Samples:
        """Replace each missing value with its expectation given the sample's observed values, or with a draw.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        draw : bool, default False
            Draw from the conditional distribution, which keeps the spread of the data.
        random_state : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray or frame of shape (n_samples, n_features)
            A copy. A pandas, Polars, Arrow or Dask frame comes back as one, with its index and column names.

        Examples
        --------
        >>> Mixture([1], [[0, 0]], [[[1, 0.5], [0.5, 1]]], columns=["x", "y"]).impute([[2, np.nan]])
        array([[2., 1.]])
        """
        if is_dask(X):
            if draw:
                return self.impute(X.compute(), draw, random_state)
            if hasattr(X, "map_partitions"):
                check_numeric_columns(X)
                return X.astype(float).map_partitions(self.impute, meta=self.impute(X.astype(float)._meta))
            return map_dask_blocks(self.impute, X, self.columns)
        completed = samples = as_floats(as_samples(X, self.n_features, self.columns)).astype(float)
        if has_missing_values(samples, self.columns):
            if draw:
                completed = draw_missing_values(self._components, samples, as_generator(random_state))
            else:
                completed = impute_expectations(self._components, samples)
        return completed if isinstance(X, np.ndarray) else fill_like(X, completed, np.isnan(samples))

    def regress(self, X_given: Samples, given: Feature | Iterable[Feature] | None = None) -> Prediction:
        """Predict the other features, in their order, from the `given` ones.

        Parameters
        ----------
        X_given : array-like of shape (n_samples, n_given)
        given : int, str or iterable of them, optional
            The features of `X_given`. By default, its column names.

        Returns
        -------
        mean : ndarray of shape (n_samples, n_others)
        covariance : ndarray of shape (n_samples, n_others, n_others)
            Infinite if a Student-t component has ``dof + n_given <= 2``.

        Examples
        --------
        >>> m = Mixture([1], [[0, 0]], [[[1, 0.5], [0.5, 1]]], columns=["x", "y"])
        >>> mean, covariance = m.regress([2], given="x")
        >>> mean, covariance.round(2)
        (array([[1.]]), array([[[0.75]]]))
        """
        if given is None:
            given = get_feature_names(X_given) or getattr(X_given, "columns", None)
        if given is None:
            raise ValueError("given must list the features of X_given, unless X_given is a frame with column names.")
        known = find_feature_indices(given, self.columns, self.n_features)
        X = as_floats(as_samples(X_given, len(known), select_feature_names(self.columns, known)))
        others = self._find_other_features(known)
        if not has_missing_values(X):
            return predict_features(self._components, self.marginal(known)._components, X, known, others)
        result = Prediction(np.empty((len(X), len(others))), np.empty((len(X), len(others), len(others))))
        for members, observed in iterate_missing_patterns(X):
            marginal = self.marginal([known[j] for j in observed] + others)
            if len(observed):
                prediction = marginal.regress(X[np.ix_(members, observed)], range(len(observed)))
            else:
                prediction = Prediction(marginal.mean, marginal.covariance)
            result.mean[members], result.covariance[members] = prediction
        return result

    @cached_property
    def _outlier_test(self) -> OutlierTest:
        return OutlierTest(self._predictive)

    @cached_property
    def _predictive(self) -> MixtureParameters:
        return create_predictive_parameters(self.parameters, self.estimation)

    def is_outlier(self, X: Samples, mass: float = 0.99) -> np.ndarray:
        """Flag the samples outside the highest-density region that holds `mass` of the probability.

        A fitted mixture allows for the error of its estimates, so that about ``1 - mass`` of new samples from the same
        source are flagged, and it ignores a component that holds too few samples to estimate. A mixture built from
        given parameters takes them as exact. A sample with missing values is judged by its observed features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        mass : float, default 0.99

        Returns
        -------
        ndarray of bool of shape (n_samples,)

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).is_outlier([2, 8])
        array([False,  True])
        """
        as_probability(mass, "mass")
        if is_dask(X):
            return map_dask_blocks(partial(self.is_outlier, mass=mass), X, self.columns)
        prepared = prepare_samples(X, self.parameters, self.columns)
        return self._outlier_test.flag_samples(prepared, mass, lambda features: self.marginal(features)._predictive)

    def _check_univariate(self) -> None:
        if self.n_features != 1:
            raise ValueError(f"This needs a mixture of one feature; got {self.n_features}. Take a marginal first.")

    @cached_property
    def _univariate(self) -> UnivariateMixture:
        self._check_univariate()
        weights, dofs = self._components.weights, self._components.dofs
        return UnivariateMixture(weights, self.means[:, 0], np.sqrt(self.variances[:, 0]), dofs)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """Compute the probability of a value at most `x`, in a mixture of one feature.

        Parameters
        ----------
        x : float or array-like

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> print(Mixture([0.5, 0.5], [0, 4], [1, 1]).cdf(2).round(6))
        0.5
        """
        return self._univariate.cdf(_as_points(x, "x"))[()]

    def sf(self, x: ArrayLike) -> np.ndarray:
        """Compute ``1 - cdf(x)``, accurately far into the upper tail.

        Parameters
        ----------
        x : float or array-like

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> print(f"{Mixture([0.5, 0.5], [0, 4], [1, 1]).sf(14):.1e}")
        3.8e-24
        """
        return self._univariate.reflect().cdf(-_as_points(x, "x"))[()]

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Find the value below which a fraction `q` of the probability lies, in a mixture of one feature.

        Parameters
        ----------
        q : float or array-like

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).ppf([0.5, 0.975]).round(2)
        array([2.  , 5.64])
        """
        fractions = _as_points(q, "q")
        if ((fractions < 0) | (fractions > 1)).any():
            raise ValueError(f"q must lie between 0 and 1, but runs from {fractions.min()} to {fractions.max()}.")
        return self._univariate.ppf(fractions.ravel()).reshape(fractions.shape)[()]

    def find_thresholds(self) -> np.ndarray:
        """Find the cut-offs between neighbouring components, in a mixture of one feature.

        A cut-off is where the component with the higher mean becomes the more probable of the two, as x rises. Of the
        two crossings of unequal variances, only one is of that kind. It usually lies between the means, but need not,
        and it exists even if the density has a single mode. A component between two others that is never the most
        probable of the three gets an empty interval.

        Returns
        -------
        ndarray of shape (n_components - 1,)
            Ascending, for the components in ascending order of their means. NaN where the lowest or highest component
            is nowhere more probable than its neighbour.

        Examples
        --------
        >>> Mixture([0.5, 0.25, 0.25], [10, 0, 4], [1, 1, 1]).find_thresholds().round(2)
        array([2.  , 6.88])
        """
        self._check_univariate()
        return find_thresholds(self._components)

    def find_modes(self) -> np.ndarray:
        """Find the local maxima of the density.

        The search ascends from each component's mean and from the points where neighbouring components cross. With
        several features there can be more modes than components.

        Returns
        -------
        ndarray of shape (n_modes, n_features)
            In ascending order of the first feature.

        Examples
        --------
        >>> Mixture([0.25, 0.25, 0.5], [0, 1, 10], [1, 1, 1]).find_modes().round(2)
        array([[ 0.5],
               [10. ]])
        """
        return find_modes(self._components)

    def group_components(self, min_density_ratio: float = 0.5) -> np.ndarray:
        """Join the components that make up one cluster, such as a skewed or heavy-tailed one.

        Overlapping components are joined unless a valley in the density separates them. In a fitted mixture, a cluster
        with fewer than 10 samples and under 1% of the weight is joined to the cluster in whose tail it lies.

        Parameters
        ----------
        min_density_ratio : float, default 0.5
            Two clusters are joined if the density between them stays above this fraction of the lower peak. The default
            separates equal Gaussians that are more than 3.3 standard deviations apart.

        Returns
        -------
        ndarray of int of shape (n_components,)
            Cluster indices, numbered in order of first appearance.

        Examples
        --------
        >>> Mixture([0.4, 0.4, 0.2], [0, 20, 2], [1, 1, 4]).group_components()
        array([0, 1, 0])
        """
        sample_count = self.estimation.sample_count if self.estimation else None
        return group_components(self._components, as_probability(min_density_ratio, "min_density_ratio"), sample_count)

    def _check_component_index(self, k: int) -> int:
        if as_count(k, "A component's index", -len(self)) >= len(self):
            raise ValueError(f"There is no component {k} in a mixture of {len(self)}.")
        return k % len(self)

    def split(self, k: int) -> Mixture:
        """Split a component in two along its longest axis.

        Each half moves 0.8 standard deviations and narrows, so that the pair keeps the component's mean and covariance.
        A low-rank component splits along the longest axis of its loadings, and keeps its rank.

        Parameters
        ----------
        k : int
            The component. Its halves get the indices `k` and ``k + 1``.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> Mixture([1], [0], [100]).split(0).means.ravel()
        array([-8.,  8.])
        """
        return self.from_parameters(split_component(self.parameters, self._check_component_index(k)), self.columns)

    def merge(self, i: int, j: int) -> Mixture:
        """Replace two components with one that has their joint mean and covariance.

        A low-rank mixture, or a diagonal one of more than 32 features, gives a low-rank result, which is exact.
        Student-t components merge by their locations and scale matrices, and get the weighted harmonic mean of their
        `dofs`.

        Parameters
        ----------
        i, j : int
            The components. The merged one gets the lower index.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).merge(0, 1).variances
        array([[5.]])
        """
        i, j = sorted((self._check_component_index(i), self._check_component_index(j)))
        if i == j:
            raise ValueError(f"i and j must be different components; got {i} twice.")
        return self.from_parameters(merge_pair(self.parameters, i, j), self.columns)

    def reduce(self, n_components: int) -> Mixture:
        """Repeatedly `merge` the pair that costs the least likelihood, by Runnalls' bound.

        Parameters
        ----------
        n_components : int
            The number of components in the result.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> Mixture([0.25, 0.5, 0.25], [0, 50, 1], [1, 1, 1]).reduce(2).means.ravel()
        array([ 0.5, 50. ])
        """
        if as_count(n_components, "n_components") > len(self):
            raise ValueError(f"A mixture of {len(self)} components cannot be reduced to {n_components}.")
        return self.from_parameters(reduce_components(self.parameters, n_components), self.columns)


def _as_points(values: ArrayLike, name: str) -> np.ndarray:
    points = as_floats(values, name).astype(float, copy=False)
    return points[:, 0] if points.ndim == 2 and points.shape[1] == 1 else points


def create_fitted_mixture(
    parameters: MixtureParameters,
    columns: FeatureNames,
    sample_count: float | None = None,
    covariance_type: str = "full",
    prior_dof: float = 0.0,
) -> Mixture:
    """The distribution of `parameters`, estimated with `covariance_type` from `sample_count` effective samples.

    `prior_dof` is the `dof` of the fit's `NormalInverseWishart` prior, or 0 without one.
    """
    estimation = None if sample_count is None else Estimation(float(sample_count), covariance_type, float(prior_dof))
    return Mixture.from_parameters(parameters, columns, estimation)
