"""The checks on samples, weights, feature names and scalar options that every public entry point shares."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import ArrayLike

from gaussmix.compute.batch import Array
from gaussmix.compute.devices import copy_to_host, supports_float64
from gaussmix.distributions.blocks import iterate_blocks

type Samples = Any  # an array, frame or table of any supported library; these have no common static type
type Feature = int | str
type FeatureNames = tuple[str, ...] | None
type RandomState = int | np.random.Generator | np.random.RandomState | None

_NON_NUMERIC_DTYPES = "str", "large_str", "date", "time", "duration", "categor", "dictionary", "enum", "period"
_BLOCK_ELEMENTS = 200_000


def _get_schema(X: Samples) -> Iterable[tuple[object, object]]:
    """The names and dtypes of a frame's columns; nothing for an array."""
    if hasattr(X, "column_names") and hasattr(X, "schema"):  # Arrow
        return zip(X.schema.names, X.schema.types, strict=True)
    if hasattr(X, "collect_schema"):  # Polars
        return X.collect_schema().items()
    return zip(X.columns, X.dtypes, strict=True) if hasattr(X, "columns") and hasattr(X, "dtypes") else ()


def get_feature_names(X: Samples) -> FeatureNames:
    """A frame's or table's column names, if they are all strings."""
    if isinstance(X, np.ndarray):
        return None
    names = [name for name, _ in _get_schema(X)]
    if not names and getattr(X, "columns", None) is not None:
        names = list(X.columns)
    return tuple(map(str, names)) if names and all(isinstance(name, str) for name in names) else None


def check_numeric_columns(X: Samples, name: str = "X") -> None:
    """Conversion would turn a frame's dates into counts, or fail without naming the column."""
    for column, dtype in _get_schema(X):
        if str(dtype).lower().startswith(_NON_NUMERIC_DTYPES):
            raise ValueError(f"Column {column!r} of {name} has the dtype {dtype}, which is not numeric. Drop it.")


def is_dask(X: Samples) -> bool:
    return hasattr(X, "__dask_graph__")


def is_device_array(X: Samples) -> bool:
    """Whether X belongs to an array library other than NumPy, such as PyTorch or CuPy."""
    return not isinstance(X, np.ndarray) and hasattr(X, "__dlpack_device__") and hasattr(X, "ndim")


def move_to_host(X: Samples) -> Samples:
    """A NumPy copy of a device's array; anything else unchanged."""
    return copy_to_host(X) if is_device_array(X) else X


def as_floats(values: Samples, name: str = "X") -> np.ndarray:
    """A float32 or float64 NumPy array, copied only if necessary. Masked values and pandas' NA become NaN."""
    if type(values) is np.ndarray and values.dtype.char in "fd" and values.dtype.isnative and values.flags.aligned:
        return values
    values = move_to_host(values)
    if hasattr(values, "tocsr"):
        raise ValueError(f"{name} is sparse, and a Gaussian needs dense data. Pass {name}.toarray().")
    if type(values).__name__ == "LazyFrame":
        raise ValueError(f"{name} is a LazyFrame, which holds no data yet. Pass {name}.collect().")
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    check_numeric_columns(values, name)
    try:
        array = np.asarray(values)
        if array.dtype == object and hasattr(values, "iloc"):
            array = values.to_numpy(dtype=float, na_value=np.nan)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its dtype is {array.dtype}")
        return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, "A")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def as_samples(
    X: Samples, n_features: int | None = None, feature_names: FeatureNames = None, needs_float64: bool = True
) -> Array:
    """X as (n_samples, n_features), on its own device unless that lacks a float64 that is needed.

    Its values are not checked: see `has_missing_values`. A flat array is one feature, or one sample for a model of
    several features.
    """
    check_feature_names(get_feature_names(X), feature_names)
    stays_on_device = is_device_array(X) and (not needs_float64 or supports_float64(X))
    samples = X if stays_on_device else as_floats(X)
    if samples.ndim > 2:
        raise ValueError(f"X must have the shape (n_samples, n_features); got {tuple(samples.shape)}.")
    if samples.ndim < 2:
        samples = samples[None] if samples.ndim == 0 else samples
        samples = samples[None, :] if n_features and n_features > 1 else samples[:, None]
        if hasattr(X, "iloc") and samples.shape[1] > 1 and all(isinstance(name, str) for name in X.index):
            check_feature_names(tuple(X.index), feature_names)  # a row of a frame
    if n_features is not None and samples.shape[1] != n_features:
        raise ValueError(f"X has {samples.shape[1]} features, but the model has {n_features}.")
    if samples.shape[1] == 0:
        raise ValueError("X has no features.")
    return samples


def check_feature_names(actual: FeatureNames, expected: FeatureNames) -> None:
    if actual is None or expected is None or actual == expected:
        return
    if sorted(actual) == sorted(expected):
        raise ValueError(f"The columns are in another order: got {list(actual)}, but the model has {list(expected)}.")
    raise ValueError(f"The columns are {list(actual)}, but the model has {list(expected)}.")


