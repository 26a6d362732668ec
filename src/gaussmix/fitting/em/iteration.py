"""The one EM loop. Python runs it for `loop.py`, and Numba compiles it for `compiled_run.py`."""

import math
from typing import Literal, NamedTuple, Protocol, get_args

from gaussmix.compute.jit import compile_subroutine

StopReason = Literal["converged", "max_iter", "objective_decreased", "abandoned", "callback", "early_stopping"]
STOP_REASONS: tuple[StopReason, ...] = get_args(StopReason)
_CONVERGED, _MAX_ITER, _OBJECTIVE_DECREASED, _ABANDONED, _CALLBACK = range(5)

_ROUNDING_GAIN = 1e-12  # per sample
_ASSUMED_SLOWNESS = 50  # without an estimate of EM's rate, the remaining gain is this many times the last step's


class StoppingRule(NamedTuple):
    """Stop within about `tol` per sample of the objective's limit. With `tol=0`, take `max_iter` plain EM steps.

    An M-step that is no maximizer, as with `reg_covar`, needs `allow_decrease`. `ends_with_m_step` spends one
    more step after convergence, so that the result is an M-step's own and not an extrapolation. A run is abandoned
    if `horizon` more steps like its last two would not bring the objective to `target`.
    """

    tol: float
    max_iter: int
    allow_decrease: bool = False
    accelerate: bool = True
    ends_with_m_step: bool = True
    target: float = -math.inf
    horizon: float = 0.0


class Run(Protocol):
    """Holds the current parameters, their M-step, and a trial. The trial is at first the initial parameters."""

    def evaluate_trial(self) -> float:
        """The E-step. Return the trial's objective."""

    def accept_trial(self, iteration: int) -> bool:
        """Make it the current parameters. Return whether to stop."""

    def compute_total_weight(self) -> float: ...

    def update_current(self, is_feasible: bool) -> None:
        """The M-step, from which L-BFGS also learns."""

    def compute_direction(self) -> float:
        """Return L-BFGS's estimate of the remaining gain per sample."""

    def propose_update(self) -> None:
        """Make the M-step the trial."""

    def propose_extrapolation(self) -> bool:
        """Make a longer step the trial, if there is a valid one."""

    def reject_trial(self) -> None:
        """Let L-BFGS learn from it."""


def iterate_em(run: Run, rule: StoppingRule, is_hard: bool, is_feasible: bool) -> tuple[int, int, float]:
    """Return the number of steps, the index in STOP_REASONS, and the estimate of the remaining gain per sample."""
    objective = run.evaluate_trial()
    is_stopped, total_weight = run.accept_trial(0), run.compute_total_weight()
    n_steps, remaining_gain, gain, previous_gain = 0, math.inf, math.inf, math.inf
    while not is_stopped:
        if n_steps > 1 and objective + rule.horizon * (gain + previous_gain) / 2 * total_weight < rule.target:
            return n_steps, _ABANDONED, remaining_gain
        # L-BFGS confirms its estimate after one more plain step, which shows it the slowest direction.
        was_near_limit = remaining_gain < rule.tol
        if (was_near_limit and not (rule.accelerate and remaining_gain > 0)) or n_steps >= rule.max_iter:
            return n_steps, _CONVERGED if was_near_limit else _MAX_ITER, remaining_gain
        run.update_current(is_feasible)
        following, is_extrapolated = objective, False
        if rule.accelerate:
            remaining_gain = run.compute_direction() if is_feasible else math.inf
            if remaining_gain < rule.tol and (was_near_limit or (not rule.ends_with_m_step and n_steps > 0)):
                return n_steps, _CONVERGED, remaining_gain
            if (
                is_feasible
                and remaining_gain >= rule.tol
                and n_steps + 1 < rule.max_iter
                and run.propose_extrapolation()
            ):
                following = run.evaluate_trial()
                is_extrapolated = following >= objective
                if not is_extrapolated:
                    run.reject_trial()
        if not is_extrapolated:
            run.propose_update()
            following = run.evaluate_trial()
        previous_gain, gain = gain, (following - objective) / total_weight
        if rule.tol > 0:
            if gain < 0 and is_feasible and not rule.allow_decrease:
                if -gain * _ASSUMED_SLOWNESS < rule.tol:  # rounding
                    return n_steps, _CONVERGED, 0.0
                return n_steps, _OBJECTIVE_DECREASED, remaining_gain
            if abs(gain) <= rule.tol and abs(gain) <= _ROUNDING_GAIN:
                remaining_gain = 0.0
            elif not rule.accelerate or rule.max_iter == 1:
                remaining_gain = abs(gain) * _ASSUMED_SLOWNESS
                if not is_hard and abs(gain) < abs(previous_gain) < math.inf:  # Aitken's sum of geometric gains
                    ratio = abs(gain) / (abs(previous_gain) - abs(gain))
                    remaining_gain = abs(gain) * (ratio if ratio > 1 else 1.0)
        objective, is_feasible, n_steps = following, True, n_steps + 1
        is_stopped = run.accept_trial(n_steps)
    return n_steps, _CALLBACK, remaining_gain


iterate_compiled_em = compile_subroutine(iterate_em)
