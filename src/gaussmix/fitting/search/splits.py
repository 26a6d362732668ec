"""Split proposals: for every component, the best pair of Gaussians to replace it, and what that would gain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics, concatenate_statistics
from gaussmix.distributions.conditionals import draw_missing_values
from gaussmix.fitting.data.subsample import Memberships, Subsample
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.search.context import SearchContext
from gaussmix.fitting.search.split_starts import Members
from gaussmix.fitting.search.split_trials import UNSUPPORTED_GAIN, SplitTrials, Trials, index_pairs

_THINNED_SAMPLES, _THINNED_SAMPLES_PER_FEATURE = 1000, 30
_MAX_REUSE_CHANGE = 0.02  # in a component's log weight and log volume, and in the squared distance that its mean moves


class SplitRequest(NamedTuple):
    """A fitted mixture. Each half of a split needs `min_support`, or must be outliers with `min_outlier_support`."""

    parameters: MixtureParameters
    statistics: SufficientStatistics
    memberships: Memberships
    min_support: float
    min_outlier_support: float
    is_thinned: bool


class SplitProposals(NamedTuple):
    """Component k would become components 2k and 2k + 1 of `pairs`. A gain of -inf marks an unsupported split.

    `signatures` describe each component as it was at its trial, so that a later candidate can reuse `trials`.
    """

    pairs: SufficientStatistics
    gains: np.ndarray
    order: np.ndarray  # the components, best first
    trials: Trials
    signatures: np.ndarray

    def apply(self, statistics: SufficientStatistics, chosen: np.ndarray) -> SufficientStatistics:
        """The chosen components are replaced by their first halves, and the second halves are appended."""
        size = len(statistics)
        indices = np.concatenate([np.arange(size), size + 2 * chosen + 1])
        indices[chosen] = size + 2 * chosen
        return concatenate_statistics(statistics, self.pairs).take(indices)


def propose_splits(
    context: SearchContext,
    m_step: StructuredMStep,
    request: SplitRequest,
    penalties: np.ndarray,
    earlier: SplitProposals | None,
) -> SplitProposals:
    """Each gain is less its penalty. `earlier` trials are reused for components that have not changed."""
    parameters = request.parameters
    statistics = request.statistics
    size = len(request.parameters)
    log_volumes = parameters.covariances.log_determinants / 2
    signatures = np.column_stack([np.log(parameters.weights + TINY), log_volumes, parameters.means])
    sources = np.full(size, -1) if earlier is None else _match_components(signatures, parameters, earlier.signatures)
    changed = np.flatnonzero(sources < 0)
    trials = earlier.trials if earlier else None
    if len(changed):
        members = _gather_members(context.subsample, request, changed)
        pooled = parameters.explicit_covariances.average(parameters.weights) if size > 1 else None
        runner = SplitTrials(context, m_step, members, parameters.means[changed])
        fresh = runner.run(pooled, request.min_support, request.min_outlier_support, request.is_thinned)
        trials = (
            Trials(concatenate_statistics(fresh.pairs, trials.pairs), np.concatenate([fresh.gains, trials.gains]))
            if trials
            else fresh
        )
    assert trials
    if earlier:
        signatures = np.where(sources[:, None] < 0, signatures, earlier.signatures[sources])
        sources += len(changed)
        sources[changed] = np.arange(len(changed))
        trials = Trials(trials.pairs.take(index_pairs(sources)), trials.gains[sources])
    tails = statistics.take(np.arange(size).repeat(2)).tails if statistics.tails else None
    pairs = replace(trials.pairs, occupancy=trials.pairs.occupancy * statistics.occupancy.repeat(2), tails=tails)
    gains = np.where(trials.gains > UNSUPPORTED_GAIN / 2, trials.gains - penalties, -np.inf)
    return SplitProposals(pairs, gains, np.lexsort([-trials.gains, -gains]), trials, signatures)


def _match_components(signatures: np.ndarray, parameters: MixtureParameters, earlier: np.ndarray) -> np.ndarray:
    """For each component, the index of an earlier one that is nearly the same, or -1."""
    sources = np.full(len(signatures), -1)
    differences = np.maximum(
        np.abs(signatures[:, None, 0] - earlier[:, 0]), np.abs(signatures[:, None, 1] - earlier[:, 1])
    )
    current, previous = np.nonzero(differences < _MAX_REUSE_CHANGE)
    shifts = (signatures[current, 2:] - earlier[previous, 2:]) ** 2 / parameters.covariances.variances[current]
    is_same = shifts.sum(axis=1) < _MAX_REUSE_CHANGE
    sources[current[is_same]] = previous[is_same]
    return sources


def _gather_members(subsample: Subsample, request: SplitRequest, chosen: np.ndarray) -> Members:
    """The samples of each chosen component; if thinned, some that stand for the rest.

    Missing values are drawn from the mixture, which adds no structure that it lacks.
    """
    parameters, memberships = request.parameters, request.memberships
    X, intervals = subsample.X, subsample.resolution.interval_variances
    if subsample.dataset.has_missing:
        X = draw_missing_values(parameters, X, np.random.default_rng(0))
    max_count = max(_THINNED_SAMPLES, _THINNED_SAMPLES_PER_FEATURE * X.shape[1]) if request.is_thinned else len(X)
    order = np.argsort(memberships.components * len(X) + memberships.samples)  # a subsample's own order is random
    all_counts = np.bincount(memberships.components, minlength=len(parameters))
    counts = all_counts[chosen]
    kept_counts = np.minimum(counts, max_count)
    ends = kept_counts.cumsum()
    if ends[-1] < len(order):
        order = order[
            np.arange(ends[-1]) + (all_counts.cumsum()[chosen] - counts - ends + kept_counts).repeat(kept_counts)
        ]
    samples = memberships.samples[order]
    responsibilities = memberships.responsibilities[order]
    weights = subsample.weights[samples] * responsibilities
    if max_count < len(X):
        weights *= (counts / np.maximum(kept_counts, 1)).repeat(kept_counts)
    intervals = None if intervals is None else intervals.take(samples, axis=0)
    spans = np.array([ends - kept_counts, ends]).T.copy()
    return Members(X.take(samples, axis=0), weights, subsample.support[samples] * responsibilities, intervals, spans)
