"""An E-step that compiled code repeats on the same buffers, with other threads standing by to share its jobs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gaussmix.compute.calls import (
    add_atomically,
    call_predicate,
    call_procedure,
    dereference,
    exchange_atomically,
    load_atomically,
    yield_processor,
)
from gaussmix.compute.cpu import float32
from gaussmix.compute.cpu.e_step import get_kernel
from gaussmix.compute.cpu.launch import NO_OUTPUTS, get_zero_origins
from gaussmix.compute.cpu.layout import (
    HAS_NONFINITE_SCORE,
    NEXT_JOB,
    KernelOutputs,
    KernelParameters,
    KernelParameters32,
    KernelSamples,
    Stages,
)
from gaussmix.compute.cpu.planning import Plan
from gaussmix.compute.cpu.reduction import reduce_sums
from gaussmix.compute.jit import (
    IndexMatrix,
    Indices,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    compile_subroutine,
)
from gaussmix.compute.linalg import clear_vector, scale_vector
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.simd import Pointer, get_pointer
from gaussmix.compute.updates import State

# After the kernel's own counters: the threads that are in the kernel, whether it is the float32 one, and whether the
# last E-step is over.
_N_ASSISTING, _IS_FLOAT32, _IS_RELEASED = range(2, 5)
_NO_ROUNDED_PARAMETERS = float32.allocate_parameters((0, 0, 0), False, 0.0)


class Addresses(NamedTuple):
    """Of the entry points. Without float32, the last three are 0."""

    kernel64: int
    reduce_sums: int
    kernel32: int = 0
    round_parameters: int = 0
    has_accurate_moments: int = 0


class PassBuffers(NamedTuple):
    """The parameters that each E-step reads, and the statistics that it writes in the layout of `reduce_sums`."""

    parameters: KernelParameters
    covariances: Stack
    headers: OutMatrix
    new_means: OutMatrix
    new_covariances: OutStack


class BoundPass(NamedTuple):
    """The kernels' arguments. Each thread needs its own `workspace`."""

    addresses: Addresses
    buffers: PassBuffers
    samples: KernelSamples
    rounded: KernelParameters32
    centres: OutMatrix
    stages: Stages
    jobs: IndexMatrix
    candidate_lists: Indices
    counters: OutIndices
    sums: OutStack
    outputs: KernelOutputs
    workspace: OutVector

    def copy_workspace(self) -> BoundPass:
        return self._replace(workspace=self.workspace.copy())

    def release_assistants(self) -> None:
        self.counters[_IS_RELEASED] = 1


@cache
def _get_addresses(is_float32: bool) -> Addresses:
    kernels = [get_kernel(False, False), reduce_sums]
    if is_float32:
        kernels += [get_kernel(True, False), float32.round_parameters, float32.has_accurate_moments]
    return Addresses(*(kernel.get_address() for kernel in kernels))


def create_bound_pass(
    samples: KernelSamples, state: State, initial: MixtureParameters, stages: Stages, plan: Plan, is_float32: bool
) -> BoundPass:
    """The E-step from the parameters in the arrays of `state` to its statistics. They stay near `initial`."""
    shape, jobs, is_diagonal = state.covariances.shape, plan.calls[0], initial.explicit_covariances.is_diagonal
    rounded = _NO_ROUNDED_PARAMETERS
    if is_float32:
        rounded = float32.allocate_parameters(shape, is_diagonal, float(initial.log_normalizers.max()))
    exact = KernelParameters(
        state.means, state.factors, state.precision_diagonals, state.log_normalizers, is_diagonal,
        get_zero_origins(shape[2]), 0.0,
    )  # fmt: skip
    buffers = PassBuffers(exact, state.covariances, state.headers, state.new_means, state.new_covariances)
    counters = np.array([len(jobs), 0, 0, 0, 0])  # no job is open at first
    return BoundPass(
        _get_addresses(is_float32), buffers, samples, rounded, np.empty(state.means.shape), stages, jobs,
        plan.candidate_lists, counters, np.empty((len(jobs), plan.group_size, plan.sum_size)), NO_OUTPUTS,
        np.empty(plan.workspace_size),
    )  # fmt: skip


@compile_subroutine
def _claim_jobs(reference: Pointer, is_float32: bool) -> None:
    bound = dereference(reference)
    others = (
        None,
        bound.stages,
        bound.jobs,
        bound.candidate_lists,
        bound.counters,
        bound.sums,
        bound.outputs,
        bound.workspace,
    )
    if is_float32:
        call_procedure(bound.addresses.kernel32, (bound.samples, bound.rounded) + others)  # noqa: RUF005
    else:
        call_procedure(bound.addresses.kernel64, (bound.samples, bound.buffers.parameters) + others)  # noqa: RUF005


@compile_subroutine
def run_bound_pass(reference: Pointer) -> None:
    """The E-step of the `BoundPass` at `reference`: in float32 if that is permitted and accurate."""
    bound = dereference(reference)
    addresses, counters, centres = bound.addresses, get_pointer(bound.counters), bound.centres
    parameters, covariances, headers, new_means, new_covariances = bound.buffers
    is_float32 = addresses.kernel32 != 0 and call_predicate(
        addresses.round_parameters, (parameters, covariances, bound.rounded, centres)
    )
    while True:
        if not is_float32:
            scale_vector(get_pointer(centres), 1.0, get_pointer(parameters.means), centres.size)
        clear_vector(get_pointer(bound.sums), bound.sums.size)
        counters[HAS_NONFINITE_SCORE], counters[_IS_FLOAT32] = 0, is_float32
        exchange_atomically(counters + NEXT_JOB, 0)
        _claim_jobs(reference, is_float32)
        while load_atomically(counters + _N_ASSISTING):
            yield_processor()
        call_procedure(addresses.reduce_sums, (bound.sums, bound.jobs, centres, headers, new_means, new_covariances))
        if not is_float32 or (
            not counters[HAS_NONFINITE_SCORE]
            and call_predicate(addresses.has_accurate_moments, (centres, covariances, new_means, new_covariances))
        ):
            return
        is_float32 = False


@compile_subroutine
def assist_bound_pass(reference: Pointer) -> None:
    """Share the jobs of each E-step until `release_assistants`. Waking a sleeping thread would outlast a small job."""
    bound = dereference(reference)
    counters, n_jobs = get_pointer(bound.counters), bound.jobs.shape[0]
    while not load_atomically(counters + _IS_RELEASED):
        if load_atomically(counters + NEXT_JOB) < n_jobs:
            add_atomically(counters + _N_ASSISTING, 1)
            if load_atomically(counters + NEXT_JOB) < n_jobs:  # the E-step that was open may have ended meanwhile
                _claim_jobs(reference, load_atomically(counters + _IS_FLOAT32) != 0)
            add_atomically(counters + _N_ASSISTING, -1)
        yield_processor()
