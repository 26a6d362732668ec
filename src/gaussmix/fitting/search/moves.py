"""Split-and-merge moves, which improve a candidate at a fixed number of components."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.fitting.search.candidate import SearchCandidate

_MAX_WEIGHT_CHANGE, _MAX_SQUARED_SHIFT = 0.05, 0.02  # within these, a component is the one whose split failed
_MIN_WORK_RATIO = 0.25  # even one move costs this fraction of the work of growth
_MAX_REMOVED_PURITY, _MAX_RELATIVE_PURITY = 0.5, 0.7


class _FailedSplit(NamedTuple):
    """A component whose split did not pay for a merge."""

    mean: np.ndarray
    weight: float

    def matches(self, parameters: MixtureParameters, k: int) -> bool:
        if abs(parameters.weights[k] - self.weight) >= _MAX_WEIGHT_CHANGE * self.weight:
            return False
        shift = parameters.covariances.take([k]).whiten((parameters.means[k] - self.mean)[None, None])[0, 0]
        return shift @ shift < _MAX_SQUARED_SHIFT


def improve_candidate(candidate: SearchCandidate) -> SearchCandidate:
    """Make moves for as long as one gives a better candidate, and those that fail stay within their budget of work."""
    context, failed_splits = candidate.context, list[_FailedSplit]()
    config = context.config
    growth_work = context.work.total - context.work.in_moves
    budget = config.move_work_ratio * growth_work
    # Each move runs EM on all components and repairs only a few, so among hundreds it does not pay.
    max_ratio = config.max_move_work_ratio * min(1, config.full_budget_size / len(candidate)) ** 2
    limit = context.work.total + max_ratio * growth_work
    while len(candidate) > 1:
        repair_work = _MIN_WORK_RATIO * growth_work * bool(candidate.rank.degenerate_count)
        if context.work.total + _MIN_WORK_RATIO * growth_work >= limit + repair_work:
            break
        checkpoint, better = context.work.total, None
        for trial in _iterate_moves(candidate, failed_splits):
            better = trial and trial.keep_if_better(candidate)
            cost, checkpoint = context.work.total - checkpoint, context.work.total
            context.work.in_moves += cost
            budget += cost if better else -cost
            if better or (budget < 0 and not repair_work) or context.work.total > limit:
                break
        if not better:
            break
        candidate = better
    return candidate


def _iterate_moves(candidate: SearchCandidate, failed_splits: list[_FailedSplit]) -> Iterator[SearchCandidate | None]:
    """Several splits and merges at once, then fewer, then single ones, then a removal. None is a move given up."""
    config = candidate.context.config
    size = len(candidate)
    order = candidate.splits.order
    losses = candidate.merges.select_disjoint(max(2, size // 4)).losses
    # Trials hold the neighbours fixed, so they understate gains.
    gain_bounds = _bound_gains(candidate, candidate.splits.gains[order])

    move_count = int(np.count_nonzero(gain_bounds[: len(losses)] > losses))
    while move_count > 1 and config.use_multiple_moves:
        yield _try_multiple_move(candidate, order[:move_count])
        move_count //= 2

    n_single = (config.single_move_count + size // config.few_components) * config.use_single_moves
    for index, k in enumerate(order[:n_single][gain_bounds[:n_single] > losses[0]]):
        if not any(failure.matches(candidate.parameters, k) for failure in failed_splits):
            yield _try_single_move(candidate, k, is_promising=index < size // config.few_components)
            failed_splits.append(_FailedSplit(candidate.parameters.means[k], candidate.parameters.weights[k]))

    # No single merge removes a component that lies across several others.
    if config.use_removal and size > config.few_components:
        purities = candidate.purities
        if purities.min() < min(_MAX_REMOVED_PURITY, _MAX_RELATIVE_PURITY * np.median(purities)):
            removed = int(purities.argmin())
            yield candidate.remove_component(removed, int(order[1] if order[0] == removed else order[0]))


def _bound_gains[Gains: (float, np.ndarray)](candidate: SearchCandidate, gains: Gains) -> Gains:
    """What splits may gain once EM has run. The part of a gain that is chance is nearly the same every time."""
    config, chance = candidate.context.config, candidate.null_gain / 3
    if candidate.is_undersampled:
        return gains - chance
    return chance + config.move_optimism * np.maximum(gains - chance, 0)


def _try_multiple_move(candidate: SearchCandidate, chosen: np.ndarray) -> SearchCandidate | None:
    config, size = candidate.context.config, len(candidate)
    grown = candidate.split(chosen, config.rough_rule)
    merges = grown.merges.select_disjoint(len(chosen))
    undoes_splits = merges.second.min() >= size and set(merges.first) == set(chosen)
    return None if undoes_splits else grown.reduce(size, config.ranking_rule, candidate)


def _try_single_move(candidate: SearchCandidate, k: int, is_promising: bool) -> SearchCandidate | None:
    """Split component k, and make the cheapest merge that does not just undo that."""
    config = candidate.context.config
    grown = candidate.split(np.array([k]), config.slow_rule if is_promising else config.rough_rule)
    merges = grown.merges
    cheapest = merges.take(np.flatnonzero((merges.first != k) | (merges.second != len(candidate)))[:1])
    if cheapest.losses[0] >= _bound_gains(candidate, grown.result.objective - candidate.result.objective):
        return None
    return grown.merge(cheapest, config.ranking_rule, candidate)
