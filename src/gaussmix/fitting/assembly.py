"""Assembles a `FitResult` from the final EM run."""

from dataclasses import replace
from functools import partial

import numpy as np

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.distributions.mixture import create_fitted_mixture
from gaussmix.distributions.validation import FeatureNames
from gaussmix.fitting.data.assignments import summarize_assignments
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.diagnostics import Diagnostic, find_floor_repairs, find_small_components
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.options import FitOptions
from gaussmix.fitting.polish import PolishResult, select_e_step
from gaussmix.fitting.result import Candidate, FitResult, History, Step, create_candidate
from gaussmix.fitting.search.context import SearchResult
from gaussmix.fitting.search.degeneracy import SUPPORT_TOLERANCE, compute_min_support


def assemble_result(initial: SearchResult, polished: PolishResult, options: FitOptions, keep_order: bool) -> FitResult:
    (m_step, em, history), subsample = polished, initial.subsample
    dataset, statistics = subsample.dataset, em.statistics
    if m_step.hard:
        statistics = select_e_step(subsample)(em.parameters, EStepOptions())
    order = np.arange(len(em.parameters)) if keep_order else _sort_by_weight(em.parameters)
    parameters = em.parameters.take(order)
    final = create_candidate(m_step, statistics, dataset.effective_size)
    if m_step.floor.variances.ndim == 2:
        m_step = replace(m_step, floor=m_step.floor._replace(variances=m_step.floor.variances[order]))
    diagnostics = _find_repairs(m_step, parameters, em.statistics.take(order), subsample) + initial.diagnostics
    if em.stop_reason == "objective_decreased":
        diagnostics += (Diagnostic("objective_decreased"),)
    if dataset.has_backend_fallback:
        diagnostics += (Diagnostic("backend_fallback"),)
    is_stopped_early = em.stop_reason == "max_iter" and initial.rule and initial.rule.max_iter < options.max_iter
    unit = dataset.weight_unit
    prior = m_step.prior if isinstance(m_step, StructuredMStep) else None
    selection = (final, *_rank_other_candidates(initial, final, options.criterion))
    return FitResult(
        mixture=create_fitted_mixture(
            parameters,
            dataset.feature_names,
            dataset.effective_size,
            m_step.covariance_type,
            prior.dof if prior else 0.0,
        ),
        log_likelihood=final.log_likelihood * unit,
        log_prior=m_step.compute_log_prior(parameters),
        stop_reason="early_stopping" if is_stopped_early else em.stop_reason,
        n_iter=len(em.objectives) - 1,
        covariance_type=final.covariance_type,
        assignment="hard" if m_step.hard else "soft",
        criterion=options.criterion,
        n_parameters=final.n_parameters,
        bic=final.bic,
        icl=final.icl,
        n_rows=dataset.summary.n_samples,
        missing_cells=dataset.summary.missing_count,
        weight=dataset.total_weight,
        weight_type=dataset.weight_type,
        effective_size=dataset.effective_size,
        options=options,
        m_step=m_step,
        assignments=summarize_assignments(parameters, statistics.take(order), subsample),
        diagnostics=diagnostics,
        selection=tuple(row._replace(log_likelihood=row.log_likelihood * unit) for row in selection),
        history=_create_steps(history, order, dataset.feature_names, unit),
        objectives=tuple(objective * unit for objective in em.objectives),
    )


def _sort_by_weight(parameters: MixtureParameters) -> np.ndarray:
    """Heaviest first. Components of equal weight are sorted by their means, first feature first."""
    return np.lexsort([*parameters.means.T[::-1], -parameters.weights.round(7)])


def _rank_other_candidates(initial: SearchResult, final: Candidate, criterion: str) -> list[Candidate]:
    """Scores on a subsample, or on smoothed values, keep their distance from the chosen model's."""
    subsample, others = initial.subsample, list(initial.candidates[1:])
    if not subsample.is_complete or subsample.resolution.interval_variances is not None:
        others = [row.shift_scores(initial.candidates[0], final) for row in others]
    distinct: dict[tuple[int, str | int], Candidate] = {}  # with one component, several structures are the same model
    for row in [final, *sorted(others, key=lambda row: getattr(row, criterion))]:
        distinct.setdefault((row.n_components, row.covariance_type if row.n_components > 1 else row.n_parameters), row)
    return list(distinct.values())[1:]


def _find_repairs(
    m_step: MixtureMStep, parameters: MixtureParameters, statistics: SufficientStatistics, subsample: Subsample
) -> tuple[Diagnostic, ...]:
    intervals = subsample.resolution.interval_variances
    names = subsample.dataset.feature_names
    has_intervals = np.zeros(parameters.n_features, bool) if intervals is None else intervals.any(axis=0)
    repairs = tuple(find_floor_repairs(m_step, parameters, has_intervals, names))
    if not isinstance(m_step, StructuredMStep):
        return repairs
    min_support = compute_min_support(m_step, statistics.total_weight, len(parameters), is_selecting=False)
    return repairs + tuple(find_small_components(statistics.occupancy / SUPPORT_TOLERANCE, min_support))


def _create_steps(history: History, order: np.ndarray, names: FeatureNames, weight_unit: float) -> tuple[Step, ...]:
    """Components are put in the result's order, as far as they exist yet."""

    def reorder(parameters: MixtureParameters) -> MixtureParameters:
        size = len(parameters)
        return parameters.take(np.concatenate([order[order < size], np.arange(len(order), size)]))

    create_mixture = partial(create_fitted_mixture, columns=names)
    return tuple(
        Step(create_mixture(reorder(entry.parameters)), entry.objective * weight_unit, entry.event) for entry in history
    )
