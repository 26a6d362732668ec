"""Missing values in the fused E-step.

With P the precision and M a sample's missing features, the missing values have the conditional covariance
inv(P[M, M]). Replacing them with their conditional mean makes the sample's distance equal that of its observed values,
so the stages for complete data serve unchanged. Each run of samples with one pattern shares one small inverse.
"""

import math

from gaussmix.compute.cpu.tiles import PITCH
from gaussmix.compute.jit import compile_subroutine
from gaussmix.compute.patterns import MissingPatterns
from gaussmix.compute.simd import STRIP, Pointer, load, splat, store, store_first


@compile_subroutine
def _invert_matrix(matrix: Pointer, size: int) -> float:
    """Invert a positive definite matrix in place, and return its log determinant."""
    log_determinant, product = 0.0, 1.0
    for p in range(size):
        pivot_row = matrix + p * size
        product *= pivot_row[p]
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + math.log(product), 1.0
        reciprocal = 1.0 / pivot_row[p]
        pivot_row[p] = 1.0
        for j in range(size):
            pivot_row[j] *= reciprocal
        for i in range(size):
            if i != p:
                row = matrix + i * size
                factor, row[p] = row[p], 0.0
                for j in range(size):
                    row[j] -= factor * pivot_row[j]
    return log_determinant + math.log(product)


@compile_subroutine
def impute_tile(
    patterns: MissingPatterns,
    start: int,
    count: int,
    tile: Pointer,
    mean: Pointer,
    precision: Pointer,
    n_features: int,
    is_diagonal: bool,
    offsets: Pointer,
    responsibilities: Pointer,
    accumulate: bool,
    scatter: Pointer,
    workspace: Pointer,
) -> None:
    """Replace a tile's missing values with one component's conditional means.

    `offsets` receives the log density of the observed values minus that of the completed sample. If `accumulate`, the
    conditional covariances are added to `scatter`, weighted by `responsibilities`.
    """
    padded_features = (n_features + 3) & -4
    gradients, inverse = workspace, workspace + n_features * STRIP
    begin = 0
    while begin < count:
        pattern = patterns.pattern_indices[start + begin]
        end = patterns.sample_ends[pattern] - start
        if end >= count:  # the copies of the last sample that fill its strip need values too
            end = (count + STRIP - 1) & -STRIP
        missing = patterns.features[patterns.feature_bounds[pattern] : patterns.feature_bounds[pattern + 1]]
        n_missing = len(missing)
        occupancy = 0.0
        if accumulate:
            for sample in range(begin, end):
                occupancy += responsibilities[sample]
            if occupancy == 0.0:
                n_missing = 0  # the tile keeps another component's finite values, which get no weight
        log_determinant = 0.0
        if is_diagonal:
            for a in range(n_missing):
                log_determinant += math.log(precision[missing[a]])
                if accumulate:
                    scatter[missing[a]] += occupancy / precision[missing[a]]
        else:
            for a in range(n_missing):
                for b in range(n_missing):
                    inverse[a * n_missing + b] = precision[missing[a] * n_features + missing[b]]
            log_determinant = _invert_matrix(inverse, n_missing)
            for a in range(n_missing if accumulate else 0):
                for b in range(a + 1):
                    scatter[missing[a] * padded_features + missing[b]] += occupancy * inverse[a * n_missing + b]
        n_coupled = 0 if is_diagonal else n_missing
        for index in range(begin, end, STRIP):
            store(offsets + index, 0.5 * (n_missing * math.log(2 * math.pi) - log_determinant))
            for a in range(n_coupled):
                gradient, n_skipped = splat(0.0), 0
                for j in range(n_features):
                    if n_skipped < n_missing and missing[n_skipped] == j:
                        n_skipped += 1
                    else:
                        deviation = load(tile + (j * PITCH + index)) - mean[j]
                        gradient += deviation * precision[missing[a] * n_features + j]
                store(gradients + a * STRIP, gradient)
            for a in range(n_missing):
                shift = splat(0.0)
                for b in range(n_coupled):
                    shift += load(gradients + b * STRIP) * inverse[a * n_missing + b]
                store_first(tile + (missing[a] * PITCH + index), splat(mean[missing[a]]) - shift, end - index)
        begin = end
