"""Splits and merges components while keeping the mixture's mean and covariance.

For Student-t components, the operations act on locations and scale matrices.
"""

from typing import NamedTuple, Protocol

import numpy as np

from gaussmix.compute.covariance import Covariance, FullCovariance, LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SPLIT_OFFSET, SufficientStatistics, compute_merge_costs, merge_statistics
from gaussmix.distributions.axes import orient_axes
from gaussmix.distributions.blocks import iterate_blocks
from gaussmix.distributions.parameter_validation import create_checked_parameters

_MAX_DENSE_FEATURES = 32  # up to this n_features, full matrices are small and score faster than low-rank ones
_BLOCK_ELEMENTS = 1_000_000


class _MergeState(Protocol):
    """Components that are merged in place."""

    weights: np.ndarray
    means: np.ndarray

    def absorb_component(self, target: int, source: int) -> None:
        """If neither component has any weight, `target` is unchanged."""

    def compute_costs(self, k: int, others: np.ndarray) -> np.ndarray:
        """Runnalls' bound on the log-likelihood that is lost by merging component `k` with each of `others`."""

    def collect_covariances(self, components: np.ndarray) -> Covariance: ...


class _DenseState:
    def __init__(self, parameters: MixtureParameters) -> None:
        self.weights, self.means = parameters.weights.copy(), parameters.means.copy()
        self.covariances = FullCovariance(parameters.covariances.to_full().values.copy())
        self.statistics = SufficientStatistics(self.weights, self.means, self.covariances)

    def absorb_component(self, target: int, source: int) -> None:
        merged = merge_statistics(self.statistics.take([target]), self.statistics.take([source]))
        if merged.occupancy[0] > 0:
            self.weights[target], self.means[target] = merged.occupancy[0], merged.means[0]
            self.covariances.values[target] = merged.covariances.values[0]

    def compute_costs(self, k: int, others: np.ndarray) -> np.ndarray:
        return compute_merge_costs(self.statistics, np.full(len(others), k), others)

    def collect_covariances(self, components: np.ndarray) -> Covariance:
        return self.covariances.take(components)


class _MergedPairs(NamedTuple):
    means: np.ndarray
    covariances: LowRankCovariance


class _LowRankState:
    """A merged pair has the loadings of both components and one more for their means' difference, so ranks vary."""

    def __init__(self, parameters: MixtureParameters) -> None:
        covariances = parameters.covariances
        self.weights, self.means = parameters.weights.copy(), parameters.means.copy()
        self.log_determinants = covariances.log_determinants.copy()
        if isinstance(covariances, LowRankCovariance):
            self.noise_variances = covariances.noise_variances.copy()
            self.loadings = [loadings[:, loadings.any(axis=0)] for loadings in covariances.loadings]
        else:
            self.noise_variances = covariances.variances.copy()
            self.loadings = [np.empty((covariances.n_features, 0))] * len(covariances)

    def _merge_pairs(self, k: int, others: np.ndarray) -> _MergedPairs:
        """`others` all have the same rank."""
        totals = self.weights[k] + self.weights[others]
        fractions = np.divide(self.weights[others], totals, np.zeros(len(others)), where=totals > 0)[:, None]
        differences = self.means[others] - self.means[k]
        loadings = [
            np.sqrt(1 - fractions)[:, None] * self.loadings[k],
            np.sqrt(fractions)[:, None] * np.array([self.loadings[j] for j in others]),
            (np.sqrt(fractions * (1 - fractions)) * differences)[:, :, None],
        ]
        noise_variances = (1 - fractions) * self.noise_variances[k] + fractions * self.noise_variances[others]
        covariances = LowRankCovariance.from_loadings(np.concatenate(loadings, axis=2), noise_variances)
        return _MergedPairs(self.means[k] + fractions * differences, covariances)

    def absorb_component(self, target: int, source: int) -> None:
        means, covariances = self._merge_pairs(target, np.array([source]))
        loadings = covariances.loadings[0]
        if covariances.rank > covariances.n_features:
            loadings = np.linalg.qr(loadings.T, mode="r").T
        self.weights[target] += self.weights[source]
        self.means[target], self.loadings[target] = means[0], loadings
        self.noise_variances[target] = covariances.noise_variances[0]
        self.log_determinants[target] = _compute_log_determinants(covariances)[0]

    def compute_costs(self, k: int, others: np.ndarray) -> np.ndarray:
        ranks = np.array([self.loadings[j].shape[1] for j in others])
        merged = np.empty(len(others))
        for rank in np.unique(ranks):
            indices = np.flatnonzero(ranks == rank)
            block_size = _BLOCK_ELEMENTS // (self.loadings[k].size + (rank + 1) * self.means.shape[1])
            for block in iterate_blocks(len(indices), block_size):
                pairs = self._merge_pairs(k, others[indices[block]])
                merged[indices[block]] = _compute_log_determinants(pairs.covariances)
        own_costs = self.weights[k] * (merged - self.log_determinants[k])
        return (own_costs + self.weights[others] * (merged - self.log_determinants[others])) / 2

    def collect_covariances(self, components: np.ndarray) -> Covariance:
        rank = max(self.loadings[k].shape[1] for k in components)
        padded = np.zeros((len(components), self.means.shape[1], rank))
        for loadings, k in zip(padded, components, strict=True):
            loadings[:, : self.loadings[k].shape[1]] = self.loadings[k]
        return LowRankCovariance.from_loadings(padded, self.noise_variances[components])


