"""Fits covariance structures to a partition, and chooses among them."""

import math
from dataclasses import replace

import numpy as np

from gaussmix.compute.covariance import DiagonalCovariance, LowRankCovariance
from gaussmix.distributions.ridge_predictive import MIN_SAMPLES_PER_FEATURE
from gaussmix.fitting.initialization.given import match_family
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import LOW_RANK
from gaussmix.fitting.result import Progress, create_candidate
from gaussmix.fitting.search.context import SearchContext, SearchResult
from gaussmix.fitting.wide.low_rank_start import fit_low_rank
from gaussmix.fitting.wide.memberships import Partition
from gaussmix.fitting.wide.scales import compute_scales
from gaussmix.fitting.wide.shrunk_m_step import RobustShrunkMStep, ShrunkMStep
from gaussmix.fitting.wide.working_set import count_independent_samples, has_few_samples

_MIN_AGREEMENT = 0.9  # a structure that keeps less of the partition owes its likelihood to something else
_ITERATIVE_STRUCTURES = "EVE", "VVE"  # their common axes take hundreds of sweeps of O(n_features^3)


def create_m_step(factory: MStepFactory, covariance_type: str, n_components: int) -> StructuredMStep:
    """Covariances with correlations are shrunk where they need it, unless the options regularize them."""
    m_step = factory.create_structured(covariance_type)
    options = factory.options
    subsample = factory.subsample
    sample_count = count_independent_samples(subsample)
    # Where values repeat, robust EM contracts onto them at any number of samples. The default prior is too weak for it.
    has_repeats = subsample.resolution.interval_variances is not None
    can_contract = options.is_robust and (has_repeats or sample_count < m_step.count_parameters(n_components))
    is_regularized = options.reg_covar is not None or (options.prior and not (options.prior is True and can_contract))
    if m_step.structure.form.is_diagonal or is_regularized:
        return m_step
    if options.n_components == 1 and sample_count > m_step.n_features:
        return m_step  # one Gaussian stays the maximum-likelihood one wherever that exists
    sample_weight = subsample.dataset.effective_size / sample_count
    if can_contract:
        scales = compute_scales(factory)
        return RobustShrunkMStep.from_structured(m_step, sample_weight=sample_weight, feature_scales=scales)
    return ShrunkMStep.from_structured(m_step, sample_weight=sample_weight)


def fit_structure(partition: Partition, factory: MStepFactory, covariance_type: str) -> SearchResult:
    """One M-step on the partition's samples."""
    subsample = factory.subsample
    if covariance_type == LOW_RANK:
        m_step, parameters = fit_low_rank(partition, factory, factory.options.rank)
        return SearchResult(m_step, parameters, subsample)
    structured = create_m_step(factory, covariance_type, len(partition.members))
    structure = structured.structure
    statistics = partition.compute_statistics(structure.form)
    if not structure.is_linear:  # their iterations start from these covariances, which may be singular
        statistics.covariances = statistics.explicit_covariances.add_variances(structured.floor.variances)
    intervals = partition.average_interval_variances()
    if intervals is not None and structured.reg_covar is None:
        variances = subsample.compute_moments(DiagonalCovariance).covariances.variances
        structured = structured.raise_floor(np.minimum(intervals, variances), statistics.occupancy)
    first_step = structured
    if not partition.is_whole and not structure.form.is_diagonal:
        # A subsample can be too small for covariances that its dataset supports.
        sample_weight = statistics.total_weight / partition.sample_count
        if isinstance(structured, ShrunkMStep):
            first_step = replace(structured, sample_weight=sample_weight)
        else:
            first_step = ShrunkMStep.from_structured(structured, sample_weight=sample_weight)
    # A partition has no noise samples, and EM never leaves a noise weight of 0.
    parameters = match_family(replace(first_step.update_parameters(statistics, is_rough=True), noise=None), structured)
    is_exact = structure.is_linear and partition.is_whole and partition.is_hard
    return SearchResult(structured, parameters, subsample, is_feasible=structure.is_linear, is_exact_m_step=is_exact)


def _list_supported_types(partition: Partition, factory: MStepFactory) -> list[str]:
    """A structure with correlations needs a sample per parameter, and enough in each component that has its own."""
    occupancy = partition.occupancy
    sample_count = count_independent_samples(factory.subsample)
    n_components = len(occupancy)
    smallest_count = occupancy.min() / occupancy.sum() * sample_count

    def is_supported(name: str) -> bool:
        m_step = factory.create_structured(name)
        structure = m_step.structure
        if n_components == 1 and not structure.is_shared:
            return False  # it equals a shared one
        if structure.form.is_diagonal:
            return True
        if name in _ITERATIVE_STRUCTURES or sample_count < m_step.count_parameters(n_components):
            return False
        return structure.is_shared or smallest_count > MIN_SAMPLES_PER_FEATURE * m_step.n_features

    names = list(filter(is_supported, factory.list_structures(n_components)))
    return names if factory.options.prior else [LOW_RANK, *names]


def _excludes_other_structures(result: SearchResult, factory: MStepFactory) -> bool:
    """With correlated features and few samples, a variance per feature wins only by fitting values that repeat."""
    covariances = result.parameters.covariances
    is_correlated = isinstance(covariances, LowRankCovariance) and covariances.rank > 1
    return is_correlated and factory.subsample.resolution.interval_variances is not None and has_few_samples(factory)


def select_structure(partition: Partition, context: SearchContext, factory: MStepFactory) -> SearchResult:
    """The best of the structures that keep the partition. Parameters are penalized as in the choice of rank."""
    n_components = len(partition.members)
    n_samples = factory.subsample.dataset.effective_size
    discount = min(math.log(n_components), max(0.0, math.log(n_samples) - 2))
    ranked = []
    for index, name in enumerate(_list_supported_types(partition, factory)):
        if context.progress:
            context.progress(Progress("search", n_components, index))
        result = fit_structure(partition, factory, name)
        statistics = factory.subsample.accumulate_statistics(result.parameters)
        candidate = create_candidate(result.m_step, statistics, n_samples)
        score = getattr(candidate, context.options.criterion) - discount * candidate.n_parameters
        ranked.append((score, partition.compute_agreement(result.parameters), candidate, result))
        if _excludes_other_structures(result, factory):
            break
    min_agreement = _MIN_AGREEMENT * max(agreement for _, agreement, _, _ in ranked)
    kept = sorted((entry for entry in ranked if entry[1] >= min_agreement), key=lambda entry: entry[0])
    return kept[0][3]._replace(candidates=tuple(candidate for _, _, candidate, _ in kept))
