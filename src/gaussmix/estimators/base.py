"""What the two density estimators share: their fitted attributes, and every method that uses them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.compute.backend import PreparedBatch
from gaussmix.compute.batch import DEFAULT_OPTIONS, Array, EStepOptions
from gaussmix.compute.devices import copy_to_host
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.predictive import Estimation
from gaussmix.distributions.scoring import score_samples
from gaussmix.distributions.validation import Samples, as_choice, as_count, as_weights, get_sample_weight, is_dask
from gaussmix.estimators.inputs import check_scoring_samples, get_fitted_feature_names
from gaussmix.estimators.layouts import (
    DENSE_ATTRIBUTES,
    SOURCE_ATTRIBUTES,
    export_attributes,
    export_covariances,
    export_dense_attributes,
    import_attributes,
)
from gaussmix.fitting.initialization.sklearn_methods import INIT_PARAMS

type SeedOrState = int | np.random.RandomState | None

_FLOAT32_OPTIONS = EStepOptions(dtype="float32")


class _CachedMixture(NamedTuple):
    fingerprints: dict[str, bytes]
    mixture: Mixture


def select_scoring_options(dtype: str | type) -> EStepOptions:
    is_single = dtype != "auto" and getattr(dtype, "__name__", str(dtype)).lower() == "float32"
    return _FLOAT32_OPTIONS if is_single else DEFAULT_OPTIONS


class MixtureEstimator(AutoRequestMixin, DensityMixin, BaseEstimator, ABC):
    """Subclasses also derive from their scikit-learn counterparts, which other libraries test for."""

    _parameter_constraints: ClassVar[dict[str, list[object]]] = {}  # `fit` checks the parameters itself

    covariance_type: str
    dtype: str | type
    init_params: str
    n_init: int
    max_iter: int
    random_state: SeedOrState
    verbose: int
    verbose_interval: int
    warm_start: bool
    converged_: bool
    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.array_api_support = False  # device arrays are accepted, but the attributes are NumPy arrays
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "means_" in vars(self)

    def __getattr__(self, name: str) -> np.ndarray | float:
        """Dense matrices of a low-rank model are computed on each request, and never stored."""
        if name in DENSE_ATTRIBUTES and "loadings_" in vars(self):
            return export_dense_attributes(self.mixture_.parameters, "full")[name]
        return object.__getattribute__(self, name)

    @abstractmethod
    def fit(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> Self: ...

    def _check_run_options(self) -> str:
        """Return the initialization method."""
        as_count(self.n_init, "n_init")
        as_count(self.verbose_interval, "verbose_interval")
        check_random_state(self.random_state)
        return as_choice(self.init_params, "init_params", INIT_PARAMS)

    def _get_covariance_type(self) -> str:
        return vars(self).get("covariance_type_", self.covariance_type)

    def _store_parameters(
        self, parameters: MixtureParameters, covariance_type: str, estimation: Estimation | None = None
    ) -> None:
        for name in *SOURCE_ATTRIBUTES, *DENSE_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.covariance_type_, self.n_components_, self.estimation_ = covariance_type, len(parameters), estimation
        self.__dict__.update(export_attributes(parameters, covariance_type))
        self._cache_mixture(parameters)

    def _cache_mixture(self, parameters: MixtureParameters) -> Mixture:
        mixture = Mixture.from_parameters(parameters, get_fitted_feature_names(self), vars(self).get("estimation_"))
        self._cached = _CachedMixture(self._compute_fingerprints(), mixture)
        return mixture

    def _compute_fingerprints(self) -> dict[str, bytes]:
        attributes = vars(self)
        return {name: np.asarray(attributes[name]).tobytes() for name in SOURCE_ATTRIBUTES if name in attributes}

    @property
    def mixture_(self) -> Mixture:
        """The fitted `Mixture`. It follows the fitted attributes if a script sets them."""
        attributes, fingerprints = vars(self), self._compute_fingerprints()
        cached = attributes.get("_cached")
        if cached and cached.fingerprints == fingerprints:
            return cached.mixture
        check_is_fitted(self)
        if not fingerprints.keys() & {"covariances_", "precisions_cholesky_", "loadings_"}:
            raise ValueError("A model that is built from attributes needs covariances_ or precisions_cholesky_.")
        changed = {name for name, value in fingerprints.items() if not cached or cached.fingerprints.get(name) != value}
        sources, covariance_type = {name: attributes[name] for name in fingerprints}, self._get_covariance_type()
        follows_factors = "precisions_cholesky_" in changed and "covariances_" not in changed
        if follows_factors:
            sources.pop("covariances_", None)
        parameters = import_attributes(sources, covariance_type)
        if follows_factors:
            self.covariances_ = export_covariances(parameters.covariances, covariance_type)
        return self._cache_mixture(parameters)

    def _get_scoring_parameters(self) -> MixtureParameters:
        return self.mixture_.parameters

    def _apply_to_samples(
        self, X: Samples, operation: Callable[[PreparedBatch, MixtureParameters, EStepOptions], Array]
    ) -> Array:
        samples = check_scoring_samples(self, X)
        parameters, options = self._get_scoring_parameters(), select_scoring_options(self.dtype)
        names = get_fitted_feature_names(self)
        result = score_samples(samples, parameters, names, lambda batch: operation(batch, parameters, options))
        if options is _FLOAT32_OPTIONS and result.dtype == np.float64:
            with np.errstate(over="ignore"):
                return result.astype(np.float32)
        return result

    def fit_predict(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Call `fit`, and return each sample's most probable component, of shape (n_samples,)."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Samples) -> np.ndarray:
        """Return each sample's most probable component, or -1 for noise, of shape (n_samples,)."""
        return self._apply_to_samples(X, lambda batch, *arguments: batch.predict_labels(*arguments))

    def predict_proba(self, X: Samples) -> np.ndarray:
        """Return the responsibilities, of shape (n_samples, n_components). Noise adds a last column."""
        return self._apply_to_samples(X, lambda batch, *arguments: batch.compute_responsibilities(*arguments))

    def score_samples(self, X: Samples) -> np.ndarray:
        """Return each sample's log density, of shape (n_samples,)."""
        return self._apply_to_samples(X, lambda batch, *arguments: batch.compute_log_density(*arguments))

    def score(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the samples' mean log density, weighted by `sample_weight`. `y` is ignored."""
        log_densities: Array = self.score_samples(X)
        sample_weight = get_sample_weight(X, sample_weight)
        if is_dask(log_densities) and sample_weight is None:
            return float(log_densities.mean(dtype=float))
        values = log_densities.compute() if is_dask(log_densities) else copy_to_host(log_densities)
        return float(np.average(values.astype(float, copy=False), weights=as_weights(sample_weight, len(values))))

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw independent samples, which are not sorted by component.

        Parameters
        ----------
        n_samples : int, default 1

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        labels : ndarray of shape (n_samples,)
            The component of each sample.
        """
        return self.mixture_.sample_with_labels(as_count(n_samples, "n_samples"), check_random_state(self.random_state))

    def _log_message(self, message: str) -> None:
        if self.verbose:
            print(message)

    def _log_iteration(self, iteration: int) -> None:
        if iteration and iteration % self.verbose_interval == 0:
            self._log_message(f"  Iteration {iteration}")

    def _log_outcome(self, converged: bool, lower_bound: float) -> None:
        detail = f" lower bound {lower_bound:.5f}." if self.verbose > 1 else ""
        self._log_message(f"Initialization {'converged' if converged else 'did not converge'}.{detail}")

    def _warn_unless_converged(self) -> None:
        if not self.converged_ and self.max_iter > 0:
            message = (
                f"Best performing initialization did not converge in max_iter={self.max_iter} steps. "
                "Increase max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
