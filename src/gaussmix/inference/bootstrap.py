"""Standard errors and percentile intervals by the nonparametric bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY
from gaussmix.compute.threads import limit_blas_threads, map_in_threads
from gaussmix.distributions.validation import RandomState, Samples, as_probability, check_feature_names
from gaussmix.fitting.api import fit_dataset
from gaussmix.fitting.data.dataset import Dataset, open_dataset
from gaussmix.fitting.em.loop import StoppingRule, run_em
from gaussmix.fitting.initialization.labels import as_labels
from gaussmix.fitting.m_step.structures import LOW_RANK
from gaussmix.fitting.options import FitOptions
from gaussmix.fitting.result import FitResult
from gaussmix.inference.estimates import ParameterArrays, map_arrays
from gaussmix.inference.lockstep import is_separable, run_lockstep_em, suits_lockstep
from gaussmix.inference.resampling import MAX_VALUES, ResampleBlock, as_resample_count, collect_samples, plan_blocks
lazy from gaussmix.inference.summary import Summary, summarize_result

_TOLERANCE = 1e-4  # in total log-likelihood, which leaves an estimate within 1.5% of a standard error of its limit
_MAX_ITERATIONS = 1000
_MAX_SCORE_DIFFERENCE = 1e-4  # per sample; more than the rounding error of a float32 fit
_LOCKSTEP_BLOCK_VALUES, _MAX_LOCKSTEP_BLOCK = 1 << 19, 500
_SEQUENTIAL_BLOCK_VALUES, _MAX_SEQUENTIAL_BLOCK = 1 << 14, 16


class ConfidenceInterval(NamedTuple):
    """The lower and upper limits of every parameter."""

    low: ParameterArrays
    high: ParameterArrays


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResult:
    """The bootstrap distribution of a fit's parameters. Components are in the order of the fit.

    Attributes
    ----------
    result : FitResult
    distribution : ParameterArrays
        The estimates of every resample; each array has a leading axis of length `n_resamples`.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Gaussian([0, 0], [[1, 0], [0, 4]]).sample(400, random_state=0)
    >>> b = gm.bootstrap(gm.fit(X, 1), X, n_resamples=199, random_state=0)
    >>> b.distribution.means.shape
    (199, 1, 2)
    >>> (b.standard_errors.means * 400**0.5).round()  # the standard deviations
    array([[1., 2.]])
    """

    result: FitResult
    distribution: ParameterArrays

    @property
    def n_resamples(self) -> int:
        """The number of resamples."""
        return len(self.distribution.weights)

    @cached_property
    def standard_errors(self) -> ParameterArrays:
        """The standard deviations over resamples: `.weights`, `.means`, `.covariances` and so on."""
        return map_arrays(lambda estimates: estimates.std(axis=0, ddof=1), self.distribution)

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Compute every parameter's percentile interval.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        low, high : ParameterArrays
            With the attributes and shapes of `standard_errors`.

        Examples
        --------
        >>> import gaussmix as gm
        >>> X = gm.Gaussian([10], [[1]]).sample(400, random_state=0)
        >>> low, high = gm.bootstrap(gm.fit(X, 1), X, random_state=0).confidence_interval(0.95)
        >>> (high.means - low.means).round(1)
        array([[0.2]])
        """
        tail = (1 - as_probability(confidence_level, "confidence_level")) / 2
        limits = map_arrays(lambda estimates: np.quantile(estimates, [tail, 1 - tail], axis=0), self.distribution)
        return ConfidenceInterval(map_arrays(lambda pair: pair[0], limits), map_arrays(lambda pair: pair[1], limits))

    def summary(self) -> Summary:
        """Return the fit's `Summary`, with these standard errors."""
        return summarize_result(self.result, self)

    def __repr__(self) -> str:
        return f"<BootstrapResult of {self.n_resamples:,} resamples>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@limit_blas_threads
