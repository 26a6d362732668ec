"""Each feature's resolution: the intervals that repeated values stand for, and the tightest cluster's spread."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.scan import FeatureRanges
from gaussmix.compute.threads import map_in_threads

RELATIVE_FLOOR = 1e-6  # of the variance within a feature's tightest cluster
# An interval reaches as far as other values that weigh about half as much as its own; but not past half the mass on
# that side, nor past a third of a scale's levels. The margins decide exact ties alike in any units.
_NEIGHBOUR_FRACTION, _SIDE_FRACTION, _LEVEL_FRACTION = 0.499999, 0.499999, 0.333333
_INTERVAL_VARIANCE = 1 / 6  # of its squared width: twice a uniform's, which smooths a lattice
_NEGLIGIBLE_INTERVAL = 100  # in multiples of the variance floor
_BLOCK_ELEMENTS = 1 << 15  # features are measured in blocks that stay in L2
_WINDOW_SIZE, _MAX_WINDOW_COUNT = 16, 100


class Resolution(NamedTuple):
    """
    Attributes:
        min_variances: (n_features,), a floor that only a singular covariance reaches.
        is_constant: (n_features,).
        interval_variances: (n_samples, n_features), or None if no interval is wide enough to matter.
        heaped_fraction: of all values, those whose interval covers several others, unlike a grid's.
    """

    min_variances: np.ndarray
    is_constant: np.ndarray
    interval_variances: np.ndarray | None
    heaped_fraction: float = 0.0


class _DistinctValues(NamedTuple):
    """Every feature's distinct values in ascending order, one feature after another."""

    values: np.ndarray
    features: np.ndarray
    starts: np.ndarray  # per feature
    counts: np.ndarray  # per feature