def _compute_log_determinants(covariances: LowRankCovariance) -> np.ndarray:
    """By the matrix determinant lemma, which is faster than the SVD in `factorize`."""
    scaled = covariances.loadings.mT / covariances.noise_deviations
    capacitances = np.eye(covariances.rank) + scaled @ scaled.mT
    return np.log(covariances.noise_variances).sum(axis=1) + np.linalg.slogdet(capacitances)[1]


def _create_state(parameters: MixtureParameters) -> _MergeState:
    covariances = parameters.covariances
    if isinstance(covariances, LowRankCovariance):
        return _LowRankState(parameters)
    is_dense = isinstance(covariances, FullCovariance) or covariances.n_features <= _MAX_DENSE_FEATURES
    return _DenseState(parameters) if is_dense else _LowRankState(parameters)


def _collect_parameters(parameters: MixtureParameters, state: _MergeState, targets: np.ndarray) -> MixtureParameters:
    """`targets` gives the component that each original one was merged into."""
    kept, groups = np.unique(targets, return_inverse=True)
    dofs = None
    if parameters.dofs is not None:  # the weighted harmonic mean, since tail weight is proportional to 1 / dof
        weights = np.maximum(parameters.weights, 1e-100)
        dofs = np.bincount(groups, weights) / np.bincount(groups, weights / parameters.dofs)
        dofs = np.where(np.bincount(groups) == 1, parameters.dofs[kept], dofs)
    weights = state.weights[kept]
    means = state.means[kept]
    covariances = state.collect_covariances(kept)
    return create_checked_parameters(weights, means, covariances, "The result", dofs=dofs, noise=parameters.noise)


def merge_pair(parameters: MixtureParameters, first: int, second: int) -> MixtureParameters:
    """Component `second` is merged into component `first`."""
    state, targets = _create_state(parameters), np.arange(len(parameters))
    state.absorb_component(first, second)
    targets[second] = first
    return _collect_parameters(parameters, state, targets)


def reduce_components(parameters: MixtureParameters, n_components: int) -> MixtureParameters:
    """Repeatedly merge the pair that costs the least likelihood."""
    initial_count = len(parameters)
    if n_components == initial_count:
        return parameters
    state = _create_state(parameters)
    targets = np.arange(initial_count)
    costs = np.full((initial_count, initial_count), np.inf)
    for k in range(initial_count - 1):
        costs[k, k + 1 :] = state.compute_costs(k, targets[k + 1 :])
    for _ in range(initial_count - n_components):
        i, j = divmod(int(costs.argmin()), initial_count)
        state.absorb_component(i, j)
        targets[targets == j], costs[j], costs[:, j] = i, np.inf, np.inf
        others = np.unique(targets[targets != i])
        costs[np.minimum(others, i), np.maximum(others, i)] = state.compute_costs(i, others)
    return _collect_parameters(parameters, state, targets)


def _narrow_low_rank(component: LowRankCovariance) -> tuple[np.ndarray, Covariance]:
    """Along the loadings' longest axis, or one feature's noise if that is longer. Both keep the low-rank form."""
    loadings = component.loadings[0]
    noise_variances = component.noise_variances[0].copy()
    directions, lengths, rotation = np.linalg.svd(loadings, full_matrices=False)
    if lengths.max(initial=0) ** 2 > noise_variances.max():
        axis = directions[:, 0] * lengths[0]
        loadings = loadings - (1 - np.sqrt(1 - SPLIT_OFFSET**2)) * np.outer(axis, rotation[0])
        axis *= orient_axes(axis[:, None])
    else:
        axis = np.sqrt(noise_variances) * (np.arange(component.n_features) == noise_variances.argmax())
        noise_variances -= (SPLIT_OFFSET * axis) ** 2
    return SPLIT_OFFSET * axis, LowRankCovariance.from_loadings(loadings[None], noise_variances[None])


def _narrow_component(component: Covariance) -> tuple[np.ndarray, Covariance]:
    """The offset of the halves' means, and their covariance."""
    if isinstance(component, LowRankCovariance):
        return _narrow_low_rank(component)
    explicit = component.to_explicit()
    offsets = SPLIT_OFFSET * explicit.find_principal_axes()
    return offsets[0], explicit.add_outer_products(offsets, -1.0)


def split_component(parameters: MixtureParameters, k: int) -> MixtureParameters:
    """The halves of component `k` are at the indices `k` and `k + 1`."""
    offset, narrowed = _narrow_component(parameters.covariances.take([k]))
    copied = parameters.take(np.insert(np.arange(len(parameters)), k, k))
    halves = slice(k, k + 2)
    weights = copied.weights
    means = copied.means
    values = copied.covariances.values
    weights[halves] /= 2
    means[halves] += [-offset, offset]
    values[halves] = narrowed.values
    covariances = type(narrowed)(values)  # type: ignore[call-arg]
    return create_checked_parameters(weights, means, covariances, "The result", dofs=copied.dofs, noise=copied.noise)
