"""Initial parameters that the user gave, completed from the data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.covariance import Covariance, DiagonalCovariance
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent, assemble_parameters, create_parameters
from gaussmix.compute.statistics import SufficientStatistics, pool_statistics
from gaussmix.distributions.conversion import Model, as_mixture
from gaussmix.distributions.parameter_validation import as_parameter, create_checked_parameters
from gaussmix.distributions.validation import check_feature_names
from gaussmix.fitting.data.dataset import Dataset
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.m_step.base import FixedParameters, MixtureMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.student import INITIAL_DOF
from gaussmix.fitting.options import FIXABLE_PARAMETERS, Fixed

INITIAL_NOISE_WEIGHT = 0.1


class Start(NamedTuple):
    """Means, and what else is known. `statistics` stand in for those of the samples nearest each mean."""

    means: np.ndarray
    weights: np.ndarray | None = None
    covariances: Covariance | None = None
    statistics: SufficientStatistics | None = None
    dofs: np.ndarray | None = None
    noise: NoiseComponent | None = None


def as_start(start: Model, dataset: Dataset) -> Start:
    """From anything that holds a mixture, or from means alone."""
    if isinstance(start, Start):
        pass
    elif isinstance(start, list | tuple | range | float | int) or hasattr(start, "__array__"):
        means = as_parameter(start, "start")
        start = Start(means.reshape(-1, 1) if dataset.n_features == 1 else np.atleast_2d(means))
    else:
        mixture = as_mixture(start, "start")
        check_feature_names(dataset.feature_names, mixture.columns)
        given = mixture.parameters
        start = Start(given.means, given.weights, given.covariances, None, given.dofs, given.noise)
    if start.means.ndim != 2 or start.means.shape[1] != dataset.n_features or len(start.means) == 0:
        raise ValueError(f"X has {dataset.n_features} features, but the means of start have shape {start.means.shape}.")
    return start


def complete_start(start: Start, m_step: StructuredMStep, subsample: Subsample) -> MixtureParameters:
    """Weights and covariances that were not given come from the samples nearest each mean."""
    weights, covariances = start.weights, start.covariances
    if weights is None or covariances is None:
        estimated = m_step.update_parameters(
            start.statistics.convert_form(m_step.structure.form)
            if start.statistics
            else _assign_to_nearest(start.means, m_step, subsample)
        )
        weights = estimated.weights if weights is None else weights
        covariances = estimated.covariances if covariances is None else covariances
    name = "The matrix of component {} of start"
    checked = create_checked_parameters(weights, start.means, covariances, name, dofs=start.dofs, noise=start.noise)
    return match_family(checked.convert_form(m_step.structure.form), m_step)


def match_family(parameters: MixtureParameters, m_step: MixtureMStep) -> MixtureParameters:
    """Add or remove the degrees of freedom and the noise component, as `m_step` needs."""
    dofs, noise = parameters.dofs if m_step.is_student else None, None
    if m_step.is_student and (dofs is None or m_step.dof):
        dofs = np.full(len(parameters), m_step.dof or INITIAL_DOF)
    if m_step.noise_log_widths is not None:
        noise = NoiseComponent(
            parameters.noise.weight if parameters.noise else INITIAL_NOISE_WEIGHT, m_step.noise_log_widths
        )
    weights = parameters.weights
    if noise or parameters.noise or abs(weights.sum() - 1) > 1e-6:
        weights = weights * ((1 - (noise.weight if noise else 0.0)) / weights.sum())
    return assemble_parameters(weights, parameters.means, parameters.covariances, dofs, noise)


def _assign_to_nearest(means: np.ndarray, m_step: StructuredMStep, subsample: Subsample) -> SufficientStatistics:
    overall = subsample.compute_moments(DiagonalCovariance).explicit_covariances.clamp(
        subsample.resolution.min_variances
    )
    spheres = create_parameters(np.ones(len(means)), means, m_step.structure.form.convert(overall.repeat(len(means))))
    assert spheres
    nearest = subsample.accumulate_smoothed(spheres, EStepOptions(hard=True))
    # The covariances are about the given means, so that a component reaches its samples from a rough mean.
    covariances = nearest.covariances.add_outer_products(nearest.means - means)
    occupancy = nearest.occupancy.copy()
    # A mean with too few samples near it gets the overall covariance, and the weight of one sample.
    is_isolated = subsample.compute_support(spheres, nearest, hard=True) < 2
    covariances.values[is_isolated] = pool_statistics(nearest).covariances.values
    occupancy[is_isolated] = 1.0
    return replace(nearest, occupancy=occupancy, covariances=covariances)


def as_fixed_parameters(fixed: Fixed, values: MixtureParameters) -> FixedParameters:
    masks = []
    for name in FIXABLE_PARAMETERS:
        held, mask = fixed.get(name, False), np.zeros(len(values), bool)
        indices = np.flatnonzero(~mask & held) if isinstance(held, bool | np.bool_) else np.atleast_1d(held)
        if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= len(values)):
            raise ValueError(f"fixed[{name!r}] must be True or indices from 0 to {len(values) - 1}; got {held!r}.")
        mask[indices.astype(int)] = True
        masks.append(mask)
    return FixedParameters(values, *masks)
