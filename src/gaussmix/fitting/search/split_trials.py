"""Trial splits: many two-component mixtures, each on one component's samples, fitted together by one EM run."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import HostBatch, estimate_sample_work
from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.parameters import LOG_2PI, MixtureParameters, assemble_parameters, create_moment_parameters
from gaussmix.compute.statistics import TINY, SufficientStatistics, split_statistics
from gaussmix.compute.updates import UpdateRule
from gaussmix.fitting.em.fused import HostEStep, run_fused_em
from gaussmix.fitting.em.loop import StoppingRule
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import Structure, get_structure
from gaussmix.fitting.search.context import SearchContext
from gaussmix.fitting.search.split_starts import Members, SplitStarts, create_split_starts

UNSUPPORTED_GAIN = -1e12  # marks a split that leaves a half with too few samples
_ROUNDS: tuple[tuple[int, int], ...] = (
    (2, 2),
    (3, 1),
)  # EM steps, and the trials of each component that continue after them
_WIDE_FEATURE_COUNT, _WIDE_ROUNDS = 20, ((1, 1), (2, 1))  # with full covariances this wide, samples take sides at once
_MIN_SAVED_WORK = 500_000  # multiply-adds per E-step; dropping trials that cost less does not pay for a second round
_SIDES = np.arange(2)
_CHAIN_FRACTION = 0.3  # of a histogram's divergence: what the first cut through a chain of clusters is credited with
_AMPLE_SUPPORT_PER_FEATURE = 5  # above it, a lower bound on a half's support will do


class Trials(NamedTuple):
    """Per component, its best pair, with fractions as occupancy, and that pair's gain."""

    pairs: SufficientStatistics
    gains: np.ndarray


def index_pairs(indices: np.ndarray) -> np.ndarray:
    """The components of the pairs at `indices`."""
    return (2 * indices[:, None] + _SIDES).ravel()


def _create_jobs(spans: np.ndarray, group_size: int) -> np.ndarray:
    """Those of `HostBatch.accumulate_groups`, with one mixture on each span."""
    jobs = np.empty((len(spans), 3), np.int64)
    jobs[:, :2], jobs[:, 2] = spans, np.arange(0, group_size * len(spans), group_size)
    return jobs


def add_ridge(covariances: ExplicitCovariance, ridges: np.ndarray, structure: Structure) -> ExplicitCovariance:
    """Factorized covariances. Trials only rank splits, so they add the floor, which is faster than clamping to it."""
    covariances = covariances.add_variances(ridges)
    if structure.is_spherical:
        covariances.values[:] = covariances.values.mean(axis=2, keepdims=True)
    factorized = covariances.factorize() or covariances.clamp(ridges).factorize()
    # Rounding can leave even a clamped matrix indefinite; its diagonal never is.
    factorized = factorized or covariances.from_variances(np.abs(covariances.variances) + ridges).factorize()
    assert factorized
    return factorized


