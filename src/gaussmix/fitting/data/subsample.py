"""The samples that the search runs on.

They are selected by hash keys of their values, so the subsample does not depend on the samples' order, on how they are
divided into blocks, or on whether a sample is repeated or weighted.
"""

from collections.abc import Iterator
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import HostBatch, PreparedBatch, prepare_batch
from gaussmix.compute.batch import DEFAULT_OPTIONS, Batch, Dtype, EStepOptions
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.moments import compute_moments, impute_means
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.fitting.data.dataset import Dataset
from gaussmix.fitting.data.resolution import Resolution, measure_resolution
from gaussmix.fitting.data.summary import UniqueSamples

_MIN_SAMPLING_RATIO = 1.5  # a dataset smaller than this many subsamples is taken whole
_MAX_SAMPLES, _MAX_ELEMENTS = 400_000, 3_000_000
_MIN_PROBE_SIZE, _PROBE_ELEMENTS = 100, 50_000
_BLOCK_WEIGHT = 4
_RARE_FRACTION = 0.1
_MIN_MEMBERSHIP = 0.03  # the responsibility from which a sample counts toward a component's splits and merges
_MEMBERSHIP_CUTOFF = -8.0
_TABLE_ELEMENTS = 1 << 18
_MAX_SORTED_COMPONENTS = 48  # with more, the kernel keeps its own order and candidate lists
_MIN_SORTING_WORK = 2_000_000  # multiply-adds in an E-step


class Memberships(NamedTuple):
    """Each (sample, component) whose responsibility is not negligible. Those of one sample are adjacent."""

    samples: np.ndarray
    components: np.ndarray
    responsibilities: np.ndarray


