"""The final EM run, on all samples with their values as given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.covariance import DiagonalCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.em.fused import HostEStep
from gaussmix.fitting.em.loop import EMResult, StoppingRule, run_em
from gaussmix.fitting.em.precision import run_mixed_precision_em
from gaussmix.fitting.em.protocols import EStep
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.options import FitOptions
from gaussmix.fitting.result import Event, History, HistoryEntry, Progress
from gaussmix.fitting.search.context import SearchResult

_CHEAP_WORK = 1_000_000  # multiply-adds; a fit whose E-steps are this cheap continues to a hundredth of the tolerance
_MIN_HEAPED_FRACTION = 0.05
_MAX_FLOOR_UPDATES = 4
_FLOOR_SLACK = 0.8  # a covariance may be this fraction of its intervals' variance before the floor is raised again


class PolishResult(NamedTuple):
    m_step: MixtureMStep
    em: EMResult
    history: History


def select_e_step(subsample: Subsample) -> EStep:
    """The E-step on all samples. A complete subsample has them merged and sorted, but lacks their labels."""
    is_whole = subsample.is_complete and subsample.dataset.labels is None
    return HostEStep(subsample.batch) if is_whole else subsample.dataset.accumulate_statistics


def polish_model(
    initial: SearchResult, options: FitOptions, keep_history: bool, progress: Callable[[Progress], None] | None
) -> PolishResult:
    """No component may be narrower than the intervals that it covers, so the floor follows the components."""
    subsample = initial.subsample
    m_step = initial.m_step
    parameters = initial.parameters
    history = initial.history
    is_smoothed = subsample.resolution.interval_variances is not None
    event: Event = "start" if not history else "step" if subsample.is_complete and not is_smoothed else "rows"
    iterates: list[MixtureParameters] = []

    def record_step(current: MixtureParameters, *_: object) -> None:
        if progress:
            progress(Progress("polish", len(current), len(iterates)))
        iterates.append(current if keep_history else parameters)

    def extend_history(result: EMResult) -> History:
        steps = enumerate(zip(iterates, result.objectives, strict=False)) if keep_history else ()
        entries = [HistoryEntry(*step, "step" if index else event) for index, step in steps]
        iterates.clear()
        return history + tuple(entries[event == "step" :])

    is_cheap = subsample.is_complete and len(subsample) * parameters.covariances.values.size < _CHEAP_WORK
    tol = options.tol / 100 if is_cheap else options.tol
    rule = initial.rule or StoppingRule(tol, options.max_iter, options.reg_covar is not None)
    e_step = select_e_step(subsample)
    is_pooled = isinstance(m_step, StructuredMStep) and m_step.structure.letters == "EEE" and not m_step.fixed
    e_step_options = EStepOptions(allows_pooling=is_pooled)
    if initial.is_exact_m_step and rule.tol > 0:
        result = run_em(e_step, m_step, parameters, rule._replace(max_iter=0), options=e_step_options)
        if _is_same_partition(parameters, result.statistics, rule.tol):
            result = result._replace(stop_reason="converged", remaining_gain=0.0)
        if result.stop_reason == "converged" or rule.max_iter == 0:
            record_step(parameters)
            return PolishResult(m_step, result, extend_history(result))

    floor = _compute_interval_floor(m_step, parameters, subsample) if rule.max_iter else None
    if floor is not None and initial.candidates and subsample.resolution.heaped_fraction > _MIN_HEAPED_FRACTION:
        floor = np.maximum(floor, _compute_collapse_floor(parameters) * floor.any(axis=0))
    observer = record_step if progress or keep_history else None
    is_feasible, lbfgs = initial.is_feasible, initial.lbfgs
    for _ in range(_MAX_FLOOR_UPDATES):
        if floor is not None:
            m_step = m_step.raise_floor(floor, parameters.weights)
            is_feasible = is_feasible and parameters.explicit_covariances.is_above(m_step.floor.variances)
        result = run_mixed_precision_em(
            e_step, m_step, parameters, rule, observer, keeps_iterates=keep_history, requested=options.dtype,
            options=e_step_options,
            n_samples=subsample.dataset.summary.n_samples, lbfgs=lbfgs, is_feasible=is_feasible,
        )  # fmt: skip
        history = extend_history(result)
        parameters, is_feasible, lbfgs, event = result.parameters, True, None, "rows"
        if floor is None or result.stop_reason != "converged":
            break
        floor = _compute_interval_floor(m_step, parameters, subsample)
        assert floor is not None
        raised = m_step.raise_floor(floor, parameters.weights).floor
        if parameters.explicit_covariances.is_above(_FLOOR_SLACK * raised.variances):
            break
    if result.stop_reason != "converged" and result.remaining_gain < options.tol:
        result = result._replace(stop_reason="converged")
    return PolishResult(m_step, result, history)


def _compute_collapse_floor(smoothed: MixtureParameters) -> np.ndarray:
    """A diagonal below half of each smoothed covariance. A component that shrinks past it is collapsing onto a heap."""
    return 0.5 / smoothed.n_features / smoothed.explicit_covariances.compute_precision_diagonals()


def _is_same_partition(parameters: MixtureParameters, statistics: SufficientStatistics, tol: float) -> bool:
    """Moving one of n samples changes the means by about 1 / n standard deviations, which is far above `tol`."""
    shifts = np.abs(statistics.means - parameters.means) / np.sqrt(parameters.covariances.variances)
    return bool(shifts.max() < min(tol, 1e-6))


def _compute_interval_floor(
    m_step: MixtureMStep, parameters: MixtureParameters, subsample: Subsample
) -> np.ndarray | None:
    """The mean interval variance of each component's samples, but no more than the feature's own variance."""
    if m_step.reg_covar is not None or not isinstance(m_step, StructuredMStep) or len(parameters) == 1:
        return None
    variances = subsample.average_interval_variances(parameters)
    if variances is None:
        return None
    return np.minimum(variances, subsample.compute_moments(DiagonalCovariance).covariances.variances)
