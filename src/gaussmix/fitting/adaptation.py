"""MAP adaptation of a mixture to a few samples (Reynolds, Quatieri and Dunn, 2000)."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.parameters import assemble_parameters
from gaussmix.compute.statistics import TINY, create_empty_statistics, merge_statistics
from gaussmix.distributions.conversion import Model, as_mixture
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.validation import (
    Samples,
    as_floats,
    as_number,
    as_samples,
    as_weights,
    get_sample_weight,
    has_missing_values,
)


def adapt(
    mixture: Model,
    X: Samples,
    relevance: float = 16.0,
    weights: bool = False,
    covariances: bool = False,
    sample_weight: ArrayLike | None = None,
) -> Mixture:
    """Move each component toward its samples, as if it already held `relevance` samples of its own.

    Parameters
    ----------
    mixture : Mixture, FitResult or fitted estimator
    X : array-like of shape (n_samples, n_features)
        Samples, with NaN for a missing value.
    relevance : float, default 16
        The weight of each component's present parameters, in samples.
    weights, covariances : bool, default False
        Whether these move too. The means always do. Adapted low-rank covariances are full.
    sample_weight : array-like of shape (n_samples,), optional
        Counts.

    Returns
    -------
    Mixture
        A component that holds no sample is unchanged.

    Examples
    --------
    >>> adapt(Mixture([1], [0], [1]), [4, 4], relevance=2).means
    array([[2.]])
    """
    mixture = as_mixture(mixture, "mixture")
    relevance = as_number(relevance, "relevance")
    samples = as_floats(as_samples(X, mixture.n_features, mixture.columns))
    sample_weights = as_weights(get_sample_weight(X, sample_weight), len(samples))
    has_missing = has_missing_values(samples, mixture.columns)
    if has_missing:
        sample_weights = ~np.isnan(samples).all(axis=1) * (1.0 if sample_weights is None else sample_weights)
    if len(samples) == 0 or (sample_weights is not None and not sample_weights.any()):
        return mixture
    original = mixture.parameters
    if covariances:
        original = original.with_covariances(original.covariances.to_explicit())
    observed = prepare_batch(Batch(samples, sample_weights, has_missing), original).accumulate_statistics(original)
    prior_moments = original.explicit_covariances if covariances else original.covariances.create_empty_moments()
    prior_counts = np.full(len(mixture), max(relevance, 1e-200))
    prior = replace(create_empty_statistics(original), occupancy=prior_counts, covariances=prior_moments)
    merged, new_weights = merge_statistics(prior, observed), original.weights
    if weights:
        data_fractions = observed.occupancy / (merged.occupancy + TINY)
        new_weights = data_fractions * observed.occupancy / observed.total_weight + (1 - data_fractions) * new_weights
        new_weights *= original.weights.sum() / new_weights.sum()
    parameters = assemble_parameters(new_weights, merged.means, original.covariances, original.dofs, original.noise)
    if covariances:
        if not merged.explicit_covariances.factorize():
            raise ValueError(f"An adapted covariance is singular with relevance={relevance}. Raise relevance.")
        parameters = parameters.with_covariances(merged.explicit_covariances)
    return mixture.from_parameters(parameters, mixture.columns)
