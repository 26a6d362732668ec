"""Maximum-likelihood covariances under constraints on volume, shape and orientation (Celeux and Govaert, 1995)."""

import math
from typing import NamedTuple

from gaussmix.compute.covariance.kernels import Shape, average_matrices, factorize_matrix, invert_factorized
from gaussmix.compute.jit import OutStack, OutVector, Stack, compile_entry_point, compile_subroutine
from gaussmix.compute.linalg import (
    compose_symmetric,
    compute_dot_product,
    decompose_symmetric,
    scale_vector,
    transform_symmetric,
)
from gaussmix.compute.simd import Pointer, get_pointer

EQUAL, VARIABLE, IDENTITY = map(ord, "EVI")
# Iterations for the structures that have no closed form, with and without earlier covariances. Each is an ascent step.
_WARM_ITERATIONS, _COLD_ITERATIONS = 2, 300
_CONVERGED_CHANGE = 1e-12  # relative
_MIN_EIGENVALUE_RATIO = 1e-16


class Constraints(NamedTuple):
    """Each is EQUAL, VARIABLE or IDENTITY."""

    volume: int
    shape: int
    orientation: int


@compile_subroutine
def fit_linear_structure(
    constraints: Constraints, matrices: Pointer, shape: Shape, weights: Pointer, scratch: Pointer
) -> None:
    """In place, for a structure that is closed under averaging. `weights` sum to 1."""
    n_components, n_rows, size = shape
    area = n_rows * size
    for k in range(n_components if constraints.shape == IDENTITY else 0):
        variances, total = matrices + k * size, 0.0
        for j in range(size):
            total += variances[j]
        for j in range(size):
            variances[j] = total / size
    if constraints.volume == EQUAL:
        average_matrices(scratch, matrices, shape, weights)
        for k in range(n_components):
            scale_vector(matrices + k * area, 1.0, scratch, area)


@compile_subroutine
def _compute_volumes(volumes: Pointer, matrices: Pointer, shape: Shape, scratch: Pointer) -> None:
    n_components, n_rows, size = shape
    for k in range(n_components):
        log_determinant = factorize_matrix(matrices + k * n_rows * size, shape, scratch, False, scratch)
        volumes[k] = math.exp(log_determinant / size) if log_determinant < math.inf else 1.0


@compile_subroutine
def _constrain_volume_and_shape(
    constraints: Constraints,
    matrices: Pointer,
    shape: Shape,
    weights: Pointer,
    volumes: Pointer,
    n_iterations: int,
    scratch: Pointer,
) -> None:
    """For matrices whose orientation is settled. An equal shape of variable volume starts from `volumes`."""
    n_components, n_rows, size = shape
    area = n_rows * size
    common, factor, precision, coefficients = scratch, scratch + area, scratch + 2 * area, scratch + 3 * area
    if constraints.volume == constraints.shape:
        fit_linear_structure(constraints, matrices, shape, weights, scratch)
    elif constraints.volume == EQUAL:
        _compute_volumes(volumes, matrices, shape, scratch)
        mean_volume = compute_dot_product(weights, volumes, n_components)
        for k in range(n_components):
            scale_vector(matrices + k * area, mean_volume / volumes[k], matrices + k * area, area)
    else:
        for _ in range(n_iterations):
            for k in range(n_components):
                coefficients[k] = weights[k] / volumes[k]
            average_matrices(common, matrices, shape, coefficients)
            if not factorize_matrix(common, shape, scratch, False, factor) < math.inf:
                break
            invert_factorized(precision, factor, shape)
            is_converged = True
            for k in range(n_components):
                volume = compute_dot_product(matrices + k * area, precision, area) / size
                is_converged &= abs(volume / volumes[k] - 1) < _CONVERGED_CHANGE
                volumes[k] = volume
            if is_converged:
                break
        for k in range(n_components):
            scale_vector(matrices + k * area, volumes[k], common, area)


@compile_subroutine
def _rotate_vectors(first: Pointer, second: Pointer, stride: int, count: int, cosine: float, sine: float) -> None:
    for i in range(0, count * stride, stride):
        first[i], second[i] = cosine * first[i] + sine * second[i], cosine * second[i] - sine * first[i]


@compile_subroutine
def _rotate_axes(axes: Pointer, rotated: Pointer, shape: Shape, weights: Pointer, variances: Pointer) -> None:
    """One sweep of plane rotations toward the common axes (Flury and Gautschi, 1986). It keeps rotated = A C A^T."""
    n_components, _, size = shape
    for i in range(size):
        for j in range(i):
            cosine_term = sine_term = 0.0
            for k in range(n_components):
                matrix = rotated + k * size * size
                cost_difference = weights[k] / variances[k * size + j] - weights[k] / variances[k * size + i]
                cosine_term += cost_difference * (matrix[i * size + i] - matrix[j * size + j])
                sine_term += cost_difference * 2 * matrix[i * size + j]
            angle = math.atan2(sine_term, cosine_term + 0.0) / 2
            cosine, sine = math.cos(angle), math.sin(angle)
            _rotate_vectors(axes + i * size, axes + j * size, 1, size, cosine, sine)
            for k in range(n_components):
                matrix = rotated + k * size * size
                _rotate_vectors(matrix + i * size, matrix + j * size, 1, size, cosine, sine)
                _rotate_vectors(matrix + i, matrix + j, size, size, cosine, sine)


