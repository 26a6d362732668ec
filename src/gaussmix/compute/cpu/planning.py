"""Divides a pass into jobs. They do not depend on the number of threads, so neither do the sums."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaussmix.compute.cpu import layout
from gaussmix.compute.cpu.tiles import TILE

_MIN_JOB_WORK = 400_000  # multiply-adds that are worth waking a thread for
_MIN_BOUND_JOB_WORK = 50_000  # the same for a thread that is standing by
_MAX_CALL_WORK = 4_000_000_000  # multiply-adds in one kernel call; Ctrl-C is handled between calls
_MAX_CALL_SUMS = 4_000_000  # doubles
_MAX_JOBS = 64
_MIN_TRUNCATED_JOB_SIZE = 12  # samples per component: a job's sums cover every component, candidate or not


class Plan(NamedTuple):
    """The kernel's arguments that depend on shapes alone.

    Attributes:
        calls: each kernel call's jobs, as rows of (first sample, end sample, first component).
        group_size: the components of a job.
        sum_size: of one job and one component, with moments.
    """

    calls: tuple[np.ndarray, ...]
    is_parallel: bool
    group_size: int
    candidate_lists: np.ndarray
    sum_size: int
    workspace_size: int


def estimate_sample_work(shape: tuple[int, ...]) -> int:
    """The multiply-adds per sample of an E-step whose covariances have `values` of this shape."""
    n_components, n_rows, n_features = shape
    return n_components * (n_features * (n_rows + 4) + 24) + 8 * n_features


@lru_cache(maxsize=256)
def plan_pass(n_samples: int, shape: tuple[int, ...], is_truncated: bool = False, is_bound: bool = False) -> Plan:
    (n_components, n_rows, n_features), work = shape, estimate_sample_work(shape)
    call_size = max(8 * TILE, _MAX_CALL_WORK // work)
    max_jobs = min(_MAX_JOBS, max(2, _MAX_CALL_SUMS // (n_components * (n_rows + 2) * n_features)))
    calls = []
    for begin in range(0, n_samples, call_size):
        count = min(call_size, n_samples - begin)
        n_jobs = min(
            max_jobs,
            count * work // (_MIN_BOUND_JOB_WORK if is_bound else _MIN_JOB_WORK) // 4 * 2,
            count // (4 * TILE) * 2 + 2,
        )
        if is_truncated:
            n_jobs = min(n_jobs, count // (_MIN_TRUNCATED_JOB_SIZE * n_components) // 2 * 2 + 2)
        job_size = -(-count // (max(1, n_jobs) * 64)) * 64
        starts = np.arange(begin, begin + count, job_size)
        calls.append(np.column_stack([starts, np.minimum(starts + job_size, begin + count), np.zeros_like(starts)]))
    return Plan(
        tuple(calls) or (np.zeros((1, 3), np.int64),),
        n_samples * work > _MIN_JOB_WORK,
        n_components,
        np.array([n_samples, n_components, *range(n_components)]),
        layout.compute_sum_size(n_features, n_rows),
        layout.compute_workspace_size(n_features, n_components),
    )


def plan_groups(n_samples: int, shape: tuple[int, ...], jobs: np.ndarray) -> Plan:
    """For the caller's own jobs, among which the components are divided equally."""
    return Plan((jobs,), *plan_pass(n_samples, (shape[0] // len(jobs), *shape[1:]))[1:])