def describe_feature(index: int | np.integer, feature_names: FeatureNames) -> str:
    return f"column {index}" if feature_names is None else f"column {feature_names[index]!r}"


def has_missing_values(X: Array, feature_names: FeatureNames = None, first_index: int = 0) -> bool:
    """Whether any value is NaN. An infinity is an error."""
    xp = np if isinstance(X, np.ndarray) else array_namespace(X)
    if xp is np:
        if all(np.isfinite(X[block]).all() for block in iterate_blocks(len(X), _BLOCK_ELEMENTS // X.shape[1])):
            return False
    elif xp.all(xp.isfinite(X)):
        return False
    if xp.any(is_infinite := xp.isinf(X)):
        sample, feature = (int(indices[0]) for indices in xp.nonzero(is_infinite))
        raise create_infinity_error(first_index + sample, feature, feature_names)
    return True


def create_infinity_error(sample: int, feature: int, feature_names: FeatureNames) -> ValueError:
    return ValueError(
        f"X has an infinity in row {sample}, {describe_feature(feature, feature_names)}. "
        "Remove it, or mark the value as missing with NaN."
    )


def get_weighted_samples(X: Samples, sample_weight: ArrayLike | None) -> tuple[Samples, ArrayLike | None]:
    """Apply the weight column of a table or of chunks, unless `sample_weight` is given."""
    # `isinstance` of `Table` or `Chunks` would import pyarrow for every array.
    if sample_weight is None and hasattr(type(X), "get_weighted_samples"):
        return X.get_weighted_samples()
    return X, sample_weight


def get_sample_weight(X: Samples, sample_weight: ArrayLike | None) -> ArrayLike | None:
    """The weights of `get_weighted_samples`, for a caller that converts `X` to an array."""
    return get_weighted_samples(X, sample_weight)[1]


def as_weights(sample_weight: ArrayLike | None, n_samples: int | None) -> np.ndarray | None:
    """A contiguous float64 weight per sample; a scalar stands for all."""
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight")
    if weights.ndim == 0 and n_samples is not None:
        weights = np.full(n_samples, weights)
    if weights.ndim != 1 or n_samples not in (None, len(weights)):
        raise ValueError(f"sample_weight needs one weight for each of {n_samples} samples; got shape {weights.shape}.")
    if len(invalid := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        index = invalid[0]
        raise ValueError(f"sample_weight must be finite and not negative, but row {index} has {weights[index]}.")
    return np.ascontiguousarray(weights, float)


def as_count(value: object, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def as_number(value: object, name: str, minimum: float = 0.0) -> float:
    if not isinstance(value, Real) or not minimum <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least {minimum:g}; got {value!r}.")
    return float(value)


def as_choice[Choice: str](value: object, name: str, choices: Sequence[Choice]) -> Choice:
    """`value` in any letter case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice:
            return choice
    raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}.")


def as_probability(value: float, name: str) -> float:
    if isinstance(value, str) or value is None or not 0 < value < 1:
        raise ValueError(f"{name} must lie between 0 and 1; got {value}.")
    return value


def as_feature_names(columns: Iterable[str] | None, n_features: int) -> FeatureNames:
    if isinstance(columns, str) and n_features == 1:
        return (columns,)
    names = None if columns is None else tuple(columns)
    if names is not None and (len(names) != n_features or not all(isinstance(name, str) for name in names)):
        raise ValueError(f"columns must be {n_features} names; got {list(names)}.")
    return names


def find_feature_indices(
    features: Feature | Iterable[Feature], feature_names: FeatureNames, n_features: int
) -> list[int]:
    """Features that are given by index or by name, as indices."""
    indices, names = [], feature_names or ()
    for feature in features if isinstance(features, Iterable) and not isinstance(features, str) else [features]:
        if isinstance(feature, str):
            if names.count(feature) != 1:
                known = f"the columns are {list(names)}" if names else "the model's columns have no names"
                raise ValueError(f"There is no single column {feature!r}: {known}.")
            indices.append(names.index(feature))
        elif isinstance(feature, Integral) and not isinstance(feature, bool) and -n_features <= feature < n_features:
            indices.append(int(feature) % n_features)
        else:
            raise ValueError(f"There is no column {feature!r} in a model of {n_features} features.")
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"Give at least one column and none twice; got the indices {indices}.")
    return indices


def select_feature_names(feature_names: FeatureNames, indices: Sequence[int]) -> FeatureNames:
    return None if feature_names is None else tuple(feature_names[index] for index in indices)


def as_generator(random_state: RandomState) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    try:
        return np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise ValueError(
            f"random_state must be None, an integer of at least 0 or a NumPy generator; got {random_state!r}."
        ) from None
