"""Projections of a component's samples on which clusters are likely to show. None depends on the features' units."""

import math

from gaussmix.compute.jit import compile_subroutine
from gaussmix.compute.linalg import (
    AS_IS,
    TRANSPOSED,
    add_scaled_vector,
    clear_vector,
    compute_dot_product,
    decompose_symmetric,
    multiply_matrices,
    scale_vector,
    transform_symmetric,
)
from gaussmix.compute.simd import Pointer

MAX_DIRECTIONS = 10
_POWER_ITERATIONS = 3
_PRINCIPAL_AXIS_COUNT = 3


def compute_scratch_size(n_rows: int, n_features: int, n_samples: int) -> int:
    """For either function here, given the rows of a covariance."""
    return n_samples * (1 + max(n_rows, _PRINCIPAL_AXIS_COUNT + 1)) + (4 * n_rows + 2 * MAX_DIRECTIONS) * n_features


@compile_subroutine
def _compute_leverages(leverages: Pointer, values: Pointer, weights: Pointer, size: int, count: int) -> None:
    """Each sample's weight times its squared norm."""
    clear_vector(leverages, count)
    for j in range(size):
        for i in range(count):
            leverages[i] += weights[i] * values[j * count + i] * values[j * count + i]


@compile_subroutine
def _normalize_vector(vector: Pointer, size: int) -> None:
    scale_vector(vector, 1 / (math.sqrt(compute_dot_product(vector, vector, size)) + 1e-300), vector, size)


@compile_subroutine
def _regress_features(
    axes: Pointer, values: Pointer, weights: Pointer, shape: tuple[int, int, int], weighted: Pointer
) -> None:
    """The covariances of the projections with the features. `shape` counts projections, features and samples."""
    n_projections, size, count = shape
    for index in range(n_projections):
        for i in range(count):
            weighted[index * count + i] = values[(size + index) * count + i] * weights[i]
    multiply_matrices(axes, weighted, AS_IS, values, TRANSPOSED, shape)


@compile_subroutine
def project_uncorrelated(
    values: Pointer, weights: Pointer, size: int, count: int, axes: Pointer, scratch: Pointer
) -> int:
    """Near the principal axes of the correlations, which are never formed; and on the direction of skewness.

    `values` holds `size` standardized features of `count` samples, feature by feature. Append the projections to it,
    write to `axes` how the features' means move with one standard deviation of each, and return their number.
    """
    leverages, weighted, projections = scratch, scratch + count, values + size * count
    n_axes = _PRINCIPAL_AXIS_COUNT if size > _PRINCIPAL_AXIS_COUNT else size
    _compute_leverages(leverages, values, weights, size, count)
    for j in range(size):
        axes[n_axes * size + j] = compute_dot_product(values + j * count, leverages, count)
    for index in range(n_axes):
        farthest = 0
        for i in range(count):
            farthest = i if leverages[i] > leverages[farthest] else farthest
        leverages[farthest] = -1.0
        for j in range(size):
            axes[index * size + j] = values[j * count + farthest]
    for _ in range(_POWER_ITERATIONS):
        multiply_matrices(projections, axes, AS_IS, values, AS_IS, (n_axes, count, size))
        _regress_features(axes, values, weights, (n_axes, size, count), weighted)
    for index in range(n_axes):
        axis = axes + index * size
        for earlier in range(index):
            add_scaled_vector(
                axis, -compute_dot_product(axis, axes + earlier * size, size), axes + earlier * size, size
            )
        _normalize_vector(axis, size)
    multiply_matrices(projections, axes, AS_IS, values, AS_IS, (n_axes + 1, count, size))
    for index in range(n_axes + 1):
        projection, variance = projections + index * count, 0.0
        for i in range(count):
            variance += weights[i] * projection[i] * projection[i]
        scale_vector(projection, 1 / (math.sqrt(variance) + 1e-300), projection, count)
    _regress_features(axes, values, weights, (n_axes + 1, size, count), weighted)
    return n_axes + 1


@compile_subroutine
def project_correlated(
    values: Pointer,
    weights: Pointer,
    size: int,
    count: int,
    correlations: Pointer,
    pooled: Pointer,
    has_pooled: bool,
    axes: Pointer,
    scratch: Pointer,
) -> int:
    """The same on the thinnest and widest axes, the skewness, the extremes of kurtosis, and the widest relative to
    `pooled`. That is the average covariance of all components, in the same units; it is overwritten.
    """
    area = size * size
    leverages, whitened, whitening = scratch, scratch + count, scratch + count * (size + 1)
    matrix, eigenvalues, directions = whitening + area, whitening + 2 * area, whitening + (2 * area + size)
    scale_vector(whitening, 1.0, correlations, area)
    decompose_symmetric(whitening, eigenvalues, size)
    for j in range(size):
        deviation = math.sqrt(eigenvalues[j] if eigenvalues[j] > 1e-12 else 1e-12)
        scale_vector(whitening + j * size, 1 / deviation, whitening + j * size, size)
    multiply_matrices(whitened, whitening, AS_IS, values, AS_IS, (size, count, size))
    _compute_leverages(leverages, whitened, weights, size, count)

    # `axes` holds the directions in whitened coordinates at first.
    n_principal = _PRINCIPAL_AXIS_COUNT if size > _PRINCIPAL_AXIS_COUNT else size - 1
    clear_vector(axes, (n_principal + 1) * size)
    axes[0] = 1.0
    for index in range(1, n_principal + 1):
        axes[index * size + size - 1 - n_principal + index] = 1.0
    skewness = axes + (n_principal + 1) * size
    for j in range(size):
        skewness[j] = compute_dot_product(whitened + j * count, leverages, count)
    _normalize_vector(skewness, size)
    for i in range(count):
        leverages[i] = math.sqrt(leverages[i])
    for j in range(size):
        for i in range(count):
            whitened[j * count + i] *= leverages[i]
    multiply_matrices(matrix, whitened, AS_IS, whitened, TRANSPOSED, (size, size, count))
    decompose_symmetric(matrix, eigenvalues, size)
    scale_vector(skewness + size, 1.0, matrix, 2 * size)
    scale_vector(skewness + 3 * size, 1.0, matrix + (area - size), size)
    n_directions = n_principal + 4 + (size > 2)
    if has_pooled:
        transform_symmetric(pooled, whitening, size, matrix)
        decompose_symmetric(pooled, eigenvalues, size)
        scale_vector(axes + n_directions * size, 1.0, pooled, 2 * size)
        n_directions += 2
    multiply_matrices(directions, axes, AS_IS, whitening, AS_IS, (n_directions, size, size))
    multiply_matrices(values + size * count, directions, AS_IS, values, AS_IS, (n_directions, count, size))
    multiply_matrices(axes, directions, AS_IS, correlations, AS_IS, (n_directions, size, size))
    return n_directions
