"""The drop-in for scikit-learn's GaussianMixture."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import mixture as sklearn_mixture
from sklearn.utils import check_random_state

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.covariance import Covariance, DiagonalCovariance, FullCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.parameter_validation import (
    as_shaped_parameter,
    check_probabilities,
    create_checked_parameters,
)
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.validation import Samples, get_sample_weight
from gaussmix.estimators.base import MixtureEstimator, SeedOrState
from gaussmix.estimators.inputs import check_scoring_samples, check_training_samples, get_fitted_feature_names
from gaussmix.estimators.layouts import import_covariances, invert_precisions
from gaussmix.fitting.api import fit
from gaussmix.fitting.criteria import compute_aic, compute_bic
from gaussmix.fitting.data.dataset import Dataset, open_dataset
from gaussmix.fitting.initialization.given import Start
from gaussmix.fitting.initialization.sklearn_methods import draw_initial_statistics
from gaussmix.fitting.m_step.structures import LOW_RANK, get_structure
from gaussmix.fitting.online import create_continuing_m_step, create_online_state, resume_online_state, update_online
from gaussmix.fitting.options import FitOptions, Fixed, parse_options
from gaussmix.fitting.result import FitResult, Progress

_FIT_OPTIONS = (
    *("n_components", "covariance_type", "assignment", "prior", "criterion", "max_components", "equal_weights"),
    *("weight_prior", "weight_type", "rank", "family", "dof", "noise", "fixed"),
    *("reg_covar", "tol", "max_iter", "dtype"),
)
_INITIAL_VALUES = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


class GaussianMixture(MixtureEstimator, sklearn_mixture.GaussianMixture):
    """A Gaussian mixture with scikit-learn's parameters, attributes and methods, and the options of `gaussmix.fit`.

    Parameters
    ----------
    n_components : int or "auto", default 1
        "auto" chooses it by `criterion`.
    covariance_type : str, default "full"
        "full", "diag", "tied", "spherical", "low_rank", one of mclust's "EII" to "VVV", or "auto" to choose.
    tol : float, default 1e-6
        Stop this near the objective's limit, per sample. With 0, take exactly `max_iter` plain EM steps.
    reg_covar : float, optional
        Added to every variance, in place of the variance floor. With 0, the floor serves only if a component collapses.
    max_iter : int, default 1000
        The most EM steps on all the samples. The search's steps do not count.
    n_init : int, default 1
        The number of random initializations. "split" ignores it.
    init_params : {"split", "kmeans", "k-means++", "random", "random_from_data"}, default "split"
        "split" is the deterministic search of `gaussmix.fit`. "random" acts as "k-means++".
    weights_init : array-like of shape (n_components,), optional
        Initial weights.
    means_init : array-like of shape (n_components, n_features), optional
        Initial means, whose order is kept.
    precisions_init : array-like, optional
        Initial inverse covariances, in the shape of `covariances_`.
    random_state : int or RandomState, optional
        Seeds the random initializations and `sample`.
    warm_start : bool, default False
        Start each `fit` from the previous one's result.
    verbose : int, default 0
        1 prints the iterations, and 2 the lower bound too.
    verbose_interval : int, default 10
        The iterations between printed lines.
    assignment : {"soft", "hard"}, default "soft"
        "hard" gives each sample entirely to its most probable component.
    prior : NormalInverseWishart or bool, optional
        The fit is then the posterior mode. True is a weak prior made from the data.
    weight_prior : float, optional
        The concentration, at least 1, of a Dirichlet prior on the weights.
    equal_weights : bool, default False
        Give every component the same weight.
    criterion : {"bic", "icl"}, default "bic"
        The information criterion of model selection.
    max_components : int, optional
        The most that "auto" may choose.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        Whether `sample_weight` holds counts or has an arbitrary scale. "auto" takes integers as counts.
    rank : int or "auto", default "auto"
        The number of axes of each "low_rank" covariance.
    family : {"gaussian", "t"}, default "gaussian"
        "t" fits Student-t components, whose scale matrices are then `covariances_`.
    dof : float, optional
        The degrees of freedom of all Student-t components. By default each component's are fitted.
    noise : bool, default False
        Add a uniform noise component, for which `predict` gives -1.
    fixed : mapping, optional
        Holds "weights", "means" or "covariances" at `weights_init`, `means_init` or `precisions_init`: True for all,
        or component indices.
    dtype : {"auto", "float64", "float32"}, default "auto"
        The precision of the E-steps. "float32" also scores in float32.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Together with `noise_weight_` they sum to 1.
    means_ : ndarray of shape (n_components, n_features)
        The components' means.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        As in scikit-learn. Types that it lacks have the shape of "full". For "low_rank" each access computes them.
    loadings_ : ndarray of shape (n_components, n_features, rank)
        For "low_rank", W in covariance = W W^T + diag(noise_variances_).
    noise_variances_ : ndarray of shape (n_components, n_features)
        For "low_rank".
    dofs_ : ndarray of shape (n_components,)
        For ``family="t"``, the degrees of freedom.
    noise_weight_ : float
        For ``noise=True``, the noise component's weight.
    noise_log_widths_ : ndarray of shape (n_features,)
        For ``noise=True``; the noise density is ``exp(-noise_log_widths_.sum())``.
    mixture_ : Mixture
        The fitted distribution.
    n_components_ : int
        As given, or as chosen.
    covariance_type_ : str
        As given, or as chosen.
    n_parameters_ : int
        The number of free parameters.
    converged_ : bool
        Whether the objective came within `tol` of its limit.
    n_iter_ : int
        The EM steps on all the samples.
    lower_bound_ : float
        The objective per sample before the last step.
    lower_bounds_ : list of float
        The same, before each step.
    selection_ : tuple of Candidate
        The models tried, with the chosen one first.
    diagnostics_ : tuple of Diagnostic
        What the fit repaired or assumed.
    repairs_ : tuple of str
        A sentence for each repair.
    estimation_ : Estimation
        The sample size for which `mixture_.is_outlier` allows.
    weight_seen_, weight_unit_ : float
        The total weight that `fit` saw, and the weight that counts as one sample.
    stream_ : OnlineState
        After `partial_fit`, the running statistics.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if X had any.

    Examples
    --------
    >>> X = Mixture([0.7, 0.3], [0, 8], [1, 1]).sample(2000, random_state=0)
    >>> GaussianMixture("auto").fit(X).weights_.round(1)
    array([0.7, 0.3])
    """

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-6,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "split",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: SeedOrState = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        assignment: str = "soft",
        prior: NormalInverseWishart | bool | None = None,
        weight_prior: float | None = None,
        equal_weights: bool = False,
        criterion: str = "bic",
        max_components: int | None = None,
        weight_type: str = "auto",
        rank: int | str = "auto",
        family: str = "gaussian",
        dof: float | None = None,
        noise: bool = False,
        fixed: Fixed | None = None,
        dtype: str | type = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.assignment = assignment
        self.prior = prior
        self.weight_prior = weight_prior
        self.equal_weights = equal_weights
        self.criterion = criterion
        self.max_components = max_components
        self.weight_type = weight_type
        self.rank = rank
        self.family = family
        self.dof = dof
        self.noise = noise
        self.fixed = fixed
        self.dtype = dtype

    def _get_fit_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIT_OPTIONS}

    def fit(
        self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None, labels: ArrayLike | None = None
    ) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples, with NaN for a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            See `weight_type`.
        labels : array-like of shape (n_samples,), optional
            Each sample's component where it is known, and -1 elsewhere.

        Returns
        -------
        self
        """
        if self._fit_best_start(X, sample_weight, labels).stop_reason != "early_stopping":
            self._warn_unless_converged()
        return self

    def fit_predict(
        self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None, labels: ArrayLike | None = None
    ) -> np.ndarray:
        """Call `fit`, and return each sample's most probable component, of shape (n_samples,)."""
        return self.fit(X, y, sample_weight, labels).predict(X)

    def _fit_best_start(self, X: Samples, sample_weight: ArrayLike | None, labels: ArrayLike | None) -> FitResult:
        sample_weight = get_sample_weight(X, sample_weight)
        method, options = self._check_run_options(), parse_options(**self._get_fit_options())
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        samples = check_scoring_samples(self, X) if is_warm else check_training_samples(self, X)
        starts = [self.mixture_] if is_warm else self._generate_starts(samples, sample_weight, method, options)
        results = []
        for index, start in enumerate(starts):
            self._log_message(f"Initialization {index}")
            results.append(result := self._fit_from_start(start, samples, sample_weight, labels))
            self._log_outcome(result.converged, result.objectives[-1] / result.weight)
        best = max(results, key=lambda run: -run.bic if options.covariance_type == "auto" else run.objectives[-1])
        self._store_result(best)
        return best

    def _fit_from_start(
        self, start: Start | Mixture | None, samples: Samples, sample_weight: ArrayLike | None, labels: ArrayLike | None
    ) -> FitResult:
        run_fit = partial(
            fit,
            samples,
            sample_weight=sample_weight,
            labels=labels,
            columns=get_fitted_feature_names(self),
            progress=self._log_progress if self.verbose else None,
            **self._get_fit_options(),
        )
        if self.reg_covar != 0:
            return run_fit(start=start)
        if start is None and self.max_iter and "auto" not in (self.n_components, self.covariance_type):
            # From the floored optimum, a loop of warm-started steps cannot run into a collapse halfway.
            start = run_fit(reg_covar=None, max_iter=1000).mixture
        try:
            result = run_fit(start=start)
            fitted = result.mixture.parameters
            # A collapsed covariance may have passed its factorization by a rounding error.
            create_checked_parameters(fitted.weights, fitted.means, fitted.covariances, "Component {}")
        except ValueError:  # the floor repairs a collapse and reports it; any other error is raised again
            return run_fit(start=start, reg_covar=None)
        return result

    def _log_progress(self, progress: Progress) -> None:
        if progress.stage == "polish":
            self._log_iteration(progress.iteration)

    def _store_result(self, result: FitResult) -> None:
        self._store_parameters(result.mixture.parameters, result.covariance_type, result.mixture.estimation)
        self.converged_, self.n_iter_, self.n_parameters_ = result.converged, result.n_iter, result.n_parameters
        self.weight_seen_, self.weight_unit_ = result.weight, result.weight / result.effective_size
        self.selection_, self.diagnostics_, self.repairs_ = result.selection, result.diagnostics, result.repairs
        # As in scikit-learn, a step's bound is the one that it started from.
        self.lower_bounds_ = [objective / result.weight for objective in result.objectives[:-1]]
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
        self.__dict__.pop("stream_", None)

    def _generate_starts(
        self, samples: Samples, sample_weight: ArrayLike | None, method: str, options: FitOptions
    ) -> Iterator[Start | None]:
        """None stands for the search."""
        for name, held in (options.fixed or {}).items():
            missing = [source for source in ("means_init", _INITIAL_VALUES[name]) if getattr(self, source) is None]
            if held is not False and missing:
                raise ValueError(f"fixed holds the {name}, so it needs {missing[0]}.")
        if method == "split" and self.weights_init is self.means_init is self.precisions_init is None:
            yield None
            return
        size = options.n_components or (None if self.means_init is None else np.shape(self.means_init)[0])
        if size is None:
            raise ValueError(
                'n_components="auto" cannot be combined with weights_init, precisions_init or an init_params other '
                'than "split".'
            )
        weights, covariances = self._check_initial_weights(size), self._check_initial_covariances(size, options)
        if self.means_init is not None:
            means = as_shaped_parameter(self.means_init, (size, self.n_features_in_), "means_init")
            yield Start(means, weights, covariances)
        elif method == "split":
            yield Start(self._fit_from_start(None, samples, sample_weight, None).mixture.means, weights, covariances)
        else:
            # Random responsibilities would put every mean at the centre, where EM stalls.
            method, rng = "k-means++" if method == "random" else method, check_random_state(self.random_state)
            is_diagonal = options.is_diagonal or options.covariance_type == LOW_RANK
            form = DiagonalCovariance if is_diagonal else FullCovariance
            for _ in range(self.n_init):
                statistics = draw_initial_statistics(samples, sample_weight, size, method, rng, form)
                yield Start(statistics.means, weights, covariances, statistics if method == "kmeans" else None)

    def _check_initial_weights(self, size: int) -> np.ndarray | None:
        if self.weights_init is None:
            return None
        weights = as_shaped_parameter(self.weights_init, (size,), "weights_init")
        check_probabilities(weights, "weights_init")
        return weights

    def _check_initial_covariances(self, size: int, options: FitOptions) -> Covariance | None:
        if self.precisions_init is None:
            return None
        name = "precisions_init"
        precisions = import_covariances(self.precisions_init, options.covariance_type, size, self.n_features_in_, name)
        return invert_precisions(precisions, name)

    def _get_fitted_model(self) -> tuple[FitOptions, MixtureParameters]:
        """The options with the fitted covariance type, and the parameters in that type's form."""
        covariance_type, parameters = self._get_covariance_type(), self.mixture_.parameters
        options = replace(parse_options(**self._get_fit_options()), covariance_type=covariance_type)
        if covariance_type != LOW_RANK:
            parameters = parameters.convert_form(get_structure(covariance_type).form)
        return options, parameters

    def _open_batch(self, X: Samples, sample_weight: ArrayLike | None) -> Dataset:
        samples, weight_type = check_scoring_samples(self, X), parse_options(weight_type=self.weight_type).weight_type
        sample_weight = get_sample_weight(X, sample_weight)
        return open_dataset(samples, sample_weight, get_fitted_feature_names(self), weight_type, is_partial=True)

    def partial_fit(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from one batch by online EM. The first batch gets a whole fit, so it must hold every cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weights of all batches must have one scale. The first batch sets the weight that counts as one sample.

        Returns
        -------
        self
        """
        first_fit = None if self.__sklearn_is_fitted__() else self._fit_best_start(X, sample_weight, None)
        batch, (options, parameters) = self._open_batch(X, sample_weight), self._get_fitted_model()
        if first_fit:
            statistics = batch.accumulate_statistics(parameters, EStepOptions(options.hard))
            self.stream_ = create_online_state(statistics, first_fit.m_step.floor.variances)
            if first_fit.stop_reason != "early_stopping":
                self._warn_unless_converged()
            return self
        batch.weight_unit = vars(self).get("weight_unit_", 1.0)
        if "stream_" not in vars(self):
            # A model that was built from attributes counts as much as its first batch.
            weight_seen = vars(self).get("weight_seen_", batch.total_weight)
            self.stream_ = resume_online_state(parameters, weight_seen / batch.weight_unit)
        self.stream_, parameters = update_online(self.stream_, options, parameters, batch)
        estimation = vars(self).get("estimation_")
        estimation = estimation and estimation._replace(sample_count=estimation.sample_count + batch.effective_size)
        self._store_parameters(parameters, options.covariance_type, estimation)
        self.n_iter_ = vars(self).get("n_iter_", 0) + 1
        return self

    def _n_parameters(self) -> int:
        """The number of free parameters, under the name that scikit-learn gives it."""
        options, parameters = self._get_fitted_model()
        if "n_parameters_" in vars(self) and self.n_components_ == len(parameters):
            return self.n_parameters_
        m_step = create_continuing_m_step(options, parameters, np.zeros(parameters.n_features))
        return m_step.count_parameters(len(parameters))

    def _compute_log_likelihood(self, X: Samples, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """The log-likelihood of the effective samples, and their number."""
        batch = self._open_batch(X, sample_weight)
        return batch.accumulate_statistics(self.mixture_.parameters).log_likelihood, batch.effective_size

    def bic(self, X: Samples, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion on these samples; lower is better."""
        log_likelihood, n_samples = self._compute_log_likelihood(X, sample_weight)
        return compute_bic(log_likelihood, self._n_parameters(), n_samples)

    def aic(self, X: Samples, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion on these samples; lower is better."""
        log_likelihood, _ = self._compute_log_likelihood(X, sample_weight)
        return compute_aic(log_likelihood, self._n_parameters())
