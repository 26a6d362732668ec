"""What the EM runs of one search share, and what the search hands to the final run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.diagnostics import Diagnostic
from gaussmix.fitting.em.fused import HostEStep, run_fused_em
from gaussmix.fitting.em.loop import EMResult, StoppingRule
from gaussmix.fitting.em.precision import choose_dtype
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import get_structure
from gaussmix.fitting.options import FitOptions
from gaussmix.fitting.result import Candidate, Event, History, HistoryEntry, Progress
from gaussmix.fitting.search.config import DEFAULT_CONFIG, SearchConfig
from gaussmix.fitting.search.overfit import count_component_parameters

_MIN_FLOAT32_TOL = 1e-6
_STEP_OVERHEAD = 1_000_000  # what the interpreter adds to an EM step, in multiply-adds


@dataclass
class WorkCounter:
    """The multiply-adds spent so far. Budgets count these and not seconds, so that results are repeatable."""

    total: float = 0.0
    in_moves: float = 0.0

    def add(self, work_per_step: float, n_steps: int) -> None:
        self.total += n_steps * (work_per_step + _STEP_OVERHEAD)


@dataclass(frozen=True)
class SearchContext:
    subsample: Subsample
    options: FitOptions
    keep_history: bool
    progress: Callable[[Progress], None] | None
    config: SearchConfig = DEFAULT_CONFIG
    work: WorkCounter = field(default_factory=WorkCounter)

    @property
    def is_selecting(self) -> bool:
        """Whether models of different sizes or structures compete."""
        return self.options.n_components is None or self.options.covariance_type == "auto"

    @property
    def allows_outliers(self) -> bool:
        """Whether far outliers may have a component, which they may not take from a given number."""
        return self.options.n_components is None and not self.options.equal_weights

    def is_undersampled(self, m_step: StructuredMStep, n_components: int) -> bool:
        """Whether the highest likelihood is likely to be an overfit, which the search must not chase."""
        config, n_features = self.config, m_step.n_features
        if self.options.n_components is None or not config.use_regularized_start:
            return False
        if n_components > config.max_regularized_size or n_features < config.min_regularized_features:
            return False
        if self.options.covariance_type == "auto":  # the structures compete on likelihood, so the richest one counts
            m_step = replace(m_step, structure=get_structure("VVV"))
        n_parameters = n_components * count_component_parameters(m_step)
        has_few_samples = self.subsample.dataset.effective_size < config.min_samples_per_parameter * n_parameters
        return has_few_samples and m_step.structure.orientation == "V"

    def choose_e_step_options(self, parameters: MixtureParameters) -> EStepOptions:
        return EStepOptions(False, SEARCH_CUTOFF, choose_dtype(self.options.dtype, len(self.subsample), parameters))

    def run_em(
        self,
        m_step: MixtureMStep,
        initial: MixtureParameters,
        rule: StoppingRule,
        event: Event,
        history: History = (),
        target: float = -math.inf,
    ) -> tuple[EMResult, History]:
        """EM on the smoothed subsample, abandoned once it cannot reach the objective `target`.

        With `keep_history`, its iterations are appended to `history`.
        """
        entries: list[HistoryEntry] = []
        iterations = count()

        def observe_step(parameters: MixtureParameters, objective: float) -> None:
            iteration = next(iterations)
            if self.keep_history and (iteration or event != "step"):
                entries.append(HistoryEntry(parameters, objective, "step" if iteration else event))
            if self.progress:
                self.progress(Progress("search", len(parameters), iteration))

        # A fault in one component concerns only its own samples, so the tolerance falls with their fraction.
        fraction = min(1, self.config.few_components / min(len(initial), self.config.many_components))
        allow_decrease, horizon = m_step.reg_covar is not None, self.config.abandon_horizon
        rule = StoppingRule(rule.tol * fraction, rule.max_iter, allow_decrease, rule.accelerate, False, target, horizon)
        options = self.choose_e_step_options(initial)
        if 0 < rule.tol < _MIN_FLOAT32_TOL:
            options = options._replace(dtype="float64")
        e_step, observer = (
            HostEStep(self.subsample.smoothed_batch),
            observe_step if self.keep_history or self.progress else None,
        )
        result = run_fused_em(
            e_step, m_step, initial, rule, observer, keeps_iterates=self.keep_history, options=options
        )
        self.work.add(self.subsample.estimate_work(initial), len(result.objectives))
        return result, history + tuple(entries)


class SearchResult(NamedTuple):
    """The start of the final EM run.

    Attributes:
        subsample: the one that the search ended on.
        candidates: the chosen model first and then the others, all scored on that subsample. Empty without a search.
        lbfgs: curvature that the final run can use.
        is_feasible: whether `parameters` satisfy the constraints of `m_step`.
        rule: replaces the stopping rule of the options, where further iterations would only overfit.
        is_exact_m_step: whether `parameters` are the exact M-step, above the interval floor, of a hard partition of
            all samples. If an E-step gives the same partition, they have converged.
    """

    m_step: MixtureMStep
    parameters: MixtureParameters
    subsample: Subsample
    history: History = ()
    candidates: tuple[Candidate, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    lbfgs: np.ndarray | None = None
    is_feasible: bool = True
    rule: StoppingRule | None = None
    is_exact_m_step: bool = False
