"""EM for a low-rank mixture of embedded samples, in float32. Every step chooses the rank again.

It serves only to find a partition, so it keeps responsibilities between steps and has none of a fit's options.
"""

from typing import NamedTuple

import numpy as np

from gaussmix.fitting.wide.embedding import Embedding
from gaussmix.fitting.wide.memberships import MIN_RESPONSIBILITY
from gaussmix.fitting.wide.partitions import create_indicators
from gaussmix.fitting.wide.rank import choose_rank, compute_penalty, compute_rank_limit

_LOWEST_LOG_ODDS = -30.0  # keeps float32 away from subnormal numbers, which are slow
_MIN_NOISE_VARIANCE = 1e-6  # float32 resolves no less, at a total variance of 1
_MIN_GAIN = 2e-3  # per sample and step
_MAX_POOLED_SAMPLES = 100  # per component; with more, own axes cost too little for shared ones to matter
_NOISE_PSEUDO_COUNT = 5  # samples of the shared noise variance in a component's own


class SubspaceFit(NamedTuple):
    """The state between EM steps.

    Attributes:
        responsibilities: (n_components, n_samples).
        axes: (n_components, n_axes, n_dimensions). All are updated, and the first `rank` are in the model.
        score: the penalized log-likelihood per sample.
        entropy: of the responsibilities' best assignment, per sample.
    """

    responsibilities: np.ndarray
    axes: np.ndarray
    rank: int = 0
    score: float = -np.inf
    entropy: float = 0.0

    @property
    def n_components(self) -> int:
        return len(self.responsibilities)


