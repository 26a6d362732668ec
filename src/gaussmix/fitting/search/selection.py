"""Model selection: the best candidate of each structure and size, and the order in which they are tried."""

import math
from dataclasses import replace
from operator import attrgetter

import numpy as np

from gaussmix.compute.batch import SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.fitting.data.subsample import Subsample, choose_subsample_size, draw_subsample
from gaussmix.fitting.diagnostics import Diagnostic
from gaussmix.fitting.em.loop import StoppingRule
from gaussmix.fitting.em.precision import choose_dtype
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.result import Candidate
from gaussmix.fitting.search.candidate import SearchCandidate
from gaussmix.fitting.search.context import SearchContext, SearchResult
from gaussmix.fitting.search.growth import (
    choose_splits,
    compute_component_price,
    find_resolving_size,
    grow_to_size,
    iterate_growth,
    start_from_kmeans,
)
from gaussmix.fitting.search.moves import improve_candidate

_GROWN_STRUCTURES = "VVV", "VVI", "EEE", "EII", "VII"  # the first three on offer; the others start from their fits
_PROBE_RULE, _PROBE_HORIZON = StoppingRule(0.0, 1), 5  # a structure is judged by one step, extrapolated this far
_CLOSE_MARGIN, _CLOSE_MARGIN_PER_SAMPLE = 8.0, 0.005  # in the criterion: further EM may close a gap this wide
_HOPELESS_MARGINS = 6  # and it will not close one this many times as wide
_OUTGROWN_RATIO = 1.2
_MAX_CHANCE_SPREAD = 100
_MIN_OVERLAP_ENTROPY = 0.005  # below it a plain EM step converges at once, and curvature does not help

type ModelKey = tuple[str, int]
_get_rank = attrgetter("rank")


def _get_key(candidate: SearchCandidate) -> ModelKey:
    return candidate.m_step.structure.letters, len(candidate)


