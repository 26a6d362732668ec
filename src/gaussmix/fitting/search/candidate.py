"""A mixture that EM has fitted to the search's subsample: its rank, and the moves that lead from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.fitting.data.subsample import Memberships
from gaussmix.fitting.em.loop import EMResult, StoppingRule
from gaussmix.fitting.initialization.given import INITIAL_NOISE_WEIGHT
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES
from gaussmix.fitting.result import Candidate, Event, History, create_candidate
from gaussmix.fitting.search import overfit
from gaussmix.fitting.search.context import SearchContext
from gaussmix.fitting.search.degeneracy import Degeneracy, compute_min_support, find_degenerate_components
from gaussmix.fitting.search.merges import MergeProposals, propose_merges
from gaussmix.fitting.search.shrinkage import needs_shrinkage, run_shrinkage_em
from gaussmix.fitting.search.splits import SplitProposals, SplitRequest, propose_splits

_CHANCE_DIFFERENCE = 2.0


class Rank(NamedTuple):
    """The one ranking rule; lower is better. `score` is the criterion, or for one model the deviance."""

    degenerate_count: int
    score: float
    n_components: int
    structure_index: int


@dataclass(frozen=True, eq=False)
class SearchCandidate:
    context: SearchContext
    m_step: StructuredMStep
    result: EMResult
    history: History
    parent_splits: SplitProposals | None = None

    @staticmethod
    def fit(
        context: SearchContext,
        m_step: StructuredMStep,
        initial: MixtureParameters,
        rule: StoppingRule,
        event: Event,
        history: History = (),
        target: float = -math.inf,
    ) -> SearchCandidate:
        return SearchCandidate(context, m_step, *context.run_em(m_step, initial, rule, event, history, target))

    @staticmethod
    def fit_single(context: SearchContext, m_step: StructuredMStep) -> SearchCandidate:
        """One component over all the samples."""
        subsample = context.subsample
        moments = subsample.compute_moments(m_step.structure.form, is_smoothed=True)
        moments = replace(moments, noise_occupancy=INITIAL_NOISE_WEIGHT * moments.total_weight)
        has_closed_form = not (subsample.dataset.has_missing or m_step.is_student or context.options.noise)
        rule = StoppingRule(0.0, 0) if has_closed_form else context.config.growth_rule
        return SearchCandidate.fit(context, m_step, m_step.update_parameters(moments), rule, "start")

    def __len__(self) -> int:
        return len(self.result.parameters)

    @property
    def parameters(self) -> MixtureParameters:
        return self.result.parameters

    @property
    def statistics(self) -> SufficientStatistics:
        return self.result.statistics

    @property
    def assignment_entropy(self) -> float:
        """The mean of minus the log of each sample's highest responsibility."""
        statistics = self.statistics
        return (statistics.log_likelihood - statistics.classification_log_likelihood) / statistics.total_weight

    @cached_property
    def null_gain(self) -> float:
        return overfit.compute_null_gain(self.m_step)

    @cached_property
    def is_undersampled(self) -> bool:
        return self.context.is_undersampled(self.m_step, len(self))

    @cached_property
    def min_support(self) -> float:
        context = self.context
        size = max(len(self), context.options.n_components or 0)
        return compute_min_support(self.m_step, context.subsample.total_support, size, context.is_selecting)

    @cached_property
    def support(self) -> np.ndarray:
        return self.context.subsample.compute_support(self.parameters, self.statistics, self.m_step.hard)

    @cached_property
    def weights_per_sample(self) -> np.ndarray:
        """Per component, the weight that one of its samples stands for."""
        return (self.statistics.occupancy + TINY) / (self.support + TINY)

    @cached_property
    def degeneracy(self) -> Degeneracy:
        context = self.context
        return find_degenerate_components(
            self.m_step, self.parameters, self.support, self.min_support, context.is_selecting, context.allows_outliers
        )

    @cached_property
    def subsample_penalties(self) -> np.ndarray:
        """Each component's expected overfit on the subsample, shape (n_components,)."""
        if self.context.subsample.is_complete:
            return np.zeros(len(self))
        return overfit.estimate_subsample_overfit(self.m_step, self.weights_per_sample)

    @cached_property
    def scores(self) -> Candidate:
        """The criteria, estimated for all samples. An outlier's component is scored with the average covariance."""
        subsample, statistics = self.context.subsample, self.statistics
        if self.m_step.hard:
            statistics = subsample.accumulate_smoothed(self.parameters)
        penalty = float(self.subsample_penalties.sum())
        if (is_outlier := self.degeneracy.is_outlier).any():
            log_determinants = self.parameters.covariances.log_determinants
            typical = np.average(log_determinants[~is_outlier], weights=statistics.occupancy[~is_outlier])
            penalty += statistics.occupancy[is_outlier] @ np.maximum(typical - log_determinants[is_outlier], 0) / 2
        return create_candidate(self.m_step, statistics, subsample.dataset.effective_size, penalty)

    @cached_property
    def rank(self) -> Rank:
        if self.context.is_selecting:
            is_regular = ~self.degeneracy.is_outlier
            n_samples = self.context.subsample.dataset.effective_size
            optimism = overfit.estimate_component_overfit(self.m_step, self.statistics.occupancy[is_regular]).sum()
            optimism += overfit.estimate_shared_overfit(self.m_step, len(self), n_samples)
            heaped_fraction = self.context.subsample.resolution.heaped_fraction
            optimism += overfit.estimate_heaping_overfit(self.scores.n_parameters, n_samples, heaped_fraction)
            score = getattr(self.scores, self.context.options.criterion) + 2 * optimism
        else:
            score = 2 * (self.subsample_penalties.sum() - self.result.objective)
        structure_index = STRUCTURE_NAMES.index(self.m_step.structure.letters)
        return Rank(int(self.degeneracy.is_degenerate.sum()), round(float(score), 6), len(self), structure_index)

    def keep_if_better(self, rival: SearchCandidate) -> SearchCandidate | None:
        """This candidate if it ranks clearly above `rival`. One that merely has not collapsed yet is run on first."""
        n_samples, candidate = self.context.subsample.dataset.effective_size, self
        if (
            self.rank.degenerate_count < rival.rank.degenerate_count
            and self.rank.score > rival.rank.score + n_samples / 5
        ):
            candidate = self.continue_em(StoppingRule(1e-8, 200))
        # On a subsample, two candidates of one size differ by chance as much as a few parameters can gain.
        chance = median(self.subsample_penalties.tolist()) / self.null_gain * _CHANCE_DIFFERENCE
        margin = 2 * max(self.context.config.min_gain * n_samples, self.is_undersampled * self.null_gain, chance)
        return candidate if candidate.rank._replace(score=candidate.rank.score + margin) < rival.rank else None

    @cached_property
    def memberships(self) -> Memberships:
        return self.context.subsample.find_memberships(
            self.parameters, self.context.choose_e_step_options(self.parameters).dtype
        )

    @cached_property
    def purities(self) -> np.ndarray:
        return self.context.subsample.compute_purities(self.memberships, len(self))

    @property
    def _is_early(self) -> bool:
        """Whether so many splits are still to come that a trial needs only some of its samples."""
        config = self.context.config
        final_size = self.context.options.n_components or 0
        return config.use_early_thinning and len(self) <= min(
            config.max_thinned_size, final_size * config.thinned_fraction
        )

    @cached_property
    def splits(self) -> SplitProposals:
        min_support = 0.5 if self.context.allows_outliers else self.min_support
        request = SplitRequest(
            self.parameters,
            self.statistics,
            self.memberships,
            self.min_support,
            min_support,
            self._is_early,
        )
        return propose_splits(self.context, self.m_step, request, self.subsample_penalties / 2, self.parent_splits)

    @property
    def known_splits(self) -> SplitProposals | None:
        """`splits` if they have been computed, and otherwise those of the candidate that this one came from."""
        return self.__dict__.get("splits", self.parent_splits)

    @cached_property
    def merges(self) -> MergeProposals:
        """Cheapest first, but those of a degenerate component before any other."""
        memberships = None if self.m_step.hard else self.memberships
        merges = propose_merges(self.parameters, self.statistics, memberships, self.context.subsample.weights)
        penalties = self.subsample_penalties
        is_degenerate = self.degeneracy.is_degenerate
        losses = merges.losses - np.minimum(penalties[merges.first], penalties[merges.second]) / 2
        is_urgent = is_degenerate[merges.first] | is_degenerate[merges.second]
        return merges._replace(losses=np.where(is_urgent, -np.inf, losses)).take(np.lexsort([losses, ~is_urgent]))

    def restart(
        self, statistics: SufficientStatistics, rule: StoppingRule, event: Event, rival: SearchCandidate | None = None
    ) -> SearchCandidate:
        """EM from changed statistics. The run is abandoned once it cannot beat a `rival` that is not degenerate."""
        context = self.context
        if context.config.use_shrinkage and needs_shrinkage(statistics, self.m_step, context.subsample):
            statistics = run_shrinkage_em(statistics, self.m_step, context)
        initial = self.m_step.update_parameters(statistics, is_rough=True)
        target = rival.result.objective if rival and not rival.rank.degenerate_count else -math.inf
        candidate = self.fit(context, self.m_step, initial, rule, event, self.history, target)
        return (
            replace(candidate, parent_splits=self.known_splits) if candidate._is_early == self._is_early else candidate
        )

    def split(self, chosen: np.ndarray, rule: StoppingRule) -> SearchCandidate:
        return self.restart(self.splits.apply(self.statistics, chosen), rule, "split")

    def merge(
        self, merges: MergeProposals, rule: StoppingRule, rival: SearchCandidate | None = None
    ) -> SearchCandidate:
        return self.restart(merges.apply(self.statistics), rule, "merge", rival)

    def reduce(self, n_components: int, rule: StoppingRule, rival: SearchCandidate | None = None) -> SearchCandidate:
        candidate = self
        while True:
            merges = candidate.merges.select_disjoint(len(candidate) - n_components)
            if len(candidate) - len(merges.first) == n_components:
                return candidate.merge(merges, rule, rival)
            candidate = candidate.merge(merges, self.context.config.rough_rule)

    def remove_component(self, k: int, split: int | None = None) -> SearchCandidate:
        """Component k leaves its samples to its neighbours, and another may be split."""
        statistics = self.statistics if split is None else self.splits.apply(self.statistics, np.array([split]))
        remaining = statistics.take(np.delete(np.arange(len(statistics)), k))
        return self.restart(remaining, self.context.config.slow_rule, "merge")

    def continue_em(self, rule: StoppingRule, target: float = -math.inf) -> SearchCandidate:
        candidate = self.fit(self.context, self.m_step, self.parameters, rule, "step", self.history, target)
        return replace(candidate, parent_splits=self.known_splits)

    def change_subsample(self, context: SearchContext) -> SearchCandidate:
        return self.fit(context, self.m_step, self.parameters, context.config.ranking_rule, "rows", self.history)

    def change_structure(self, m_step: StructuredMStep, rule: StoppingRule) -> SearchCandidate:
        """The same clusters under another structure."""
        statistics, form = self.statistics, m_step.structure.form
        if self.m_step.structure.form.is_diagonal and not form.is_diagonal:
            full_parameters = self.parameters.convert_form(form)
            statistics = self.context.subsample.accumulate_smoothed(full_parameters, EStepOptions(m_step.hard))
        initial = m_step.update_parameters(statistics.convert_form(form), is_rough=True)
        return self.fit(self.context, m_step, initial, rule, "structure", self.history)
