"""The keys and ranges of `scan`, bit for bit, for PyTorch's and CuPy's arrays on their own device.

Integers are signed, since PyTorch has few unsigned operations; products wrap around in the same way.
"""

from functools import reduce

import numpy as np
from array_api_compat import array_namespace, device

from gaussmix.compute.batch import Array
from gaussmix.compute.devices import copy_to_host
from gaussmix.compute.scan import _FINAL_MULTIPLIER, _MULTIPLIER, KEY_RANGE, UNUSED_KEY, FeatureRanges

_CHUNK_SAMPLES = 1 << 24
_KEY_BITS = 63


def _fold_halves(bits: Array) -> Array:
    return bits ^ ((bits >> 32) & 0xFFFFFFFF)


def _scan_chunk(X: Array, is_used: Array | None) -> tuple[Array, FeatureRanges]:
    """One feature at a time, which bounds the temporary arrays and suits CuPy's reductions."""
    xp, multiplier = array_namespace(X), int(_MULTIPLIER.view(np.int64))
    state = xp.full(X.shape[0], multiplier, dtype=xp.int64, device=device(X))
    has_value, ranges = xp.zeros(X.shape[0], dtype=xp.bool, device=device(X)), []
    for j in range(X.shape[1]):
        values = xp.astype(X[:, j], xp.float64, copy=False) + 0.0  # -0.0 becomes 0.0
        is_missing = xp.isnan(values)
        is_observed = ~is_missing if is_used is None else is_used & ~is_missing
        has_value |= is_observed
        missing_count = xp.sum(is_missing if is_used is None else is_used & is_missing, dtype=xp.float64)
        minimum, maximum = xp.min(xp.where(is_observed, values, np.inf)), xp.max(xp.where(is_observed, values, -np.inf))
        ranges += [minimum, maximum, missing_count]
        bits = xp.where(is_missing, np.nan, values).view(xp.int64)  # all NaNs get the same bits
        state = _fold_halves((state ^ _fold_halves(bits)) * multiplier)
    keys = (_fold_halves(state * int(_FINAL_MULTIPLIER.view(np.int64))) >> 1) & ((1 << _KEY_BITS) - 1)
    return xp.where(has_value, keys, UNUSED_KEY), FeatureRanges(*copy_to_host(xp.stack(ranges)).reshape(-1, 3).T)


def scan_on_device(X: Array, is_used: Array | None) -> tuple[Array, FeatureRanges]:
    """The key of each sample of a non-empty `X`, and the ranges of the samples in use."""
    spans = [slice(start, start + _CHUNK_SAMPLES) for start in range(0, X.shape[0], _CHUNK_SAMPLES)]
    keys, ranges = zip(
        *(_scan_chunk(X[span], None if is_used is None else is_used[span]) for span in spans), strict=True
    )
    return array_namespace(X).concat(keys), reduce(FeatureRanges.merge, ranges)


def summarize_buckets(keys: Array, bucket_count: int) -> np.ndarray:
    """Each bucket's number of keys, and its lowest key as a fraction of the range: (bucket_count, 2)."""
    xp, bucket_bits = array_namespace(keys), bucket_count.bit_length() - 1
    upper_bits = _KEY_BITS - bucket_bits
    # With its bucket moved to the highest bits, each bucket's lowest key sorts first.
    rotated = xp.sort(((keys & (bucket_count - 1)) << upper_bits) | (keys >> bucket_bits), stable=False)
    starts = xp.searchsorted(rotated, xp.arange(bucket_count, dtype=xp.int64, device=device(keys)) << upper_bits)
    firsts = copy_to_host(rotated[xp.clip(starts, None, len(keys) - 1)])
    counts = np.diff(copy_to_host(starts), append=len(keys))
    lowest_keys = ((firsts & ((1 << upper_bits) - 1)) << bucket_bits) | np.arange(bucket_count)
    return np.column_stack([counts, np.where(counts > 0, lowest_keys / KEY_RANGE, 1.0)])
