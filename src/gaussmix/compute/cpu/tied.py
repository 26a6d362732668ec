"""Components that share one full covariance. Each sample is whitened once, and then they are spheres of radius 1."""

import numpy as np

from gaussmix.compute.cpu.layout import KernelParameters
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics

_MIN_FEATURES, _MIN_COMPONENTS = 8, 3  # with fewer, whitening saves less than the spheres cost
_MIN_SAMPLES = 256  # that pay for comparing the matrices
_MAX_OFFSET = (
    1e3  # of a mean from the origin, in standard deviations; the distances lose that many times their rounding
)
_MAX_VARIANCE_RATIO = 1e4  # total over pooled, which is a difference from the total


def whiten_parameters(parameters: MixtureParameters, n_samples: int) -> KernelParameters | None:
    """The spheres, or None unless the covariances are the same and whitening is faster and accurate."""
    covariances = parameters.explicit_covariances
    n_components, n_rows, n_features = covariances.values.shape
    if n_rows < _MIN_FEATURES or n_components < _MIN_COMPONENTS or n_samples < _MIN_SAMPLES:
        return None
    if not all(np.array_equal(matrix, covariances.values[0]) for matrix in covariances.values[1:]):
        return None
    origins, factor = np.zeros((2, n_features)), covariances.precision_factors[0]
    origins[0] = parameters.means[parameters.weights.argmax()]
    means, ones = (parameters.means - origins[0]) @ factor.T, np.ones((n_components, 1, n_features))
    if not np.abs(means).max() < _MAX_OFFSET:
        return None
    return KernelParameters(means, ones, ones[:, 0], parameters.log_normalizers, True, origins, 0.0, factor)


def restore_moments(
    statistics: SufficientStatistics,
    parameters: MixtureParameters,
    spheres: KernelParameters,
    total: SufficientStatistics,
) -> bool:
    """Give the statistics of `spheres` their means in the features' units, and the pooled covariance.

    `total` has the moments of all samples. Return False if the clusters are too far apart for their difference.
    """
    steps = (statistics.means - spheres.means) @ spheres.whitening @ parameters.covariances.values[0]
    statistics.means = parameters.means + steps
    fractions = statistics.occupancy / (total.occupancy + TINY)
    deviations = (statistics.means - total.means) * np.sqrt(fractions)[:, None]
    pooled = total.explicit_covariances.with_values(total.covariances.values - deviations.T @ deviations)
    statistics.covariances = pooled.repeat(len(statistics))
    return bool((total.covariances.variances <= _MAX_VARIANCE_RATIO * pooled.variances).all())
