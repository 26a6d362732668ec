"""Longer steps than EM's own: L-BFGS, with the EM step as its preconditioner (after Jamshidian and Jennrich, 1997).

A position is flat: the weights, the means, the covariances, and any further parameters. A point is a position, the
gradient of the objective per sample there, and the EM step from there. All state is in one vector, the memory.
"""

import math
from typing import NamedTuple

import numpy as np

from gaussmix.compute.covariance.kernels import Shape, invert_factorized
from gaussmix.compute.jit import OutVector, Stack, Vector, compile_entry_point, compile_subroutine
from gaussmix.compute.linalg import (
    add_scaled_vector,
    compute_dot_product,
    scale_vector,
    transform_symmetric,
)
from gaussmix.compute.simd import Pointer, get_pointer

_MAX_HISTORY, _MAX_HISTORY_ELEMENTS = 10, 4_000_000
_MIN_WEIGHT_RATIO = 0.3  # an extrapolation leaves each weight at least this fraction of the EM step's
_MAX_STRETCH = 64.0
ATTEMPT_COUNT, _SHORTENING = 3, 0.39  # each attempt goes this fraction as far beyond the EM step as the last
# The header is followed by the direction, the current point, the next point, and a ring of differences of points.
_SIZE, _CAPACITY, _COUNT, _NEWEST, _STRETCH, _HAS_POINT, _CURVATURES = range(7)
_COEFFICIENTS = _CURVATURES + _MAX_HISTORY
_HEADER_SIZE = _COEFFICIENTS + _MAX_HISTORY


