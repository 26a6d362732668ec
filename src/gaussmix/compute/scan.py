"""One pass over every value: each feature's range, and a hash key per sample that depends on its values alone."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.jit import OutIndices, OutMatrix, Strided32, Strided64, Vector, compile_entry_point
from gaussmix.compute.simd import get_pointer
from gaussmix.compute.threads import run_in_threads

KEY_RANGE = 2.0**63
UNUSED_KEY = -1  # of a sample with no weight or no observed value
_MULTIPLIER, _FINAL_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_JOB_ELEMENTS = 1 << 18
_HALF_WORD, _SIGN_SHIFT = np.uint64(32), np.uint64(1)
_EMPTY64, _EMPTY32 = np.empty((0, 0)), np.empty((0, 0), np.float32)


class FeatureRanges(NamedTuple):
    """Per feature. One with no observed value has a minimum of inf and a maximum of -inf."""

    minima: np.ndarray
    maxima: np.ndarray
    missing_counts: np.ndarray

    def merge(self, other: FeatureRanges) -> FeatureRanges:
        minima, maxima = np.minimum(self.minima, other.minima), np.maximum(self.maxima, other.maxima)
        return FeatureRanges(minima, maxima, self.missing_counts + other.missing_counts)


def split_by_dtype(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kernels take a float64 and a float32 matrix, of which one is empty, so that each compiles once."""
    return (X, _EMPTY32) if X.dtype == np.float64 else (_EMPTY64, X)


def scan_samples(X: np.ndarray, keys: np.ndarray) -> FeatureRanges:
    """Write the key of each sample whose key is not UNUSED_KEY, and return the ranges of those samples."""
    job_size = max(1, _JOB_ELEMENTS // X.shape[1])
    job_starts = range(0, len(X), job_size)
    pending, partial_ranges = iter(job_starts), []

    def scan_jobs() -> None:
        ranges = np.zeros((3, X.shape[1]))
        ranges[0], ranges[1] = np.inf, -np.inf
        for start in pending:
            _scan_values(*split_by_dtype(X[start : start + job_size]), keys[start : start + job_size], ranges)
        partial_ranges.append(FeatureRanges(*ranges))

    run_in_threads(scan_jobs, len(job_starts))
    total = partial_ranges.pop()
    for ranges in partial_ranges:
        total = total.merge(ranges)
    return total


@compile_entry_point
def _scan_values(X64: Strided64, X32: Strided32, keys: OutIndices, ranges: OutMatrix) -> None:
    n_features, is_float32 = ranges.shape[1], len(X32) > 0
    minima = get_pointer(ranges)
    maxima, missing_counts = minima + n_features, minima + 2 * n_features
    for i in range(len(keys)):
        if keys[i] == UNUSED_KEY:
            continue
        state, n_missing = _MULTIPLIER, 0
        for j in range(n_features):
            value = (np.float64(X32[i, j]) if is_float32 else X64[i, j]) + 0.0  # -0.0 becomes 0.0
            if not minima[j] <= value <= maxima[j]:
                if value != value:
                    value, n_missing = np.nan, n_missing + 1
                    missing_counts[j] += 1.0
                else:
                    minima[j] = value if value < minima[j] else minima[j]
                    maxima[j] = value if value > maxima[j] else maxima[j]
            bits = np.float64(value).view(np.uint64)
            state = (state ^ bits ^ (bits >> _HALF_WORD)) * _MULTIPLIER
            state ^= state >> _HALF_WORD
        state *= _FINAL_MULTIPLIER
        keys[i] = UNUSED_KEY if n_missing == n_features else np.int64((state ^ (state >> _HALF_WORD)) >> _SIGN_SHIFT)


@compile_entry_point
def accumulate_buckets(keys: OutIndices, weights: Vector, buckets: OutMatrix) -> int:
    """Add each used sample's weight to its bucket, keep its lowest key as a fraction, and count the samples."""
    n_used = 0
    for i in range(len(keys)):
        if keys[i] != UNUSED_KEY:
            bucket = get_pointer(buckets) + 2 * (keys[i] & (len(buckets) - 1))
            bucket[0] += weights[i] if len(weights) else 1.0
            fraction = keys[i] / KEY_RANGE
            bucket[1] = fraction if fraction < bucket[1] else bucket[1]
            n_used += 1
    return n_used