class _Components(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    eigenvalues: np.ndarray
    traces: np.ndarray


class SubspaceEM:
    """With `shares_noise`, components cannot sort samples by their magnitude, such as images by their contrast.

    `compares_sizes` makes the penalty that of BIC, which is the same for any number of components.
    """

    def __init__(self, embedding: Embedding, shares_noise: bool, compares_sizes: bool = False) -> None:
        self.embedding = embedding
        self.shares_noise = shares_noise
        self.compares_sizes = compares_sizes
        self.n_dimensions = embedding.Z.shape[1]
        self._norms = np.vecdot(embedding.Z, embedding.Z)
        self._covariance = (embedding.Z.T * embedding.weights) @ embedding.Z

    def create_fit(self, labels: np.ndarray, n_components: int) -> SubspaceFit:
        no_axes = np.empty((n_components, 0, self.n_dimensions), np.float32)
        return SubspaceFit(create_indicators(labels, n_components), no_axes)

    def improve_fit(self, fit: SubspaceFit, max_rank: int, max_iter: int) -> SubspaceFit:
        """The rank can grow only if the last run used all its axes."""
        limit = min(max_rank, compute_rank_limit(self.embedding.sample_count, fit.n_components, self.n_dimensions))
        n_added = limit - fit.axes.shape[1] if fit.rank == fit.axes.shape[1] else 0
        if n_added > 0:
            added = np.random.default_rng(limit).standard_normal((n_added, self.n_dimensions), np.float32)
            added = np.broadcast_to(added * self.embedding.Z.std(axis=0), (fit.n_components, *added.shape))
            # Where one dimension dominates, the added axes are nearly parallel, and float32 would lose their span.
            axes = np.linalg.qr(np.concatenate([fit.axes, added], axis=1).mT)[0].mT
            fit = fit._replace(axes=np.ascontiguousarray(axes), score=-np.inf)
        for _ in range(max_iter):
            previous_score = fit.score
            fit = self._assign_samples(self._update_components(fit))
            if abs(fit.score - previous_score) < _MIN_GAIN:
                break
        return fit

    def _update_components(self, fit: SubspaceFit) -> _Components:
        """One step of subspace iteration on each component's covariance."""
        Z, axes = self.embedding.Z, fit.axes
        weighted = fit.responsibilities * self.embedding.weights
        weights = weighted.sum(axis=1) + np.float32(1e-20)
        weighted /= weights[:, None]
        means = weighted @ Z
        traces = np.maximum(weighted @ self._norms - np.vecdot(means, means), 0).astype(float)
        if axes.shape[1] == 0:
            return _Components(weights, means, axes, np.empty((len(means), 0)), traces)
        products = np.empty(axes.shape)
        for k, is_member in enumerate(fit.responsibilities > MIN_RESPONSIBILITY):
            members = is_member.nonzero()[0]
            deviations = Z.take(members, axis=0)
            deviations -= means[k]
            products[k] = (axes[k] @ deviations.T * weighted[k].take(members)) @ deviations
        # The Nystrom approximation. Its shift keeps the axes of a component that has too few samples.
        products += (1e-4 * traces[:, None, None] + 1e-10) * axes
        roots = np.linalg.inv(np.linalg.cholesky(products @ axes.mT)) @ products
        eigenvalues, rotations = np.linalg.eigh(roots @ roots.mT)
        eigenvalues, rotations = eigenvalues[:, ::-1], rotations[:, :, ::-1]
        axes = (rotations.mT @ roots / np.sqrt(eigenvalues)[:, :, None]).astype(np.float32)
        return _Components(weights, means, axes, np.maximum(eigenvalues - 1e-4 * traces[:, None], 0), traces)

    def _assign_samples(self, components: _Components) -> SubspaceFit:
        weights, means, traces = components.weights, components.means, components.traces
        Z, sample_weights, sample_count = self.embedding.Z, self.embedding.weights, self.embedding.sample_count
        n_components, n_dimensions = means.shape
        penalty = compute_penalty(sample_count, 1 if self.compares_sizes else n_components)
        axes, eigenvalues, rank = self._choose_axes(components, penalty)
        noise = self._estimate_noise(weights, (traces - eigenvalues[:, :rank].sum(axis=1)) / (n_dimensions - rank))
        ratios = np.maximum(eigenvalues[:, :rank] / noise, 1.0)

        # Twice the log joint density times the noise variance, by Woodbury's identity.
        log_joint = (2 * means) @ Z.T
        log_joint -= self._norms
        if rank:
            basis = axes[:, :rank] * np.sqrt(1 - 1 / ratios).astype(np.float32)[:, :, None]
            projections = (basis.reshape(-1, n_dimensions) @ Z.T).reshape(n_components, rank, -1)
            projections -= basis @ means[:, :, None]
            log_joint += np.einsum("krn,krn->kn", projections, projections)
        log_determinants = np.log(ratios).sum(axis=1, keepdims=True) + n_dimensions * np.log(noise)
        offsets = noise * (2 * np.log(weights[:, None]) - log_determinants) - np.vecdot(means, means)[:, None]
        log_joint += offsets.astype(np.float32)
        log_joint *= (0.5 / noise).astype(np.float32)

        best = log_joint.max(axis=0)
        log_joint -= best
        odds = np.exp(np.maximum(log_joint, _LOWEST_LOG_ODDS, out=log_joint), out=log_joint)
        totals = odds.sum(axis=0)
        odds /= totals
        entropy = float(sample_weights @ np.log(totals))
        n_parameters = n_components * (1 + n_dimensions) + len(axes) * (rank * n_dimensions - rank * (rank - 1) // 2)
        score = float(sample_weights @ best.astype(float)) + entropy - penalty * n_parameters
        return SubspaceFit(odds, components.axes, rank, score, entropy)

    def _choose_axes(self, components: _Components, penalty: float) -> tuple[np.ndarray, np.ndarray, int]:
        """Each component's own axes and eigenvalues, or one set for all if that scores better; and their rank.

        Shared axes absorb a factor that affects all clusters alike, such as a batch effect, at one cluster's cost.
        """
        weights, means, axes, eigenvalues, traces = components
        own = choose_rank(eigenvalues, weights, weights @ traces, self.n_dimensions, penalty)
        is_small = self.embedding.sample_count < _MAX_POOLED_SAMPLES * len(weights)
        if not (is_small and self.shares_noise and axes.shape[1]):
            return axes, eigenvalues, own.rank
        values, vectors = np.linalg.eigh(self._covariance - (means.T * weights) @ means)
        values = values[None, ::-1][:, : axes.shape[1]].astype(float)
        vectors = vectors.T[None, ::-1]
        shared = choose_rank(values, np.ones(1), weights @ traces, self.n_dimensions, penalty)
        return (vectors, values, shared.rank) if shared.gain > own.gain else (axes, eigenvalues, own.rank)

    def _estimate_noise(self, weights: np.ndarray, residual_variances: np.ndarray) -> np.ndarray:
        """Each component's noise variance: (n_components, 1)."""
        shared = weights @ residual_variances
        counts = weights * self.embedding.sample_count
        own_fractions = counts / (counts + _NOISE_PSEUDO_COUNT) * (not self.shares_noise)
        return np.maximum(shared + own_fractions * (residual_variances - shared), _MIN_NOISE_VARIANCE)[:, None]
