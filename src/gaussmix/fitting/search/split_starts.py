"""The pairs of Gaussians that trial splits start from."""

import math
from typing import NamedTuple

import numpy as np

from gaussmix.compute.calls import add_atomically
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.jit import (
    IndexMatrix,
    Matrix,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    compile_entry_point,
    compile_subroutine,
)
from gaussmix.compute.linalg import clear_vector, compute_dot_product, scale_vector
from gaussmix.compute.simd import Pointer, choose_smaller, get_pointer
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.compute.threads import run_in_threads
from gaussmix.fitting.search import cuts, directions, peaks
from gaussmix.fitting.search.cuts import CUT_SIZE, DIVERGENCE, LOW_SIDE, SCORE

_CUT_COUNT = 3  # tried per component, beside one pair of a narrow and a wide Gaussian
_MAX_CORRELATION = 0.9  # above it two projections count as one
_COMPARED_SAMPLE_COUNT = 256
_VARIANCE_FACTORS = np.array([0.4, 1.6])[:, None, None]
_MIN_SHARED_WORK = 300_000  # multiply-adds that are worth waking a thread for


class Members(NamedTuple):
    """Each component's samples, one span after another. Weights and support are multiplied by its responsibilities."""

    X: np.ndarray
    weights: np.ndarray
    support: np.ndarray
    interval_variances: np.ndarray | None
    spans: np.ndarray


class SplitStarts(NamedTuple):
    """The same number of pairs for each component.

    Attributes:
        chain_axes, chain_divergences: per component, its least Gaussian projection and that one's excess divergence.
    """

    pairs: SufficientStatistics
    chain_axes: np.ndarray
    chain_divergences: np.ndarray


def create_split_starts(
    members: Members,
    parents: SufficientStatistics,
    pooled: ExplicitCovariance | None,
    min_support: float,
    by_variance: bool,
    by_peak: bool,
) -> SplitStarts:
    """Each component's best cuts and, if `by_variance`, a narrow and a wide Gaussian; the narrow one on any peak.

    `parents` have positive definite covariances, and `pooled` is the mixture's average unless it has one component.
    """
    covariances = parents.explicit_covariances
    n_components, n_rows, n_features = covariances.values.shape
    n_cuts, counts = min(_CUT_COUNT, n_features), members.spans[:, 1] - members.spans[:, 0]
    n_halves, max_count = 2 * (n_cuts + by_variance), int(counts.max())
    weights = np.full(n_components * n_halves, 0.5)
    means, values = parents.means.repeat(n_halves, axis=0), covariances.values.repeat(n_halves, axis=0)
    chain_axes, chain_divergences = np.zeros(parents.means.shape), np.zeros(n_components)
    arguments = (
        members.X, members.weights, members.support, members.spans, parents.occupancy,
        covariances.values[:0] if pooled is None else pooled.values, float(min_support), n_cuts, np.zeros(1, np.int64),
        weights, means, values, chain_axes, chain_divergences,
    )  # fmt: skip
    n_projections = n_features + directions.MAX_DIRECTIONS
    scratch_size = (
        max_count + n_projections * (max_count + CUT_SIZE) + (2 * n_rows + directions.MAX_DIRECTIONS + 2) * n_features
    )
    scratch_size += max(directions.compute_scratch_size(n_rows, n_features, max_count), cuts.SCRATCH_SIZE)
    is_shared = (members.X.size + 30 * covariances.values.size) * (n_rows + 20) > _MIN_SHARED_WORK
    run_in_threads(lambda: cut_components(*arguments, np.empty(scratch_size)), n_components if is_shared else 1)
    if by_variance:
        values.reshape(n_components, n_halves, n_rows, n_features)[:, -2:] *= _VARIANCE_FACTORS
    pairs = SufficientStatistics(weights, means, covariances.with_values(values))
    for k in np.flatnonzero(counts >= peaks.MIN_SAMPLE_COUNT).tolist() if by_variance and by_peak else ():
        _move_to_peak(pairs, (k + 1) * n_halves - 2, members, parents.take([k]), slice(*members.spans[k]))
    return SplitStarts(pairs, chain_axes, chain_divergences)


def _move_to_peak(
    pairs: SufficientStatistics, index: int, members: Members, parent: SufficientStatistics, span: slice
) -> None:
    """If the parent's samples have a density peak, put component `index` on it, and make the next one the parent."""
    centred, factorized = members.X[span] - parent.means, parent.explicit_covariances.factorize()
    if factorized and (peak := peaks.find_density_peak(factorized.whiten(centred[None])[0], members.support[span])):
        weight = members.weights[span][peak.members].sum() / parent.occupancy[0]
        pairs.occupancy[index : index + 2] = weight, 1 - weight
        pairs.means[index] += centred[peak.members].mean(axis=0)
        pairs.covariances.values[index : index + 2] = factorized.scale(np.array([peak.cell_width**2 / 12, 1])).values


@compile_subroutine
def _find_highest(cut_fields: Pointer, n_projections: int) -> int:
    best = 0
    for index in range(n_projections):
        best = index if cut_fields[index * CUT_SIZE] > cut_fields[best * CUT_SIZE] else best
    return best


