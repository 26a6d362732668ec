"""A block of samples that stays on its device. Only its summary and the subsample are copied to main memory."""

from functools import cached_property

import numpy as np
from array_api_compat import array_namespace, is_cupy_array, is_torch_array

from gaussmix.compute.backend import PreparedBatch
from gaussmix.compute.batch import Array, EStepOptions
from gaussmix.compute.device_scan import scan_on_device, summarize_buckets
from gaussmix.compute.devices import check_real_dtype, copy_to_device, copy_to_host, supports_float64
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.scan import KEY_RANGE, UNUSED_KEY, scan_samples
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.distributions.validation import as_floats
from gaussmix.fitting.data.blocks import BUCKET_COUNT, Block, Scan
from gaussmix.fitting.data.summary import UniqueSamples

_HOST_CHUNK_ELEMENTS = 1 << 24


class DeviceBlock(Block):
    """Its keys equal those of the same samples in main memory, and so does its subsample.

    The keys stay on the device if every sample has a weight of 1. Otherwise they join the weights in main memory.
    """

    @cached_property
    def _scan(self) -> Scan:
        X = self.X
        check_real_dtype(X)
        if not ((is_torch_array(X) or is_cupy_array(X)) and supports_float64(X)) or X.shape[0] == 0:
            return self._scan_on_host()
        keys, ranges = scan_on_device(X, None if self.weights is None else copy_to_device(self.weights > 0, X))
        is_unweighted = self.weights is None and not (keys == UNUSED_KEY).any()
        return Scan(keys if is_unweighted else copy_to_host(keys), ranges)

    def _scan_on_host(self) -> Scan:
        """Hashing needs the bits of a float64, which the Array API does not expose, so this copies chunks."""
        keys, (n_samples, n_features) = self._mark_unused_samples(), self.X.shape
        ranges = scan_samples(np.empty((0, n_features)), keys[:0])
        chunk_size = max(1, _HOST_CHUNK_ELEMENTS // n_features)
        for start in range(0, n_samples, chunk_size):
            span = slice(start, min(start + chunk_size, n_samples))
            ranges = ranges.merge(scan_samples(as_floats(self.X[span, :]), keys[span]))
        return Scan(keys, ranges)

    def _fill_buckets(self) -> tuple[int, np.ndarray]:
        keys: Array = self._scan.keys
        if isinstance(keys, np.ndarray):
            return super()._fill_buckets()
        return len(keys), summarize_buckets(keys, BUCKET_COUNT)

    def copy_samples(self, indices: np.ndarray) -> np.ndarray:
        return copy_to_host(array_namespace(self.X).take(self.X, copy_to_device(indices, self.X), axis=0))

    def select_by_key(self, rate: float, is_heavy_bucket: np.ndarray | None = None) -> UniqueSamples:
        keys: Array = self._scan.keys
        if isinstance(keys, np.ndarray):
            return super().select_by_key(rate, is_heavy_bucket)
        is_selected = keys <= int(min(rate, 1.0) * KEY_RANGE) - 1
        if is_heavy_bucket is not None:
            is_selected |= copy_to_device(is_heavy_bucket, keys)[keys & (BUCKET_COUNT - 1)]
        return self._collect_unique(copy_to_host(array_namespace(keys).nonzero(is_selected)[0]))

    def select_least_likely(
        self, parameters: MixtureParameters, count: int, options: EStepOptions, groups_samples: bool
    ) -> UniqueSamples:
        xp, prepared = array_namespace(self.X), self._prepare(parameters)
        log_densities = prepared.compute_log_density(parameters, options)
        if prepared.batch.weights is not None:
            log_densities = xp.where(prepared.batch.weights > 0, log_densities, np.inf)
        threshold = xp.sort(log_densities, stable=False)[count] if log_densities.shape[0] > count else np.inf
        self._record_fallback(prepared)
        return self._collect_unique(copy_to_host(xp.nonzero(log_densities < threshold)[0]))

    def _collect_unique(self, indices: np.ndarray) -> UniqueSamples:
        weights = None if self.weights is None else self.weights[indices]
        return Block(as_floats(self.copy_samples(indices)), weights).select_by_key(1.0)

    def accumulate_statistics(self, parameters: MixtureParameters, options: EStepOptions) -> SufficientStatistics:
        prepared = self._prepare(parameters)
        statistics = prepared.accumulate_statistics(parameters, options)
        self._record_fallback(prepared)
        return statistics

    def _record_fallback(self, prepared: PreparedBatch) -> None:
        self.has_backend_fallback |= getattr(prepared, "has_failed_check", False)