@compile_subroutine
def _raise_spectrum(eigenvalues: Pointer, count: int) -> None:
    """Rounding can make the smallest of them negative."""
    lowest = 0.0
    for i in range(count):
        if _MIN_EIGENVALUE_RATIO * eigenvalues[i] > lowest:
            lowest = _MIN_EIGENVALUE_RATIO * eigenvalues[i]
    for i in range(count):
        if eigenvalues[i] < lowest:
            eigenvalues[i] = lowest


@compile_subroutine
def _fit_common_axes(
    constraints: Constraints,
    matrices: Pointer,
    shape: Shape,
    weights: Pointer,
    previous: Pointer,
    n_iterations: int,
    scratch: Pointer,
) -> None:
    n_components, _, size = shape
    area, count = size * size, n_components * size
    axes, volumes = scratch, scratch + area
    variances, earlier_variances, scratch = (
        volumes + n_components,
        volumes + n_components + count,
        volumes + n_components + 2 * count,
    )
    # Unequal coefficients keep the eigenvalues of the sum distinct, so that its eigenvectors are the common axes.
    for k in range(n_components):
        volumes[k] = weights[k] * (math.sqrt(k + 1.0) if n_iterations == _WARM_ITERATIONS else 1.0)
    average_matrices(axes, previous, shape, volumes)
    decompose_symmetric(axes, variances, size)
    for k in range(n_components):
        transform_symmetric(matrices + k * area, axes, size, scratch)
    for iteration in range(n_iterations + 1):
        if iteration:
            _rotate_axes(axes, matrices, shape, weights, variances)
        scale_vector(earlier_variances, 1.0, variances, count)
        for k in range(n_components):
            for j in range(size):
                variances[k * size + j] = matrices[k * area + j * (size + 1)]
        _raise_spectrum(variances, count)
        _constrain_volume_and_shape(constraints, variances, (n_components, 1, size), weights, volumes, 0, scratch)
        is_converged = iteration > 0
        for i in range(count):
            is_converged &= abs(variances[i] / earlier_variances[i] - 1) < _CONVERGED_CHANGE
        if is_converged:
            break
    for k in range(n_components):
        compose_symmetric(matrices + k * area, axes, variances + k * size, size, scratch)


@compile_entry_point
def fit_nonlinear(
    constraints: Constraints, stack: OutStack, fractions: OutVector, start: Stack, space: OutVector
) -> None:
    """In place, for positive definite matrices with weights that sum to 1.

    Without a closed form, `start` is improved for a few iterations; if it is empty, they run to convergence.
    """
    n_components, _, size = shape = stack.shape
    matrices, weights, scratch = get_pointer(stack), get_pointer(fractions), get_pointer(space)
    previous, n_iterations = (get_pointer(start), _WARM_ITERATIONS) if start.shape[0] else (matrices, _COLD_ITERATIONS)
    if constraints.orientation == EQUAL and constraints.shape == VARIABLE:
        _fit_common_axes(constraints, matrices, shape, weights, previous, n_iterations, scratch)
        return
    volumes, spectra, scratch = scratch, scratch + n_components, scratch + n_components * (size + 1)
    if constraints.volume == VARIABLE:
        _compute_volumes(volumes, previous, shape, scratch)
    if constraints.orientation != VARIABLE or constraints.shape == VARIABLE:
        _constrain_volume_and_shape(constraints, matrices, shape, weights, volumes, n_iterations, scratch)
        return
    for k in range(n_components):
        decompose_symmetric(matrices + k * size * size, spectra + k * size, size)
        _raise_spectrum(spectra + k * size, size)
    _constrain_volume_and_shape(constraints, spectra, (n_components, 1, size), weights, volumes, n_iterations, scratch)
    for k in range(n_components):
        matrix = matrices + k * size * size
        scale_vector(scratch, 1.0, matrix, size * size)
        compose_symmetric(matrix, scratch, spectra + k * size, size, scratch + size * size)


@compile_entry_point
def fit_linear(constraints: Constraints, matrices: OutStack, weights: OutVector, scratch: OutVector) -> None:
    fit_linear_structure(constraints, get_pointer(matrices), matrices.shape, get_pointer(weights), get_pointer(scratch))
