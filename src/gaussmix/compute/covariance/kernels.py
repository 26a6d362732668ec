"""Compiled operations on stacks of covariances. A matrix of one row is diagonal."""

import math

import numpy as np

from gaussmix.compute.jit import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    compile_entry_point,
    compile_subroutine,
)
from gaussmix.compute.linalg import (
    AS_IS,
    TRANSPOSED,
    add_scaled_vector,
    clear_vector,
    compose_symmetric,
    compute_dot_product,
    decompose_symmetric,
    multiply_matrices,
    scale_vector,
)
from gaussmix.compute.simd import STRIP, Pointer, get_pointer, load, splat, store

MAX_KERNEL_ROWS = 96  # LAPACK factorizes larger matrices faster
MIN_RELATIVE_VARIANCE = 1e-12  # float64 cannot resolve an eigenvalue much below this fraction of a matrix's diagonal

type Shape = tuple[int, int, int]  # n_components, n_rows, n_features


def allocate_scratch(shape: tuple[int, ...]) -> np.ndarray:
    """Enough for any kernel on a stack of this shape."""
    n_components, n_rows, size = shape
    return np.empty(4 * n_rows * size + 2 * size + n_components * (3 * size + 2))


@compile_subroutine
def _raise_floor(floor: float, variance: float) -> float:
    return floor if floor > MIN_RELATIVE_VARIANCE * variance else MIN_RELATIVE_VARIANCE * variance


@compile_subroutine
def _invert_cholesky_factor(matrix: Pointer, size: int, floor: Pointer, subtract_floor: bool, factor: Pointer) -> bool:
    """Eliminate below the diagonal of [matrix | I], stored in `factor`. Return whether every pivot is positive."""
    for i in range(size):
        for j in range(size):
            factor[i * size + j] = matrix[i * size + j] if j >= i else 0.0
        if subtract_floor:
            factor[i * size + i] -= _raise_floor(floor[i], matrix[i * size + i])
    for i in range(size):
        row = factor + i * size
        for p in range(i):
            pivot_row = factor + p * size
            add_scaled_vector(row, -pivot_row[i], pivot_row, p + 1)
            add_scaled_vector(row + i, -pivot_row[i], pivot_row + i, size - i)
            pivot_row[i] = 0.0
        if not 0.0 < row[i] < math.inf:
            return False
        reciprocal = 1.0 / math.sqrt(row[i])
        row[i] = 1.0
        for j in range(size):
            row[j] *= reciprocal
    return True


@compile_subroutine
def factorize_matrix(matrix: Pointer, shape: Shape, floor: Pointer, has_floor: bool, factor: Pointer) -> float:
    """Return the log determinant, or NaN unless the matrix is positive definite and at least its floor."""
    _, n_rows, size = shape
    if n_rows == 1:
        for j in range(size):
            if not 0.0 < matrix[j] < math.inf or (has_floor and matrix[j] < floor[j]):
                return math.nan
            factor[j] = 1.0 / math.sqrt(matrix[j])
    else:
        if not _invert_cholesky_factor(matrix, size, floor, False, factor):
            return math.nan
        trace = 0.0  # of floor x precision: at most 1 proves that the matrix is above the floor
        for j in range(size if has_floor else 0):
            min_variance = _raise_floor(floor[j], matrix[j * (size + 1)])
            for i in range(j, size):
                trace += factor[i * size + j] * factor[i * size + j] * min_variance
        if trace > 1.0:
            if not _invert_cholesky_factor(matrix, size, floor, True, factor):
                return math.nan
            _invert_cholesky_factor(matrix, size, floor, False, factor)
    log_determinant = 0.0
    for j in range(size):
        log_determinant -= 2 * math.log(factor[j if n_rows == 1 else j * (size + 1)])
    return log_determinant


@compile_subroutine
def factorize_stack(
    matrices: Pointer, shape: Shape, floors: Pointer, n_floors: int, factors: Pointer, log_determinants: Pointer
) -> bool:
    """Whether each matrix is positive definite and at least its floor. There are 0, 1 or n_components floors."""
    n_components, n_rows, size = shape
    for k in range(n_components):
        start, floor = k * n_rows * size, floors + k * size * (n_floors > 1)
        log_determinants[k] = factorize_matrix(matrices + start, shape, floor, n_floors > 0, factors + start)
        if log_determinants[k] != log_determinants[k]:
            return False
    return True


@compile_entry_point
def factorize_matrices(matrices: Stack, floors: Matrix, factors: OutStack, log_determinants: OutVector) -> bool:
    return factorize_stack(
        get_pointer(matrices), matrices.shape, get_pointer(floors), floors.shape[0], get_pointer(factors),
        get_pointer(log_determinants),
    )  # fmt: skip


@compile_subroutine
def invert_factorized(precision: Pointer, factor: Pointer, shape: Shape) -> None:
    _, n_rows, size = shape
    if n_rows > 1:
        multiply_matrices(precision, factor, TRANSPOSED, factor, AS_IS, (size, size, size))
    else:
        for j in range(size):
            precision[j] = factor[j] * factor[j]


