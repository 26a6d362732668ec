"""The regularized path: find a partition under a low-rank model, and fit the requested structure to it."""

from dataclasses import replace

import numpy as np

from gaussmix.compute.batch import SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.covariance import DiagonalCovariance, FullCovariance, LowRankCovariance
from gaussmix.fitting.data.dataset import ArrayDataset
from gaussmix.fitting.initialization.given import Start, complete_start
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.m_step.structures import LOW_RANK, get_structure
from gaussmix.fitting.result import Candidate, Progress, create_candidate
from gaussmix.fitting.search.context import SearchContext, SearchResult
from gaussmix.fitting.search.selection import search_structures
from gaussmix.fitting.wide.clustering import ClusterSearch
from gaussmix.fitting.wide.early_stopping import allow_decrease, stop_early
from gaussmix.fitting.wide.embedding import centre_clusters, embed_samples
from gaussmix.fitting.wide.memberships import Partition
from gaussmix.fitting.wide.partitions import create_indicators
from gaussmix.fitting.wide.scales import compute_scales
from gaussmix.fitting.wide.structures import create_m_step, fit_structure, select_structure
from gaussmix.fitting.wide.working_set import WorkingSet, has_few_samples

_MAX_CLUSTERS = 256  # the cluster search keeps (n_components, rank, n_samples) arrays
_DIMENSIONS = 64  # of the embedding, or one per component if that is more
_MAX_TABLE_ELEMENTS = 1 << 21  # components times samples in the cluster search
_MAX_DISTANT_RANGE_RATIO = 0.5  # of a typical feature's range within clusters to its whole range
_MIN_SAMPLES_PER_CLUSTER = 8  # on average, where the number of components is chosen


def find_regularized_model(context: SearchContext, factory: MStepFactory) -> SearchResult:
    options, samples = context.options, WorkingSet.from_factory(factory)
    if options.n_components == 1:
        partition = samples.create_partition(np.ones((1, len(samples.X))))
    elif (options.n_components or 0) > _MAX_CLUSTERS:
        partition = samples.assign_samples(search_structures(context, [factory.create_structured("EEI")]).parameters)
    else:
        partition = _find_partition(samples, context, factory)
    result, subsample = _fit_partition(partition, context, factory), factory.subsample
    is_full = isinstance(result.parameters.covariances, FullCovariance)
    if is_full and not subsample.is_complete and isinstance(subsample.dataset, ArrayDataset):
        # The variances alone give labels that are good enough, at a small fraction of an E-step's cost.
        subsample.dataset.block.group_samples(
            result.parameters.convert_form(DiagonalCovariance), EStepOptions(cutoff=SEARCH_CUTOFF)
        )
    return stop_early(result, options, partition.is_whole)


def complete_regularized_start(start: Start, context: SearchContext, factory: MStepFactory) -> SearchResult:
    """What `start` gives is kept, and the final run is not stopped early."""
    options = context.options
    subsample = context.subsample
    covariances = start.covariances
    if options.covariance_type not in ("auto", LOW_RANK):
        m_step = create_m_step(factory, options.covariance_type, len(start.means))
        parameters = complete_start(start, m_step, subsample)
        return allow_decrease(SearchResult(m_step, parameters, subsample, is_feasible=False), options)
    given = complete_start(start, factory.create_structured("EEI"), subsample)
    if covariances is not None:
        given = given.with_covariances(covariances)
    rank = covariances.rank if isinstance(covariances, LowRankCovariance) else 0
    if rank and options.covariance_type == LOW_RANK and options.rank in (None, rank):
        low_rank = factory.create_low_rank(rank, compute_scales(factory))
        return SearchResult(low_rank, given, subsample, is_feasible=False)
    result = _fit_partition(WorkingSet.from_factory(factory).assign_samples(given), context, factory)
    parameters = given.with_covariances(result.parameters.covariances)
    return allow_decrease(
        SearchResult(result.m_step, parameters, subsample, (), result.candidates, is_feasible=False), options
    )


