"""The samples that the regularized path works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.compute.moments import impute_means
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.fitting.data.subsample import Subsample, draw_subsample
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.wide.embedding import find_inliers
from gaussmix.fitting.wide.memberships import Partition, assign_members, list_members
from gaussmix.fitting.wide.scales import compute_scales

_SAMPLES_PER_COMPONENT, _MAX_ELEMENTS = 100, 1 << 24
_TYPICAL_COMPONENTS = 10


def count_independent_samples(subsample: Subsample) -> float:
    """In the whole dataset. A repeated sample says nothing new about a covariance's shape."""
    dataset = subsample.dataset
    return max(1.0, min(len(subsample) if subsample.is_complete else dataset.summary.n_used, dataset.effective_size))


def has_few_samples(factory: MStepFactory) -> bool:
    """Whether a mixture with full covariances would have more parameters than there are samples."""
    n_components = factory.options.n_components or _TYPICAL_COMPONENTS
    n_parameters = factory.create_structured("VVV").count_parameters(n_components)
    return count_independent_samples(factory.subsample) < n_parameters


@dataclass(frozen=True)
class WorkingSet:
    """Complete samples in the order of their hashes, so that the first ones are a random selection.

    Attributes:
        scales: what each feature is divided by.
        is_whole: whether they are all the dataset's samples, with their values as given.
        interval_variances: those of the samples, if they are whole.
    """

    X: np.ndarray
    weights: np.ndarray
    scales: np.ndarray
    effective_size: float
    is_whole: bool
    interval_variances: np.ndarray | None

    @classmethod
    def from_factory(cls, factory: MStepFactory) -> WorkingSet:
        """The fit's subsample, or a larger one if that has too few samples per component."""
        options = factory.options
        subsample = factory.subsample
        scales = compute_scales(factory)
        dataset, n_components = subsample.dataset, options.n_components or 1
        is_whole = subsample.is_complete and not dataset.has_missing
        size = min(_SAMPLES_PER_COMPONENT * n_components, _MAX_ELEMENTS // dataset.n_features)
        if not subsample.is_complete and size > len(subsample):
            subsample = draw_subsample(dataset, size)
        X, weights = subsample.X, subsample.weights
        if dataset.has_missing:
            X = impute_means(X, weights, dataset.summary.ranges.minima)
        if options.is_robust:  # outliers would take a cluster of the initial partitions
            inliers, is_whole = find_inliers(X, scales), False
            if len(inliers) >= n_components:
                X, weights = X[inliers], weights[inliers]
        intervals = subsample.resolution.interval_variances if is_whole else None
        return cls(X, weights, scales, dataset.effective_size, is_whole, intervals)

    @cached_property
    def sample_count(self) -> float:
        """The number of independent samples."""
        return max(1.0, min(len(self.X), self.effective_size))

    def take_first(self, count: int) -> WorkingSet:
        if count >= len(self.X):
            return self
        return WorkingSet(self.X[:count], self.weights[:count], self.scales, self.effective_size, False, None)

    def create_partition(self, responsibilities: np.ndarray) -> Partition:
        """From (n_components, n_samples)."""
        members = list_members(responsibilities, self.weights)
        return Partition(self.X, members, self.sample_count, self.is_whole, self.interval_variances)

    def assign_samples(self, parameters: MixtureParameters) -> Partition:
        members = assign_members(self.X, self.weights, parameters)
        return Partition(self.X, members, self.sample_count, self.is_whole, self.interval_variances)
