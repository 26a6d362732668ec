"""Components whose likelihood is an accident. A candidate that has one ranks below any that has none."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY
from gaussmix.fitting.m_step.structured import StructuredMStep

SUPPORT_TOLERANCE = 1 - 1e-3  # responsibilities of well-separated samples fall just short of 1
MIN_EIGENVALUE_RATIO = 1e-3  # smallest over largest eigenvalue, relative to the average component
_MIN_RELATIVE_EIGENVALUE = 0.02  # smallest eigenvalue, relative to the average component
_SUSPECT_SUPPORT_FACTOR = 4  # times the samples that a covariance needs
_NESTED_DISTANCE = 9.0  # squared distance, beyond twice n_features, within which a mean lies inside another component
_MAX_OUTLIER_FRACTION = 0.05


class Degeneracy(NamedTuple):
    """Per component. `is_outlier` marks a few samples far from every other component, which are not degenerate."""

    is_degenerate: np.ndarray
    is_outlier: np.ndarray


def compute_min_support(m_step: StructuredMStep, total_support: float, n_components: int, is_selecting: bool) -> float:
    """A component with less support is degenerate. In model selection, a singular covariance never counts."""
    required = m_step.n_features + 1
    min_support = min(required, total_support / (4 * n_components))
    if is_selecting and not m_step.prior and m_step.reg_covar is None:
        return max(min_support, required if m_step.structure.orientation == "V" else 2)
    return min_support


def find_degenerate_components(
    m_step: StructuredMStep,
    parameters: MixtureParameters,
    support: np.ndarray,
    min_support: float,
    is_selecting: bool,
    allows_outliers: bool,
) -> Degeneracy:
    """A degenerate component is too small, or is a few samples that happen to lie on a line or close together."""
    covariances = parameters.explicit_covariances
    n_features = parameters.n_features
    is_degenerate, is_outlier = np.zeros((2, len(support)), bool)
    is_small = support < min_support * SUPPORT_TOLERANCE
    # Too few samples for a mean and a variance in each feature can be picked from a larger cluster to suit any shape.
    is_underdetermined = is_selecting & (support < min(2 * n_features + 2, 0.75 * support.mean()))
    is_suspect = support < _SUSPECT_SUPPORT_FACTOR * (2 if covariances.is_diagonal else n_features + 1) + 2
    suspects = np.flatnonzero(is_small if m_step.structure.is_shared else is_small | is_suspect | is_underdetermined)
    if len(support) == 1 or len(suspects) == 0:
        return Degeneracy(is_degenerate, is_outlier)

    whitened = covariances.whiten(parameters.means[suspects] - parameters.means[:, None])
    distances = np.vecdot(whitened, whitened)
    distances[suspects, np.arange(len(suspects))] = np.inf
    is_nested = distances.min(axis=0) < _NESTED_DISTANCE + 2 * n_features
    average = covariances.average((support + TINY) / (support + TINY).sum())
    inverse_eigenvalues = np.maximum(average.compute_relative_eigenvalues(covariances.take(suspects)), 1e-300)
    smallest = 1 / inverse_eigenvalues[:, -1]
    largest = 1 / inverse_eigenvalues[:, 0]
    is_narrow = (smallest < _MIN_RELATIVE_EIGENVALUE) | is_underdetermined[suspects]
    is_degenerate[suspects] = is_small[suspects] | (smallest < MIN_EIGENVALUE_RATIO * largest) | (is_nested & is_narrow)
    lacks_covariance = is_small[suspects] | (is_underdetermined[suspects] & (smallest < _MIN_RELATIVE_EIGENVALUE))
    if allows_outliers and support[suspects] @ lacks_covariance <= _MAX_OUTLIER_FRACTION * support.sum():
        is_outlier[suspects] = lacks_covariance & ~is_nested & (support[suspects] > 0.5)
    return Degeneracy(is_degenerate & ~is_outlier, is_outlier)