class _PairMStep(NamedTuple):
    structure: Structure
    ridges: np.ndarray
    hard: bool = False

    @property
    def update_rule(self) -> UpdateRule:
        letters = ("EII", "VII", "EEE", "VVV")[(not self.structure.is_shared) + 2 * (not self.structure.is_spherical)]
        return UpdateRule(get_structure(letters).constraints, ridges=self.ridges)

    def update_parameters(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None = None
    ) -> MixtureParameters:
        occupancy = statistics.occupancy + TINY
        covariances = statistics.explicit_covariances
        weights = occupancy / (occupancy[::2] + occupancy[1::2]).repeat(2)
        if self.structure.is_shared:
            weighted = covariances.scale(weights).values
            covariances = covariances.with_values((weighted[::2] + weighted[1::2]).repeat(2, axis=0))
        return assemble_parameters(weights, statistics.means, add_ridge(covariances, self.ridges, self.structure))

    def compute_objective(self, parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
        return statistics.log_likelihood


class SplitTrials:
    """The trials of some components, given their samples and their means."""

    def __init__(self, context: SearchContext, m_step: StructuredMStep, members: Members, means: np.ndarray) -> None:
        self.context = context
        self.m_step = m_step
        self.members = members
        self.structure = m_step.structure
        self.batch = HostBatch(Batch(members.X, members.weights, interval_variances=members.interval_variances))
        origins = create_moment_parameters(means, self.structure.form)
        jobs = _create_jobs(members.spans, 1)
        self.parents = parents = self.batch.accumulate_groups(origins, jobs)
        parents.occupancy += TINY
        self.max_weight_per_support = (members.weights / members.support).max(initial=TINY)
        self.ridges = m_step.floor.variances + 1e-10 * np.abs(parents.covariances.variances)
        self.unsplit = add_ridge(parents.explicit_covariances, self.ridges, self.structure)
        mean_distances = self.unsplit.compute_precisions().compute_traces(parents.explicit_covariances)
        self.unsplit_log_likelihoods = (
            -parents.occupancy * (self.unsplit.log_determinants + means.shape[1] * LOG_2PI + mean_distances) / 2
        )

    def run(
        self, pooled: ExplicitCovariance | None, min_support: float, min_outlier_support: float, is_thinned: bool
    ) -> Trials:
        """Start several pairs for each component, and keep fewer after each round of EM steps."""
        config = self.context.config
        subsample = self.context.subsample
        parents = self.parents
        size = len(self.parents)
        regularized = replace(parents, covariances=parents.explicit_covariances.add_variances(self.ridges))
        by_variance = self.structure.volume == "V" and config.use_variance_splits
        by_peak = self.structure.volume == "V" and config.use_peak_splits and not is_thinned
        starts = create_split_starts(self.members, regularized, pooled, min_outlier_support, by_variance, by_peak)
        is_wide = not self.structure.form.is_diagonal and self.m_step.n_features >= _WIDE_FEATURE_COUNT
        pairs = starts.pairs
        owners = np.arange(size).repeat(len(pairs) // (2 * size))
        rounds = _WIDE_ROUNDS if is_wide and (is_thinned or not subsample.is_complete) else _ROUNDS
        sample_work = estimate_sample_work((2, *pairs.covariances.values.shape[1:]))
        if (len(owners) // size - rounds[0][1]) * len(self.members.X) * sample_work < _MIN_SAVED_WORK:
            rounds = ((sum(n_steps for n_steps, _ in rounds), 1),)
        for n_steps, n_survivors in rounds:
            pairs, log_likelihoods, support = self._run_round(
                pairs, owners, n_steps, is_thinned or not subsample.has_unit_support
            )
            fractions = pairs.occupancy.reshape(-1, 2) / parents.occupancy[owners, None]
            gains = log_likelihoods - self.unsplit_log_likelihoods[owners]
            gains = self._discount_small_halves(gains, pairs, support, owners, min_support, min_outlier_support)
            kept = np.argsort(-gains.reshape(size, -1), axis=1, kind="stable")[:, :n_survivors]
            kept = (kept + np.arange(size)[:, None] * (len(owners) // size)).ravel()
            pairs = pairs.take(index_pairs(kept))
            owners, fractions, gains = owners[kept], fractions[kept], gains[kept]
        pairs.occupancy = np.maximum(fractions, 1e-9).ravel()
        trials = Trials(pairs, gains)
        return (
            self._halve_chains(trials, starts) if config.use_chain_splits and starts.chain_divergences.any() else trials
        )

    def _run_round(
        self, pairs: SufficientStatistics, owners: np.ndarray, n_steps: int, needs_support: bool
    ) -> tuple[SufficientStatistics, np.ndarray, np.ndarray]:
        """The pairs' statistics after `n_steps`, their log-likelihoods, and their halves' support (n_pairs, 2)."""
        jobs = _create_jobs(self.members.spans[owners], 2)
        m_step = _PairMStep(self.structure, self.ridges[owners].repeat(2, axis=0))
        initial = m_step.update_parameters(pairs)
        options = self.context.choose_e_step_options(initial)
        result = run_fused_em(HostEStep(self.batch, jobs), m_step, initial, StoppingRule(0.0, n_steps), options=options)
        self.context.work.add(self.batch.estimate_work(result.parameters) // len(self.parents), n_steps + 1)
        support = result.statistics.occupancy.reshape(-1, 2) / self.max_weight_per_support
        if needs_support and support.min() < _AMPLE_SUPPORT_PER_FEATURE * (self.m_step.n_features + 2):
            support_batch = HostBatch(self.batch.batch._replace(weights=self.members.support))
            support = support_batch.compute_group_occupancy(result.parameters, jobs)
        return result.statistics, result.statistics.get_group_log_likelihoods(2), support

    def _discount_small_halves(
        self,
        gains: np.ndarray,
        pairs: SufficientStatistics,
        support: np.ndarray,
        owners: np.ndarray,
        min_support: float,
        min_outlier_support: float,
    ) -> np.ndarray:
        """Subtract what a few outliers gain by a covariance that they cannot support, and mark unsupported splits."""
        if support.min() >= max(min_support, min_outlier_support, 1.0):
            return gains
        occupancy, is_small = pairs.occupancy.reshape(-1, 2), support < min_support
        is_unsupported = is_small.all(axis=1) | (support.min(axis=1) < min_outlier_support)
        if not self.structure.is_shared and (is_small.any(axis=1) & ~is_unsupported).any():
            covariances = add_ridge(pairs.explicit_covariances, self.ridges[owners].repeat(2, axis=0), self.structure)
            log_determinants = covariances.log_determinants.reshape(-1, 2)
            gains = (
                gains
                - (is_small * occupancy * np.maximum(log_determinants[:, ::-1] - log_determinants, 0)).sum(axis=1) / 2
            )
        is_unsupported |= is_small.any(axis=1) & (gains < self.m_step.n_features + 8)
        gains = np.where(is_unsupported, UNSUPPORTED_GAIN + np.arctan(gains / 1e3), gains)
        return np.where((self.members.spans[:, 1] - self.members.spans[:, 0] < 2)[owners], -np.inf, gains)

    def _halve_chains(self, trials: Trials, starts: SplitStarts) -> Trials:
        """One cut through a chain of clusters gains little, though later ones will. Its histogram shows that."""
        pairs, gains = trials
        expected_gains = _CHAIN_FRACTION * starts.chain_divergences * self.parents.occupancy
        null_gain = 3 * (self.m_step.n_features + 3) * self.context.subsample.weight_per_support
        is_halved = (expected_gains > 0) & (gains < np.minimum(expected_gains, null_gain))
        halves = (
            split_statistics(replace(self.parents, covariances=self.unsplit), starts.chain_axes)
            if is_halved.any()
            else ()
        )
        for side, half in enumerate(halves):
            pairs.occupancy[side::2][is_halved] = 0.5
            pairs.means[side::2][is_halved] = half.means[is_halved]
            pairs.covariances.values[side::2][is_halved] = half.covariances.values[is_halved]
        return Trials(pairs, np.where(expected_gains > 0, np.maximum(gains, expected_gains), gains))