def bootstrap(
    result: FitResult,
    X: Samples,
    n_resamples: int = 999,
    random_state: RandomState = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    progress: Callable[[float], None] | None = None,
) -> BootstrapResult:
    """Estimate the sampling error of a fit's parameters by the nonparametric bootstrap.

    Each resample is fitted by EM from the fitted parameters, with the fit's structure and options, and its components
    are matched to the fit's. The errors are thus conditional on the number of components and on the structure.
    A regularized fit is no optimum of EM, so each of its resamples gets a whole fit, which takes longer.

    Parameters
    ----------
    result : FitResult
    X : array-like of shape (n_samples, n_features)
        The samples that were fitted, with NaN for a missing value. A file, chunks and Dask collections are loaded
        into memory.
    n_resamples : int, default 999
    random_state : int or numpy.random.Generator, optional
        The same seed gives the same result on any number of cores.
    sample_weight, labels : array-like of shape (n_samples,), optional
        As given to the fit. Frequency weights are resampled as the samples that they count; sampling weights stay
        with their samples, which are resampled with equal probability.
    progress : callable, optional
        Called from any thread with the fraction done; an exception that it raises ends the bootstrap.

    Returns
    -------
    BootstrapResult

    Raises
    ------
    ValueError
        If `X`, `sample_weight` and `labels` do not reproduce the fit's log-likelihood.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.7, 0.3], [0, 8], [1, 1]).sample(500, random_state=0)
    >>> b = gm.bootstrap(gm.fit(X, 2), X, random_state=0)
    >>> b.standard_errors.weights.round(2)
    array([0.02, 0.02])
    >>> low, high = b.confidence_interval(0.95)
    >>> bool(low.weights[0] < 0.7 < high.weights[0])
    True
    """
    result = getattr(result, "result_", result)
    if not isinstance(result, FitResult):
        raise ValueError(f"result must be a FitResult, as returned by fit; got a {type(result).__name__}.")
    n_resamples, fitted = as_resample_count(n_resamples, minimum=2), result.mixture.parameters
    if n_resamples * fitted.means.size > MAX_VALUES:
        raise ValueError(
            f"n_resamples={n_resamples:,} with {fitted.means.size:,} means exceeds {MAX_VALUES:,} numbers."
        )
    dataset = open_dataset(X, sample_weight, weight_type=result.options.weight_type)
    known_labels = None if labels is None else as_labels(labels, dataset.summary.n_samples, len(fitted))
    batch = collect_samples(dataset, known_labels)
    _check_samples(result, dataset, batch)
    keeps_covariances = n_resamples * fitted.means.size * fitted.n_features <= MAX_VALUES
    fitter = _ResampleFitter(result, batch, dataset.weight_unit, keeps_covariances)
    finished_counts: list[int] = []

    def fit_block(block: ResampleBlock) -> ParameterArrays:
        estimates = fitter.fit_block(block)
        finished_counts.append(block.n_resamples)
        if progress:
            progress(sum(finished_counts) / n_resamples)
        return estimates

    blocks = map_in_threads(fit_block, plan_blocks(n_resamples, fitter.block_size, random_state))
    return BootstrapResult(result, _concatenate_estimates(blocks))


def _check_samples(result: FitResult, dataset: Dataset, batch: Batch) -> None:
    """Other samples or weights would silently give the errors of another fit."""
    mixture, parameters = result.mixture, result.mixture.parameters
    shape, expected_shape = (dataset.summary.n_samples, dataset.n_features), (result.n_rows, mixture.n_features)
    if shape != expected_shape:
        raise ValueError(f"X must be the samples that were fitted, of shape {expected_shape}; got shape {shape}.")
    check_feature_names(dataset.feature_names, mixture.columns)
    log_likelihood = prepare_batch(batch, parameters).accumulate_statistics(parameters).log_likelihood
    is_same_weight = np.isclose(dataset.total_weight, result.weight, rtol=1e-9, atol=0)
    tolerance = _MAX_SCORE_DIFFERENCE * max(result.weight, abs(result.log_likelihood))
    if not (is_same_weight and abs(log_likelihood - result.log_likelihood) <= tolerance):
        raise ValueError(
            f"X, sample_weight and labels must be those of the fit, but their log-likelihood is {log_likelihood:,.6g} "
            f"and the fit's is {result.log_likelihood:,.6g}."
        )


def _get_refit_options(result: FitResult) -> FitOptions | None:
    """EM from a regularized fit would drift to the overfit that it avoided, so its resamples repeat the whole fit.

    `stop_reason` cannot identify one: its few steps may converge, and other fits stop early too.
    """
    if not any(diagnostic.kind == "regularized" for diagnostic in result.diagnostics):
        return None
    mixture, covariance_type = result.mixture, result.covariance_type
    rank = mixture.loadings.shape[2] if covariance_type == LOW_RANK else None
    return replace(result.options, n_components=len(mixture), covariance_type=covariance_type, rank=rank)


def _concatenate_estimates(blocks: list[ParameterArrays]) -> ParameterArrays:
    return map_arrays(lambda *arrays: np.concatenate(arrays), *blocks)


