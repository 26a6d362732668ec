"""Runs the EM loop in the interpreter, for any E-step and any M-step."""

from typing import NamedTuple, cast

import numpy as np

from gaussmix.compute import lbfgs as lbfgs_kernels
from gaussmix.compute.batch import DEFAULT_OPTIONS, EStepOptions
from gaussmix.compute.covariance.kernels import allocate_scratch
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.fitting.em.iteration import STOP_REASONS, StoppingRule, StopReason, iterate_em
from gaussmix.fitting.em.protocols import Callback, EStep, ExtrapolatingMStep, MStep

__all__ = ["EMResult", "StopReason", "StoppingRule", "learn_curvature", "resolve_acceleration", "run_em"]

_NO_GRADIENT = np.empty(0)


class EMResult(NamedTuple):
    """`statistics` are those of `parameters`. `objectives` has the initial value, and one after each step.

    `remaining_gain` estimates the distance per sample to the objective's limit. `lbfgs` is the memory of L-BFGS.
    """

    parameters: MixtureParameters
    statistics: SufficientStatistics
    objectives: list[float]
    stop_reason: StopReason
    remaining_gain: float
    lbfgs: np.ndarray | None

    @property
    def objective(self) -> float:
        return self.objectives[-1]


def _flatten_parameters(parameters: MixtureParameters) -> np.ndarray:
    parts = [parameters.weights, parameters.means.ravel(), parameters.covariances.values.ravel()]
    if parameters.noise:
        parts.insert(1, np.array([parameters.noise.weight]))
    if parameters.dofs is not None:
        parts.append(np.log(parameters.dofs))
    return np.concatenate(parts)


def learn_curvature(
    lbfgs: np.ndarray,
    parameters: MixtureParameters,
    statistics: SufficientStatistics,
    updated: MixtureParameters,
    is_accepted: bool = True,
) -> None:
    """Show L-BFGS `parameters` and their M-step `updated`."""
    gradient, factors = _NO_GRADIENT, parameters.explicit_covariances.precision_factors
    if tails := statistics.tails:
        gradient = (updated.dofs != parameters.dofs) * updated.weights * tails.dofs * tails.dof_gradients
    positions, n_weights = map(_flatten_parameters, (parameters, updated)), len(parameters) + bool(parameters.noise)
    lbfgs_kernels.learn_point(
        lbfgs, *positions, factors, n_weights, gradient, is_accepted, allocate_scratch(factors.shape)
    )


class _InterpretedRun:
    """An `iteration.Run`."""

    parameters: MixtureParameters
    statistics: SufficientStatistics

    def __init__(
        self,
        e_step: EStep,
        m_step: MStep,
        initial: MixtureParameters,
        options: EStepOptions,
        callback: Callback | None,
        lbfgs: np.ndarray | None,
    ) -> None:
        self._e_step, self._m_step, self._options, self._callback = e_step, m_step, options, callback
        self._trial, self._lbfgs = initial, lbfgs
        self.objectives: list[float] = []

    def evaluate_trial(self) -> float:
        self._trial_statistics = self._e_step(self._trial, self._options)
        self._trial_objective = self._m_step.compute_objective(self._trial, self._trial_statistics)
        return self._trial_objective

    def accept_trial(self, iteration: int) -> bool:
        self.parameters, self.statistics = self._trial, self._trial_statistics
        self.objectives.append(self._trial_objective)
        return bool(self._callback and self._callback(self.parameters, self.statistics, self._trial_objective))

    def compute_total_weight(self) -> float:
        return self.statistics.total_weight + TINY

    def update_current(self, is_feasible: bool) -> None:
        self._updated = self._m_step.update_parameters(self.statistics, self.parameters if is_feasible else None)
        if self._lbfgs is not None:
            learn_curvature(self._lbfgs, self.parameters, self.statistics, self._updated)

    def compute_direction(self) -> float:
        return lbfgs_kernels.compute_direction(self._lbfgs)

    def propose_update(self) -> None:
        self._trial = self._updated

    def propose_extrapolation(self) -> bool:
        updated, m_step = self._updated, cast(ExtrapolatingMStep, self._m_step)
        n_weights, shape = len(updated) + bool(updated.noise), updated.covariances.values.shape
        means_end = n_weights + updated.means.size
        end = means_end + updated.covariances.values.size
        position = np.empty(end + (0 if updated.dofs is None else len(updated)))
        for attempt in range(lbfgs_kernels.ATTEMPT_COUNT):
            if lbfgs_kernels.propose_position(self._lbfgs, attempt, n_weights, position):
                means, covariances = (
                    position[n_weights:means_end].reshape(-1, shape[2]),
                    position[means_end:end].reshape(shape),
                )
                dofs = None if updated.dofs is None else np.exp(np.minimum(position[end:], 700))
                if trial := m_step.project_parameters(position[:n_weights], means, covariances, dofs, updated):
                    self._trial = trial
                    return True
        return False

    def reject_trial(self) -> None:
        assert self._lbfgs is not None
        updated = self._m_step.update_parameters(self._trial_statistics, self._trial)
        learn_curvature(self._lbfgs, self._trial, self._trial_statistics, updated, is_accepted=False)


def resolve_acceleration(
    rule: StoppingRule, m_step: MStep, initial: MixtureParameters, lbfgs: np.ndarray | None
) -> tuple[StoppingRule, np.ndarray | None]:
    """The rule, with acceleration only where it is possible; and then a memory with the curvature of `lbfgs`."""
    if not (rule.accelerate and rule.tol > 0 and not m_step.hard and hasattr(m_step, "project_parameters")):
        return rule._replace(accelerate=False) if rule.accelerate else rule, None
    if lbfgs is None:
        size = len(initial) * (1 + (initial.dofs is not None)) + bool(initial.noise)
        return rule, lbfgs_kernels.allocate_memory(size + initial.means.size + initial.covariances.values.size)
    lbfgs_kernels.forget_position(lbfgs)
    return rule, lbfgs


def run_em(
    e_step: EStep,
    m_step: MStep,
    initial: MixtureParameters,
    rule: StoppingRule,
    callback: Callback | None = None,
    *,
    options: EStepOptions = DEFAULT_OPTIONS,
    lbfgs: np.ndarray | None = None,
    is_feasible: bool = True,
) -> EMResult:
    """Iterate from `initial`, which must satisfy the M-step's constraints if `is_feasible`.

    `callback` sees the initial parameters and each step. `lbfgs` brings the curvature of an earlier run.
    """
    rule, lbfgs = resolve_acceleration(rule, m_step, initial, lbfgs)
    run = _InterpretedRun(
        e_step, m_step, initial, options._replace(hard=True) if m_step.hard else options, callback, lbfgs
    )
    _, reason, remaining_gain = iterate_em(run, rule, m_step.hard, is_feasible)
    return EMResult(run.parameters, run.statistics, run.objectives, STOP_REASONS[reason], remaining_gain, lbfgs)
