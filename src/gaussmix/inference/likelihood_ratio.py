"""The parametric bootstrap test of k components against k + 1 (McLachlan, 1987)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.batch import Batch
from gaussmix.distributions.validation import RandomState, Samples, as_count
from gaussmix.fitting.api import fit
from gaussmix.fitting.data.dataset import Dataset, open_dataset
from gaussmix.fitting.m_step.structures import LOW_RANK, as_covariance_type
from gaussmix.fitting.many import fit_many
from gaussmix.fitting.result import FitResult
from gaussmix.inference.resampling import MAX_VALUES, as_resample_count, collect_samples, plan_blocks

_BLOCK_VALUES, _MAX_BLOCK_SIZE = 1 << 22, 1000
_SINGLE_SIZE_OPTIONS = "start", "fixed", "labels"


@dataclass(frozen=True, eq=False)
class LikelihoodRatioResult:
    """The outcome of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the gain in log-likelihood from the additional component.
    pvalue : float
        (1 + the number of simulated statistics that are at least as large) / (1 + n_resamples).
    null_distribution : ndarray of shape (n_resamples,)
        The simulated statistics.
    null, alternative : FitResult
        The fits of k and of k + 1 components.
    """

    statistic: float
    pvalue: float
    null_distribution: np.ndarray = field(repr=False)
    null: FitResult = field(repr=False)
    alternative: FitResult = field(repr=False)


def likelihood_ratio_test(
    X: Samples,
    n_components: int,
    n_resamples: int = 999,
    random_state: RandomState = None,
    *,
    covariance_type: str = "full",
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> LikelihoodRatioResult:
    """Test `n_components` against one more, by the bootstrap likelihood ratio test (BLRT).

    The statistic is not chi-squared under the null hypothesis, so its distribution is simulated from the fit of
    `n_components`. Each simulated dataset has the size, weights and missing values of `X`, and both of its models get
    the same search as those of `X`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Samples, with NaN for a missing value.
    n_components : int
        The number of components under the null hypothesis.
    n_resamples : int, default 999
        The smallest possible p-value is 1 / (n_resamples + 1).
    random_state : int or numpy.random.Generator, optional
    covariance_type : str, default "full"
        As in `fit`, but not "auto": the models must be nested.
    sample_weight : array-like of shape (n_samples,), optional
    **options
        Other options of `fit`, except `start`, `fixed` and `labels`.

    Returns
    -------
    LikelihoodRatioResult
        A small `pvalue` is evidence for more than `n_components` components.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.7, 0.3], [0, 5], [1, 1]).sample(200, random_state=0)
    >>> gm.likelihood_ratio_test(X, 1, n_resamples=19, random_state=0).pvalue
    0.05
    """
    n_components, n_resamples = as_count(n_components, "n_components"), as_resample_count(n_resamples, minimum=1)
    options["covariance_type"] = as_covariance_type(covariance_type)
    _check_nesting(options)
    dataset = open_dataset(X, sample_weight, options.pop("columns", None), options.pop("weight_type", "auto"))
    template = _expand_counts(collect_samples(dataset), dataset)
    if template.weights is not None:
        options |= {"sample_weight": template.weights, "weight_type": "sampling"}
    sizes = n_components, n_components + 1
    null, alternative = (fit(template.X, size, columns=dataset.feature_names, **options) for size in sizes)

    is_missing, statistics = np.isnan(template.X), list[float]()
    block_size = min(_MAX_BLOCK_SIZE, _BLOCK_VALUES // template.X.size)
    for count, rng in plan_blocks(n_resamples, block_size, random_state):
        datasets = [np.where(is_missing, np.nan, null.mixture.sample(len(is_missing), rng)) for _ in range(count)]
        statistics += map(_compute_statistic, *(fit_many(datasets, size, **options) for size in sizes), strict=True)
    statistic, null_distribution = _compute_statistic(null, alternative), np.array(statistics)
    pvalue = (1 + int((null_distribution >= statistic).sum())) / (1 + n_resamples)
    return LikelihoodRatioResult(statistic, pvalue, null_distribution, null, alternative)


def _check_nesting(options: dict[str, Any]) -> None:
    for name in _SINGLE_SIZE_OPTIONS:
        if options.get(name) is not None:
            raise ValueError(f"{name} cannot be combined with likelihood_ratio_test, which fits two n_components.")
    if options["covariance_type"] == "auto":
        raise ValueError('likelihood_ratio_test needs nested models, so covariance_type cannot be "auto".')
    if options["covariance_type"] == LOW_RANK and options.get("rank", "auto") == "auto":
        raise ValueError('likelihood_ratio_test needs nested models, so covariance_type="low_rank" needs a rank.')


def _expand_counts(batch: Batch, dataset: Dataset) -> Batch:
    """A frequency weight stands for samples that are simulated one by one. Sampling weights are kept."""
    if dataset.weight_type == "sampling":
        return batch
    assert batch.weights is not None
    if not dataset.summary.weights.are_integers:
        raise ValueError('likelihood_ratio_test needs integers in sample_weight with weight_type="frequency".')
    if dataset.total_weight * dataset.n_features > MAX_VALUES:
        raise ValueError(
            f"sample_weight counts {dataset.total_weight:,.0f} samples, and the limit for resampling is "
            f"{MAX_VALUES:,} values."
        )
    return batch._replace(X=batch.X.repeat(batch.weights.astype(int), axis=0), weights=None)


def _compute_statistic(null: FitResult, alternative: FitResult) -> float:
    """On the effective sample size. The alternative contains the null model, so its gain is at least 0."""
    gain = (alternative.log_likelihood - null.log_likelihood) * (null.effective_size / null.weight)
    return max(0.0, 2 * gain)