def measure_resolution(X: np.ndarray, weights: np.ndarray, counts: np.ndarray, ranges: FeatureRanges) -> Resolution:
    """From distinct samples, the weight that each stands for, its own number of copies, and the whole data's ranges."""
    n_features = X.shape[1]
    size = max(1, _BLOCK_ELEMENTS // len(X))
    if size >= n_features:
        return _measure_features(X, weights, counts, ranges)
    spans = [slice(start, start + size) for start in range(0, n_features, size)]
    blocks = map_in_threads(
        lambda span: _measure_features(X[:, span], weights, counts, FeatureRanges(*(field[span] for field in ranges))),
        spans,
    )
    min_variances, is_constant = (np.concatenate(fields) for fields in list(zip(*blocks, strict=True))[:2])
    if all(block.interval_variances is None for block in blocks):
        return Resolution(min_variances, is_constant, None)
    interval_variances = np.zeros(X.shape)
    for span, block in zip(spans, blocks, strict=True):
        if block.interval_variances is not None:
            interval_variances[:, span] = block.interval_variances
    heaped_fraction = sum(block.heaped_fraction * len(block.is_constant) for block in blocks) / n_features
    return Resolution(min_variances, is_constant, interval_variances, heaped_fraction)


def _measure_features(X: np.ndarray, weights: np.ndarray, counts: np.ndarray, ranges: FeatureRanges) -> Resolution:
    n_samples, n_features = X.shape
    magnitudes = np.nan_to_num(np.maximum(np.abs(ranges.minima), np.abs(ranges.maxima)), posinf=0.0)
    rounding_errors = 4 * np.finfo(float).eps * magnitudes
    columns = np.concatenate([X.T, ranges.minima[:, None], ranges.maxima[:, None]], axis=1)
    order = np.argsort(columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] - ordered[:, :-1] > rounding_errors[:, None]  # false for NaN, which sorts last
    firsts, value_counts = np.flatnonzero(is_first), is_first.sum(axis=1)
    starts = value_counts.cumsum() - value_counts
    distinct = _DistinctValues(ordered.ravel()[firsts], firsts // ordered.shape[1], starts, value_counts)

    is_constant = (value_counts == 1) | (ranges.minima > ranges.maxima)
    min_variances = np.maximum(RELATIVE_FLOOR * _estimate_tightest_spreads(distinct) ** 2, rounding_errors**2)
    constant_variances = np.where(magnitudes > 0, (RELATIVE_FLOOR * magnitudes) ** 2, RELATIVE_FLOOR)
    min_variances = np.maximum(np.where(is_constant, constant_variances, min_variances), 1e-300)

    is_observed = ordered == ordered

    def sum_by_value(per_sample: np.ndarray) -> np.ndarray:
        return np.add.reduceat((np.append(per_sample, [0.0, 0.0])[order] * is_observed).ravel(), firsts)

    is_repeated = sum_by_value(counts) > 1.5
    if not is_repeated.any():
        return Resolution(min_variances, is_constant, None)
    masses = sum_by_value(weights / weights.sum())
    widths, is_heaped = _estimate_interval_widths(distinct, masses, is_repeated)
    variances = _INTERVAL_VARIANCE * widths**2
    matters = np.add.reduceat(masses * variances, starts) > _NEGLIGIBLE_INTERVAL * min_variances
    if not matters.any():
        return Resolution(min_variances, is_constant, None)
    per_value = (variances * matters[distinct.features])[is_first.cumsum() - 1].reshape(ordered.shape) * is_observed
    unsorted = np.empty((n_features, n_samples + 2))
    np.put_along_axis(unsorted, order, per_value, axis=1)
    interval_variances = np.ascontiguousarray(unsorted[:, :n_samples].T)
    return Resolution(min_variances, is_constant, interval_variances, float(masses @ is_heaped) / n_features)


def _estimate_tightest_spreads(distinct: _DistinctValues) -> np.ndarray:
    """About the standard deviation of each feature's tightest cluster, from its narrowest window of distinct values."""
    values, features, starts, counts = distinct
    window_sizes = np.minimum(np.clip(counts // 10, 2, _WINDOW_SIZE), np.maximum(counts - 1, 1))
    window_ends = np.arange(len(values)) + window_sizes[features]
    is_inside = window_ends < (starts + counts)[features]
    widths = np.where(is_inside, values[np.minimum(window_ends, len(values) - 1)] - values, np.inf)
    narrowest = np.where(counts > 1, np.minimum.reduceat(widths, starts), 0.0)
    return narrowest * np.minimum(counts / window_sizes, _MAX_WINDOW_COUNT) / 2.5


def _estimate_interval_widths(
    distinct: _DistinctValues, masses: np.ndarray, is_repeated: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distance from each value, on its nearer side, within which a comparable mass of other values lies.

    This one rule covers regular and irregular grids, logarithms of counts, heaping and a detector's limit. A value that
    occurs once gets no wider an interval than the repeated values beside it. Also return whether each value is heaped.
    """
    values, features, starts, counts = distinct
    first = starts[features]
    last = (starts + counts - 1)[features]
    indices = np.arange(len(values))
    upper = masses.cumsum()
    lower, required = upper - masses, _NEIGHBOUR_FRACTION * masses
    left = upper.searchsorted(lower - np.minimum(required, (lower - lower[first]) * _SIDE_FRACTION))
    right = upper.searchsorted(upper + np.minimum(required, (upper[last] - upper) * _SIDE_FRACTION))

    # A scale of a few levels keeps its step, however rare a level is.
    repeated_after = is_repeated.cumsum()
    repeated_before = repeated_after - is_repeated
    left_count = repeated_before - repeated_before[first]
    right_count = repeated_after[last] - repeated_after
    repeated_indices = np.append(np.flatnonzero(is_repeated), len(values))
    left_limit = repeated_indices[repeated_before - np.ceil(left_count * _LEVEL_FRACTION).astype(int)]
    right_limit = repeated_indices[repeated_after + np.ceil(right_count * _LEVEL_FRACTION).astype(int) - 1]
    has_left_levels = 2 * left_count > indices - first
    has_right_levels = 2 * right_count > last - indices
    left = np.clip(left, np.where(has_left_levels, left_limit, first), np.maximum(indices - 1, first))
    right = np.clip(right, np.minimum(indices + 1, last), np.where(has_right_levels, right_limit, last))

    left_widths = np.where(indices > first, values - values[left], np.inf)
    widths = np.minimum(left_widths, np.where(indices < last, values[right] - values, np.inf))
    widths = np.append(np.where(widths < np.inf, widths, 0.0), 0.0)
    previous_widths = widths[repeated_indices[repeated_before - 1]] * (left_count > 0)
    next_widths = widths[repeated_indices[repeated_after]] * (right_count > 0)
    widths = np.where(is_repeated, widths[:-1], np.minimum(widths[:-1], np.maximum(previous_widths, next_widths)))
    return widths, is_repeated & (np.minimum(indices - left, right - indices) > 2)
