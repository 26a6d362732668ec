"""The operations that a fit maps over the blocks of a dataset."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import Backend, HostBatch, PreparedBatch, select_backend
from gaussmix.compute.batch import Array, Batch, EStepOptions
from gaussmix.compute.devices import copy_to_device
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.scan import KEY_RANGE, UNUSED_KEY, FeatureRanges, accumulate_buckets, scan_samples
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.fitting.data.summary import DataSummary, UniqueSamples, WeightSummary

BUCKET_COUNT = 1 << 14


class Scan(NamedTuple):
    keys: np.ndarray
    ranges: FeatureRanges


class Block:
    """Samples in main memory. `weights` and `labels` are NumPy arrays in every subclass too."""

    has_backend_fallback = False  # whether a fused GPU kernel failed its check
    is_reused = False  # whether every pass reads this object, and not a new one

    def __init__(
        self, X: Array, weights: np.ndarray | None, has_missing: bool = False, labels: np.ndarray | None = None
    ) -> None:
        self.X = X
        self.weights = weights
        self.has_missing = has_missing
        self.labels = labels
        self._prepared: dict[Backend, PreparedBatch] = {}

    @cached_property
    def _scan(self) -> Scan:
        keys = self._mark_unused_samples()
        return Scan(keys, scan_samples(self.X, keys))

    def _mark_unused_samples(self) -> np.ndarray:
        if self.weights is None:
            return np.zeros(self.X.shape[0], np.int64)
        return np.where(self.weights > 0, 0, UNUSED_KEY)

    def copy_samples(self, indices: np.ndarray) -> np.ndarray:
        return self.X[indices]

    def _prepare(self, parameters: MixtureParameters) -> PreparedBatch:
        backend = select_backend(self.X, type(parameters.covariances))
        if backend not in self._prepared:
            weights = self.weights
            if self.has_missing and not (is_used := self._scan.keys != UNUSED_KEY).all():
                weights = is_used * (1.0 if weights is None else weights)
            weights, labels = (a if a is None else copy_to_device(a, self.X) for a in (weights, self.labels))
            self._prepared[backend] = backend(Batch(self.X, weights, self.has_missing, labels))
        return self._prepared[backend]

    def _fill_buckets(self) -> tuple[int, np.ndarray]:
        """The number of used samples, and each bucket's weight and lowest key."""
        buckets = np.zeros((BUCKET_COUNT, 2))
        buckets[:, 1] = 1.0
        return accumulate_buckets(
            self._scan.keys, np.empty(0) if self.weights is None else self.weights, buckets
        ), buckets

    def summarize(self) -> DataSummary:
        (keys, ranges), (n_used, buckets) = self._scan, self._fill_buckets()
        weights = WeightSummary(n_used, n_used**0.5, True)
        # Samples of no weight were not scanned, but an E-step still reads them.
        unchecked = np.empty(0, np.int64)
        if self.weights is not None:
            weights = WeightSummary.from_weights(self.weights[keys != UNUSED_KEY])
            unchecked = np.flatnonzero(self.weights == 0)
        if (ranges.minima == -np.inf).any() or (ranges.maxima == np.inf).any():
            unchecked = np.arange(len(keys))
        missing_count, infinity = int(ranges.missing_counts.sum()), None
        if len(unchecked):
            values = self.copy_samples(unchecked)
            missing_count += int(np.isnan(values).sum())
            infinity = next(((int(unchecked[i]), int(j)) for i, j in np.argwhere(np.isinf(values))), None)
        return DataSummary(len(keys), n_used, ranges, weights, missing_count, infinity, *buckets.T)

    def select_by_key(self, rate: float, is_heavy_bucket: np.ndarray | None = None) -> UniqueSamples:
        """The samples whose key is in the lowest fraction `rate` of the range, or in a heavy bucket."""
        keys = self._scan.keys
        is_selected = keys.view(np.uint64) < np.uint64(rate * KEY_RANGE)
        if is_heavy_bucket is not None:
            is_selected |= is_heavy_bucket[keys & (BUCKET_COUNT - 1)] & (keys != UNUSED_KEY)
        return self._collect_unique(np.flatnonzero(is_selected))

    def group_samples(self, parameters: MixtureParameters, options: EStepOptions) -> np.ndarray | None:
        """Speed up later passes as `HostBatch.group_samples` does, if that applies; return its log densities."""
        if not (self.is_reused and isinstance(self.X, np.ndarray)):
            return None
        prepared = self._prepare(parameters)
        return prepared.group_samples(parameters, options) if isinstance(prepared, HostBatch) else None

    def select_least_likely(
        self, parameters: MixtureParameters, count: int, options: EStepOptions, groups_samples: bool
    ) -> UniqueSamples:
        """If `groups_samples`, this pass also does what `group_samples` does."""
        log_densities = self.group_samples(parameters, options) if groups_samples else None
        if log_densities is None:
            log_densities = self._prepare(parameters).compute_log_density(parameters, options)
        if self.has_missing or self.weights is not None:
            log_densities[self._scan.keys == UNUSED_KEY] = np.inf
        threshold = np.partition(log_densities, count)[count] if len(log_densities) > count else np.inf
        return self._collect_unique(np.flatnonzero(log_densities < threshold))

    def _collect_unique(self, indices: np.ndarray) -> UniqueSamples:
        X = self.copy_samples(indices).astype(float, copy=False)
        keys = self._scan.keys[indices] if "_scan" in self.__dict__ else Block(X, None)._scan.keys
        return UniqueSamples(keys, X, np.ones(len(X)) if self.weights is None else self.weights[indices]).deduplicate()

    def accumulate_statistics(self, parameters: MixtureParameters, options: EStepOptions) -> SufficientStatistics:
        return self._prepare(parameters).accumulate_statistics(parameters, options)
