"""Sums about fixed origins: when they keep enough digits, and how they become centred statistics."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import Array, Dtype
from gaussmix.compute.covariance import LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics, TailStatistics

# Second moments lose the square of their extent: at these limits, 5 of 16 digits and 3 of 7.
MAX_EXTENTS: dict[Dtype, float] = {"float64": 300.0, "float32": 32.0}
_FLOAT32_RANGE = 1e12  # the product of three magnitudes within this factor of 1 is a normal float32


class Conditioning(NamedTuple):
    """How many digits arithmetic on a mixture's samples loses.

    An extent is the largest distance from an origin to a component's typical samples along any feature, in units of
    that feature's standard deviation given the other features.

    Attributes:
        shared_origin: (1, n_features), the mean of the means.
        shared_extent: the extent about `shared_origin`.
        centred_extent: the extent about each component's own mean, which only correlations raise above 1.
        is_in_float32_range: whether variances and precisions neither overflow nor underflow in float32.
    """

    shared_origin: np.ndarray
    shared_extent: float
    centred_extent: float
    is_in_float32_range: bool


def find_shared_origin(means: np.ndarray) -> np.ndarray:
    """The mean of `means`, of shape (1, n_features). It is exact in a constant feature."""
    return means[:1] + (means - means[:1]).mean(axis=0)


def check_float32_range(magnitudes: np.ndarray | float) -> bool:
    return bool(np.min(magnitudes) > 1 / _FLOAT32_RANGE and np.max(magnitudes) < _FLOAT32_RANGE)


def measure_conditioning(parameters: MixtureParameters) -> Conditioning:
    covariances, origin = parameters.covariances, find_shared_origin(parameters.means)
    if isinstance(covariances, LowRankCovariance):
        inverse_scales = 1 / covariances.noise_deviations[:, 0]
    else:
        inverse_scales = np.sqrt(parameters.explicit_covariances.compute_precision_diagonals())
    centred_extents = np.sqrt(covariances.variances) * inverse_scales
    shared_extents = np.hypot((parameters.means - origin) * inverse_scales, centred_extents)
    return Conditioning(origin, shared_extents.max(), centred_extents.max(), check_float32_range(inverse_scales))


class Sums(NamedTuple):
    """Weighted sums over samples. They add across blocks that have the same origins.

    Attributes:
        totals: (2,), the log-likelihood and the classification log-likelihood.
        occupancy: per component, with any noise component last.
        scaled_occupancy, dof_gradients: (n_components,). Gaussian components have their occupancy in both.
        deviations: (n_components, n_features), of x - origin.
        scatters: of the products of x - origin, in the layout of the second moments.
    """

    totals: Array
    occupancy: Array
    scaled_occupancy: Array
    dof_gradients: Array
    deviations: Array
    scatters: Array

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(field).all() for field in self)


def create_statistics(parameters: MixtureParameters, origins: np.ndarray, sums: Sums) -> SufficientStatistics:
    """Centre float64 sums about `origins` on the new means."""
    occupancy = sums.occupancy[: len(parameters)]
    scales = (sums.scaled_occupancy + TINY) / (occupancy + TINY)
    shifts = sums.deviations / (sums.scaled_occupancy[:, None] + TINY)
    about_origins = parameters.covariances.create_empty_moments().with_values(
        sums.scatters / (occupancy[:, None, None] + TINY)
    )
    tails = None
    if parameters.dofs is not None:
        tails = TailStatistics(parameters.dofs, scales, sums.dof_gradients / (occupancy + TINY))
    return SufficientStatistics(
        occupancy,
        np.where(occupancy[:, None] > TINY, origins + shifts, parameters.means),
        about_origins.add_outer_products(shifts * np.sqrt(scales)[:, None], -1.0),
        float(sums.totals[0]),
        float(sums.totals[1]),
        noise_occupancy=float(sums.occupancy[len(parameters) :].sum()),
        tails=tails,
    )
