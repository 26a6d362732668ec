"""Where to cut projected samples so that two Gaussians describe them best."""

import math
from statistics import NormalDist

import numpy as np

from gaussmix.compute.jit import compile_subroutine
from gaussmix.compute.linalg import clear_vector
from gaussmix.compute.simd import Pointer, get_pointer

UNSUPPORTED_PENALTY = -1e9  # added to the score of a cut that leaves too few samples on one side
_BIN_COUNT, _BIN_RANGE = 64, 3.5  # the bins cover this many standard deviations on each side
_MIN_VARIANCE = 1e-3  # of a side, so that tied values do not attract a cut
_BASELINE_STEPS = 32


def _score_gaussian_cut(fraction: float) -> float:
    edge = NormalDist().inv_cdf(fraction)
    density = NormalDist().pdf(edge)
    sides = (fraction, -density / fraction), (1 - fraction, density / (1 - fraction))
    return sum(weight * (math.log(weight) - math.log(1 + edge * mean - mean**2) / 2) for weight, mean in sides)


# Even a Gaussian scores differently at each cut; this is subtracted. Its index is the root of the smaller fraction.
_BASELINE = np.array(
    [0.0] + [_score_gaussian_cut((i / _BASELINE_STEPS) ** 2 / 2) for i in range(1, _BASELINE_STEPS + 2)]
)
_GAUSSIAN_HISTOGRAM = np.diff(
    [0.0, *map(NormalDist().cdf, np.linspace(-_BIN_RANGE, _BIN_RANGE, _BIN_COUNT + 1)[1:-1]), 1.0]
)
# A Gaussian sample's divergence times its size rarely exceeds this: half a chi-square, four deviations above its mean.
NULL_DIVERGENCE = _BIN_COUNT / 2 + 4 * math.sqrt(_BIN_COUNT / 2)


# The fields of a cut. Each side has its weight, mean and variance, in units of the projection's axis. The divergence is
# that of the histogram from a Gaussian's; it shows a chain of clusters that no single cut explains.
SCORE, DIVERGENCE, LOW_SIDE, HIGH_SIDE, CUT_SIZE = 0, 1, 2, 5, 8
SCRATCH_SIZE = 4 * _BIN_COUNT


@compile_subroutine
def _accumulate_bins(sums: Pointer, values: Pointer, weights: Pointer, support: Pointer, count: int) -> float:
    """Up to each bin: the weight, the first and second moments, and the support. Return the divergence."""
    clear_vector(sums, 4 * _BIN_COUNT)
    for sample in range(count):
        value, weight = values[sample], weights[sample]
        position = (value + _BIN_RANGE) * (_BIN_COUNT / (2 * _BIN_RANGE))
        cell = sums + 4 * int((position if position < _BIN_COUNT - 1 else _BIN_COUNT - 1.0) if position > 0.0 else 0.0)
        cell[0] += weight
        cell[1] += weight * value
        cell[2] += weight * value * value
        cell[3] += support[sample]
    divergence = 0.0
    for i in range(_BIN_COUNT):
        if sums[4 * i] > 0:
            divergence += sums[4 * i] * math.log(sums[4 * i] / get_pointer(_GAUSSIAN_HISTOGRAM)[i])
    for i in range(4, 4 * _BIN_COUNT):
        sums[i] += sums[i - 4]
    return divergence


@compile_subroutine
def find_best_cut(
    cut: Pointer, values: Pointer, weights: Pointer, support: Pointer, count: int, min_support: float, sums: Pointer
) -> None:
    """`values` have mean 0 and variance at most 1 under `weights`, which sum to 1. `sums` is scratch space."""
    divergence, totals = _accumulate_bins(sums, values, weights, support, count), sums + 4 * (_BIN_COUNT - 1)
    # What a projection lacks of variance 1 is its floor, which no side can get below.
    variance = totals[2] if totals[2] > _MIN_VARIANCE else _MIN_VARIANCE
    floor = abs(1.0 - variance) + _MIN_VARIANCE
    cut[SCORE] = 2 * UNSUPPORTED_PENALTY
    cut[DIVERGENCE] = divergence if floor < 1.1 * _MIN_VARIANCE else 0.0  # rounding makes any histogram diverge
    low_side, high_side, previous_low = cut + LOW_SIDE, cut + HIGH_SIDE, 0.0
    low_side[0], low_side[1], low_side[2] = high_side[0], high_side[1], high_side[2] = 0.5, 0.0, 1.0
    for edge in range(_BIN_COUNT - 1):
        cell = sums + 4 * edge
        low, high = cell[0], totals[0] - cell[0]
        if low < 1e-12 or high < 1e-12 or low == previous_low:
            continue
        previous_low, low_mean, high_mean = low, cell[1] / low, (totals[1] - cell[1]) / high
        low_variance = abs(cell[2] / low - low_mean * low_mean) + floor
        high_variance = abs((totals[2] - cell[2]) / high - high_mean * high_mean) + floor
        score = low * math.log(low * low / low_variance) + high * math.log(high * high / high_variance)
        position = _BASELINE_STEPS * math.sqrt(2 * (low if low < high else high))
        nearest = get_pointer(_BASELINE) + int(position)
        score = score / 2 - nearest[0] - (position - int(position)) * (nearest[1] - nearest[0])
        if cell[3] < min_support or totals[3] - cell[3] < min_support:
            score += UNSUPPORTED_PENALTY
        if score > cut[SCORE]:
            cut[SCORE], low_side[0], high_side[0] = score, low, high
            low_side[1], low_side[2] = low_mean / variance, 1 + (low_variance - 1) / (variance * variance)
            high_side[1], high_side[2] = high_mean / variance, 1 + (high_variance - 1) / (variance * variance)
