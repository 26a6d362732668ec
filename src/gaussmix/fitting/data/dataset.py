"""Datasets. A subclass only says how to map a function over its blocks and reduce the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import methodcaller

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.batch import DEFAULT_OPTIONS, Array, EStepOptions
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics, merge_statistics
from gaussmix.distributions.validation import (
    FeatureNames,
    Samples,
    as_feature_names,
    as_floats,
    as_samples,
    as_weights,
    check_feature_names,
    create_infinity_error,
    describe_feature,
    get_feature_names,
    get_weighted_samples,
    is_dask,
    is_device_array,
)
from gaussmix.fitting.data.blocks import Block
from gaussmix.fitting.data.summary import DataSummary, WeightType
lazy from gaussmix.fitting.data.dask_dataset import DaskDataset
lazy from gaussmix.fitting.data.device_block import DeviceBlock

MAX_FEATURES = 10_000
_MAX_MAGNITUDE, _MIN_RANGE = 1e150, 1e-140  # squares, and the variance floor, must fit in float64


class Dataset(ABC):
    """Checked samples. Its statistics count effective samples: weights are divided by `weight_unit`.

    `open_dataset` sets the attributes that have no default.
    """

    feature_names: FeatureNames = None
    has_missing = False
    labels: np.ndarray | None = None
    summary: DataSummary
    weight_type: WeightType
    weight_unit: float

    @abstractmethod
    def map_reduce[Result](
        self, mapper: Callable[[Block], Result], reducer: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply `mapper` to each block, and reduce the results in block order."""

    def set_labels(self, labels: np.ndarray) -> None:
        """Later E-steps give each sample whose label is not -1 entirely to that component."""
        self.labels = labels

    def accumulate_statistics(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        statistics = self.map_reduce(methodcaller("accumulate_statistics", parameters, options), merge_statistics)
        return statistics if self.weight_unit == 1 else statistics.scale(1 / self.weight_unit)

    @property
    def has_backend_fallback(self) -> bool:
        return False

    @property
    def n_features(self) -> int:
        return len(self.summary.ranges.minima)

    @property
    def total_weight(self) -> float:
        """Of the samples in use, as the caller gave it."""
        return float(self.summary.weights.total)

    @property
    def effective_size(self) -> float:
        """The sample count that criteria and priors see."""
        return self.total_weight / self.weight_unit


def as_checked_samples(X: Samples, n_features: int | None = None, needs_float64: bool = True) -> Array:
    samples = as_samples(X, n_features, needs_float64=needs_float64)
    if samples.shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {samples.shape[1]:,} features, and the limit is {MAX_FEATURES:,}. Is it transposed?")
    return samples


class ArrayDataset(Dataset):
    """One array, in main memory or on a device."""

    def __init__(self, X: Samples, sample_weight: ArrayLike | None, needs_float64: bool = True) -> None:
        samples, block_type = as_checked_samples(X, needs_float64=needs_float64), Block
        if is_device_array(samples):
            samples = samples.detach() if hasattr(samples, "detach") else samples
            block_type = DeviceBlock
        self.feature_names = get_feature_names(X)
        self.block = block_type(samples, as_weights(sample_weight, samples.shape[0]))

    def map_reduce[Result](
        self, mapper: Callable[[Block], Result], reducer: Callable[[Result, Result], Result]
    ) -> Result:
        self.block.has_missing, self.block.is_reused = self.has_missing, True
        return mapper(self.block)

    @property
    def has_backend_fallback(self) -> bool:
        return self.block.has_backend_fallback

    def set_labels(self, labels: np.ndarray) -> None:
        super().set_labels(labels)
        self.block = type(self.block)(self.block.X, self.block.weights, self.has_missing, labels)


class ChunkedDataset(Dataset):
    """Chunks of samples, or pairs of samples and weights, that are read again for each pass."""

    def __init__(self, chunks: Iterable[Samples], sample_weight: ArrayLike | None) -> None:
        if isinstance(chunks, Iterator):
            raise ValueError(
                "A fit reads its chunks several times, and an iterator or generator can be read only once. Pass a "
                "list, or an object whose __iter__ starts afresh, or use GaussianMixture.partial_fit."
            )
        self.feature_names, self._chunks = get_feature_names(chunks), chunks
        self._weights = as_weights(sample_weight, None)
        self._n_samples: int | None = None

    def map_reduce[Result](
        self, mapper: Callable[[Block], Result], reducer: Callable[[Result, Result], Result]
    ) -> Result:
        return reduce(reducer, map(mapper, self._iterate_blocks()))

    def _iterate_blocks(self) -> Iterator[Block]:
        n_samples, n_features, names = 0, None, None
        for chunk in self._chunks:
            chunk, weights = chunk if isinstance(chunk, tuple) else (chunk, None)
            check_feature_names(get_feature_names(chunk), names)
            names = names or get_feature_names(chunk)
            self.feature_names = self.feature_names or names
            X = as_floats(as_checked_samples(chunk, n_features))
            span = slice(n_samples, n_samples + len(X))
            n_samples, n_features = span.stop, X.shape[1]
            weights = as_weights(weights if self._weights is None else self._weights[span], len(X))
            yield Block(X, weights, self.has_missing, None if self.labels is None else self.labels[span])
        if self._n_samples not in (None, n_samples):
            raise ValueError(f"The chunks had {self._n_samples:,} samples on one pass and {n_samples:,} on another.")
        if n_features is None:
            raise ValueError("X has no samples.")
        self._n_samples = n_samples
        as_weights(self._weights, n_samples)


def _is_chunked(X: Samples) -> bool:
    if isinstance(X, list | tuple):
        first = X[0][0] if X and isinstance(X[0], tuple) and X[0] else X[0] if X else None
        return len(getattr(first, "shape", ())) == 2
    is_table = hasattr(X, "__array__") or hasattr(X, "shape") or isinstance(X, str | bytes | range | dict)
    return isinstance(X, Iterable) and not is_table


def open_dataset(
    X: Samples,
    sample_weight: ArrayLike | None = None,
    columns: Iterable[str] | None = None,
    weight_type: WeightType = "auto",
    *,
    is_partial: bool = False,
    needs_float64: bool = True,
) -> Dataset:
    """Read every sample once, and refuse what cannot be fitted. A partial batch may lack a feature entirely."""
    X, sample_weight = get_weighted_samples(X, sample_weight)
    dataset: Dataset
    if is_dask(X):
        dataset = DaskDataset(X, sample_weight)
    else:
        dataset = ChunkedDataset(X, sample_weight) if _is_chunked(X) else ArrayDataset(X, sample_weight, needs_float64)
    dataset.summary = summary = dataset.map_reduce(methodcaller("summarize"), DataSummary.merge)
    dataset.has_missing = summary.missing_count > 0
    dataset.weight_type = summary.weights.resolve_type(weight_type)
    dataset.weight_unit = summary.weights.compute_unit(weight_type)
    dataset.feature_names = as_feature_names(columns, dataset.n_features) or dataset.feature_names
    _check_values(summary, dataset.feature_names, is_partial)
    return dataset


def _check_values(summary: DataSummary, names: FeatureNames, is_partial: bool) -> None:
    if summary.first_infinity:
        raise create_infinity_error(*summary.first_infinity, names)
    if summary.n_used == 0:
        cause = "Every sample has a weight of zero or no observed value" if summary.n_samples else "X has no samples"
        raise ValueError(f"{cause}, so there is nothing to fit.")
    minima, maxima, _ = summary.ranges
    for j in np.flatnonzero(np.maximum(-minima, maxima) > _MAX_MAGNITUDE):
        raise ValueError(f"The values of {describe_feature(j, names)} exceed {_MAX_MAGNITUDE:g}. Rescale it.")
    if is_partial:
        return
    for j in np.flatnonzero(minima > maxima):
        raise ValueError(f"Every value of {describe_feature(j, names)} is missing. Drop that feature.")
    for j in np.flatnonzero((minima < maxima) & (maxima - minima < _MIN_RANGE)):
        raise ValueError(f"The values of {describe_feature(j, names)} differ by less than {_MIN_RANGE:g}. Rescale it.")
