"""Chooses how a fit finds the start of its final EM run. `docs/high-dimensional.md` explains the rules."""

from gaussmix.fitting.em.compiled_run import iterate_fused_em
from gaussmix.fitting.initialization.given import Start, complete_start
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.m_step.structures import LOW_RANK
from gaussmix.fitting.options import FitOptions
from gaussmix.fitting.search.context import SearchContext, SearchResult
from gaussmix.fitting.search.selection import search_structures, select_from_starts
from gaussmix.fitting.search.split_starts import cut_components
from gaussmix.fitting.wide import path
from gaussmix.fitting.wide.working_set import has_few_samples

_MIN_LOW_RANK_FEATURES = 16  # below it, low rank saves too few parameters to be worth trying
_MIN_WIDE_FEATURES = 48  # below it, the search is cheap and does better on tables of mixed measurements
_MAX_SEARCHED_FEATURES = 64  # above it, the search's EM runs cost too much even where samples are ample
_MAX_DIAGONAL_COMPONENTS = 100  # more of them are a density model and not a clustering


def compile_kernels(options: FitOptions, start: object) -> None:
    """On the first run, other processes compile the two largest kernels while this one compiles the rest."""
    iterate_fused_em.compile_in_background()
    if start is None and options.n_components != 1:
        cut_components.compile_in_background()


def find_initial_model(context: SearchContext, factory: MStepFactory, start: Start | None) -> SearchResult:
    options, subsample = context.options, context.subsample
    if _uses_regularized_path(factory):
        if start is None:
            return path.find_regularized_model(context, factory)
        return path.complete_regularized_start(start, context, factory)
    m_steps = [factory.create_structured(name) for name in factory.list_structures(options.n_components or 1)]
    if start is None:
        result = search_structures(context, m_steps)
        is_wide_enough = subsample.dataset.n_features >= _MIN_LOW_RANK_FEATURES
        if options.covariance_type == "auto" and is_wide_enough and not options.prior:
            return path.compare_with_low_rank(result, context, factory)
        return result
    starts = [complete_start(start, m_step, subsample) for m_step in m_steps]
    if len(m_steps) > 1:
        return select_from_starts(context, m_steps, starts)
    return SearchResult(m_steps[0], starts[0], subsample, is_feasible=False)


def _uses_regularized_path(factory: MStepFactory) -> bool:
    options, n_features = factory.options, factory.subsample.dataset.n_features
    size = options.n_components
    if options.covariance_type == LOW_RANK:
        return True
    if n_features < _MIN_WIDE_FEATURES or (options.is_diagonal and (size is None or size > _MAX_DIAGONAL_COMPONENTS)):
        return False
    return n_features > _MAX_SEARCHED_FEATURES or has_few_samples(factory)
