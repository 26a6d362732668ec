"""Joins the components that make up one cluster."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.distances import compute_squared_distances
from gaussmix.distributions.ridgelines import RidgelineSurface, find_neighbour_pairs, find_segment_minima

_SEGMENT_POINTS = 17
_MAX_SEPARATION = 3.0  # between the means of two components that overlap, in the metric of their summed covariances
_MAX_TAIL_COUNT, _MAX_TAIL_WEIGHT = 10, 0.01  # a cluster below both is part of another one's tail


class _Links(NamedTuple):
    """Pairs of neighbouring components, highest saddle first."""

    pairs: np.ndarray
    saddles: np.ndarray  # the lowest log density between the two means
    overlaps: np.ndarray  # whether the two components overlap


def _find_links(parameters: MixtureParameters) -> _Links:
    """A saddle is taken on the better of two paths: the straight one, and one through the pair's ridgeline."""
    pairs = find_neighbour_pairs(parameters)
    first, second = parameters.means[pairs.T]
    bends = RidgelineSurface(parameters).compute_pair_points(pairs)
    straight = find_segment_minima(parameters, first, second, _SEGMENT_POINTS)
    legs = (find_segment_minima(parameters, ends, bends, _SEGMENT_POINTS) for ends in (first, second))
    saddles = np.maximum(straight, np.minimum(*legs))
    squares = compute_squared_distances(prepare_batch(Batch(bends), parameters), parameters)
    overlaps = np.take_along_axis(squares, pairs, axis=1).sum(axis=1) < _MAX_SEPARATION**2
    order = np.argsort(-saddles, kind="stable")
    return _Links(pairs[order], saddles[order], overlaps[order])


def _join_by_density(parameters: MixtureParameters, links: _Links, min_density_ratio: float) -> np.ndarray:
    """Each saddle is compared with the peaks of the two whole clusters so far, so a broad component cannot link two."""
    clusters = np.arange(len(parameters))
    peaks = prepare_batch(Batch(parameters.means), parameters).compute_log_density(parameters)
    for pair, saddle in zip(links.pairs[links.overlaps], links.saddles[links.overlaps], strict=True):
        first, second = np.sort(clusters[pair])
        if saddle - min(peaks[first], peaks[second]) >= math.log(min_density_ratio):
            clusters[clusters == second] = first
            peaks[first] = max(peaks[first], peaks[second])
    return clusters


def _join_small_clusters(clusters: np.ndarray, links: _Links, is_small: np.ndarray) -> None:
    """In place. `is_small` is indexed by cluster."""
    for pair in links.pairs:
        first, second = np.sort(clusters[pair])
        if is_small[first] or is_small[second]:
            clusters[clusters == second] = first
            is_small[first] = is_small[first] and is_small[second]


def group_components(parameters: MixtureParameters, min_density_ratio: float, sample_count: float | None) -> np.ndarray:
    """A cluster index per component, numbered in order of first appearance. `parameters` have no noise component."""
    parameters = replace(parameters, means=parameters.means - parameters.weights @ parameters.means)
    links = _find_links(parameters)
    clusters = _join_by_density(parameters, links, min_density_ratio)
    if sample_count:
        weights = np.bincount(clusters, parameters.weights)
        _join_small_clusters(clusters, links, weights < min(_MAX_TAIL_WEIGHT, _MAX_TAIL_COUNT / sample_count))
    return np.unique(clusters, return_inverse=True)[1]