@compile_subroutine
def _write_axis(
    axis: Pointer, index: int, extra_axes: Pointer, correlations: Pointer, deviations: Pointer, n_rows: int, size: int
) -> None:
    """How the mean moves with one standard deviation of a projection. The first `size` are the features."""
    clear_vector(axis, size)
    if index < size and n_rows == 1:
        axis[index] = deviations[index]
    else:
        standardized = correlations + index * size if index < size else extra_axes + (index - size) * size
        for j in range(size):
            axis[j] = standardized[j] * deviations[j]


@compile_entry_point
def cut_components(
    X: Matrix,
    sample_weights: Vector,
    support: Vector,
    spans: IndexMatrix,
    occupancy: Vector,
    pooled: Stack,
    min_support: float,
    n_cuts: int,
    next_component: OutIndices,
    pair_weights: OutVector,
    pair_means: OutMatrix,
    pair_covariances: OutStack,
    chain_axes: OutMatrix,
    chain_divergences: OutVector,
    scratch: OutVector,
) -> None:
    """Claim components until none is left. Each half starts as its parent, and the first `n_cuts` pairs are cut."""
    n_components, (n_halves, n_rows, size) = spans.shape[0], pair_covariances.shape
    area, n_halves, max_projections = n_rows * size, n_halves // n_components, size + directions.MAX_DIRECTIONS
    deviations = get_pointer(scratch)
    axis, correlations, relative = deviations + size, deviations + 2 * size, deviations + (2 * size + area)
    extra_axes, best_cuts = relative + area, relative + (area + directions.MAX_DIRECTIONS * size)
    weights = best_cuts + max_projections * CUT_SIZE
    for _ in range(n_components):
        k = add_atomically(get_pointer(next_component), 1)
        if k >= n_components:
            break
        begin = get_pointer(spans)[2 * k]
        count, half = get_pointer(spans)[2 * k + 1] - begin, k * n_halves
        if count < 2:
            continue
        mean, covariance = get_pointer(pair_means) + half * size, get_pointer(pair_covariances) + half * area
        values, rest = weights + count, weights + count * (max_projections + 1)
        scale_vector(weights, 1 / get_pointer(occupancy)[k], get_pointer(sample_weights) + begin, count)
        for j in range(size):
            deviations[j] = math.sqrt(covariance[j if n_rows == 1 else j * (size + 1)])
            column, reciprocal = get_pointer(X) + (begin * size + j), 1 / deviations[j]
            for i in range(count):
                values[j * count + i] = (column[i * size] - mean[j]) * reciprocal
        n_projections, has_pooled = size, pooled.shape[0] > 0
        if n_rows > 1:
            for i in range(area):
                unit = deviations[i // size] * deviations[i % size]
                correlations[i], relative[i] = (
                    covariance[i] / unit,
                    get_pointer(pooled)[i] / unit if has_pooled else 0.0,
                )
            n_projections += directions.project_correlated(
                values, weights, size, count, correlations, relative, has_pooled, extra_axes, rest
            )
        elif size > 1:
            n_projections += directions.project_uncorrelated(values, weights, size, count, extra_axes, rest)
        for index in range(n_projections):
            cut, projection = best_cuts + index * CUT_SIZE, values + index * count
            cuts.find_best_cut(cut, projection, weights, get_pointer(support) + begin, count, min_support, rest)

        index = _find_highest(best_cuts + DIVERGENCE, n_projections)
        cut = best_cuts + index * CUT_SIZE
        excess = cut[DIVERGENCE] - cuts.NULL_DIVERGENCE * compute_dot_product(weights, weights, count)
        if excess > 0 and cut[SCORE] > cuts.UNSUPPORTED_PENALTY / 2:
            get_pointer(chain_divergences)[k] = excess
            _write_axis(get_pointer(chain_axes) + k * size, index, extra_axes, correlations, deviations, n_rows, size)

        for _ in range(n_cuts):
            index = _find_highest(best_cuts + SCORE, n_projections)
            _write_axis(axis, index, extra_axes, correlations, deviations, n_rows, size)
            for side_index in range(2):
                side = best_cuts + (index * CUT_SIZE + LOW_SIDE + 3 * side_index)
                get_pointer(pair_weights)[half] = side[0]
                for j in range(size):
                    mean[j] += side[1] * axis[j]
                    for i in range(n_rows):
                        covariance[i * size + j] += (side[2] - 1) * (axis[j] * axis[j if n_rows == 1 else i])
                half, mean, covariance = half + 1, mean + size, covariance + area
            # Pass over the projections that are strongly correlated with this one.
            chosen, n_compared = values + index * count, choose_smaller(count, _COMPARED_SAMPLE_COUNT)
            threshold = _MAX_CORRELATION * compute_dot_product(chosen, chosen, n_compared)
            for other in range(n_projections):
                if abs(compute_dot_product(values + other * count, chosen, n_compared)) >= threshold:
                    best_cuts[other * CUT_SIZE + SCORE] -= 1e3