class ModelSelector:
    def __init__(self, context: SearchContext, m_steps: list[StructuredMStep]) -> None:
        self.context, self.m_steps, self.config = context, m_steps, context.config
        self.dataset, options = context.subsample.dataset, context.options
        self.given_size = options.n_components
        self.max_components = min(options.max_components, options.compute_component_limit(self.dataset.n_features))
        self._component_limit = self.max_components  # which a stop of growth lowers
        self.close_margin = _CLOSE_MARGIN + _CLOSE_MARGIN_PER_SAMPLE * self.dataset.effective_size
        self.candidates: dict[ModelKey, SearchCandidate] = {}
        self.has_stopped_growth = False
        self._negligible_size = math.inf  # the size since which all added components have been negligible
        self._single_log_likelihood = math.inf  # of the worst model of one component
        self._earlier_scores: dict[ModelKey, Candidate] = {}  # from smaller subsamples
        self._refined: set[SearchCandidate] = set()
        self._shrunk: set[SearchCandidate] = set()

    @property
    def winner(self) -> SearchCandidate:
        return min(self.candidates.values(), key=_get_rank)

    def add_candidate(self, candidate: SearchCandidate) -> SearchCandidate:
        """Keep `candidate` if it is the best of its structure and size. Return the one that is kept."""
        key = _get_key(candidate)
        incumbent = self.candidates.get(key)
        self.candidates[key] = (candidate.keep_if_better(incumbent) or incumbent) if incumbent else candidate
        return self.candidates[key]

    def search(self) -> None:
        """Search the first subsample, add the rare samples, and enlarge it while that may change the result."""
        self._grow_structures()
        if self.given_size == 1:
            return
        first_subsample = self.context.subsample
        if not self.given_size and self.config.use_size_probes:
            self._resolve_touching_clusters()
        while self._is_subsample_outgrown() and self._enlarge_subsample():
            self._grow_while_improving(self.winner)
        if (
            self.context.subsample is first_subsample
            and not first_subsample.is_complete
            and self.config.use_rare_samples
        ):
            self._change_subsample(first_subsample)
        self._refine_finalists()
        size = None
        while size != len(self.winner) and self._is_winner_uncertain():
            size = len(self.winner)
            if self._enlarge_subsample():
                self._refine_finalists()

    def create_result(self) -> SearchResult:
        winner = self.winner
        m_step = winner.m_step
        parameters = winner.parameters
        is_outlier = winner.degeneracy.is_outlier
        if is_outlier.any() and m_step.reg_covar is None:
            typical_variances = np.average(
                parameters.covariances.variances, axis=0, weights=winner.support * ~is_outlier
            )
            m_step = m_step.raise_floor(
                np.outer(is_outlier, typical_variances * ~m_step.floor.is_constant), parameters.weights
            )
        others = [scores for key, scores in self._collect_scores().items() if key != _get_key(winner)]
        result = SearchResult(m_step, parameters, self.context.subsample, winner.history, (winner.scores, *others))
        if winner.assignment_entropy > _MIN_OVERLAP_ENTROPY:
            result = result._replace(lbfgs=winner.result.lbfgs)
        if self.has_stopped_growth:  # the likelihood of such a model is nearly flat, so EM gets a budget too
            subsample, options = self.context.subsample, self.context.options
            work = subsample.estimate_work(parameters) * (
                1 if subsample.is_complete else self.dataset.summary.n_samples / len(subsample)
            )
            max_iter = min(options.max_iter, max(10, int(self.config.flat_polish_work / work)))
            rule = StoppingRule(options.tol, max_iter, options.reg_covar is not None)
            result = result._replace(diagnostics=(Diagnostic("growth_stopped", value=len(winner)),), rule=rule)
        return result._replace(is_feasible=m_step is winner.m_step)

    def _list_best(self, count: int, m_step: StructuredMStep | None = None) -> list[SearchCandidate]:
        candidates = (c for c in self.candidates.values() if m_step is None or c.m_step is m_step)
        return sorted(candidates, key=_get_rank)[:count]

    def _collect_scores(self) -> dict[ModelKey, Candidate]:
        """A degenerate candidate is listed only if even its accidental likelihood does not beat the winner."""
        criterion = attrgetter(self.context.options.criterion)
        lowest = criterion(self.winner.scores)
        return self._earlier_scores | {
            key: c.scores
            for key, c in self.candidates.items()
            if not c.rank.degenerate_count or criterion(c.scores) > lowest
        }

    def _grow_structures(self) -> None:
        by_letters = {m_step.structure.letters: m_step for m_step in self.m_steps}
        grown = [by_letters[name] for name in _GROWN_STRUCTURES if name in by_letters][:3] or self.m_steps
        for m_step in grown:
            if self.given_size:
                self.add_candidate(grow_to_size(self.context, m_step, self.given_size))
            else:
                single = self.add_candidate(SearchCandidate.fit_single(self.context, m_step))
                self._single_log_likelihood = min(self._single_log_likelihood, single.statistics.log_likelihood)
                self._grow_while_improving(single)
        if len(self.m_steps) > 1:
            donor_lists = [self._list_best(self.config.finalist_count, m_step) for m_step in grown]
            for donors in sorted(donor_lists, key=lambda donors: donors[0].rank):
                self._try_other_structures(donors)

    def _grow_while_improving(self, start: SearchCandidate) -> None:
        """Grow until the criterion stops falling, or falls too slowly to catch another structure's or to matter."""
        best, previous, stalled_sizes = start, start, 0.0
        for candidate in iterate_growth(start, min(self.max_components, len(self.context.subsample))):
            self.add_candidate(candidate)
            if not self._is_negligible(previous, candidate):
                self._negligible_size = math.inf
            elif len(candidate) < self.config.negligible_growth_ratio * self._negligible_size:
                self._negligible_size = min(self._negligible_size, len(candidate))
            else:
                self.has_stopped_growth, self.max_components = True, len(candidate)
                return
            winner, degenerate_count = self.winner, candidate.rank.degenerate_count
            improvement = best.rank.score - candidate.rank.score
            if improvement > 0 and degenerate_count < 3 + len(candidate) // 10:
                is_behind = candidate.rank.score - winner.rank.score > _HOPELESS_MARGINS * improvement
                stalled_sizes = stalled_sizes + 1 if is_behind and len(candidate) > len(winner) else 0.0
                best = candidate
            else:  # a large gain in sight means that clusters remain, though this size divides them badly
                has_gain_in_sight = previous.splits.gains.max() > compute_component_price(previous)
                stalled_sizes += 0.5 if has_gain_in_sight and degenerate_count < 2 else 1.0
            if stalled_sizes >= self.config.max_stalled_sizes:
                return
            previous = candidate

    def _resolve_touching_clusters(self) -> None:
        """Growth stalls among many touching clusters, so k-means probes larger sizes.

        The signs are many components that overlap, or several whose splits promise more than growth has delivered.
        """
        winner, config = self.winner, self.config
        is_tangled = len(winner) > config.few_components and winner.assignment_entropy > config.min_tangled_entropy
        splits = winner.known_splits
        if not (is_tangled or (splits and np.count_nonzero(splits.gains > compute_component_price(winner)) > 1)):
            return
        size = find_resolving_size(winner, self._component_limit)
        if size is None:
            return
        self.max_components, self.has_stopped_growth, self._negligible_size = self._component_limit, False, math.inf
        while len(self.context.subsample) < choose_subsample_size(size, self.dataset.n_features, is_searched=True):
            if not self._enlarge_subsample():
                break
        size = min(size, len(self.context.subsample))
        resolved = self.add_candidate(start_from_kmeans(self.context, winner.m_step, size, config.growth_rule))
        self._shrink_while_improving(resolved)

    def _is_negligible(self, smaller: SearchCandidate, larger: SearchCandidate) -> bool:
        """Whether the added components only refine a smooth density: they overlap, and each explains little."""
        config, single = self.config, self._single_log_likelihood
        min_entropy = max(
            config.min_smooth_entropy, 0.9 * smaller.assignment_entropy
        )  # it falls as clusters are resolved
        if len(larger) < config.small_mixture_size or larger.assignment_entropy < min_entropy:
            return False
        gain = larger.statistics.log_likelihood - smaller.statistics.log_likelihood
        weight_per_sample = 1.0 if self.context.subsample.is_complete else self.context.subsample.weight_per_support
        gain -= (larger.scores.n_parameters - smaller.scores.n_parameters) / 2 * (weight_per_sample - 1)
        total_gain = larger.statistics.log_likelihood - single
        return gain < config.min_gain_fraction * total_gain * (len(larger) - len(smaller))

    def _shrink_while_improving(self, candidate: SearchCandidate) -> None:
        """Merge until the criterion stops falling: at first every pair that is not worth its price, then one by one."""
        rule, few = self.config.ranking_rule, self.config.few_components
        while len(candidate) > 1 and candidate not in self._shrunk:
            self._shrunk.add(candidate)
            merges = candidate.merges.select_disjoint(1 + len(candidate) // few)
            n_cheap = int(np.count_nonzero(merges.losses < compute_component_price(candidate) / 2))
            smaller = self.add_candidate(candidate.merge(merges.select_disjoint(max(1, n_cheap)), rule))
            if smaller.rank.score >= candidate.rank.score and n_cheap > 1:
                smaller = self.add_candidate(candidate.merge(merges.select_disjoint(1), rule))
            if smaller.rank.score >= candidate.rank.score and len(candidate) > few:
                smaller = self.add_candidate(candidate.remove_component(int(candidate.purities.argmin())))
            if smaller.rank.score >= candidate.rank.score:
                return
            candidate = smaller

    def _try_other_structures(self, donors: list[SearchCandidate]) -> None:
        """Try the donors' clusters under each other structure, and drop a structure as soon as it cannot win."""
        hopeless_margin = _HOPELESS_MARGINS * self.close_margin
        for m_step in self.m_steps:
            for donor in donors:
                size, best_score = len(donor), self.winner.rank.score
                if m_step is donor.m_step or (
                    size == 1 and not m_step.structure.is_shared
                ):  # alone, V is the same as E
                    continue
                if unconstrained := self.candidates.get(("VVV", size)):
                    n_saved = unconstrained.scores.n_parameters - m_step.count_parameters(size)
                    if (
                        unconstrained.scores.bic - n_saved * math.log(self.dataset.effective_size)
                        > best_score + hopeless_margin / 2
                    ):
                        continue
                probe = donor.change_structure(m_step, _PROBE_RULE)
                first_gain = probe.result.objective - probe.result.objectives[0]
                gap = probe.rank.score - 2 * _PROBE_HORIZON * first_gain - best_score
                if gap < self.close_margin:
                    target = probe.result.objective + (probe.rank.score - best_score - hopeless_margin) / 2
                    probe = probe.continue_em(self.config.growth_rule, target)
                    gap = probe.rank.score - best_score
                self.add_candidate(probe)
                if gap > hopeless_margin + 2 * compute_component_price(donor):
                    break

    def _refine_finalists(self) -> None:
        """Improve the best candidates and try their neighbours, until the best have all been through this."""
        while True:
            finalists = self._list_best(self.config.finalist_count if len(self.m_steps) > 1 else 2)
            winner = finalists[0]
            max_score = winner.rank.score + min(4 * compute_component_price(winner), 3 * self.close_margin)
            pending = [c for c in finalists if c not in self._refined and c.rank.score <= max_score]
            if not pending:
                return
            self._refine_candidate(pending[0], winner)

    def _refine_candidate(self, candidate: SearchCandidate, winner: SearchCandidate) -> None:
        self._refined.add(candidate)
        if self.context.is_selecting:
            self.candidates[_get_key(candidate)] = candidate = candidate.continue_em(self.config.ranking_rule)
            self._refined.add(candidate)
        if self.has_stopped_growth:
            return
        if not self.given_size and len(candidate) > self.config.few_components:  # growth in large steps overshoots
            self._shrink_while_improving(candidate)
            if self.winner.rank.score < candidate.rank.score - compute_component_price(candidate):
                return
        candidate = self.add_candidate(improve_candidate(candidate))
        self._refined.add(candidate)
        if not self.given_size:
            self._shrink_while_improving(candidate)
        if not self.given_size and len(candidate) < min(self.max_components, len(self.context.subsample)):
            larger = self.add_candidate(candidate.split(choose_splits(candidate, 1), self.config.ranking_rule))
            if larger.rank < candidate.rank:
                self._grow_while_improving(larger)
        if len(self.m_steps) > 1 and candidate.rank <= winner.rank:
            self._try_other_structures([candidate])

    def _find_optimistic_winner(self) -> SearchCandidate:
        """The winner if only half of each candidate's subsample overfit is held against it."""
        return min(
            self.candidates.values(),
            key=lambda c: (c.rank.degenerate_count, c.rank.score - c.subsample_penalties.sum()),
        )

    def _is_subsample_outgrown(self) -> bool:
        if self.given_size:
            return False
        size = len(self.winner)
        needed = choose_subsample_size(size, self.dataset.n_features, is_searched=True)
        return (
            needed > _OUTGROWN_RATIO * len(self.context.subsample)
            or len(self._find_optimistic_winner()) > _OUTGROWN_RATIO * size + 2
        )

    def _is_winner_uncertain(self) -> bool:
        """Whether more samples may support more components, or show that one of these is due to chance."""
        if self.context.subsample.is_complete or self.has_stopped_growth:
            return False
        if not self.given_size:
            return True
        winner = self.winner
        # With many parameters, the gain by chance is close to its expectation, a third of the null gain.
        min_loss = winner.null_gain / 2 + 1.5 * min(winner.null_gain, _MAX_CHANCE_SPREAD)
        return winner.merges.losses[0] < min_loss * np.median(winner.weights_per_sample)

    def _enlarge_subsample(self) -> bool:
        subsample, factor = self.context.subsample, self.config.enlargement_factor
        self.has_stopped_growth |= self._negligible_size <= len(self._find_optimistic_winner())
        if (
            subsample.is_complete
            or self.has_stopped_growth
            or not (subsample.can_grow(factor) and self.config.use_enlargement)
        ):
            return False
        enlarged = draw_subsample(self.dataset, factor * len(subsample), subsample.use_intervals)
        self._change_subsample(enlarged)
        return True

    def _change_subsample(self, subsample: Subsample) -> None:
        """Add the rare samples, and continue with the best candidates. The others keep their gaps to the winner."""
        winner, scores = self.winner, self._collect_scores()
        dtype = choose_dtype(self.context.options.dtype, self.dataset.summary.n_samples, winner.parameters)
        groups_samples = (
            winner.assignment_entropy < _MIN_OVERLAP_ENTROPY and not winner.m_step.structure.form.is_diagonal
        )
        subsample = subsample.add_least_likely(
            winner.parameters, EStepOptions(False, SEARCH_CUTOFF, dtype), groups_samples
        )
        kept = self._list_best(self.config.finalist_count if len(self.m_steps) > 1 else 1)
        kept = list(dict.fromkeys([*kept, self._find_optimistic_winner()]))
        self.context, self.candidates = replace(self.context, subsample=subsample), {}
        for candidate in kept:
            self.add_candidate(candidate.change_subsample(self.context))
        new_scores = self.candidates[_get_key(winner)].scores
        self._earlier_scores = {key: old.shift_scores(winner.scores, new_scores) for key, old in scores.items()}


def search_structures(context: SearchContext, m_steps: list[StructuredMStep]) -> SearchResult:
    """The best model among the structures of `m_steps`, of the size in the options or of a chosen one."""
    selector = ModelSelector(context, m_steps)
    selector.search()
    return selector.create_result()


def select_from_starts(
    context: SearchContext, m_steps: list[StructuredMStep], starts: list[MixtureParameters]
) -> SearchResult:
    """The best structure after EM from one start for each, with no moves."""
    selector = ModelSelector(context, m_steps)
    for m_step, start in zip(m_steps, starts, strict=True):
        feasible = m_step.update_parameters(context.subsample.accumulate_smoothed(start))
        selector.add_candidate(SearchCandidate.fit(context, m_step, feasible, context.config.ranking_rule, "start"))
    return selector.create_result()
