"""Online (stepwise) EM (Cappé and Moulines, 2009), for samples that are seen only once."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import Dtype, EStepOptions
from gaussmix.compute.covariance import Covariance, LowRankCovariance, SecondMoments
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics, create_empty_statistics, merge_statistics, pool_statistics
from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.fitting.data.dataset import Dataset
from gaussmix.fitting.data.resolution import RELATIVE_FLOOR
from gaussmix.fitting.initialization.given import as_fixed_parameters
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.factory import create_structured_m_step
from gaussmix.fitting.m_step.floor import VarianceFloor
from gaussmix.fitting.m_step.low_rank import LowRankMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import get_structure
from gaussmix.fitting.options import FitOptions

_STEP_SIZE_EXPONENT = 0.75  # between 0.5 and 1; at 1, statistics gathered under early, poor parameters would never fade


class OnlineState(NamedTuple):
    """What is kept between batches: statistics scaled to all the samples seen, and the floor's variances."""

    occupancy: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    floor: np.ndarray


def create_online_state(statistics: SufficientStatistics, floor: np.ndarray) -> OnlineState:
    return OnlineState(statistics.occupancy, statistics.means, statistics.covariances.values, floor)


def resume_online_state(parameters: MixtureParameters, total_weight: float) -> OnlineState:
    """The state after samples of `total_weight` whose estimate is `parameters`."""
    floor = RELATIVE_FLOOR * parameters.covariances.variances.min(axis=0)
    moments = _compute_implied_moments(parameters.covariances)
    return OnlineState(parameters.weights * total_weight, parameters.means, moments.values, floor)


def _compute_implied_moments(covariances: Covariance) -> SecondMoments:
    """The covariances, in the form in which an E-step with them accumulates second moments."""
    if not isinstance(covariances, LowRankCovariance):
        return covariances.to_explicit()
    sketch, loadings = covariances.create_empty_moments(), covariances.loadings
    products = sketch.basis @ loadings @ loadings.mT + sketch.basis * covariances.noise_variances[:, None]
    return sketch.with_values(np.concatenate([covariances.variances[:, None], products], axis=1))


def create_continuing_m_step(
    options: FitOptions,
    parameters: MixtureParameters,
    floor_variances: np.ndarray,
    prior: NormalInverseWishart | None = None,
) -> MixtureMStep:
    """The M-step that keeps the rank, the noise density and the fixed values of `parameters`."""
    floor = VarianceFloor(floor_variances, np.zeros(parameters.n_features, bool))
    covariances = parameters.covariances
    noise_log_widths = parameters.noise.log_widths if parameters.noise else None
    is_low_rank = isinstance(covariances, LowRankCovariance)
    covariance_type = "diag" if is_low_rank else options.covariance_type
    m_step: MixtureMStep = create_structured_m_step(options, covariance_type, floor, prior, noise_log_widths)
    if isinstance(covariances, LowRankCovariance):
        shared = {field.name: getattr(m_step, field.name) for field in fields(MixtureMStep)}
        scales = np.sqrt(covariances.noise_variances.mean(axis=0))
        m_step = LowRankMStep(rank=covariances.rank, feature_scales=scales, **shared)
    return replace(m_step, fixed=as_fixed_parameters(options.fixed, parameters)) if options.fixed else m_step


def update_online(
    state: OnlineState, options: FitOptions, parameters: MixtureParameters, batch: Dataset
) -> tuple[OnlineState, MixtureParameters]:
    """Blend a batch's statistics into the running ones, and take an M-step."""
    dtype: Dtype = "float32" if options.dtype == "float32" else "float64"
    observed = batch.accumulate_statistics(parameters, EStepOptions(options.hard, dtype=dtype))
    running = _restore_statistics(state, parameters)
    total = running.total_weight + observed.total_weight
    # A batch with fewer samples than the statistics have numbers gets only its proportional weight.
    is_informative = batch.summary.n_used > len(observed) + observed.means.size + state.covariances.size
    step_size = (observed.total_weight / total) ** (_STEP_SIZE_EXPONENT if is_informative else 1.0)
    blended = merge_statistics(
        running.scale((1 - step_size) * total / running.total_weight),
        observed.scale(step_size * total / observed.total_weight),
    )
    prior = _create_default_prior(blended, state, options) if options.prior is True else options.prior or None
    m_step = create_continuing_m_step(options, parameters, state.floor, prior)
    return create_online_state(blended, state.floor), m_step.update_parameters(blended, parameters)


def _restore_statistics(state: OnlineState, parameters: MixtureParameters) -> SufficientStatistics:
    """A sketch holds only for its own axes, which move, so low-rank statistics come from the parameters."""
    moments = _compute_implied_moments(parameters.covariances)
    if not isinstance(parameters.covariances, LowRankCovariance):
        moments = moments.with_values(state.covariances)
    noise_odds = parameters.noise.weight / parameters.weights.sum() if parameters.noise else 0.0
    return replace(
        create_empty_statistics(parameters),
        occupancy=state.occupancy,
        means=state.means,
        covariances=moments,
        noise_occupancy=noise_odds * state.occupancy.sum(),
    )


def _create_default_prior(
    statistics: SufficientStatistics, state: OnlineState, options: FitOptions
) -> NormalInverseWishart:
    variances = np.atleast_2d(state.floor).min(axis=0)
    floor = VarianceFloor(variances, np.zeros(len(variances), bool))
    m_step = StructuredMStep(structure=get_structure("VVI" if options.is_diagonal else "VVV"), floor=floor)
    overall = Gaussian.from_parameters(m_step.update_parameters(pool_statistics(statistics)))
    return NormalInverseWishart.from_fit(overall, statistics.total_weight)
