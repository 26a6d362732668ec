"""The steps of the EM loop in compiled code, on states that are the rows of one matrix."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import (
    HEADER_SIZE,
    OCCUPANCY,
    BoundPass,
    assist_bound_pass,
    run_bound_pass,
)
from gaussmix.compute.calls import dereference, get_reference
from gaussmix.compute.covariance.kernels import Shape
from gaussmix.compute.jit import Indices, OutMatrix, OutVector, compile_entry_point, compile_methods
from gaussmix.compute.lbfgs import ATTEMPT_COUNT, choose_direction, extrapolate_position, update_curvature
from gaussmix.compute.linalg import scale_vector
from gaussmix.compute.simd import Pointer, get_pointer
from gaussmix.compute.statistics import TINY
from gaussmix.compute.updates import (
    State,
    UpdateRule,
    complete_state,
    constrain_covariances,
    factorize_state,
    locate_state,
    update_state,
)
from gaussmix.fitting.em.iteration import StoppingRule, iterate_compiled_em

CURRENT, _UPDATED, TRIAL, _UPDATED_TRIAL, STATE_COUNT = range(5)
UNSUPPORTED = -1
# Indices in the offsets of a state's fields.
POSITION_END, _UPDATE_END = State._fields.index("factors"), State._fields.index("log_normalizers")
_STATE_END = len(State._fields)


@compile_methods
class _CompiledRun(NamedTuple):
    """An `iteration.Run`. Each row of `log` is an objective and, if it has room, the position that has it."""

    e_step: Pointer
    m_step: Pointer
    shape: Shape
    group_size: int
    offsets: Pointer
    states: Pointer
    lbfgs: Pointer
    is_accelerated: bool
    log: Pointer
    log_width: int
    has_failed: Pointer
    scratch: Pointer

    def get_state(self, index: int) -> State:
        return locate_state(self.states + index * self.offsets[_STATE_END], self.offsets)

    def evaluate_trial(self) -> float:
        trial = self.get_state(TRIAL)
        complete_state(trial, self.shape)
        run_bound_pass(self.e_step)
        return trial.headers[0]

    def accept_trial(self, iteration: int) -> bool:
        trial, row = self.get_state(TRIAL), self.log + iteration * self.log_width
        scale_vector(self.states, 1.0, trial.weights, self.offsets[_STATE_END])
        scale_vector(row + 1, 1.0, trial.weights, self.log_width - 1)
        row[0] = trial.headers[0]
        return self.has_failed[0] > 0

    def compute_total_weight(self) -> float:
        occupancy, total = self.get_state(CURRENT).headers + OCCUPANCY * self.shape[0], TINY
        for k in range(self.shape[0]):
            total += occupancy[k]
        return total

    def update_and_learn(self, source_index: int, is_feasible: bool) -> bool:
        source, target = (
            self.get_state(source_index),
            self.get_state(_UPDATED if source_index == CURRENT else _UPDATED_TRIAL),
        )
        occupancy = source.headers + OCCUPANCY * self.shape[0]
        if not update_state(
            self.m_step, source, occupancy, target, self.shape, self.group_size, is_feasible, self.scratch
        ):
            return False
        if self.is_accelerated:
            update_curvature(
                self.lbfgs, source.weights, target.weights, source.factors, self.shape, self.shape[0],
                source_index == CURRENT, self.scratch,
            )  # fmt: skip
        return True

    def update_current(self, is_feasible: bool) -> None:
        if not self.update_and_learn(CURRENT, is_feasible):
            self.has_failed[0] = 1.0

    def reject_trial(self) -> None:
        self.update_and_learn(TRIAL, True)

    def compute_direction(self) -> float:
        return 0.0 if self.has_failed[0] else choose_direction(self.lbfgs)

    def propose_update(self) -> None:
        scale_vector(self.get_state(TRIAL).weights, 1.0, self.get_state(_UPDATED).weights, self.offsets[_UPDATE_END])

    def propose_extrapolation(self) -> bool:
        trial, shape, rule = self.get_state(TRIAL), self.shape, dereference(self.m_step)
        floors, n_floors, updated = get_pointer(rule.floors), rule.floors.shape[0], self.get_state(_UPDATED)
        for attempt in range(ATTEMPT_COUNT):
            if extrapolate_position(self.lbfgs, attempt, shape[0], trial.weights):
                if rule.is_linear and factorize_state(trial, shape, floors, n_floors):
                    return True
                if factorize_state(trial, shape, floors, 0) and constrain_covariances(
                    self.m_step, trial, shape, self.group_size, updated.covariances, True, self.scratch
                ):
                    return True
        return False


@compile_entry_point
def iterate_fused_em(
    e_step: BoundPass,
    m_step: UpdateRule,
    rule: StoppingRule,
    is_feasible: bool,
    offsets: Indices,
    states: OutMatrix,
    lbfgs: OutVector,
    log: OutMatrix,
    scratch: OutVector,
    is_assistant: bool,
) -> tuple[int, int, float]:
    """As `iterate_em`, with UNSUPPORTED steps if the M-step fails. An assistant only shares the E-steps."""
    reference, has_failed = get_reference(e_step), get_reference(0.0)
    if is_assistant:
        assist_bound_pass(reference)
        return 0, 0, 0.0
    run = _CompiledRun(
        reference, get_reference(m_step), e_step.buffers.covariances.shape, e_step.sums.shape[1], get_pointer(offsets),
        get_pointer(states), get_pointer(lbfgs), rule.accelerate, get_pointer(log), log.shape[1], has_failed,
        get_pointer(scratch),
    )  # fmt: skip
    n_steps, reason, remaining_gain = iterate_compiled_em(run, rule, e_step.stages.harden, is_feasible)
    return UNSUPPORTED if has_failed[0] else n_steps, reason, remaining_gain


def view_state(row: np.ndarray, offsets: tuple[int, ...], shape: Shape) -> State:
    """The fields of one row of the states, as arrays."""
    per_feature = shape[0], shape[2]
    weights, means, covariances, factors, log_determinants, log_normalizers, diagonals, headers, new_means, moments = [
        row[start:end] for start, end in pairwise(offsets)
    ]
    return State(
        weights, means.reshape(per_feature), covariances.reshape(shape), factors.reshape(shape), log_determinants,
        log_normalizers, diagonals.reshape(per_feature), headers.reshape(HEADER_SIZE, -1),
        new_means.reshape(per_feature), moments.reshape(shape),
    )  # fmt: skip
