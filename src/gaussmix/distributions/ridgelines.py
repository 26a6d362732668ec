"""The ridgeline surface of a mixture, which holds all of its modes and saddle points (Ray and Lindsay, 2005).

It consists of the components' precision-weighted means, for all nonnegative coefficients.
"""

import numpy as np

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.covariance import DiagonalCovariance, LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.blocks import iterate_blocks
from gaussmix.distributions.distances import compute_squared_distances

_NEIGHBOUR_COUNT = 8
_NEGLIGIBLE_COEFFICIENT = 1e-14  # relative to the largest
_BLOCK_ELEMENTS = 1_000_000


class RidgelineSurface:
    def __init__(self, parameters: MixtureParameters) -> None:
        self.parameters, covariances = parameters, parameters.covariances
        if isinstance(covariances, LowRankCovariance):
            # A precision is diag(precisions) - corrections^T corrections.
            axes, excesses = covariances.spectrum
            self.precisions = 1 / covariances.noise_variances
            self.corrections = axes * np.sqrt(excesses / (1 + excesses))[:, :, None] / covariances.noise_deviations
            projections = self.corrections @ parameters.means[:, :, None]
            self.weighted_means = self.precisions * parameters.means - (self.corrections.mT @ projections)[:, :, 0]
        elif isinstance(covariances, DiagonalCovariance):
            self.precisions = 1 / covariances.variances
            self.weighted_means = self.precisions * parameters.means
        else:
            self.precisions = parameters.explicit_covariances.compute_precisions().values
            self.weighted_means = np.matvec(self.precisions, parameters.means)

    def compute_points(self, coefficients: np.ndarray) -> np.ndarray:
        """(n_points, n_components) -> (n_points, n_features)."""
        covariances = self.parameters.covariances
        targets = coefficients @ self.weighted_means
        if isinstance(covariances, DiagonalCovariance):
            return targets / (coefficients @ self.precisions)
        if isinstance(covariances, LowRankCovariance):
            for index, row in enumerate(coefficients):
                targets[index] = self._solve_low_rank(row, targets[index])
            return targets
        for block in iterate_blocks(len(targets), _BLOCK_ELEMENTS // self.precisions[0].size):
            pooled = np.tensordot(coefficients[block], self.precisions, 1)
            targets[block] = np.linalg.solve(pooled, targets[block, :, None])[:, :, 0]
        return targets

    def _solve_low_rank(self, coefficients: np.ndarray, target: np.ndarray) -> np.ndarray:
        """By Woodbury's identity."""
        active = np.flatnonzero(coefficients > _NEGLIGIBLE_COEFFICIENT * coefficients.max())
        diagonal = coefficients[active] @ self.precisions[active]
        corrections = (self.corrections[active] * np.sqrt(coefficients[active])[:, None, None]).reshape(-1, len(target))
        scaled = corrections / diagonal
        capacitance = np.eye(len(scaled)) - scaled @ corrections.T
        return target / diagonal + np.linalg.solve(capacitance, scaled @ target) @ scaled

    def compute_pair_points(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair, the point with the smallest sum of squared Mahalanobis distances to both components."""
        coefficients = np.zeros((len(pairs), len(self.parameters)))
        np.put_along_axis(coefficients, pairs, 1.0, axis=1)
        return self.compute_points(coefficients)


def find_neighbour_pairs(parameters: MixtureParameters) -> np.ndarray:
    """Each component with those whose means are nearest to its own, in the metric of either: (n_pairs, 2)."""
    squares = compute_squared_distances(prepare_batch(Batch(parameters.means), parameters), parameters)
    squares = np.minimum(squares, squares.T)
    np.fill_diagonal(squares, np.inf)
    neighbours = np.argsort(squares, axis=1, kind="stable")[:, : min(_NEIGHBOUR_COUNT, len(parameters) - 1)]
    pairs = np.column_stack([np.arange(len(parameters)).repeat(neighbours.shape[1]), neighbours.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def find_segment_minima(
    parameters: MixtureParameters, starts: np.ndarray, stops: np.ndarray, n_points: int
) -> np.ndarray:
    """The lowest log density at `n_points` points of each segment, its ends included. They are densest at the ends."""
    fractions = (1 - np.cos(np.linspace(0, np.pi, n_points)))[:, None] / 2
    minima = np.empty(len(starts))
    for block in iterate_blocks(len(starts), _BLOCK_ELEMENTS // (n_points * parameters.n_features)):
        points = starts[block, None] + fractions * (stops - starts)[block, None]
        prepared = prepare_batch(Batch(points.reshape(-1, parameters.n_features)), parameters)
        minima[block] = prepared.compute_log_density(parameters).reshape(-1, n_points).min(axis=1)
    return minima