class _ResampleFitter:
    """Draws resamples as weight vectors, and fits them from the fitted parameters."""

    def __init__(self, result: FitResult, batch: Batch, weight_unit: float, keeps_covariances: bool) -> None:
        assert batch.weights is not None
        self._batch, self._m_step, self._fitted = batch, result.m_step, result.mixture.parameters
        self._weights, self._keeps_covariances = batch.weights / weight_unit, keeps_covariances
        self._has_counts = result.weight_type == "frequency" and bool((self._weights != 1).any())
        # With reg_covar the log-likelihood rises and then falls, and a small gain at the turn is no convergence.
        self._tolerance = _TOLERANCE**2 if self._m_step.reg_covar else _TOLERANCE
        self._rule = StoppingRule(self._tolerance / result.effective_size, _MAX_ITERATIONS, allow_decrease=True)
        self._refit_options = _get_refit_options(result)
        can_stack = is_separable(self._m_step) and suits_lockstep(batch, self._fitted)
        self._is_lockstep = can_stack and self._refit_options is None
        if self._is_lockstep:
            self.block_size = min(_MAX_LOCKSTEP_BLOCK, _LOCKSTEP_BLOCK_VALUES // batch.X.size)
        else:
            self.block_size = min(_MAX_SEQUENTIAL_BLOCK, _SEQUENTIAL_BLOCK_VALUES // batch.X.size)

    def fit_block(self, block: ResampleBlock) -> ParameterArrays:
        weights, n_components = self._draw_weights(block), len(self._fitted)
        if not (self._is_lockstep and is_separable(self._m_step)):
            return _concatenate_estimates([self._fit_resample(row, self._fitted) for row in weights])
        stacked, is_converged = run_lockstep_em(self._batch.X, weights, self._m_step, self._fitted, self._tolerance)
        estimates = self._extract_estimates(stacked)
        for index in np.flatnonzero(~is_converged):
            finished = self._fit_resample(weights[index], stacked.take(n_components * index + np.arange(n_components)))
            for name, array in vars(estimates).items():
                if array is not None:
                    array[index] = getattr(finished, name)[0]
        return estimates

    def _draw_weights(self, block: ResampleBlock) -> np.ndarray:
        """Return (n_resamples, n_samples)."""
        (n_resamples, rng), weights = block, self._weights
        if self._has_counts:
            total = weights.sum()
            n_draws = max(1, round(total))
            return rng.multinomial(n_draws, weights / total, n_resamples) * (total / n_draws)
        n_samples = len(weights)
        indices = rng.integers(n_samples, size=(n_resamples, n_samples)) + n_samples * np.arange(n_resamples)[:, None]
        return np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape) * weights

    def _fit_resample(self, weights: np.ndarray, initial: MixtureParameters) -> ParameterArrays:
        X, _, has_missing, labels, _ = self._batch
        drawn = np.flatnonzero(weights)
        resample = Batch(X[drawn], weights[drawn], has_missing, None if labels is None else labels[drawn])
        if self._refit_options:
            dataset = open_dataset(resample.X, resample.weights, weight_type="frequency")
            refitted = fit_dataset(dataset, self._refit_options, labels=resample.labels)
            return self._extract_estimates(refitted.mixture.parameters)
        e_step = prepare_batch(resample, initial).accumulate_statistics
        return self._extract_estimates(run_em(e_step, self._m_step, initial, self._rule).parameters)

    def _extract_estimates(self, stacked: MixtureParameters) -> ParameterArrays:
        """From the components of one or more resamples, to arrays with a leading axis over those resamples."""
        is_identified = self._m_step.fixed is not None or self._batch.labels is not None
        n_components = len(self._fitted)
        if n_components > 1 and not is_identified:
            stacked = stacked.take(match_components(stacked, self._fitted))
        covariances = stacked.covariances
        estimates = ParameterArrays(
            weights=stacked.weights,
            means=stacked.means,
            standard_deviations=np.sqrt(covariances.variances),
            covariances=covariances.to_full().values if self._keeps_covariances else None,
            dofs=stacked.dofs,
            noise_weight=None,
        )
        estimates = map_arrays(lambda array: array.reshape(-1, n_components, *array.shape[1:]), estimates)
        return replace(estimates, noise_weight=np.array([stacked.noise.weight]) if stacked.noise else None)


def match_components(stacked: MixtureParameters, reference: MixtureParameters) -> np.ndarray:
    """Return the indices that put each of the stacked mixtures in the order of `reference`.

    The matching maximizes the expected complete-data log-likelihood of `reference`. Low-rank components are matched
    by their weights and means alone.
    """
    n_components, covariances = len(reference), reference.covariances
    distances = (covariances.whiten(stacked.means - reference.means[:, None]) ** 2).sum(axis=2)
    if isinstance(covariances, ExplicitCovariance):
        precisions = covariances.compute_precisions().values.reshape(n_components, -1)
        distances += precisions @ stacked.covariances.values.reshape(len(stacked), -1).T
        distances += covariances.log_determinants[:, None]
    costs = stacked.weights * (distances / 2 - np.log(reference.weights + TINY)[:, None])
    blocks = np.hsplit(costs, len(stacked) // n_components)
    return np.concatenate([n_components * i + linear_sum_assignment(block)[1] for i, block in enumerate(blocks)])
