"""The local maxima of a mixture's density."""

from dataclasses import replace

import numpy as np

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.distances import compute_squared_distances
from gaussmix.distributions.ridgelines import RidgelineSurface, find_neighbour_pairs, find_segment_minima

_MAX_ITERATIONS = 3000
_STEP_TOLERANCE = 1e-9  # in standard deviations
_JITTER = 0.01  # the Mahalanobis length of a step that moves a start off a saddle point
_MAX_PAIR_DISTANCE = 6.0  # components whose common point is farther than this from both make no mode of their own
_SEGMENT_POINTS = 33
_LOG_DENSITY_TOLERANCE = 1e-10


def _create_starts(surface: RidgelineSurface) -> np.ndarray:
    """The components' means, the overall mean, and the points where neighbours cross, which can be further modes."""
    parameters = surface.parameters
    pairs = find_neighbour_pairs(parameters)
    crossings = surface.compute_pair_points(pairs)
    squares = compute_squared_distances(prepare_batch(Batch(crossings), parameters), parameters)
    is_near = np.take_along_axis(squares, pairs, axis=1).min(axis=1) < _MAX_PAIR_DISTANCE**2
    starts = np.vstack([parameters.means, crossings[is_near], parameters.weights @ parameters.means])
    labels = prepare_batch(Batch(starts), parameters).predict_labels(parameters)
    jitter = np.random.default_rng(0).standard_normal(starts.shape) * _JITTER / np.sqrt(parameters.n_features)
    parameters.covariances.color(labels, np.zeros(parameters.means.shape), jitter)
    return starts + jitter


def _ascend_density(surface: RidgelineSurface, starts: np.ndarray) -> np.ndarray:
    """Modal EM (Li, Ray and Lindsay, 2007): each step raises the density."""
    parameters = surface.parameters
    points = starts.copy()
    active = np.arange(len(starts))
    for _ in range(_MAX_ITERATIONS):
        prepared = prepare_batch(Batch(points[active]), parameters)
        coefficients = responsibilities = prepared.compute_responsibilities(parameters)
        if (dofs := parameters.dofs) is not None:
            latent_scales = (dofs + parameters.n_features) / (dofs + compute_squared_distances(prepared, parameters))
            coefficients = responsibilities * latent_scales
        updated = surface.compute_points(coefficients)
        squared_steps = (updated - points[active]) ** 2 / (responsibilities @ parameters.covariances.variances)
        points[active] = updated
        active = active[squared_steps.max(axis=1) > _STEP_TOLERANCE**2]
        if len(active) == 0:
            break
    return points


def _remove_duplicates(parameters: MixtureParameters, points: np.ndarray) -> np.ndarray:
    """A point duplicates a higher one if the density does not fall on the way there, which needs no length scale."""
    log_densities = prepare_batch(Batch(points), parameters).compute_log_density(parameters)
    labels = prepare_batch(Batch(points), parameters).predict_labels(parameters)
    order = np.argsort(-log_densities, kind="stable")
    kept = [order[0]]
    for index in order[1:]:
        higher = points[kept]
        offsets = (higher - points[index]) ** 2 / parameters.covariances.variances[labels[index]]
        nearest = higher[[offsets.sum(axis=1).argmin()]]
        minimum = find_segment_minima(parameters, points[[index]], nearest, _SEGMENT_POINTS)[0]
        if minimum < log_densities[index] - _LOG_DENSITY_TOLERANCE * max(1, abs(log_densities[index])):
            kept.append(index)
    return points[kept]


def find_modes(parameters: MixtureParameters) -> np.ndarray:
    """(n_modes, n_features), in lexicographic order. `parameters` have no noise component."""
    parameters = parameters.take(np.flatnonzero(parameters.weights))
    if len(parameters) == 1:
        return parameters.means
    origin = parameters.weights @ parameters.means
    centred = replace(parameters, means=parameters.means - origin)
    surface = RidgelineSurface(centred)
    modes = _remove_duplicates(centred, _ascend_density(surface, _create_starts(surface))) + origin
    return modes[np.lexsort(modes.T[::-1])]
