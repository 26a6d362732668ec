"""scikit-learn's own checks on samples, skipped where they would only cost time or move data."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gaussmix.distributions.validation import (
    FeatureNames,
    Samples,
    as_floats,
    check_numeric_columns,
    get_feature_names,
    is_dask,
    is_device_array,
)

# Values are checked later, with messages that name the sample and the feature.
VALIDATION_OPTIONS = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


def _is_off_host(X: Samples) -> bool:
    return is_dask(X) or is_device_array(X)


def _validate_host_samples(estimator: BaseEstimator, X: Samples, reset: bool) -> np.ndarray:
    check_numeric_columns(X)
    return validate_data(estimator, as_floats(X) if np.ma.isMaskedArray(X) else X, reset=reset, **VALIDATION_OPTIONS)


def check_training_samples(estimator: BaseEstimator, X: Samples) -> Samples:
    """Check X, and set the estimator's `n_features_in_` and `feature_names_in_`."""
    if not _is_off_host(X):
        return _validate_host_samples(estimator, X, reset=True)
    if X.ndim != 2:
        raise ValueError(f"X must have the shape (n_samples, n_features); got {tuple(X.shape)}.")
    names = get_feature_names(X)
    set_feature_attributes(estimator, len(names) if names else int(X.shape[1]), names)
    return X


def check_scoring_samples(estimator: BaseEstimator, X: Samples) -> Samples:
    """Check that the estimator is fitted, and that X has its features."""
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)
    if get_feature_names(X) == get_fitted_feature_names(estimator) and not is_dask(X):
        samples = X.to_numpy() if hasattr(X, "iloc") else X
        is_plain = type(samples) is np.ndarray and samples.ndim == 2 and len(samples) and samples.dtype.char in "fd"
        if is_plain and samples.shape[1] == getattr(estimator, "n_features_in_", 0):
            return samples
    return X if _is_off_host(X) else _validate_host_samples(estimator, X, reset=False)


def set_feature_attributes(estimator: BaseEstimator, n_features: int, names: FeatureNames) -> None:
    estimator.n_features_in_ = n_features
    vars(estimator).pop("feature_names_in_", None)
    if names:
        estimator.feature_names_in_ = np.array(names, object)


def get_fitted_feature_names(estimator: BaseEstimator) -> FeatureNames:
    return tuple(estimator.feature_names_in_) if "feature_names_in_" in vars(estimator) else None
