"""When the float32 kernels are accurate, and their parameters.

Samples and means are centred in float64 before they are rounded. Scaling would gain no digits, only range, so values
outside the range below are left to the float64 kernels.
"""

import math

import numpy as np

from gaussmix.compute.cpu.layout import KernelParameters, KernelParameters32
from gaussmix.compute.jit import Matrix, OutMatrix, Stack, compile_entry_point
from gaussmix.compute.simd import get_pointer

MIN_CUTOFF = -80.0  # exp of this is a normal float32
_MAX_VARIANCE, _MAX_WEIGHT = 1e20, 1e10  # their reciprocals are the minima
# Rounding changes a value by up to 6e-8 of itself. These bound what that becomes in a component's standard deviations.
_MAX_SQUARED_OFFSET = 1e6  # of a mean from the origin, in conditional variances
_MAX_VARIANCE_INFLATION = 1e4  # a feature's variance over its variance given the other features
_MAX_SQUARED_STEP = 1e3  # of a new mean from the old, in variances: the new covariance is a difference of such squares
_MIN_LOG_NORMALIZER = -1e30


def has_float32_range(weights: np.ndarray) -> bool:
    return bool(((weights == 0) | ((weights > 1 / _MAX_WEIGHT) & (weights < _MAX_WEIGHT))).all())


def allocate_parameters(shape: tuple[int, ...], is_diagonal: bool, score_origin: float) -> KernelParameters32:
    """For `round_parameters` to fill. `score_origin` should be near the highest log normalizer."""
    n_components, _, n_features = shape
    means, precision_diagonals = np.empty((2, n_components, n_features), np.float32)
    factors, log_normalizers = np.empty(shape, np.float32), np.empty(n_components, np.float32)
    origins = np.zeros((2, n_features))
    return KernelParameters32(means, factors, precision_diagonals, log_normalizers, is_diagonal, origins, score_origin)


@compile_entry_point
def round_parameters(
    exact: KernelParameters, covariances: Stack, rounded: KernelParameters32, centres: OutMatrix
) -> bool:
    """Return False if float32 would lose too many digits. `centres` become the rounded means, without their origin.

    `exact` must have its precision diagonals.
    """
    n_components, n_rows, n_features = covariances.shape
    means, precisions = get_pointer(exact.means), get_pointer(exact.precision_diagonals)
    is_accurate = abs(rounded.score_origin) < math.inf
    for j in range(n_features):
        total = weighted_total = 0.0
        for i in range(j, n_components * n_features, n_features):
            total += precisions[i]
            weighted_total += precisions[i] * means[i]
        origin = get_pointer(rounded.origins)[j] = weighted_total / total  # it minimizes the offsets
        for k in range(n_components):
            i = k * n_features + j
            variance = get_pointer(covariances)[i if n_rows == 1 else i * n_features + j]
            offset = means[i] - origin
            is_accurate &= (variance > 1 / _MAX_VARIANCE) & (variance < _MAX_VARIANCE)
            is_accurate &= offset * offset * precisions[i] < _MAX_SQUARED_OFFSET
            is_accurate &= variance * precisions[i] < _MAX_VARIANCE_INFLATION
            get_pointer(rounded.means)[i], get_pointer(rounded.precision_diagonals)[i] = offset, precisions[i]
            get_pointer(centres)[i] = get_pointer(rounded.means)[i] + origin
    for i in range(n_components * n_rows * n_features):
        get_pointer(rounded.precision_factors)[i] = get_pointer(exact.precision_factors)[i]
    for k in range(n_components):
        log_normalizer = get_pointer(exact.log_normalizers)[k] - rounded.score_origin
        get_pointer(rounded.log_normalizers)[k] = (
            log_normalizer if log_normalizer > _MIN_LOG_NORMALIZER else _MIN_LOG_NORMALIZER
        )
    return is_accurate


@compile_entry_point
def has_accurate_moments(centres: Matrix, covariances: Stack, new_means: Matrix, new_covariances: Stack) -> bool:
    """Whether float32 sums about `centres`, the means of `covariances`, neither overflowed nor cancelled."""
    n_components, n_rows, n_features = covariances.shape
    is_accurate = True
    for i in range(n_components * n_features):
        step = get_pointer(new_means)[i] - get_pointer(centres)[i]
        diagonal = i if n_rows == 1 else i * n_features + i % n_features
        is_accurate &= step * step < _MAX_SQUARED_STEP * get_pointer(covariances)[diagonal]
        is_accurate &= get_pointer(new_covariances)[diagonal] < math.inf  # these bound the other entries
    return is_accurate