def allocate_memory(size: int) -> np.ndarray:
    """For positions of `size` values."""
    capacity = max(2, min(_MAX_HISTORY, _MAX_HISTORY_ELEMENTS // size))
    memory = np.empty(_HEADER_SIZE + size * (7 + 3 * capacity))
    memory[:_CURVATURES] = size, capacity, 0, 0, 1, 0
    return memory


def forget_position(memory: np.ndarray) -> None:
    """Keep only the curvature, which a subsample shares with its dataset."""
    memory[_HAS_POINT] = 0


class _Sections(NamedTuple):
    size: int
    direction: Pointer
    point: Pointer
    next_point: Pointer
    differences: Pointer


@compile_subroutine
def _locate_sections(memory: Pointer) -> _Sections:
    size, direction = int(memory[_SIZE]), memory + _HEADER_SIZE
    return _Sections(size, direction, direction + size, direction + 4 * size, direction + 7 * size)


@compile_subroutine
def _apply_fisher_information(
    gradient: Pointer, step: Pointer, weights: Pointer, factors: Pointer, shape: Shape, precision: Pointer
) -> None:
    """The gradient for which `step` of the means and covariances is EM's. `precision` has room for 2 matrices."""
    n_components, n_rows, size = shape
    area = n_rows * size
    for k in range(n_components):
        invert_factorized(precision, factors + k * area, shape)
        mean, matrix = k * size, n_components * size + k * area
        for j in range(size):
            if n_rows == 1:
                gradient[mean + j] = weights[k] * precision[j] * step[mean + j]
                gradient[matrix + j] = weights[k] / 2 * precision[j] * step[matrix + j] * precision[j]
            else:
                gradient[mean + j] = weights[k] * compute_dot_product(precision + j * size, step + mean, size)
        if n_rows > 1:
            scale_vector(gradient + matrix, weights[k] / 2, step + matrix, area)
            transform_symmetric(gradient + matrix, precision, size, precision + area)


@compile_subroutine
def update_curvature(
    memory: Pointer,
    position: Pointer,
    updated: Pointer,
    factors: Pointer,
    shape: Shape,
    n_weights: int,
    is_accepted: bool,
    scratch: Pointer,
) -> None:
    """Learn from `position`, its precision `factors`, and its M-step. A rejected point does not become the current."""
    size, _, point, next_point, differences = _locate_sections(memory)
    gradient, step = next_point + size, next_point + 2 * size
    scale_vector(next_point, 1.0, position, size)
    scale_vector(step, 1.0, updated, size)
    add_scaled_vector(step, -1.0, position, size)
    for k in range(n_weights):
        gradient[k] = step[k] / (position[k] + 1e-12)
    _apply_fisher_information(gradient + n_weights, step + n_weights, updated, factors, shape, scratch)
    if memory[_HAS_POINT]:
        newest = int(memory[_NEWEST] + 1) % int(memory[_CAPACITY])
        difference = differences + 3 * size * newest
        scale_vector(difference, 1.0, next_point, 3 * size)
        add_scaled_vector(difference, -1.0, point, 3 * size)
        curvature = -compute_dot_product(difference, difference + size, size)
        if curvature > 0:
            memory[_NEWEST], memory[_STRETCH], memory[_CURVATURES + newest] = newest, 1.0, curvature
            memory[_COUNT] += memory[_COUNT] < memory[_CAPACITY]
        else:  # the slope is increasing, as when leaving a plateau
            memory[_COUNT] = 0.0
            memory[_STRETCH] *= 1.0 + (memory[_STRETCH] < _MAX_STRETCH)
    if is_accepted:
        scale_vector(point, 1.0, next_point, 3 * size)
        memory[_HAS_POINT] = 1.0
    else:
        memory[_STRETCH] = 1.0


@compile_subroutine
def choose_direction(memory: Pointer) -> float:
    """Return a cautious estimate of how much the objective can still rise."""
    size, direction, point, residual, differences = _locate_sections(memory)
    gradient, step, count, capacity = point + size, point + 2 * size, int(memory[_COUNT]), int(memory[_CAPACITY])
    em_gain = compute_dot_product(gradient, step, size) / 2
    scale_vector(residual, 1.0, gradient, size)
    scale_vector(direction, 1.0, step, size)
    for age in range(count):
        index = (int(memory[_NEWEST]) - age) % capacity
        move = differences + 3 * size * index
        coefficient = compute_dot_product(move, residual, size) / memory[_CURVATURES + index]
        add_scaled_vector(residual, coefficient, move + size, size)
        add_scaled_vector(direction, coefficient, move + 2 * size, size)
        memory[_COEFFICIENTS + index] = coefficient
    for age in range(count - 1, -1, -1):
        index = (int(memory[_NEWEST]) - age) % capacity
        move = differences + 3 * size * index
        correction = compute_dot_product(move + size, direction, size) / memory[_CURVATURES + index]
        add_scaled_vector(direction, memory[_COEFFICIENTS + index] + correction, move, size)
    newton_gain = compute_dot_product(gradient, direction, size) / 2
    if count and 0 < newton_gain < math.inf:
        # Few points show only the fast directions.
        return (newton_gain if newton_gain > em_gain else em_gain) * (1 + 30 / (count * count))
    memory[_COUNT] = 0.0
    scale_vector(direction, memory[_STRETCH], step, size)
    return em_gain * 1000


@compile_subroutine
def extrapolate_position(memory: Pointer, attempt: int, n_weights: int, position: Pointer) -> bool:
    """Write a position along the direction. Return False if it is just the EM step's, or if a weight is too low."""
    size, direction, point, _, _ = _locate_sections(memory)
    step, fraction, total = point + 2 * size, 1.0, 0.0
    if memory[_COUNT] == 0 and memory[_STRETCH] == 1:
        return False
    for _ in range(attempt):
        fraction *= _SHORTENING
    scale_vector(position, 1.0, point, size)
    add_scaled_vector(position, 1 - fraction, step, size)
    add_scaled_vector(position, fraction, direction, size)
    for k in range(n_weights):
        if not position[k] >= _MIN_WEIGHT_RATIO * (point[k] + step[k]):
            return False
        total += position[k]
    scale_vector(position, 1 / total, position, n_weights)
    return True


@compile_entry_point
def learn_point(
    memory: OutVector,
    position: OutVector,
    updated: OutVector,
    factors: Stack,
    n_weights: int,
    further_gradient: Vector,
    is_accepted: bool,
    scratch: OutVector,
) -> None:
    """`update_curvature`, given the gradient of the parameters that follow the covariances."""
    size, _, _, next_point, _ = _locate_sections(get_pointer(memory))
    count = further_gradient.shape[0]
    scale_vector(next_point + (2 * size - count), 1.0, get_pointer(further_gradient), count)
    update_curvature(
        get_pointer(memory), get_pointer(position), get_pointer(updated), get_pointer(factors), factors.shape,
        n_weights, is_accepted, get_pointer(scratch),
    )  # fmt: skip


@compile_entry_point
def compute_direction(memory: OutVector) -> float:
    return choose_direction(get_pointer(memory))


@compile_entry_point
def propose_position(memory: OutVector, attempt: int, n_weights: int, position: OutVector) -> bool:
    return extrapolate_position(get_pointer(memory), attempt, n_weights, get_pointer(position))
