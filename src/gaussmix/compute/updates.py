"""The M-step in compiled code, for Gaussian components without a prior. It works on states in one flat layout."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gaussmix.compute.calls import call_procedure, dereference, view_array
from gaussmix.compute.covariance.kernels import Shape, clamp_stack, factorize_stack, shrink_stack
from gaussmix.compute.covariance.structures import (
    EQUAL,
    Constraints,
    fit_linear_structure,
    fit_nonlinear,
)
from gaussmix.compute.jit import Matrix, Vector, compile_subroutine
from gaussmix.compute.linalg import clear_vector, scale_vector
from gaussmix.compute.parameters import LOG_2PI
from gaussmix.compute.simd import Pointer, get_pointer
from gaussmix.compute.statistics import TINY

_NO_MATRIX, _NO_VECTOR = np.empty((0, 0)), np.empty(0)


class UpdateRule(NamedTuple):
    """Each matrix here has no row, one row, or a row per component, of n_features variances.

    Attributes:
        ridges: added to the sample covariances.
        floors: the covariances are at least these.
        singular_floors: a structure that is not linear cannot be fitted to sample covariances below these.
        constant_variances: positive for a feature that takes no part in a linear structure.
        pseudo_count, shrinkage_ridge: those of `shrink_stack`, if the count is positive.
        nonlinear_address: see `link_kernels`.
    """

    constraints: Constraints
    is_linear: bool = True
    ridges: Matrix = _NO_MATRIX
    floors: Matrix = _NO_MATRIX
    singular_floors: Matrix = _NO_MATRIX
    constant_variances: Matrix = _NO_MATRIX
    has_equal_weights: bool = False
    holds_covariances: bool = False
    pseudo_count: float = 0.0
    shrinkage_ridge: Vector = _NO_VECTOR
    nonlinear_address: int = 0

    def link_kernels(self) -> UpdateRule:
        """Add the address of `fit_nonlinear` if it is needed. It holds only in this process, so it is never stored."""
        return self if self.is_linear else self._replace(nonlinear_address=fit_nonlinear.get_address())


class State(NamedTuple):
    """Parameters and their statistics, in this order in memory. The first three fields are a position of L-BFGS."""

    weights: Pointer
    means: Pointer
    covariances: Pointer
    factors: Pointer
    log_determinants: Pointer
    log_normalizers: Pointer
    precision_diagonals: Pointer
    headers: Pointer
    new_means: Pointer
    new_covariances: Pointer


@lru_cache(maxsize=256)
def compute_state_offsets(shape: Shape, header_size: int) -> tuple[int, ...]:
    """Where each field of a `State` begins, and where the last ends."""
    count, n_rows, n_features = shape
    vectors, matrices = count * n_features, count * n_rows * n_features
    return tuple(
        accumulate(
            (0, count, vectors, matrices, matrices, count, count, vectors, count * header_size, vectors, matrices)
        )
    )


@compile_subroutine
def locate_state(start: Pointer, offsets: Pointer) -> State:
    return State(
        start, start + offsets[1], start + offsets[2], start + offsets[3], start + offsets[4], start + offsets[5],
        start + offsets[6], start + offsets[7], start + offsets[8], start + offsets[9],
    )  # fmt: skip


@compile_subroutine
def factorize_state(state: State, shape: Shape, floors: Pointer, n_floors: int) -> bool:
    return factorize_stack(state.covariances, shape, floors, n_floors, state.factors, state.log_determinants)


@compile_subroutine
def complete_state(state: State, shape: Shape) -> None:
    """Derive the rest of what an E-step reads from the weights and the factorized covariances."""
    n_components, n_rows, size = shape
    clear_vector(state.precision_diagonals, n_components * size)
    for k in range(n_components):
        state.log_normalizers[k] = math.log(state.weights[k]) - (state.log_determinants[k] + size * LOG_2PI) / 2
        diagonal = state.precision_diagonals + k * size
        for i in range(n_rows):
            row = state.factors + (k * n_rows + i) * size
            for j in range(size if n_rows == 1 else i + 1):
                diagonal[j] += row[j] * row[j]


@compile_subroutine
def _set_diagonals(matrices: Pointer, shape: Shape, variances: Pointer, n_variances: int, isolates: bool) -> None:
    """Add `variances`; or, if `isolates`, give each feature that has a positive one just that, and no covariance."""
    n_components, n_rows, size = shape
    for k in range(n_components if n_variances else 0):
        matrix, values = matrices + k * n_rows * size, variances + k * size * (n_variances > 1)
        for j in range(size):
            for i in range(n_rows if isolates and values[j] > 0 else 0):
                matrix[i * size + j] = matrix[j if n_rows == 1 else j * size + i] = 0.0
            matrix[j if n_rows == 1 else j * (size + 1)] += values[j]


@compile_subroutine
def constrain_covariances(
    reference: Pointer,
    state: State,
    shape: Shape,
    group_size: int,
    previous: Pointer,
    has_previous: bool,
    scratch: Pointer,
) -> bool:
    """Fit the structure of the `UpdateRule` at `reference` to the state's covariances, and factorize them.

    Return False if the floor binds a structure that is not linear, or if a matrix is singular.
    """
    rule, (n_components, n_rows, size) = dereference(reference), shape
    floors, n_floors, area = get_pointer(rule.floors), rule.floors.shape[0], n_rows * size
    if not rule.is_linear:
        if not factorize_state(state, shape, get_pointer(rule.singular_floors), rule.singular_floors.shape[0]):
            return False
        stack, weights = view_array(state.covariances, shape), view_array(state.weights, (n_components,))
        start = view_array(previous, (n_components * has_previous, n_rows, size))
        call_procedure(rule.nonlinear_address, (rule.constraints, stack, weights, start, view_array(scratch, (0,))))
        return factorize_state(state, shape, floors, n_floors)
    for k in range(0, n_components, group_size):
        matrices = state.covariances + k * area
        fit_linear_structure(rule.constraints, matrices, (group_size, n_rows, size), state.weights + k, scratch)
    _set_diagonals(
        state.covariances, shape, get_pointer(rule.constant_variances), rule.constant_variances.shape[0], True
    )
    is_shared = rule.constraints.volume == EQUAL and group_size == n_components
    distinct = 1 if is_shared else n_components, n_rows, size
    if not factorize_state(state, distinct, floors, n_floors):
        if n_floors:
            clamp_stack(state.covariances, distinct, floors, n_floors, scratch)
        if not factorize_state(state, distinct, floors, 0):
            return False
    for k in range(distinct[0], n_components):
        scale_vector(state.covariances + k * area, 1.0, state.covariances, area)
        scale_vector(state.factors + k * area, 1.0, state.factors, area)
        state.log_determinants[k] = state.log_determinants[0]
    return True


@compile_subroutine
def update_state(
    reference: Pointer,
    source: State,
    occupancy: Pointer,
    target: State,
    shape: Shape,
    group_size: int,
    is_feasible: bool,
    scratch: Pointer,
) -> bool:
    """The M-step of mixtures of `group_size` components each. Return False as `constrain_covariances` does."""
    rule, (n_components, n_rows, size) = dereference(reference), shape
    count = n_components * n_rows * size
    for first in range(0, n_components, group_size):
        total = 0.0
        for k in range(first, first + group_size):
            total += occupancy[k] + TINY
        for k in range(first, first + group_size):
            target.weights[k] = (occupancy[k] + TINY) / total
    scale_vector(target.means, 1.0, source.new_means, n_components * size)
    if rule.holds_covariances:  # with their factors and determinants
        scale_vector(target.covariances, 1.0, source.covariances, 2 * count + n_components)
    else:
        scale_vector(target.covariances, 1.0, source.new_covariances, count)
        previous = source.covariances
        if rule.pseudo_count > 0:
            shrink_stack(
                target.covariances, shape, occupancy, rule.pseudo_count, get_pointer(rule.shrinkage_ridge), scratch
            )
            previous = target.covariances
        _set_diagonals(target.covariances, shape, get_pointer(rule.ridges), rule.ridges.shape[0], False)
        if not constrain_covariances(reference, target, shape, group_size, previous, is_feasible, scratch):
            return False
    for k in range(n_components if rule.has_equal_weights else 0):
        target.weights[k] = 1 / group_size
    return True
