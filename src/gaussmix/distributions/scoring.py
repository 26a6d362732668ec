"""Sends samples to the code that scores them: a backend here or on their device, or Dask's workers."""

from collections.abc import Callable

import numpy as np

from gaussmix.compute.backend import HostBatch, PreparedBatch, prepare_batch
from gaussmix.compute.batch import Array, Batch
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.threads import use_single_thread
from gaussmix.distributions.validation import (
    FeatureNames,
    Samples,
    as_samples,
    check_feature_names,
    check_numeric_columns,
    get_feature_names,
    has_missing_values,
    is_dask,
)


def prepare_samples(X: Samples, parameters: MixtureParameters, feature_names: FeatureNames) -> PreparedBatch:
    """Check the shape, names and values of X, and prepare it for scoring."""
    samples = as_samples(X, parameters.n_features, feature_names)
    return prepare_batch(Batch(samples, has_missing=has_missing_values(samples, feature_names)), parameters)


def score_samples[Result](
    X: Samples, parameters: MixtureParameters, feature_names: FeatureNames, operation: Callable[[PreparedBatch], Result]
) -> Result:
    """Apply a per-sample operation. For a Dask collection, the result is a Dask array that is not yet computed."""
    if type(X) is not np.ndarray and is_dask(X):
        return map_dask_blocks(lambda block: score_samples(block, parameters, None, operation), X, feature_names)
    samples = as_samples(X, parameters.n_features, feature_names)
    prepared = prepare_batch(Batch(samples), parameters)
    if isinstance(prepared, HostBatch):  # finite scores prove that the values are finite, which saves a pass
        result = operation(prepared)
        if prepared.has_finite_scores:
            return result
    return operation(prepare_samples(samples, parameters, feature_names))


def as_dask_samples(X: Samples) -> Array:
    """A Dask array or frame as a two-dimensional Dask array that is chunked along samples alone."""
    if hasattr(X, "to_dask_array"):
        check_numeric_columns(X)
        X = X.astype(float).to_dask_array()
    if X.ndim > 2:
        raise ValueError(f"X must have the shape (n_samples, n_features); got {X.shape}.")
    X = X[:, None] if X.ndim == 1 else X
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _call_single_threaded(block: np.ndarray, function: Callable[[np.ndarray], Array]) -> Array:
    with use_single_thread():
        return function(block)


def map_dask_blocks(function: Callable[[np.ndarray], Array], X: Samples, feature_names: FeatureNames) -> Array:
    """A per-sample function over a Dask collection, as a Dask array that is not yet computed."""
    check_feature_names(get_feature_names(X), feature_names)
    samples = as_dask_samples(X)
    empty = function(np.empty((0, samples.shape[1])))
    layout = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (samples.chunks[0], empty.shape[1:])}
    return samples.map_blocks(_call_single_threaded, function, meta=empty, **layout)
