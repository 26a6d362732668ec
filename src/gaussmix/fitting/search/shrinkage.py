"""EM with shrunk covariances, which frees small components in many dimensions.

A covariance fitted to few samples is so thin in some directions that it rejects the rest of its own cluster. A few
steps with each covariance shrunk toward the average shape let those samples in.
"""

from dataclasses import replace
from typing import NamedTuple

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.compute.updates import UpdateRule
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.em.fused import HostEStep, run_fused_em
from gaussmix.fitting.em.loop import StoppingRule
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.search.context import SearchContext

_MIN_SAMPLES_PER_FEATURE = 12  # a smaller component needs shrinkage
_MIN_FEATURES = 6
# The prior's samples per feature, and the stopping rule.
_WEAK, _STRONG = (1, StoppingRule(0.0, 2)), (3, StoppingRule(1e-2, 10, allow_decrease=True))


def needs_shrinkage(statistics: SufficientStatistics, m_step: StructuredMStep, subsample: Subsample) -> bool:
    if m_step.structure.orientation != "V" or m_step.n_features < _MIN_FEATURES:
        return False
    return statistics.occupancy.min() < _MIN_SAMPLES_PER_FEATURE * m_step.n_features * subsample.weight_per_support


class ShrinkageMStep(NamedTuple):
    """Each component also holds `pseudo_count` samples of the average shape, at its own volume."""

    m_step: StructuredMStep
    pseudo_count: float
    hard: bool = False

    def update_parameters(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None = None
    ) -> MixtureParameters:
        shrunk = statistics.explicit_covariances.shrink(
            statistics.occupancy, self.pseudo_count, self.m_step.floor.variances
        )
        return self.m_step.update_parameters(replace(statistics, covariances=shrunk), is_rough=True)

    @property
    def update_rule(self) -> UpdateRule | None:
        rule = self.m_step.update_rule
        return rule and rule._replace(pseudo_count=self.pseudo_count, shrinkage_ridge=self.m_step.floor.variances)

    def compute_objective(self, parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
        return statistics.log_likelihood


def run_shrinkage_em(
    statistics: SufficientStatistics, m_step: StructuredMStep, context: SearchContext, is_strong: bool = False
) -> SufficientStatistics:
    """A few steps to free small components or, if `is_strong`, a regularized fit."""
    subsample = context.subsample
    (samples_per_feature, rule) = _STRONG if is_strong else _WEAK
    shrinking = ShrinkageMStep(m_step, samples_per_feature * m_step.n_features * subsample.weight_per_support)
    initial = shrinking.update_parameters(statistics)
    result = run_fused_em(
        HostEStep(subsample.smoothed_batch), shrinking, initial, rule, options=context.choose_e_step_options(initial)
    )
    context.work.add(subsample.estimate_work(initial), len(result.objectives))
    return result.statistics
