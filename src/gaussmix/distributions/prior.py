"""The conjugate prior on a Gaussian's mean and covariance."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import Covariance, ExplicitCovariance, FullCovariance
from gaussmix.compute.moments import compute_moments
from gaussmix.compute.parameters import LOG_2PI, MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics, merge_statistics
from gaussmix.distributions.density import Immutable
from gaussmix.distributions.gaussian import Gaussian, check_gaussian
from gaussmix.distributions.parameter_validation import as_parameter
from gaussmix.distributions.validation import (
    FeatureNames,
    Samples,
    as_count,
    as_floats,
    as_samples,
    as_weights,
    get_sample_weight,
    has_missing_values,
)

DEFAULT_SHRINKAGE = 0.01
_MIN_PARTIAL_VARIANCE = 1e-5  # relative to the feature's variance; below it the features count as collinear


class NormalInverseWishart(Immutable):
    """The conjugate prior: covariance ~ InverseWishart(dof, scale), and mean ~ N(`mean`, covariance / shrinkage).

    Parameters
    ----------
    mean : array-like of shape (n_features,)
    shrinkage : float
        The prior's weight on the mean, in samples.
    dof : float
        Above ``n_features - 1``.
    scale : float or array-like of shape (n_features, n_features)
        A scalar is that multiple of the identity.
    columns : iterable of str, optional
        The feature names.

    Examples
    --------
    >>> prior = NormalInverseWishart(mean=0, shrinkage=2, dof=3, scale=6)
    >>> Gaussian.fit([3, 5], prior=prior).mean
    array([2.])
    """

    shrinkage: float
    dof: float
    _location: Gaussian  # holds the mean and the scale, so that a diagonal scale stays diagonal

    def __init__(
        self, mean: ArrayLike, shrinkage: float, dof: float, scale: ArrayLike, columns: FeatureNames = None
    ) -> None:
        matrix = as_parameter(scale, "scale")
        location = Gaussian(mean, matrix * np.eye(np.size(mean)) if matrix.ndim == 0 else matrix, columns)
        if not 0 < shrinkage < math.inf:
            raise ValueError(f"shrinkage must be positive; got {shrinkage}.")
        if not location.n_features - 1 < dof < math.inf:
            raise ValueError(f"dof must be above n_features - 1 = {location.n_features - 1}; got {dof}.")
        self.__dict__.update(_location=location, shrinkage=float(shrinkage), dof=float(dof))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return NormalInverseWishart, (self.mean, self.shrinkage, self.dof, self.scale, self.columns)

    def __repr__(self) -> str:
        return f"NormalInverseWishart({self.mean.tolist()}, {self.shrinkage}, {self.dof}, {self.scale.tolist()})"

    @property
    def mean(self) -> np.ndarray:
        """The prior's location: (n_features,)."""
        return self._location.mean

    @property
    def scale(self) -> np.ndarray:
        """The inverse Wishart's scale matrix: (n_features, n_features)."""
        return self._location.covariance

    @property
    def scale_covariance(self) -> Covariance:
        """`scale` as a stack of one matrix, in its own form.

        :meta private:
        """
        return self._location.parameters.covariances

    @property
    def columns(self) -> FeatureNames:
        """The features' names, or None."""
        return self._location.columns

    @property
    def n_features(self) -> int:
        """The number of features."""
        return self._location.n_features

    @staticmethod
    def from_data(X: Samples, n_components: int = 1, sample_weight: ArrayLike | None = None) -> NormalInverseWishart:
        """Build the weak default of Fraley and Raftery (2007), which mclust uses.

        Its mean is the data's, shrinkage 0.01, dof d + 2 and scale cov(X) / n_components^(2/d). Where cov(X) is
        singular, as with fewer samples than features, its diagonal is used.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        n_components : int, default 1
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        NormalInverseWishart

        Examples
        --------
        >>> NormalInverseWishart.from_data([1, 3])
        NormalInverseWishart([2.0], 0.01, 3.0, [[2.0]])
        """
        samples = as_floats(as_samples(X))
        weights = as_weights(get_sample_weight(X, sample_weight), len(samples))
        is_observed = ~np.isnan(samples).all(axis=1)
        n_samples = float(is_observed.sum() if weights is None else weights @ is_observed)
        return NormalInverseWishart.from_fit(Gaussian.fit(X, weights), n_samples, n_components)

    @staticmethod
    def from_fit(overall: Gaussian, n_rows: float, n_components: int = 1) -> NormalInverseWishart:
        """Build the prior of `from_data` without the samples.

        Parameters
        ----------
        overall : Gaussian
            The samples' maximum-likelihood Gaussian.
        n_rows : float
            The number of samples, or their total weight.
        n_components : int, default 1

        Returns
        -------
        NormalInverseWishart

        Examples
        --------
        >>> NormalInverseWishart.from_fit(Gaussian(2, 1), 2)
        NormalInverseWishart([2.0], 0.01, 3.0, [[2.0]])
        """
        n_features, covariance = overall.n_features, overall.parameters.covariances
        if isinstance(covariance, FullCovariance) and (
            n_rows <= n_features or covariance.compute_partial_variance_ratios().min() < _MIN_PARTIAL_VARIANCE
        ):
            covariance = covariance.to_diagonal()
        bessel_factor = n_rows / (n_rows - 1) if n_rows > 1 else 1
        scale = covariance.scale(np.array([bessel_factor / as_count(n_components, "n_components") ** (2 / n_features)]))
        location = Gaussian.from_parameters(overall.parameters.with_covariances(scale), overall.columns)
        prior = object.__new__(NormalInverseWishart)
        prior.__dict__.update(_location=location, shrinkage=DEFAULT_SHRINKAGE, dof=n_features + 2.0)
        return prior

    def posterior(self, X: Samples, sample_weight: ArrayLike | None = None) -> NormalInverseWishart:
        """Update the prior with samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Without missing values.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        NormalInverseWishart

        Examples
        --------
        >>> NormalInverseWishart(0, 2, 3, 6).posterior([3, 5]).mean
        array([2.])
        """
        samples = as_floats(as_samples(X, self.n_features, self.columns))
        if has_missing_values(samples, self.columns):
            raise ValueError("With missing values the posterior has no closed form. Gaussian.fit finds its mode.")
        if len(samples) == 0:
            return self
        moments = compute_moments(Batch(samples, as_weights(get_sample_weight(X, sample_weight), len(samples))))
        merged = add_prior_samples(moments, self.mean, self.shrinkage)
        scale = self.scale + merged.occupancy[0] * merged.covariances.values[0]
        dof = self.dof + moments.occupancy[0]
        return NormalInverseWishart(merged.means[0], merged.occupancy[0], dof, scale, self.columns)

    def mode(self) -> Gaussian:
        """Find the most probable Gaussian.

        Returns
        -------
        Gaussian

        Examples
        --------
        >>> NormalInverseWishart(0, 2, 3, 6).mode()
        Gaussian(mean=[0.0], covariance=[[1.0]])
        """
        return Gaussian(self.mean, self.scale / (self.dof + self.n_features + 2), self.columns)

    def logpdf(self, gaussian: Gaussian) -> float:
        """Compute the log density of a Gaussian's mean and covariance.

        Parameters
        ----------
        gaussian : Gaussian

        Returns
        -------
        float

        Examples
        --------
        >>> round(NormalInverseWishart(0, 2, 3, 6).logpdf(Gaussian(0, 1)), 2)
        -1.8
        """
        check_gaussian(gaussian, "gaussian", self._location)
        parameters = gaussian.parameters.convert_form(FullCovariance)
        scale = self.scale_covariance.to_full()
        return self.log_normaliser(self.n_features) + self.log_kernel(parameters, self.dof + self.n_features + 1, scale)

    def log_normaliser(self, block: int, variances: np.ndarray | None = None) -> float:
        """The log of the inverse Wishart's constant; with `variances`, of a product of univariate ones.

        :meta private:
        """
        if variances is None:
            log_determinant, n_blocks = float(self.scale_covariance.log_determinants[0]), 1
        else:
            log_determinant, n_blocks = float(np.log(variances).sum()), len(variances)
        log_gamma = block * (block - 1) / 4 * math.log(math.pi)
        log_gamma += sum(math.lgamma((self.dof - j) / 2) for j in range(block))
        return self.dof / 2 * log_determinant - n_blocks * (self.dof * block / 2 * math.log(2) + log_gamma)

    def log_kernel(self, components: MixtureParameters, pseudo_rows: float, scale: ExplicitCovariance) -> float:
        """Over all components: the means' log density, and that of `pseudo_rows` samples with the scatter `scale`.

        :meta private:
        """
        covariances = components.explicit_covariances
        deviations = components.means - self.mean
        squares = self.shrinkage * np.sum(covariances.whiten(deviations[:, None]) ** 2)
        squares += covariances.compute_precisions().compute_traces(scale).sum()
        constant = deviations.size / 2 * (math.log(self.shrinkage) - LOG_2PI)
        return float(constant - ((pseudo_rows + 1) * covariances.log_determinants.sum() + squares) / 2)


def add_prior_samples(statistics: SufficientStatistics, mean: np.ndarray, shrinkage: float) -> SufficientStatistics:
    """The conjugate update: each component also holds `shrinkage` samples that lie exactly at `mean`."""
    ones, covariances = np.ones(len(statistics)), statistics.covariances
    prior = SufficientStatistics(
        shrinkage * ones,
        np.broadcast_to(mean, statistics.means.shape),
        covariances.with_values(np.zeros(covariances.values.shape)),
        tails=statistics.tails and statistics.tails._replace(scales=ones),
    )
    return merge_statistics(statistics, prior)