class Subsample:
    """Distinct samples of a dataset.

    Attributes:
        weights: the effective samples of the dataset that each stands for.
        support: what each counts toward a component's support: 1, or more if it is repeated more than is typical.
        is_complete: whether these are all the dataset's samples.
    """

    def __init__(
        self, dataset: Dataset, unique: UniqueSamples, probabilities: np.ndarray | None, use_intervals: bool = True
    ) -> None:
        """`probabilities` are those with which the samples were selected; None if all were."""
        self.dataset, self.unique, self.probabilities = dataset, unique, probabilities
        self.X = unique.X
        self.is_complete = probabilities is None
        self.use_intervals = use_intervals
        weights = unique.weights
        if probabilities is not None:
            is_certain, weights = probabilities == 1, weights / probabilities
            remaining_weight = dataset.total_weight - weights[is_certain].sum()
            weights[~is_certain] *= remaining_weight / (weights[~is_certain].sum() + TINY)
            weights = np.maximum(weights, unique.weights)
        self.weights = weights / dataset.weight_unit
        typical_weight = np.partition(unique.weights, (len(weights) - 1) // 2)[(len(weights) - 1) // 2]
        if dataset.weight_type == "sampling":  # only a block of copies weighs this much more than a heavy sample
            typical_weight = _BLOCK_WEIGHT * dataset.weight_unit
        self.support = np.maximum(unique.weights / typical_weight, 1.0)
        self.total_support = float(self.support.sum())
        self.has_unit_support = np.array_equal(self.support, self.weights)
        self._set_order(None)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def resolution(self) -> Resolution:
        copy_counts = self.unique.weights
        if self.dataset.weight_type == "sampling":
            copy_counts = copy_counts / copy_counts.min()

        def measure(count: int) -> Resolution:
            ranges = self.dataset.summary.ranges
            return measure_resolution(self.X[:count], self.weights[:count], copy_counts[:count], ranges)

        # Sorting every feature can cost more than the fit. The first samples, in hash order, show any repeats.
        n_features = self.dataset.n_features
        count = max(_MIN_PROBE_SIZE, _PROBE_ELEMENTS // n_features)
        resolution = measure(count)
        if count < len(self) and resolution.interval_variances is not None:
            resolution = measure(len(self))
        return resolution if self.use_intervals else resolution._replace(interval_variances=None)

    @cached_property
    def weight_per_support(self) -> float:
        return self.dataset.effective_size / self.total_support

    def sort_by_labels(self, labels: np.ndarray) -> None:
        """Later E-steps read each component's samples together, which lets the kernel skip most components."""
        self._set_order(np.argsort(labels, kind="stable"))

    def _set_order(self, order: np.ndarray | None) -> None:
        self._order = order
        self.batch = HostBatch(Batch(self._reorder(self.X), self._reorder(self.weights), self.dataset.has_missing))
        self.__dict__.pop("smoothed_batch", None)

    def _reorder(self, values: np.ndarray) -> np.ndarray:
        return values if self._order is None else values.take(self._order, axis=0)

    @cached_property
    def smoothed_batch(self) -> HostBatch:
        """`batch` with each repeated value spread over its interval, so that no component gains by fitting it."""
        intervals = self.resolution.interval_variances
        if intervals is None:
            return self.batch
        return HostBatch(self.batch.batch._replace(interval_variances=self._reorder(intervals)))

    def _prepare(self, parameters: MixtureParameters) -> PreparedBatch:
        return self.batch if parameters.covariances.has_fused_kernel else prepare_batch(self.batch.batch, parameters)

    def accumulate_statistics(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        """Of the values as given."""
        return self._prepare(parameters).accumulate_statistics(parameters, options)

    def accumulate_smoothed(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        prepared = self.smoothed_batch if parameters.covariances.has_fused_kernel else self._prepare(parameters)
        return prepared.accumulate_statistics(parameters, options)

    def estimate_work(self, parameters: MixtureParameters) -> int:
        """The multiply-adds of one E-step."""
        return self.batch.estimate_work(parameters)

    def can_grow(self, factor: int) -> bool:
        return factor * len(self) <= min(_MAX_SAMPLES, _MAX_ELEMENTS // self.dataset.n_features)

    def compute_moments(self, form: type[ExplicitCovariance], is_smoothed: bool = False) -> SufficientStatistics:
        """The statistics of one component, with each missing value at its feature's mean."""
        X = self.X
        intervals = self.resolution.interval_variances if is_smoothed else None
        if self.dataset.has_missing:
            X = impute_means(X, self.weights, self.dataset.summary.ranges.minima)
        return compute_moments(Batch(X, self.weights, interval_variances=intervals), form)

    def compute_support(
        self, parameters: MixtureParameters, statistics: SufficientStatistics, hard: bool
    ) -> np.ndarray:
        """How many distinct samples each component holds, given the statistics of `parameters`."""
        if self.has_unit_support:
            return statistics.occupancy
        batch = self.smoothed_batch.batch._replace(weights=self._reorder(self.support))
        return HostBatch(batch).compute_occupancy(parameters, hard)

    def _iterate_responsibilities(
        self, parameters: MixtureParameters, dtype: Dtype = "float64"
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Blocks of (n_samples, n_components) in the E-steps' order, each with the index of its first sample."""
        block_size = max(1, _TABLE_ELEMENTS // len(parameters))
        options = EStepOptions(False, _MEMBERSHIP_CUTOFF, dtype)
        whole = self.smoothed_batch if parameters.covariances.has_fused_kernel else self._prepare(parameters)
        X, _, has_missing, _, intervals = whole.batch
        for start in range(0, len(self), block_size):
            span, prepared = slice(start, start + block_size), whole
            if block_size < len(self):
                block = Batch(X[span], None, has_missing, None, None if intervals is None else intervals[span])
                prepared = prepare_batch(block, parameters)
            yield start, prepared.compute_responsibilities(parameters, options)[:, : len(parameters)]

    def find_memberships(self, parameters: MixtureParameters, dtype: Dtype = "float64") -> Memberships:
        blocks, n_components = [], len(parameters)
        for start, responsibilities in self._iterate_responsibilities(parameters, dtype):
            indices = np.flatnonzero(responsibilities > min(_MIN_MEMBERSHIP, 1 / n_components))
            samples, components = np.divmod(indices, n_components)
            values = responsibilities[samples, components]
            blocks.append(
                (start + samples if self._order is None else self._order[start + samples], components, values)
            )
        memberships = Memberships(*(blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))))
        if 1 < n_components < _MAX_SORTED_COMPONENTS and self.estimate_work(parameters) > _MIN_SORTING_WORK:
            labels = np.zeros(len(self), np.uint16)
            is_main = memberships.responsibilities > 0.5
            labels[memberships.samples] = memberships.components
            labels[memberships.samples[is_main]] = memberships.components[is_main]
            self.sort_by_labels(labels)
        return memberships

    def average_interval_variances(self, parameters: MixtureParameters) -> np.ndarray | None:
        """The mean over each component's samples: (n_components, n_features), or None without intervals."""
        intervals = self.smoothed_batch.batch.interval_variances
        if intervals is None:
            return None
        sums = np.zeros(parameters.means.shape)
        occupancy = np.zeros(len(parameters))
        weights = self.batch.batch.weights
        assert weights is not None
        for start, responsibilities in self._iterate_responsibilities(parameters):
            span = slice(start, start + len(responsibilities))
            weighted = responsibilities.T * weights[span]
            sums += weighted @ intervals[span]
            occupancy += weighted.sum(axis=1)
        return sums / (occupancy[:, None] + TINY)

    def compute_purities(self, memberships: Memberships, n_components: int) -> np.ndarray:
        """Each component's mean responsibility for its own samples."""
        weights = self.weights[memberships.samples] * memberships.responsibilities
        totals = np.bincount(memberships.components, weights, n_components)
        return np.bincount(memberships.components, weights * memberships.responsibilities, n_components) / (
            totals + TINY
        )

    def add_least_likely(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS, groups_samples: bool = False
    ) -> Subsample:
        """Add, at their own weights, the samples that `parameters` explain worst, such as a rare cluster's."""
        if self.probabilities is None:
            return self
        count = int(_RARE_FRACTION * len(self))

        def keep_least_likely(first: UniqueSamples, second: UniqueSamples) -> UniqueSamples:
            both = first.merge(second)
            log_densities = prepare_batch(Batch(both.X, None, True), parameters).compute_log_density(parameters)
            return both.take(np.sort(np.argsort(log_densities)[:count]))

        rare = self.dataset.map_reduce(
            methodcaller("select_least_likely", parameters, count, options, groups_samples), keep_least_likely
        )
        others = np.flatnonzero(~np.isin(self.unique.keys, rare.keys, assume_unique=True))
        probabilities = np.concatenate([self.probabilities[others], np.ones(len(rare.keys))])
        return Subsample(self.dataset, self.unique.take(others).concatenate(rare), probabilities, self.use_intervals)


def choose_subsample_size(n_components: int | None, n_features: int, is_searched: bool) -> int:
    """Without a search, the subsample only sets the variance floor and completes the initial parameters."""
    if is_searched:
        size = max(5000, (n_components or 10) * max(200, 15 * n_features))
    else:
        size = max(2000, 50 * (n_components or 1))
    return max(min(size, _MAX_SAMPLES, _MAX_ELEMENTS // n_features), 4 * (n_components or 1))


def draw_subsample(dataset: Dataset, size: int, use_intervals: bool = True) -> Subsample:
    """About `size` distinct samples. Those that are heavy, by weight or by repetition, are all selected."""
    summary = dataset.summary
    if summary.n_used <= size or (n_unique := summary.estimate_unique_count()) < _MIN_SAMPLING_RATIO * size:
        unique = dataset.map_reduce(methodcaller("select_by_key", 1.0), UniqueSamples.merge)
        return Subsample(dataset, unique, None, use_intervals)
    rate = size / n_unique
    is_heavy = summary.bucket_weights > dataset.total_weight * (2 / size + 4 / len(summary.bucket_weights))
    unique = dataset.map_reduce(
        methodcaller("select_by_key", rate, is_heavy if is_heavy.any() else None), UniqueSamples.merge
    )
    return Subsample(dataset, unique, np.where(is_heavy[unique.keys & (len(is_heavy) - 1)], 1.0, rate), use_intervals)
