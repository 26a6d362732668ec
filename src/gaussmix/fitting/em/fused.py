"""Runs the whole EM loop in one compiled call, where the interpreter would cost more than the arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gaussmix.compute.backend import HEADER_SIZE, HostBatch, create_statistics, prepare_batch
from gaussmix.compute.batch import DEFAULT_OPTIONS, EStepOptions
from gaussmix.compute.covariance.kernels import allocate_scratch
from gaussmix.compute.parameters import MixtureParameters, create_parameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.compute.threads import start_in_threads
from gaussmix.compute.updates import compute_state_offsets
from gaussmix.fitting.em.compiled_run import (
    CURRENT,
    POSITION_END,
    STATE_COUNT,
    TRIAL,
    UNSUPPORTED,
    iterate_fused_em,
    view_state,
)
from gaussmix.fitting.em.iteration import STOP_REASONS, StoppingRule
from gaussmix.fitting.em.loop import EMResult, resolve_acceleration, run_em
from gaussmix.fitting.em.protocols import Callback, EStep, MStep

_MAX_RUN_WORK = 20_000_000_000  # multiply-adds; Ctrl-C is not handled during a run
_STEP_WORK = 20_000  # what an EM step costs beside its E-step, at the least
_MATRIX_WORK = 60  # and per n_features^3 and component, with eigendecompositions
_MIN_SHARED_WORK, _TYPICAL_STEP_COUNT = 2_000_000, 5  # a shorter run ends before another thread wakes up

type Observer = Callable[[MixtureParameters, float], None]


@dataclass(slots=True)
class HostEStep:
    """An E-step on one batch in main memory. With `jobs`, it is that of `HostBatch.accumulate_groups`."""

    batch: HostBatch
    jobs: np.ndarray | None = None

    def __call__(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> SufficientStatistics:
        if self.jobs is not None:
            return self.batch.accumulate_groups(parameters, self.jobs, options)
        prepared = (
            self.batch if parameters.covariances.has_fused_kernel else prepare_batch(self.batch.batch, parameters)
        )
        return prepared.accumulate_statistics(parameters, options)


def _try_fused_em(
    e_step: HostEStep,
    m_step: MStep,
    initial: MixtureParameters,
    rule: StoppingRule,
    observer: Observer | None,
    keeps_iterates: bool,
    options: EStepOptions,
    lbfgs: np.ndarray | None,
    is_feasible: bool,
) -> EMResult | None:
    update_rule, batch, jobs = getattr(m_step, "update_rule", None), e_step.batch, e_step.jobs
    options = options._replace(hard=True) if m_step.hard else options
    if update_rule is None or (work := batch.estimate_bound_work(initial, options, jobs)) is None:
        return None
    covariances = initial.explicit_covariances
    shape = covariances.values.shape
    if (work + _STEP_WORK + _MATRIX_WORK * shape[1] * covariances.values.size) * rule.max_iter > _MAX_RUN_WORK:
        return None
    rule, lbfgs = resolve_acceleration(rule, m_step, initial, None if lbfgs is None else lbfgs.copy())
    offsets = compute_state_offsets(shape, HEADER_SIZE)
    states = np.zeros((STATE_COUNT, offsets[-1]))
    trial = view_state(states[TRIAL], offsets, shape)
    trial.weights[:], trial.means[:], trial.covariances[:] = initial.weights, initial.means, covariances.values
    trial.factors[:], trial.log_determinants[:] = covariances.precision_factors, covariances.log_determinants
    bound = batch.bind_pass(trial, initial, options, jobs)
    log, scratch = np.empty((rule.max_iter + 1, 1 + keeps_iterates * offsets[POSITION_END])), allocate_scratch(shape)
    arguments = (
        update_rule.link_kernels(),
        rule,
        is_feasible,
        np.array(offsets),
        states,
        scratch if lbfgs is None else lbfgs,
        log,
        scratch,
    )
    try:
        if work * min(rule.max_iter + 1, _TYPICAL_STEP_COUNT) > _MIN_SHARED_WORK:
            iterate_fused_em.get_address()  # compiles on this thread
            start_in_threads(lambda: iterate_fused_em(bound.copy_workspace(), *arguments, True), len(bound.jobs) - 1)
        n_steps, reason, remaining_gain = iterate_fused_em(bound, *arguments, False)
    finally:
        bound.release_assistants()
    if n_steps == UNSUPPORTED:
        return None
    final = view_state(states[CURRENT].copy(), offsets, shape)
    factorized = covariances.with_values(final.covariances).with_factors(final.factors, final.log_determinants)
    parameters = MixtureParameters(
        weights=final.weights, means=final.means, covariances=factorized, log_normalizers=final.log_normalizers
    )
    statistics = create_statistics(initial, final.headers, final.new_means, final.new_covariances)
    if observer:
        for row in log[: n_steps + 1]:
            observer(_restore_iterate(row[1:], offsets, parameters) if keeps_iterates else parameters, float(row[0]))
    return EMResult(parameters, statistics, log[: n_steps + 1, 0].tolist(), STOP_REASONS[reason], remaining_gain, lbfgs)


def _restore_iterate(position: np.ndarray, offsets: tuple[int, ...], like: MixtureParameters) -> MixtureParameters:
    weights, means, values = np.split(position.copy(), offsets[1:3])
    covariances = like.explicit_covariances.with_values(values.reshape(like.covariances.values.shape))
    parameters = create_parameters(weights, means.reshape(like.means.shape), covariances)
    assert parameters is not None
    return parameters


def run_fused_em(
    e_step: EStep,
    m_step: MStep,
    initial: MixtureParameters,
    rule: StoppingRule,
    observer: Observer | None = None,
    *,
    keeps_iterates: bool = False,
    options: EStepOptions = DEFAULT_OPTIONS,
    lbfgs: np.ndarray | None = None,
    is_feasible: bool = True,
) -> EMResult:
    """`run_em`, which also serves whatever the compiled steps do not cover.

    `observer` is shown each iterate's objective, perhaps only after the run. Unless `keeps_iterates`, the parameters
    that it is shown may be those of another iterate.
    """
    if isinstance(e_step, HostEStep) and rule.max_iter > 0:
        result = _try_fused_em(e_step, m_step, initial, rule, observer, keeps_iterates, options, lbfgs, is_feasible)
        if result:
            return result
    callback: Callback | None = (lambda parameters, _, objective: observer(parameters, objective)) if observer else None
    return run_em(e_step, m_step, initial, rule, callback, options=options, lbfgs=lbfgs, is_feasible=is_feasible)
