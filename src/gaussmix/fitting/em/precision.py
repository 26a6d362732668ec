"""Which EM iterations are approximate: in float32, and truncated if there are many components."""

from typing import Literal

import numpy as np

from gaussmix.compute.batch import (
    DEFAULT_OPTIONS,
    MIN_POOLED_FEATURES,
    MIN_TRUNCATED_COMPONENTS,
    SEARCH_CUTOFF,
    Dtype,
    EStepOptions,
)
from gaussmix.compute.divergence import compute_divergences
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.fitting.em.fused import Observer, run_fused_em
from gaussmix.fitting.em.loop import EMResult, StoppingRule, learn_curvature, run_em
from gaussmix.fitting.em.protocols import EStep, MStep

type RequestedDtype = Dtype | Literal["auto"]

_MIN_FLOAT32_WORK = 5_000_000  # multiply-adds; a smaller E-step gains less than it costs to round the parameters
_FLOAT32_ROUNDING = 2.0**-24
_MIN_FLOAT32_TOL = 1e-6


def choose_dtype(requested: RequestedDtype, n_samples: int, parameters: MixtureParameters) -> Dtype:
    """The backend itself returns to float64 for parameters that float32 cannot serve."""
    if requested != "auto":
        return requested
    work = n_samples * (parameters.covariances.values.size + 4 * parameters.means.size + 24 * len(parameters))
    return "float32" if work >= _MIN_FLOAT32_WORK and parameters.covariances.has_fused_kernel else "float64"


def run_mixed_precision_em(
    e_step: EStep,
    m_step: MStep,
    initial: MixtureParameters,
    rule: StoppingRule,
    observer: Observer | None,
    *,
    keeps_iterates: bool = False,
    options: EStepOptions = DEFAULT_OPTIONS,
    requested: RequestedDtype,
    n_samples: int,
    lbfgs: np.ndarray | None,
    is_feasible: bool,
) -> EMResult:
    """The final EM run, on `n_samples` samples.

    Iterations are approximate while their gains are far above the approximation's error. The rest, and so the result,
    use every component, in float64 unless float32 is requested. With `tol=0` all iterations are like those.
    """
    exact_options = options._replace(dtype="float32" if requested == "float32" else "float64")
    if requested == "float32" and rule.tol > 0:  # rounding can lower the objective, so the gradient decides the end
        rule = rule._replace(tol=max(rule.tol, _MIN_FLOAT32_TOL), allow_decrease=True)
    is_large = choose_dtype("auto", n_samples, initial) == "float32"
    is_faster = requested == "auto" or len(initial) >= MIN_TRUNCATED_COMPONENTS
    is_faster &= not (options.allows_pooling and initial.n_features >= MIN_POOLED_FEATURES and len(initial) > 2)
    if not (is_large and is_faster and rule.tol > 0 and rule.max_iter > 1):
        return run_fused_em(
            e_step,
            m_step,
            initial,
            rule,
            observer,
            keeps_iterates=keeps_iterates,
            options=exact_options,
            lbfgs=lbfgs,
            is_feasible=is_feasible,
        )
    early_dtype: Dtype = "float64" if requested == "float64" else "float32"
    schedule = _Schedule(e_step, m_step, observer, early_dtype, is_feasible, not rule.allow_decrease)
    # New candidate lists can lower the estimate of the objective, so the size of the steps decides the end.
    early_rule = rule._replace(max_iter=rule.max_iter - 1, allow_decrease=True)
    early = run_em(
        schedule.accumulate_statistics, m_step, initial, early_rule, schedule.observe_iterate,
        options=exact_options, lbfgs=lbfgs, is_feasible=is_feasible,
    )  # fmt: skip
    if early.lbfgs is not None:  # a new run would forget the last step, which shows the slowest direction
        updated = m_step.update_parameters(early.statistics, early.parameters)
        learn_curvature(early.lbfgs, early.parameters, early.statistics, updated)

    def accumulate_exactly(parameters: MixtureParameters, options: EStepOptions) -> SufficientStatistics:
        is_known = schedule.is_exact and parameters is early.parameters
        return early.statistics if is_known else e_step(parameters, options)

    rule = rule._replace(max_iter=rule.max_iter - len(schedule.objectives))
    result = run_fused_em(
        accumulate_exactly, m_step, early.parameters, rule, observer, options=exact_options, lbfgs=early.lbfgs
    )
    objectives = schedule.objectives + result.objectives
    if not rule.allow_decrease:
        objectives[1 : len(schedule.objectives)] = [min(o, result.objectives[0]) for o in schedule.objectives[1:]]
    return result._replace(objectives=objectives)


class _Schedule:
    """The E-step and the callback of the approximate iterations.

    The E-step turns exact before a step whose gain would be lost in rounding, and the run ends after that step.
    `observer` sees each iterate only when the next is known, so that no approximate objective exceeds the next one.

    Attributes:
        objectives: as `observer` has seen them: of every iterate but the last.
        is_exact: whether the last iterate's statistics are exact.
    """

    def __init__(
        self,
        e_step: EStep,
        m_step: MStep,
        observer: Observer | None,
        dtype: Dtype,
        is_feasible: bool,
        is_monotone: bool,
    ) -> None:
        self._e_step = e_step
        self._m_step = m_step
        self._observer = observer
        self._dtype = dtype
        self._is_feasible, self._is_monotone = is_feasible, is_monotone
        self._pending: tuple[MixtureParameters, float] | None = None
        self._is_approximating, self.is_exact = True, False
        self.objectives: list[float] = []

    def accumulate_statistics(self, parameters: MixtureParameters, options: EStepOptions) -> SufficientStatistics:
        if self._is_approximating:
            options = options._replace(cutoff=SEARCH_CUTOFF, dtype=self._dtype)
        return self._e_step(parameters, options)

    def observe_iterate(
        self, parameters: MixtureParameters, statistics: SufficientStatistics, objective: float
    ) -> bool:
        if self._pending:
            self._report_iterate(*self._pending, objective)
        self._pending = (parameters, objective)
        self.is_exact = not self._is_approximating
        if self._is_approximating:
            updated = self._m_step.update_parameters(statistics, parameters if self._is_feasible else None)
            max_error = _FLOAT32_ROUNDING * (parameters.n_features + 8)  # of the objective per sample
            self._is_approximating = bool(parameters.weights @ compute_divergences(parameters, updated) > max_error)
        return self.is_exact

    def _report_iterate(self, parameters: MixtureParameters, objective: float, next_objective: float) -> None:
        if self._is_monotone and self._is_feasible:
            objective = min(objective, next_objective)
            if len(self.objectives) > 1:  # the initial parameters may not have been feasible
                objective = max(objective, self.objectives[-1])
        self._is_feasible = True
        self.objectives.append(objective)
        if self._observer:
            self._observer(parameters, objective)
