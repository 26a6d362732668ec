"""scikit-learn's four initializations, for scripts that ask for them. They draw the same random numbers."""

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.cluster import KMeans, kmeans_plusplus

from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.moments import compute_moments, impute_means
from gaussmix.compute.statistics import SufficientStatistics, concatenate_statistics
from gaussmix.distributions.validation import Samples, as_floats, as_weights, has_missing_values, is_dask

INIT_PARAMS = ("split", "kmeans", "k-means++", "random", "random_from_data")


def draw_initial_statistics(
    X: Samples,
    sample_weight: ArrayLike | None,
    n_components: int,
    method: str,
    rng: np.random.RandomState,
    form: type[ExplicitCovariance],
) -> SufficientStatistics:
    """The statistics of each component's initial samples."""
    if is_dask(X):
        raise ValueError(f'init_params="{method}" needs the samples in memory. With Dask, use init_params="split".')
    X = as_floats(X)
    weights = as_weights(sample_weight, len(X))
    if has_missing_values(X):
        X = impute_means(X)
    if weights is not None:
        X, weights = X[weights > 0], weights[weights > 0]
    if len(X) < n_components:
        raise ValueError(f"X has only {len(X)} distinct samples, too few for n_components={n_components}.")
    if method == "random":
        responsibilities = rng.uniform(size=(len(X), n_components))
        responsibilities *= ((1.0 if weights is None else weights) / responsibilities.sum(axis=1))[:, None]
        return concatenate_statistics(*(compute_moments(Batch(X, column), form) for column in responsibilities.T))
    if method == "kmeans":
        labels = KMeans(n_components, n_init=1, random_state=rng).fit(X, sample_weight=weights).labels_
        members = [np.flatnonzero(labels == k) for k in range(n_components)]
    elif method == "k-means++":
        members = list(kmeans_plusplus(X, n_components, sample_weight=weights, random_state=rng)[1][:, None])
    else:
        members = list(rng.choice(len(X), n_components, replace=False)[:, None])
    if not all(map(len, members)):
        raise ValueError(f"X has too few distinct samples for n_components={n_components}.")
    batches = (Batch(X[indices], None if weights is None else weights[indices]) for indices in members)
    return concatenate_statistics(*(compute_moments(batch, form) for batch in batches))
