"""Which samples belong to each component, and the moments that follow."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import DiagonalCovariance, ExplicitCovariance, FullCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics

MIN_RESPONSIBILITY = 1e-2  # below it, a sample is left out of a component's moments
_EMPTY_COUNT = 1e-3  # samples
_TABLE_ELEMENTS = 1 << 20


class Members(NamedTuple):
    """One component's samples, and their weights times their responsibilities."""

    indices: np.ndarray
    weights: np.ndarray


class Partition(NamedTuple):
    """Complete samples `X`, softly divided among components.

    Attributes:
        sample_count: the number of independent samples.
        is_whole: whether these are all the dataset's samples, with their values as given.
        interval_variances: (n_samples, n_features), or None if no values repeat or they are unknown.
    """

    X: np.ndarray
    members: list[Members]
    sample_count: float
    is_whole: bool
    interval_variances: np.ndarray | None

    @property
    def occupancy(self) -> np.ndarray:
        """A component with no samples keeps a little, so that EM can give it some."""
        occupancy = np.array([weights.sum() for _, weights in self.members])
        return np.maximum(occupancy, _EMPTY_COUNT * occupancy.sum() / self.sample_count + TINY)

    def centre_members(self, component: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and rows D whose product D^T D is the covariance."""
        indices, weights = self.members[component]
        origin = self.X[indices[0] if len(indices) else 0]
        fractions = weights / (weights.sum() + TINY)
        deviations = self.X.take(indices, axis=0)
        deviations -= origin  # keeps a constant feature exact
        offset = fractions @ deviations
        deviations -= offset
        deviations *= np.sqrt(fractions)[:, None]
        return origin + offset, deviations

    def compute_statistics(self, form: type[ExplicitCovariance]) -> SufficientStatistics:
        shape = len(self.members), self.X.shape[1]
        means, covariances = np.empty(shape), form.create_zeros(*shape)
        for k, values in enumerate(covariances.values):
            means[k], deviations = self.centre_members(k)
            if form is DiagonalCovariance:
                np.einsum("nd,nd->d", deviations, deviations, out=values[0])
            else:
                assert form is FullCovariance
                np.matmul(deviations.T, deviations, out=values)
        return SufficientStatistics(self.occupancy, means, covariances)

    @property
    def is_hard(self) -> bool:
        return sum(len(indices) for indices, _ in self.members) == len(self.X)

    def compute_labels(self) -> np.ndarray:
        """For each sample, one of the components that it belongs to."""
        labels = np.zeros(len(self.X), np.uint16)
        for k, (indices, _) in enumerate(self.members):
            labels[indices] = k
        return labels

    def average_interval_variances(self) -> np.ndarray | None:
        """The mean over each component's samples: (n_components, n_features)."""
        if (intervals := self.interval_variances) is None:
            return None
        return np.array([weights @ intervals[indices] / (weights.sum() + TINY) for indices, weights in self.members])

    def compute_agreement(self, parameters: MixtureParameters) -> float:
        """The fraction of the weight that `parameters` assign to the same component."""
        labels = prepare_batch(Batch(self.X), parameters).predict_labels(parameters)
        kept = sum(weights @ (labels[indices] == k) for k, (indices, weights) in enumerate(self.members))
        return float(kept / self.occupancy.sum())


def list_members(responsibilities: np.ndarray, weights: np.ndarray, offset: int = 0) -> list[Members]:
    """From (n_components, n_samples), for samples whose indices start at `offset`."""
    is_member = (responsibilities > MIN_RESPONSIBILITY) | (responsibilities == responsibilities.max(axis=0))
    kept = (responsibilities * is_member).astype(float)
    kept *= weights / (kept.sum(axis=0) + TINY)
    return [Members(offset + (indices := np.flatnonzero(row)), row[indices]) for row in kept]


def assign_members(X: np.ndarray, weights: np.ndarray, parameters: MixtureParameters) -> list[Members]:
    """By an E-step. The noise component's samples belong to none."""
    size, blocks = max(1, _TABLE_ELEMENTS // len(parameters)), []
    for start in range(0, len(X), size):
        span = slice(start, start + size)
        responsibilities = prepare_batch(Batch(X[span]), parameters).compute_responsibilities(parameters)
        blocks.append(list_members(responsibilities.T, weights[span], start)[: len(parameters)])
    return [Members(*map(np.concatenate, zip(*parts, strict=True))) for parts in zip(*blocks, strict=True)]