def compare_with_low_rank(searched: SearchResult, context: SearchContext, factory: MStepFactory) -> SearchResult:
    """Fit low rank to the partition of the search's best model, and let the criterion choose between them."""
    partition = WorkingSet.from_factory(factory).assign_samples(searched.parameters)
    low_rank = fit_structure(partition, factory, LOW_RANK)._replace(subsample=searched.subsample)
    candidate, criterion = _score_smoothed(low_rank), context.options.criterion
    if getattr(candidate, criterion) >= getattr(searched.candidates[0], criterion):
        return searched._replace(candidates=(*searched.candidates, candidate))
    return low_rank._replace(candidates=(candidate, *searched.candidates), diagnostics=searched.diagnostics)


def _score_smoothed(low_rank: SearchResult) -> Candidate:
    """As the search scores its models: with each repeated value spread over its interval."""
    subsample, parameters, penalty = low_rank.subsample, low_rank.parameters, 0.0
    assert isinstance(parameters.covariances, LowRankCovariance)
    if (intervals := subsample.resolution.interval_variances) is not None:
        precisions = parameters.weights @ parameters.covariances.compute_precision_diagonals()
        penalty = float(subsample.weights @ intervals @ precisions) / 2
    statistics = subsample.accumulate_statistics(parameters)
    return create_candidate(low_rank.m_step, statistics, subsample.dataset.effective_size, penalty)


def _fit_partition(partition: Partition, context: SearchContext, factory: MStepFactory) -> SearchResult:
    if partition.X is factory.subsample.X and not context.options.is_diagonal:
        factory.subsample.sort_by_labels(partition.compute_labels())
    if context.options.covariance_type == "auto":
        return select_structure(partition, context, factory)
    return fit_structure(partition, factory, context.options.covariance_type)


def _find_partition(samples: WorkingSet, context: SearchContext, factory: MStepFactory) -> Partition:
    """Distant clusters stretch each feature's range differently, and the uneven noise would pass for more clusters."""
    partition = _search_partition(samples, context, factory)
    if context.options.n_components is not None:
        return partition
    ranges = np.ptp(centre_clusters(partition.X, partition.compute_labels()), axis=0)
    scales = np.where(ranges > 0, ranges, samples.scales)
    if np.median(scales / samples.scales) > _MAX_DISTANT_RANGE_RATIO:
        return partition
    return _search_partition(replace(samples, scales=scales), context, factory)


def _search_partition(samples: WorkingSet, context: SearchContext, factory: MStepFactory) -> Partition:
    options, size = context.options, context.options.n_components

    def report_progress(n_components: int, iteration: int) -> None:
        if context.progress:
            context.progress(Progress("search", n_components, iteration))

    samples = samples.take_first(_MAX_TABLE_ELEMENTS // (size or _DIMENSIONS))
    n_dimensions = max(_DIMENSIONS, size or 0)
    embedding = embed_samples(samples.X, samples.weights, samples.scales, samples.sample_count, n_dimensions)
    search = ClusterSearch(embedding, not _has_own_noise(factory), options.is_diagonal, report_progress)
    if size is None:
        limit = min(options.max_components, options.compute_component_limit(len(samples.scales)), _MAX_CLUSTERS)
        size = search.choose_size(min(limit, int(samples.sample_count / _MIN_SAMPLES_PER_CLUSTER)), options.criterion)
    responsibilities = search.find_clusters(size).responsibilities
    # With few samples each, full covariances would make the responsibilities 0 or 1 anyway.
    has_correlations = options.covariance_type not in ("auto", LOW_RANK) and not options.is_diagonal
    if options.hard or (has_correlations and has_few_samples(factory)):
        responsibilities = create_indicators(responsibilities.argmax(axis=0), size)
    return samples.create_partition(responsibilities)


def _has_own_noise(factory: MStepFactory) -> bool:
    """Components get their own noise variances only on the way to varying volumes that EM fits to convergence."""
    options = factory.options
    if options.covariance_type in ("auto", LOW_RANK) or get_structure(options.covariance_type).volume == "E":
        return False
    return options.is_diagonal or not has_few_samples(factory)
