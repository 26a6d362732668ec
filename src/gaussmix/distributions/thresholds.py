"""Cut-offs between the components of a mixture with one feature."""

import math

import numpy as np
from scipy.optimize import brentq

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.distances import compute_log_joint, find_squared_distances

_MIN_TAIL_MASS = 1e-9  # a crossing farther out than this in a component's tail does not count
_GRID_SIZE = 2000


def _score_component(parameters: MixtureParameters, k: int, x: np.ndarray | float) -> np.ndarray:
    return compute_log_joint(parameters, k, (x - parameters.means[k, 0]) ** 2 / parameters.covariances.variances[k, 0])


def _create_tail_grid(parameters: MixtureParameters, k: int) -> np.ndarray:
    """Offsets from the mean of component `k` to the end of its tail, densest near the mean."""
    dof = None if parameters.dofs is None else parameters.dofs[k]
    max_score = math.sqrt(find_squared_distances(_MIN_TAIL_MASS, 1, dof))
    scores = np.sinh(np.linspace(0, math.asinh(max_score), _GRID_SIZE))
    return scores * math.sqrt(parameters.covariances.variances[k, 0])


def _find_crossing(parameters: MixtureParameters, lower: int, upper: int) -> float:
    """Where `upper` becomes the more probable as x rises; inf if it never does, and -inf if `lower` never is."""
    if parameters.weights[upper] == 0 or parameters.weights[lower] == 0:
        return math.inf if parameters.weights[upper] == 0 else -math.inf

    def compute_log_odds(x: np.ndarray | float) -> np.ndarray:
        return _score_component(parameters, upper, x) - _score_component(parameters, lower, x)

    # The log odds rise strictly between the means, so that interval has at most one crossing.
    start, stop = parameters.means[[lower, upper], 0]
    if compute_log_odds(stop) <= 0:
        grid = stop + _create_tail_grid(parameters, upper)
        if not (is_crossed := compute_log_odds(grid) > 0).any():
            return math.inf
        start, stop = grid[is_crossed.argmax() - 1], grid[is_crossed.argmax()]
    elif compute_log_odds(start) >= 0:
        grid = start - _create_tail_grid(parameters, lower)
        if not (is_crossed := compute_log_odds(grid) < 0).any():
            return -math.inf
        start, stop = grid[is_crossed.argmax()], grid[is_crossed.argmax() - 1]
    return brentq(compute_log_odds, start, stop, xtol=1e-14 * (stop - start))


def find_thresholds(parameters: MixtureParameters) -> np.ndarray:
    """One cut-off per pair of neighbouring components, in ascending order; NaN where there is none."""
    ordered = parameters.take(np.lexsort([parameters.covariances.variances[:, 0], parameters.means[:, 0]]))
    # The upper envelope of the weighted densities: its components, and the x at which each after the first begins.
    envelope, crossings = [0], list[float]()
    for k in range(1, len(ordered)):
        crossing = _find_crossing(ordered, envelope[-1], k)
        while crossings and crossing <= crossings[-1]:
            del envelope[-1], crossings[-1]
            crossing = _find_crossing(ordered, envelope[-1], k)
        envelope.append(k)
        crossings.append(crossing)
    thresholds = np.repeat(np.array(crossings, float), np.diff(envelope))
    return np.where(np.isfinite(thresholds), thresholds, np.nan)
