"""Fitted estimators as plain JSON values: their parameters, and their attributes that end in an underscore."""

import math
from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.predictive import Estimation
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.validation import as_number
from gaussmix.estimators.base import MixtureEstimator
from gaussmix.estimators.bayesian import BayesianGaussianMixture
from gaussmix.estimators.classifier import GaussianMixtureClassifier
from gaussmix.estimators.gaussian_mixture import GaussianMixture
from gaussmix.estimators.inputs import get_fitted_feature_names
from gaussmix.estimators.interop import from_sklearn, is_sklearn_mixture
from gaussmix.estimators.outlier_detector import GaussianMixtureOutlierDetector
from gaussmix.fitting.diagnostics import Diagnostic
from gaussmix.fitting.online import OnlineState
from gaussmix.fitting.result import Candidate
from gaussmix.io.model_values import Record, decode_density, encode_density

type JsonValue = Any  # whatever a file holds; a value of the wrong type is caught as damage


def _restore_random_state(state: tuple[str, np.ndarray, int, int, float]) -> np.random.RandomState:
    rng = np.random.RandomState()
    rng.set_state(state)
    return rng


_ESTIMATOR_CLASSES = GaussianMixture, BayesianGaussianMixture, GaussianMixtureClassifier, GaussianMixtureOutlierDetector
_ESTIMATORS: dict[str, type[BaseEstimator]] = {
    estimator_class.__name__: estimator_class for estimator_class in _ESTIMATOR_CLASSES
}
_TUPLE_TYPES: dict[type, str] = {Candidate: "Candidate", OnlineState: "Stream", Estimation: "Estimation"}
_CONSTRUCTORS: dict[str, Callable[..., object]] = {
    "array": lambda values, dtype: np.array(values, dtype),
    "float": float,
    "tuple": lambda *items: items,
    "mapping": lambda *pairs: dict(pairs),
    "Diagnostic": Diagnostic,
    "NormalInverseWishart": NormalInverseWishart,
    "RandomState": _restore_random_state,
    **{name: tuple_type for tuple_type, name in _TUPLE_TYPES.items()},
}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def encode_estimator(estimator: BaseEstimator) -> Record:
    """One of scikit-learn's own mixtures is stored as its `Mixture`."""
    if is_sklearn_mixture(estimator):
        return encode_density(from_sklearn(estimator))
    kind = next((name for name, known in _ESTIMATORS.items() if isinstance(estimator, known)), None)
    if kind is None:
        raise ValueError(
            "model must be a Gaussian, a Mixture, a fit's result or a fitted mixture estimator; "
            f"got a {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    _check_consistency(estimator)
    return {
        "kind": kind,
        "columns": get_fitted_feature_names(estimator),
        "parameters": {name: _encode_value(getattr(estimator, name)) for name in _ESTIMATORS[kind]().get_params()},
        "fitted": {name: _encode_value(value) for name, value in vars(estimator).items() if _is_fitted_name(name)},
    }


def decode_estimator(record: Record) -> BaseEstimator:
    parameters = {name: _decode_value(value) for name, value in record["parameters"].items()}
    estimator = _ESTIMATORS[record["kind"]](**parameters)
    fitted = {name: _decode_value(value) for name, value in record["fitted"].items() if _is_fitted_name(name)}
    estimator.__dict__.update(fitted)
    _check_consistency(estimator)
    return estimator


def _check_consistency(estimator: BaseEstimator) -> None:
    """A damaged model must fail here, and not in later use."""
    mixtures = estimator.mixtures_ if isinstance(estimator, GaussianMixtureClassifier) else [estimator.mixture_]
    if {mixture.n_features for mixture in mixtures} != {getattr(estimator, "n_features_in_", mixtures[0].n_features)}:
        raise ValueError("its parts have different numbers of features.")
    if isinstance(estimator, MixtureEstimator):
        estimator._get_scoring_parameters()
    elif isinstance(estimator, GaussianMixtureOutlierDetector):
        as_number(abs(estimator.offset_), "offset_")
    else:
        if not len(mixtures) == len(estimator.classes_) == len(estimator.class_prior_):
            raise ValueError("its parts have different numbers of classes.")
        class_prior = np.asarray(estimator.class_prior_, np.float64)
        if not ((class_prior >= 0).all() and np.isclose(class_prior.sum(), 1)):
            raise ValueError(f"class_prior_ must be probabilities that sum to 1; got {class_prior.tolist()}.")


def _encode_value(value: object) -> JsonValue:
    """Whatever JSON has no form for becomes {"type": name, "of": arguments}."""
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case list() | range():
            return [_encode_value(item) for item in value]
        case Mixture():
            return encode_density(value)
        case float() if not math.isfinite(value):
            return _encode_call("float", str(value))
        case None | str() | int() | float():
            return value
        case tuple():
            return _encode_call(_TUPLE_TYPES.get(type(value), "tuple"), *value)
        case Mapping():
            return _encode_call("mapping", *map(list, value.items()))
        case Diagnostic():
            return _encode_call("Diagnostic", *astuple(value))
        case NormalInverseWishart():
            return _encode_call("NormalInverseWishart", *value.__reduce__()[1])
        case np.random.RandomState():
            return _encode_call("RandomState", value.get_state())
        case np.dtype() | type():
            return np.dtype(value).name
    if not hasattr(value, "__array__"):
        raise ValueError(f"A model file cannot hold a {type(value).__name__}: {value!r}.")
    array = np.asarray(value)
    items = array.astype(str).tolist() if array.dtype.kind in "MmS" else array.tolist()
    return {"type": "array", "of": [_encode_value(items) if array.dtype == object else items, array.dtype.str]}


def _encode_call(name: str, *arguments: object) -> Record:
    return {"type": name, "of": [_encode_value(argument) for argument in arguments]}


def _decode_value(value: JsonValue) -> Any:
    if isinstance(value, list):
        return [_decode_value(item) for item in value]
    if isinstance(value, dict):
        return decode_density(value) if "kind" in value else _CONSTRUCTORS[value["type"]](*_decode_value(value["of"]))
    return value
