"""Builds the fused kernel's arguments, and calls it on the thread pool."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from gaussmix.compute.batch import SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.cpu import layout
from gaussmix.compute.cpu.e_step import get_kernel
from gaussmix.compute.cpu.layout import (
    Extensions,
    KernelOutputs,
    KernelParameters,
    KernelParameters32,
    KernelSamples,
    Stages,
)
from gaussmix.compute.cpu.planning import Plan
from gaussmix.compute.parameters import MixtureParameters, compute_dof_offsets, compute_student_offsets
from gaussmix.compute.patterns import MissingPatterns
from gaussmix.compute.threads import run_in_threads

NO_VECTOR, NO_MATRIX, NO_STACK = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))
NO_INDICES = np.empty(0, np.int64)
NO_PATTERNS = MissingPatterns(NO_INDICES, NO_INDICES, NO_INDICES, NO_INDICES)
NO_OUTPUTS = KernelOutputs(NO_INDICES, NO_VECTOR, NO_VECTOR, NO_MATRIX, np.empty((0, 0), np.uint8))


@lru_cache(maxsize=16)
def get_summing_stages(options: EStepOptions, sum_moments: bool = True) -> Stages:
    if options.hard:
        return Stages(0.0, find_labels=True, harden=True, sum_occupancy=True, sum_moments=sum_moments)
    cutoff = max(options.cutoff, SEARCH_CUTOFF) if options.dtype == "float32" else options.cutoff
    return Stages(float(cutoff), normalize=True, sum_occupancy=True, sum_moments=sum_moments)


@lru_cache(maxsize=16)
def get_density_stages(cutoff: float) -> Stages:
    return Stages(float(cutoff), normalize=True)


@lru_cache(maxsize=16)
def get_zero_origins(n_features: int) -> np.ndarray:
    return np.zeros((2, n_features))


def as_vector(values: np.ndarray | None) -> np.ndarray:
    return NO_VECTOR if values is None else np.ascontiguousarray(values, float)


def create_extensions(parameters: MixtureParameters, patterns: MissingPatterns, known_labels: np.ndarray) -> Extensions:
    has_missing, noise = patterns is not NO_PATTERNS, parameters.noise
    precisions = parameters.explicit_covariances.compute_precisions().values if has_missing else NO_STACK
    student_offsets = dof_offsets = NO_MATRIX
    if parameters.dofs is not None:
        dofs, counts = parameters.dofs[:, None], np.arange(parameters.n_features + 1)
        student_offsets = compute_student_offsets(dofs, counts)
        dof_offsets = compute_dof_offsets(dofs, counts) + np.log1p(counts / dofs) + 1
    return Extensions(
        patterns,
        np.ascontiguousarray(precisions),
        known_labels,
        as_vector(parameters.dofs),
        student_offsets,
        dof_offsets,
        noise.log_weight if noise else 0.0,
        as_vector(noise.log_widths if noise else None),
    )


def call_kernel(
    samples: KernelSamples,
    parameters: KernelParameters | KernelParameters32,
    extensions: Extensions | None,
    stages: Stages,
    plan: Plan,
    workspace_size: int,
    outputs: KernelOutputs,
) -> tuple[np.ndarray, bool]:
    """Return the sums, of shape (n_jobs, group_size, size), and whether every sample's best score is finite."""
    is_float32 = type(parameters) is KernelParameters32
    kernel = get_kernel(is_float32, extensions is not None)
    sum_size = plan.sum_size if stages.sum_moments or stages.impute else layout.HEADER_SIZE * stages.sum_occupancy
    total, is_finite = NO_STACK, True
    for jobs in plan.calls:
        sums, counters = np.zeros((len(jobs), plan.group_size, sum_size)), np.zeros(2, np.int64)
        arguments = samples, parameters, extensions, stages, jobs, plan.candidate_lists, counters, sums, outputs
        if plan.is_parallel:
            run_in_threads(partial(_run_worker, kernel, arguments, workspace_size, is_float32), len(jobs))
        else:
            _run_worker(kernel, arguments, workspace_size, is_float32)
        is_finite = is_finite and not counters[layout.HAS_NONFINITE_SCORE]
        if total is NO_STACK:
            total = sums
        else:  # sums about the same means simply add
            total[0] += sums.sum(axis=0)
    return total, is_finite


def _run_worker(
    kernel: Callable[..., None], arguments: tuple[object, ...], workspace_size: int, is_float32: bool
) -> None:
    kernel(*arguments, np.empty(2 * workspace_size, np.float32) if is_float32 else np.empty(workspace_size))
