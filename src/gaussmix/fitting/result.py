"""What a fit returns and reports."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.distributions.mixture import Mixture
from gaussmix.fitting.criteria import compute_aic, compute_bic, compute_relative_entropy, compute_sabic
from gaussmix.fitting.data.assignments import AssignmentSummary
from gaussmix.fitting.diagnostics import Diagnostic
from gaussmix.fitting.em.loop import StopReason
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.options import FitOptions
lazy from gaussmix.inference.summary import Summary, summarize_result

type Event = Literal["start", "step", "split", "merge", "structure", "rows"]


class Progress(NamedTuple):
    """What a `progress` callback receives.

    Attributes
    ----------
    stage : {"search", "polish"}
        Whether the fit is comparing candidates, or running EM on the best.
    n_components : int
        The size of the current mixture.
    iteration : int
        The iteration within the current EM run.

    Examples
    --------
    >>> import gaussmix as gm
    >>> updates = []
    >>> _ = gm.fit(gm.Gaussian([0], [[1]]).sample(500, random_state=0), 2, progress=updates.append)
    >>> updates[0].stage
    'search'
    """

    stage: str
    n_components: int
    iteration: int


class Step(NamedTuple):
    """One iteration. The objective never falls at a "step"; any other event starts a new EM run.

    Those are "start", "split", "merge", "structure" (another covariance structure) and "rows" (other samples: more of
    them, or the values as given after the search has smoothed repeated ones).
    """

    mixture: Mixture
    objective: float
    event: str


class HistoryEntry(NamedTuple):
    """A `Step` before its components are ordered and named."""

    parameters: MixtureParameters
    objective: float
    event: Event


type History = tuple[HistoryEntry, ...]


class Candidate(NamedTuple):
    """A model that was tried: one entry of `FitResult.selection`.

    Attributes
    ----------
    n_components, n_parameters : int
        The numbers of components and of free parameters.
    covariance_type : str
        The covariance structure.
    log_likelihood, bic, icl : float
        The scores on all samples. Lower BIC and ICL are better.

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.fit(gm.Gaussian([0], [[1]]).sample(500, random_state=0)).selection[0].n_components
    1
    """

    n_components: int
    covariance_type: str
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float

    def shift_scores(self, before: Candidate, after: Candidate) -> Candidate:
        """The candidate that is as far from `after` as this one is from `before`."""
        return self._replace(
            log_likelihood=self.log_likelihood + after.log_likelihood - before.log_likelihood,
            bic=self.bic + after.bic - before.bic,
            icl=self.icl + after.icl - before.icl,
        )


def create_candidate(
    m_step: MixtureMStep, statistics: SufficientStatistics, n_samples: float, penalty: float = 0.0
) -> Candidate:
    """From the statistics of a soft E-step on `n_samples` effective samples, less a `penalty` in log-likelihood."""
    n_parameters = m_step.count_parameters(len(statistics))
    log_likelihood = statistics.log_likelihood - penalty
    bic = compute_bic(log_likelihood, n_parameters, n_samples)
    icl = compute_bic(statistics.classification_log_likelihood - penalty, n_parameters, n_samples)
    return Candidate(len(statistics), m_step.covariance_type, log_likelihood, n_parameters, bic, icl)


@dataclass(frozen=True)
class FitResult:
    """A fitted mixture, and how it was reached.

    Attributes
    ----------
    mixture : Mixture
        Its components are heaviest first, unless the fit was given `start` or `labels`.
    log_likelihood : float
        The total over samples, with their weights as given.
    log_prior : float
        The priors' log density; 0 without a prior.
    stop_reason : {"converged", "max_iter", "early_stopping", "objective_decreased"}
        Why the last EM run ended. "early_stopping" is on purpose, where more steps would overfit or gain nothing that
        matters; `diagnostics` says which.
    n_iter : int
        The steps of the last EM run, which is on all the samples.
    covariance_type : str
        As given, or the chosen structure.
    assignment, criterion : str
        As given.
    n_parameters : int
        The number of free parameters.
    bic, icl : float
        Of this model; lower is better.
    n_rows, missing_cells : int
        The numbers of samples and of missing values in the input.
    weight : float
        The total weight of the samples that have an observed value.
    weight_type : {"frequency", "sampling"}
        How `sample_weight` was interpreted.
    effective_size : float
        The sample size that the criteria use: `weight` for frequency weights, and Kish's for sampling weights.
    diagnostics : tuple of Diagnostic
        What the fit repaired or assumed.
    selection : tuple of Candidate
        The models tried, with the chosen one first and then the best.
    history : tuple of Step
        With `keep_history`, each iteration on the way to this fit.
    objectives : tuple of float
        The objective at the start of the last EM run, and after each of its steps.

    Examples
    --------
    >>> import gaussmix as gm
    >>> result = gm.fit(gm.Mixture([0.7, 0.3], [0, 8], [1, 1]).sample(500, random_state=0))
    >>> len(result.mixture), result.stop_reason, result.bic < result.selection[1].bic
    (2, 'converged', True)
    """

    mixture: Mixture
    log_likelihood: float
    log_prior: float
    stop_reason: StopReason
    n_iter: int
    covariance_type: str
    assignment: str
    criterion: str
    n_parameters: int
    bic: float
    icl: float
    n_rows: int
    missing_cells: int
    weight: float
    weight_type: str
    effective_size: float
    options: FitOptions = field(repr=False, compare=False)
    m_step: MixtureMStep = field(repr=False, compare=False)
    assignments: AssignmentSummary = field(repr=False, compare=False)
    diagnostics: tuple[Diagnostic, ...] = ()
    selection: tuple[Candidate, ...] = field(default=(), repr=False)
    history: tuple[Step, ...] = field(default=(), repr=False)
    objectives: tuple[float, ...] = field(default=(), repr=False)

    @property
    def converged(self) -> bool:
        """Whether the objective came within `tol` per sample of its limit."""
        return self.stop_reason == "converged"

    @property
    def repairs(self) -> tuple[str, ...]:
        """A sentence for each diagnostic that is a repair."""
        return tuple(str(diagnostic) for diagnostic in self.diagnostics if diagnostic.is_repair)

    @property
    def _effective_log_likelihood(self) -> float:
        return self.log_likelihood * (self.effective_size / self.weight)

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return compute_aic(self._effective_log_likelihood, self.n_parameters)

    @property
    def sabic(self) -> float:
        """The sample-size adjusted BIC; lower is better."""
        return compute_sabic(self._effective_log_likelihood, self.n_parameters, self.effective_size)

    @property
    def entropy(self) -> float:
        """The relative entropy of the assignments: 1 if every sample's component is certain, and 0 if none is."""
        return compute_relative_entropy(self.assignments.entropy, len(self.assignments.counts), self.effective_size)

    def summary(self) -> Summary:
        """The components' sizes, means and standard deviations, with the fit indices and the models compared."""
        return summarize_result(self)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