@compile_subroutine
def average_matrices(average: Pointer, matrices: Pointer, shape: Shape, weights: Pointer) -> None:
    n_components, n_rows, size = shape
    clear_vector(average, n_rows * size)
    for k in range(n_components):
        add_scaled_vector(average, weights[k], matrices + k * n_rows * size, n_rows * size)


@compile_subroutine
def clamp_stack(matrices: Pointer, shape: Shape, floors: Pointer, n_floors: int, scratch: Pointer) -> None:
    """In units of its floor, raise each matrix's eigenvalues to 1. `scratch` holds 3 matrices and 2 vectors."""
    n_components, n_rows, size = shape
    area = n_rows * size
    axes, deficit, units, eigenvalues = (
        scratch + area,
        scratch + 2 * area,
        scratch + 3 * area,
        scratch + 3 * area + size,
    )
    for k in range(n_components):
        matrix, floor = matrices + k * area, floors + k * size * (n_floors > 1)
        if n_rows == 1:
            for j in range(size):
                matrix[j] = floor[j] if matrix[j] < floor[j] else matrix[j]
        elif not _invert_cholesky_factor(matrix, size, floor, True, scratch):
            for j in range(size):
                units[j] = math.sqrt(_raise_floor(floor[j], size * matrix[j * (size + 1)]))
            for i in range(size):
                for j in range(size):
                    axes[i * size + j] = matrix[i * size + j] / (units[i] * units[j])
            decompose_symmetric(axes, eigenvalues, size)
            for j in range(size):
                eigenvalues[j] = 0.0 if eigenvalues[j] > 1.0 else 1.0 - eigenvalues[j]
            compose_symmetric(deficit, axes, eigenvalues, size, scratch)
            for i in range(size):
                for j in range(size):
                    matrix[i * size + j] += deficit[i * size + j] * (units[i] * units[j])


@compile_entry_point
def clamp_matrices(matrices: OutStack, floors: Matrix, scratch: OutVector) -> None:
    clamp_stack(get_pointer(matrices), matrices.shape, get_pointer(floors), floors.shape[0], get_pointer(scratch))


@compile_subroutine
def shrink_stack(
    matrices: Pointer, shape: Shape, occupancy: Pointer, pseudo_count: float, ridge: Pointer, scratch: Pointer
) -> None:
    """Add to each component `pseudo_count` samples of the average shape plus `ridge`, at the component's own volume.

    `scratch` holds 3 matrices.
    """
    n_components, n_rows, size = shape
    area, total = n_rows * size, 0.0
    average, factor, precision = scratch, scratch + area, scratch + 2 * area
    for k in range(n_components):
        total += occupancy[k]
    average_matrices(average, matrices, shape, occupancy)
    scale_vector(average, 1 / total, average, area)
    for j in range(size):
        diagonal = average + (j if n_rows == 1 else j * (size + 1))
        diagonal[0] += ridge[j] + 1e-10 * diagonal[0]
    if factorize_matrix(average, shape, ridge, False, factor) < math.inf:
        invert_factorized(precision, factor, shape)
        for k in range(n_components):
            matrix, intensity = matrices + k * area, pseudo_count / (occupancy[k] + pseudo_count)
            volume = compute_dot_product(matrix, precision, area) / size
            scale_vector(matrix, 1 - intensity, matrix, area)
            add_scaled_vector(matrix, intensity * volume, average, area)


@compile_entry_point
def shrink_matrices(
    matrices: OutStack, occupancy: OutVector, pseudo_count: float, ridge: Vector, scratch: OutVector
) -> None:
    pointer = get_pointer(matrices)
    shrink_stack(
        pointer, matrices.shape, get_pointer(occupancy), pseudo_count, get_pointer(ridge), get_pointer(scratch)
    )


@compile_entry_point
def color_samples(labels: Indices, means: Matrix, roots: Stack, is_diagonal: bool, Z: OutMatrix) -> None:
    """In place, each sample z becomes mean + z @ root of its label. Full roots are upper triangular."""
    _, n_rows, size = roots.shape
    for i in range(len(labels)):
        sample, mean = get_pointer(Z) + i * size, get_pointer(means) + labels[i] * size
        root = get_pointer(roots) + labels[i] * n_rows * size
        if is_diagonal:
            for j in range(size):
                sample[j] = mean[j] + sample[j] * root[j]
            continue
        # From the last feature to the first, so that each reads only values that are not yet replaced.
        for j in range(size - STRIP, -1, -STRIP):
            deviations = splat(0.0)
            for p in range(j + STRIP):
                deviations += load(root + (p * size + j)) * sample[p]
            store(sample + j, deviations + load(mean + j))
        for j in range(size % STRIP - 1, -1, -1):
            deviation = 0.0
            for p in range(j + 1):
                deviation += root[p * size + j] * sample[p]
            sample[j] = deviation + mean[j]
