"""The drop-in for scikit-learn's BayesianGaussianMixture."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import mixture as sklearn_mixture
from sklearn.utils import check_random_state

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics, concatenate_statistics, create_empty_statistics
from gaussmix.distributions.parameter_validation import as_shaped_parameter, create_checked_parameters
from gaussmix.distributions.validation import Samples, as_choice, as_count, as_number, get_sample_weight
from gaussmix.estimators.base import MixtureEstimator, SeedOrState, select_scoring_options
from gaussmix.estimators.inputs import check_scoring_samples, check_training_samples, get_fitted_feature_names
from gaussmix.estimators.layouts import export_covariances, import_covariances
from gaussmix.fitting.api import fit_dataset
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.data.subsample import Subsample, choose_subsample_size, draw_subsample
from gaussmix.fitting.em.protocols import EStep
from gaussmix.fitting.initialization.sklearn_methods import draw_initial_statistics
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import ALIASES, get_structure
from gaussmix.fitting.m_step.variational import Posterior, VariationalMStep, VariationalResult
from gaussmix.fitting.options import parse_options
from gaussmix.fitting.polish import select_e_step

_TRIAL_STEPS = 10
_SEARCH_TOL = 1e-3
_WEIGHT_PRIOR_TYPES = "dirichlet_process", "dirichlet_distribution"


class BayesianGaussianMixture(MixtureEstimator, sklearn_mixture.BayesianGaussianMixture):
    """A variational Gaussian mixture with scikit-learn's parameters, attributes and methods.

    From one of scikit-learn's initializations, with the same `reg_covar`, the result is scikit-learn's.

    Parameters
    ----------
    n_components : int, default 1
        An upper bound: components that the samples do not need get next to no weight.
    covariance_type : {"full", "diag", "tied", "spherical"}, default "full"
        The structure of the covariances.
    tol : float, default 1e-3
        Stop when a step changes the lower bound by less.
    reg_covar : float, optional
        Added to every variance, in place of the variance floor.
    max_iter : int, default 1000
        The most variational steps.
    n_init : int, default 1
        The number of random initializations. "split" ignores it.
    init_params : {"split", "kmeans", "k-means++", "random", "random_from_data"}, default "split"
        "split" starts from the deterministic search of `gaussmix.fit`.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}, default "dirichlet_process"
        The prior on the weights.
    weight_concentration_prior : float, optional
        The lower, the fewer components are used. The default is ``1 / n_components``.
    mean_precision_prior : float, optional
        The weight of `mean_prior`, in samples. The default is 1.
    mean_prior : array-like of shape (n_features,), optional
        The default is the mean of X.
    degrees_of_freedom_prior : float, optional
        Of the Wishart prior, above ``n_features - 1``. The default is `n_features`.
    covariance_prior : float or array-like, optional
        The Wishart prior's inverse scale, in the shape of one component's covariance. The default is that of X.
    random_state : int or RandomState, optional
        Seeds the random initializations and `sample`.
    warm_start : bool, default False
        Start each `fit` from the previous one's result.
    verbose : int, default 0
        1 prints the iterations, and 2 the lower bound too.
    verbose_interval : int, default 10
        The iterations between printed lines.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        Whether `sample_weight` holds counts or has an arbitrary scale. "auto" takes integers as counts.
    dtype : {"auto", "float64", "float32"}, default "auto"
        The precision of the E-steps. "float32" also scores in float32.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
        The posterior's point estimates, in the shapes of `GaussianMixture`.
    mixture_ : Mixture
        The distribution with those parameters. As in scikit-learn, samples are scored by expected logs instead.
    weight_concentration_ : ndarray of shape (n_components,), or a pair of them for a process
        The posterior on the weights.
    mean_precision_ : ndarray of shape (n_components,)
        The posterior's weight on each mean.
    degrees_of_freedom_ : ndarray of shape (n_components,), or float for "tied"
        Of the posterior on the precisions.
    weight_concentration_prior_, mean_precision_prior_, degrees_of_freedom_prior_ : float
        The priors in force.
    mean_prior_, covariance_prior_ : ndarray
        The priors in force.
    converged_ : bool
        Whether the last step changed the lower bound by less than `tol`.
    n_iter_ : int
        The number of steps.
    lower_bound_ : float
        The evidence lower bound, up to a constant.
    lower_bounds_ : list of float
        The same, after each step.
    n_components_, covariance_type_ : int, str
        As given.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if X had any.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.6, 0.4], [0, 8], [1, 1]).sample(1000, random_state=0)
    >>> BayesianGaussianMixture(4).fit(X).weights_.round(1)
    array([0.6, 0.4, 0. , 0. ])
    """

    lower_bound_: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "split",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        random_state: SeedOrState = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        weight_type: str = "auto",
        dtype: str | type = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.weight_type = weight_type
        self.dtype = dtype

    def fit(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the variational posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples, with NaN for a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            See `weight_type`.

        Returns
        -------
        self
        """
        sample_weight = get_sample_weight(X, sample_weight)
        method, size = self._check_run_options(), as_count(self.n_components, "n_components")
        covariance_type = as_choice(self.covariance_type, "covariance_type", tuple(ALIASES))
        options = parse_options(
            size,
            covariance_type,
            reg_covar=self.reg_covar,
            tol=self.tol,
            max_iter=self.max_iter,
            weight_type=self.weight_type,
            dtype=self.dtype,
        )
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        samples = check_scoring_samples(self, X) if is_warm else check_training_samples(self, X)
        dataset = open_dataset(samples, sample_weight, get_fitted_feature_names(self), options.weight_type)
        options.check_size(size, dataset.n_features)
        subsample = draw_subsample(dataset, choose_subsample_size(size, dataset.n_features, is_searched=False))
        m_step, e_step = self._create_m_step(MStepFactory(options, subsample)), self._create_e_step(subsample)
        if is_warm:
            starts = iter([self._get_posterior()])
        elif method == "split":
            starts = iter([self._search_start(m_step, e_step, subsample)])
        else:
            starts = self._draw_starts(m_step, samples, sample_weight, method, dataset.weight_unit)
        previous_bound = self.lower_bound_ if is_warm else -math.inf
        results = [
            self._maximize_bound(m_step, e_step, start, previous_bound, index) for index, start in enumerate(starts)
        ]
        posterior, self.lower_bounds_, self.converged_ = best = max(results, key=_get_final_bound)
        self.lower_bound_, self.n_iter_ = _get_final_bound(best), len(self.lower_bounds_)
        self.mean_precision_ = posterior.mean_precision
        self.weight_concentration_ = tuple(posterior.concentration) if m_step.is_process else posterior.concentration[0]
        self.degrees_of_freedom_ = posterior.dof[0] if covariance_type == "tied" else posterior.dof
        self._store_parameters(posterior.parameters, covariance_type)
        self._warn_unless_converged()
        return self

    def _create_e_step(self, subsample: Subsample) -> EStep:
        e_step, dtype = select_e_step(subsample), select_scoring_options(self.dtype).dtype
        return lambda parameters, options: e_step(parameters, options._replace(dtype=dtype))

    def _maximize_bound(
        self, m_step: VariationalMStep, e_step: EStep, start: Posterior, previous_bound: float, index: int
    ) -> VariationalResult:
        self._log_message(f"Initialization {index}")
        steps = count(1)
        result = m_step.maximize_bound(
            e_step, start, self.tol, self.max_iter, lambda *_: self._log_iteration(next(steps)), previous_bound
        )
        self._log_outcome(result.converged, _get_final_bound(result))
        return result

    def _create_m_step(self, factory: MStepFactory) -> VariationalMStep:
        """Also set the attributes that hold the priors in force."""
        point_m_step, dataset = factory.create_structured(factory.options.covariance_type), factory.subsample.dataset
        kind = as_choice(self.weight_concentration_prior_type, "weight_concentration_prior_type", _WEIGHT_PRIOR_TYPES)
        n_features, overall = dataset.n_features, factory.fit_overall_gaussian().parameters
        self.weight_concentration_prior_ = self._check_prior("weight_concentration_prior", 0, 1 / self.n_components)
        self.mean_precision_prior_ = self._check_prior("mean_precision_prior", 0, 1.0)
        self.degrees_of_freedom_prior_ = self._check_prior("degrees_of_freedom_prior", n_features - 1, n_features)
        mean = overall.means[0] if self.mean_prior is None else self.mean_prior
        self.mean_prior_ = as_shaped_parameter(mean, (n_features,), "mean_prior")
        scale = self._create_prior_scale(point_m_step, overall, dataset.effective_size)
        exported = export_covariances(scale, point_m_step.covariance_type)
        self.covariance_prior_ = exported if point_m_step.covariance_type == "tied" else exported[0]
        return VariationalMStep(
            point_m_step=point_m_step,
            is_process=kind == "dirichlet_process",
            concentration=self.weight_concentration_prior_,
            mean=self.mean_prior_,
            mean_precision=self.mean_precision_prior_,
            dof=self.degrees_of_freedom_prior_,
            scale=scale,
        )

    def _check_prior(self, name: str, lower_limit: float, default: float) -> float:
        value = getattr(self, name)
        if value is not None and as_number(value, name) <= lower_limit:
            raise ValueError(f"The parameter '{name}' should be greater than {lower_limit}, but got {value:.3f}.")
        return default if value is None else value

    def _create_prior_scale(
        self, m_step: StructuredMStep, overall: MixtureParameters, n_samples: float
    ) -> ExplicitCovariance:
        if self.covariance_prior is None:
            unbiased = overall.explicit_covariances.scale(np.array([n_samples / max(n_samples - 1, 1)]))
            return m_step.structure.fit_covariances(unbiased, np.ones(1))
        given = np.asarray(self.covariance_prior)
        values = given if m_step.covariance_type == "tied" else given[None]
        scale = import_covariances(values, m_step.covariance_type, 1, overall.n_features, "covariance_prior")
        create_checked_parameters(np.ones(1), overall.means, scale, "covariance_prior")
        return scale

    def _draw_starts(
        self, m_step: VariationalMStep, X: Samples, sample_weight: ArrayLike | None, method: str, weight_unit: float
    ) -> Iterator[Posterior]:
        rng, form = check_random_state(self.random_state), m_step.point_m_step.structure.form
        for _ in range(self.n_init):
            statistics = draw_initial_statistics(X, sample_weight, self.n_components, method, rng, form)
            yield m_step.compute_posterior(statistics.scale(1 / weight_unit))

    def _search_start(self, m_step: VariationalMStep, e_step: EStep, subsample: Subsample) -> Posterior:
        """As many components as BIC chooses, with the rest empty.

        BIC is the lower bound's limit for many samples. With few, a start that uses every component is tried too.
        """
        size, form = self.n_components, m_step.point_m_step.structure.form
        create_options = partial(
            parse_options,
            covariance_type=self.covariance_type,
            tol=_SEARCH_TOL,
            max_iter=self.max_iter if subsample.is_complete else 0,
            dtype=self.dtype,
        )
        mixtures = [fit_dataset(subsample.dataset, create_options("auto", max_components=size)).mixture]
        if subsample.is_complete and len(mixtures[0]) < size <= len(subsample):
            mixtures.append(fit_dataset(subsample.dataset, create_options(size)).mixture)
        found = [mixture.parameters.convert_form(form) for mixture in mixtures]
        starts = [m_step.compute_posterior(_pad_statistics(e_step, parameters, size)) for parameters in found]
        if len(starts) == 1:
            return starts[0]
        trials = [m_step.maximize_bound(e_step, start, self.tol, _TRIAL_STEPS) for start in starts]
        return starts[int(np.argmax(list(map(_get_final_bound, trials))))]

    def _get_posterior(self) -> Posterior:
        parameters = self.mixture_.parameters.convert_form(get_structure(self._get_covariance_type()).form)
        dof = np.broadcast_to(self.degrees_of_freedom_, parameters.weights.shape)
        return Posterior(parameters, np.atleast_2d(self.weight_concentration_), self.mean_precision_, dof)

    def _get_scoring_parameters(self) -> MixtureParameters:
        return self._get_posterior().compute_expected_parameters()


def _get_final_bound(result: VariationalResult) -> float:
    return result.lower_bounds[-1] if result.lower_bounds else -math.inf


def _pad_statistics(e_step: EStep, parameters: MixtureParameters, size: int) -> SufficientStatistics:
    """The statistics of `parameters`, followed by empty components up to `size`."""
    empty = create_empty_statistics(parameters.take(np.zeros(size - len(parameters), int)))
    return concatenate_statistics(e_step(parameters, EStepOptions()), empty)
