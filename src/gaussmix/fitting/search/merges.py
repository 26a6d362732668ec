"""Which pairs of components could be merged, and what each merge would lose."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import (
    TINY,
    SufficientStatistics,
    compute_merge_costs,
    concatenate_statistics,
    merge_statistics,
)
from gaussmix.fitting.data.subsample import Memberships

_NEIGHBOUR_COUNT = 5
_MAX_OVERLAP_COUNT = 6  # components that share one sample and are counted as overlapping there


class MergeProposals(NamedTuple):
    """Pairs first < second, with the log-likelihood that each would lose, cheapest first."""

    first: np.ndarray
    second: np.ndarray
    losses: np.ndarray

    def take(self, indices: np.ndarray) -> MergeProposals:
        return MergeProposals(self.first[indices], self.second[indices], self.losses[indices])

    def select_disjoint(self, max_count: int) -> MergeProposals:
        """The first pairs that share no component."""
        used: set[int] = set()
        chosen: list[int] = []
        for index, pair in enumerate(zip(self.first.tolist(), self.second.tolist(), strict=True)):
            if len(chosen) == max_count:
                break
            if used.isdisjoint(pair):
                used.update(pair)
                chosen.append(index)
        return self.take(np.array(chosen, int))

    def apply(self, statistics: SufficientStatistics) -> SufficientStatistics:
        indices = np.arange(len(statistics))
        indices[self.first] = len(statistics) + np.arange(len(self.first))
        merged = merge_statistics(statistics.take(self.first), statistics.take(self.second))
        return concatenate_statistics(statistics, merged).take(np.delete(indices, self.second))


def propose_merges(
    parameters: MixtureParameters,
    statistics: SufficientStatistics,
    memberships: Memberships | None,
    weights: np.ndarray,
) -> MergeProposals:
    """Runnalls' bound treats each sample's component as known. Forgetting it regains the entropy of the pair's weights,
    less that of the samples which the two already share. Under hard assignment `memberships` is None.
    """
    size, occupancy = len(statistics), statistics.occupancy + TINY
    overlaps = np.zeros((size, size)) if memberships is None else _compute_overlaps(memberships, weights, size)
    first, second = np.nonzero(np.triu((overlaps > 0) | _find_neighbours(parameters), 1))
    components = SufficientStatistics(occupancy, parameters.means, parameters.explicit_covariances)
    costs = compute_merge_costs(components, first, second)
    losses = costs - _compute_entropy(occupancy[first], occupancy[second]) + overlaps[first, second]
    return MergeProposals(first, second, losses).take(np.argsort(losses, kind="stable"))


def _compute_entropy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return -a * np.log(a / (a + b)) - b * np.log(b / (a + b))


def _compute_overlaps(memberships: Memberships, weights: np.ndarray, size: int) -> np.ndarray:
    samples, components, responsibilities = memberships
    overlaps = np.zeros(size * size)
    for lag in range(1, min(size, _MAX_OVERLAP_COUNT)):
        indices = np.flatnonzero(samples[lag:] == samples[:-lag])
        if len(indices) == 0:
            break
        entropies = weights[samples[indices]] * _compute_entropy(
            responsibilities[indices], responsibilities[indices + lag]
        )
        overlaps += np.bincount(components[indices] * size + components[indices + lag], entropies, size * size)
    return overlaps.reshape(size, size)


def _find_neighbours(parameters: MixtureParameters) -> np.ndarray:
    """Whether each pair is among either one's nearest, in the units of the average component."""
    size = len(parameters)
    if size <= 2 * _NEIGHBOUR_COUNT:
        return np.ones((size, size), bool)
    positions = (parameters.means - parameters.means[0]) / np.sqrt(
        parameters.weights @ parameters.covariances.variances
    )
    norms = (positions**2).sum(axis=1)
    distances = norms[:, None] + norms - 2 * positions @ positions.T
    is_near = distances <= np.partition(distances, _NEIGHBOUR_COUNT, axis=1)[:, _NEIGHBOUR_COUNT, None]
    return is_near | is_near.T
