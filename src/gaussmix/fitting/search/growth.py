"""The one growth loop: a mixture gains components by splitting."""

import math
from collections.abc import Iterator

import numpy as np

from gaussmix.compute.covariance import DiagonalCovariance, ExplicitCovariance
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.fitting.em.loop import StoppingRule
from gaussmix.fitting.initialization.given import INITIAL_NOISE_WEIGHT
from gaussmix.fitting.initialization.kmeans import run_bisecting_kmeans
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.search.candidate import SearchCandidate
from gaussmix.fitting.search.context import SearchContext
from gaussmix.fitting.search.overfit import count_component_parameters
from gaussmix.fitting.search.shrinkage import run_shrinkage_em

_PROBED_SIZE_FACTORS = 0.5, 1, 2, 4, 8
_PROBE_RULE, _MIN_PROBE_SUPPORT = StoppingRule(0.0, 5), 20
_MIN_GAIN_INCREASE, _MIN_RESOLVING_GAIN = 2.0, 0.05  # the latter per sample


def compute_component_price(candidate: SearchCandidate) -> float:
    """The log-likelihood that one more component must gain to lower the BIC."""
    return (
        count_component_parameters(candidate.m_step) * math.log(candidate.context.subsample.dataset.effective_size) / 2
    )


def choose_splits(candidate: SearchCandidate, max_count: int) -> np.ndarray:
    """The best component to split, and those nearly as good. If the size is chosen, they must pay their price."""
    config, size = candidate.context.config, len(candidate)
    is_size_given = candidate.context.options.n_components is not None
    if not is_size_given:
        max_count = min(max_count, 1 if size < config.few_components else size // 3)
    order = candidate.splits.order[:max_count]
    gains = candidate.splits.gains[order]
    if gains[0] < candidate.null_gain / 2:  # no split stands out, so their order does not matter
        count = min(size // 4, np.count_nonzero(gains > -np.inf))
    else:
        count = np.count_nonzero(gains >= config.joint_split_fraction * gains[0])
    if not is_size_given:
        count = min(count, np.count_nonzero(gains > compute_component_price(candidate)))
    return order[: max(1, count)]


def iterate_growth(candidate: SearchCandidate, max_components: int) -> Iterator[SearchCandidate]:
    """Ever larger candidates, up to `max_components`. Those on the way to a given size are only roughly fitted."""
    config = candidate.context.config
    is_size_given = candidate.context.options.n_components is not None
    while len(candidate) < max_components:
        chosen = choose_splits(candidate, max_components - len(candidate))
        is_last = len(candidate) + len(chosen) == max_components
        rule = config.ranking_rule if is_last else config.rough_rule if is_size_given else config.growth_rule
        candidate = candidate.split(chosen, rule)
        if is_last if is_size_given else len(chosen) > 1:
            candidate = restart_from_kmeans(candidate, rule)
        candidate = recover_clusters_from_noise(candidate, rule)
        yield candidate


def _compute_kmeans_statistics(
    context: SearchContext, n_clusters: int, form: type[ExplicitCovariance] = DiagonalCovariance
) -> SufficientStatistics:
    """The k-means clusters, with the initial occupancy of a noise component for an M-step that has one."""
    clusters = run_bisecting_kmeans(context.subsample, n_clusters, form=form)
    clusters.noise_occupancy = INITIAL_NOISE_WEIGHT * clusters.total_weight
    return clusters


def grow_to_size(context: SearchContext, m_step: StructuredMStep, n_components: int) -> SearchCandidate:
    """With few samples per parameter the likeliest splits are overfits, so the start is then regularized k-means."""
    if n_components > 1 and not m_step.structure.form.is_diagonal and context.is_undersampled(m_step, n_components):
        clusters = _compute_kmeans_statistics(context, n_components, m_step.structure.form)
        statistics = run_shrinkage_em(clusters, m_step, context, is_strong=True)
        initial = m_step.update_parameters(statistics, is_rough=True)
        return SearchCandidate.fit(context, m_step, initial, context.config.ranking_rule, "start")
    single = SearchCandidate.fit_single(context, m_step)
    return [single, *iterate_growth(single, n_components)][-1]


def restart_from_kmeans(candidate: SearchCandidate, rule: StoppingRule) -> SearchCandidate:
    """Where many clusters touch, early splits are long strips that cross. Compact clusters may be a better start."""
    context = candidate.context
    config = candidate.context.config
    size = len(candidate)
    is_tangled = size > config.few_components and candidate.assignment_entropy > config.min_tangled_entropy
    if not (is_tangled and config.use_kmeans_restart):
        return candidate
    # With spare clusters every true one gets at least one, and merging finds those that got two.
    clusters = run_bisecting_kmeans(context.subsample, size + size // config.few_components)
    clusters.noise_occupancy = candidate.statistics.noise_occupancy
    restarted = candidate.restart(clusters.convert_form(candidate.m_step.structure.form), config.slow_rule, "start")
    return restarted.reduce(size, rule, candidate).keep_if_better(candidate) or candidate


def recover_clusters_from_noise(candidate: SearchCandidate, rule: StoppingRule) -> SearchCandidate:
    """No split reaches a cluster that the noise component has absorbed, so k-means on all samples is also tried."""
    if not candidate.context.options.noise:
        return candidate
    clusters = _compute_kmeans_statistics(candidate.context, len(candidate))
    restarted = candidate.restart(clusters.convert_form(candidate.m_step.structure.form), rule, "start")
    return restarted.keep_if_better(candidate) or candidate


def start_from_kmeans(
    context: SearchContext, m_step: StructuredMStep, n_components: int, rule: StoppingRule
) -> SearchCandidate:
    clusters = _compute_kmeans_statistics(context, n_components)
    initial = m_step.update_parameters(clusters.convert_form(m_step.structure.form), is_rough=True)
    return SearchCandidate.fit(context, m_step, initial, rule, "start")


def find_resolving_size(candidate: SearchCandidate, max_components: int) -> int | None:
    """A number of components that resolves clusters finer than those of `candidate`, if there are any.

    On a smooth density each doubling of the components gains less than the one before. Many touching clusters look
    smooth at first, and then give a larger gain at the doubling that resolves them.
    """
    context, m_step, subsample = candidate.context, candidate.m_step, candidate.context.subsample
    max_size = min(max_components, len(subsample) // _MIN_PROBE_SUPPORT)
    sizes = [size for factor in _PROBED_SIZE_FACTORS if (size := int(factor * len(candidate))) <= max_size]
    scores = []
    for size in sizes:
        probe = start_from_kmeans(context, m_step, size, _PROBE_RULE)
        overfit = m_step.count_parameters(size) / 2 * subsample.weight_per_support
        scores.append((probe.statistics.log_likelihood - overfit) / subsample.dataset.effective_size)
    gains = np.diff(scores)
    thresholds = np.maximum(_MIN_GAIN_INCREASE * np.minimum.accumulate(gains)[:-1], _MIN_RESOLVING_GAIN)
    resolving = np.flatnonzero(gains[1:] > thresholds)
    # With spare components every cluster gets at least one, and merging finds those that got more.
    return min(2 * sizes[resolving[-1] + 2], max_components) if len(resolving) else None
