"""How much of a mixture's probability lies below each level of its density."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.parameters import LOWEST_SCORE, MixtureParameters
from gaussmix.distributions.blocks import iterate_blocks
from gaussmix.distributions.distances import compute_log_joint, find_squared_distances

_NORMAL_SCORES = np.linspace(-5, 8, 261)  # a radius is exceeded with the probability ndtr(-score)
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_BLOCK_ELEMENTS = 1_000_000
_MIN_POINTS, _OPERATIONS_PER_POINT = 1 << 12, 1 << 14
_OPERATIONS_PER_DRAW = 200  # the multiplications that take as long as drawing and coloring one value
_MIN_WIDE_FEATURES = 100  # from here, the spread of log densities is large beside what other components can add


class LevelSets(NamedTuple):
    log_densities: np.ndarray  # ascending
    log_mass_below: np.ndarray

    def find_level(self, mass: float) -> float:
        """The log density above which `mass` lies."""
        return float(np.interp(np.log1p(-mass), self.log_mass_below, self.log_densities))


def _interpolate_radii(parameters: MixtureParameters, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The Mahalanobis distances that have these normal scores under the components `labels`."""

    def interpolate_squares(scores: np.ndarray, dof: float | None) -> np.ndarray:
        squares = find_squared_distances(ndtr(-_NORMAL_SCORES), parameters.n_features, dof)
        return np.exp(np.interp(scores, _NORMAL_SCORES, np.log(squares)))

    if parameters.dofs is None:
        return np.sqrt(interpolate_squares(scores, None))
    squares = np.empty(len(scores))
    for k, dof in enumerate(parameters.dofs):
        squares[labels == k] = interpolate_squares(scores[labels == k], dof)
    return np.sqrt(squares)


def _score_random_points(parameters: MixtureParameters, labels: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The log density at these distances from the components `labels`, in seeded random directions."""
    rng, log_densities = np.random.default_rng(0), np.empty(len(radii))
    for block in iterate_blocks(len(radii), _BLOCK_ELEMENTS // parameters.n_features):
        points = rng.standard_normal((len(radii[block]), parameters.n_features))
        points *= (radii[block] / np.sqrt(np.vecdot(points, points)))[:, None]
        parameters.covariances.color(labels[block], parameters.means, points)
        log_densities[block] = prepare_batch(Batch(points), parameters).compute_log_density(parameters)
    return log_densities


def estimate_level_sets(parameters: MixtureParameters, max_points: int) -> LevelSets:
    """Integrate over fixed points. Their radii have evenly spaced normal scores, so that the tails are well covered.

    `parameters` have no noise component.
    """
    n_components, n_features = parameters.means.shape
    cost_per_point = parameters.covariances.values.size + _OPERATIONS_PER_DRAW * n_features
    affordable = max_points * _OPERATIONS_PER_POINT // cost_per_point
    ignores_overlap = n_components == 1 or (n_features >= _MIN_WIDE_FEATURES and affordable < _MIN_POINTS)
    n_points = min(max_points, _MIN_POINTS * n_components if ignores_overlap else max(affordable, _MIN_POINTS))
    scores = np.linspace(_NORMAL_SCORES[0], _NORMAL_SCORES[-1], n_points)
    proposal = (parameters.weights + 1 / n_components) / 2  # light components get points too
    labels = proposal[:-1].cumsum().searchsorted(np.arange(n_points) * _GOLDEN_RATIO % 1)
    radii = _interpolate_radii(parameters, labels, scores)
    masses = np.exp(-(scores**2) / 2) * (parameters.weights / proposal)[labels]
    if ignores_overlap:
        log_densities = np.maximum(compute_log_joint(parameters, labels, radii**2), LOWEST_SCORE)
    else:
        log_densities = _score_random_points(parameters, labels, radii)
    order = np.argsort(log_densities)
    mass_below = (masses[order].cumsum() - masses[order] / 2) / masses.sum()
    return LevelSets(log_densities[order], np.log(np.maximum(mass_below, 1e-300)))
