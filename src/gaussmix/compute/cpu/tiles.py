"""Vectorized operations on one tile: up to TILE samples, stored feature by feature in cache.

Lanes run across samples, so any number of features fills them. A buffer with one value per sample (a feature, or a
component's responsibilities) takes PITCH values. A component is active on a strip for which it has some
responsibility; on other strips its buffer is neither written nor read.
"""

import numpy as np

from gaussmix.compute.jit import compile_inline, compile_subroutine
from gaussmix.compute.parameters import LOWEST_SCORE
from gaussmix.compute.simd import (
    BANDS,
    LANES,
    SQUARE_SIZE,
    STRIP,
    Pointer,
    add_band_sums,
    all_below,
    choose_smaller,
    exp_or_zero,
    get_pointer,
    load,
    load_bands,
    load_repeated,
    log,
    maximum,
    splat,
    splat_bands,
    store,
    sum_lanes,
    transpose_square,
    where_equal,
)

TILE = 256
# The padding holds a strip that starts at the last sample, or one flag per strip. It also makes the pitch an odd number
# of cache lines, so that features do not map to the same cache sets.
PITCH = TILE + 40
MIN_POSITIVE = 5e-324
_PANEL = 96  # features of a tile that stay in L2


@compile_subroutine
def load_tile(
    X64: np.ndarray, X32: np.ndarray, origin: Pointer, start: int, count: int, padded_count: int, tile: Pointer
) -> None:
    """Transpose `count` samples of the non-empty matrix, minus `origin`, and repeat the last to fill its strip."""
    is_float64, n_features = X64.shape[1] > 0, X64.shape[1] + X32.shape[1]
    pitch = X64.strides[0] >> 3 if is_float64 else X32.strides[0] >> 2
    step = X64.strides[1] >> 3 if is_float64 else X32.strides[1] >> 2
    first64, first32 = get_pointer(X64) + start * pitch, get_pointer(X32) + start * pitch
    n_transposed = count & -SQUARE_SIZE if n_features >= SQUARE_SIZE and step == 1 else 0
    for sample in range(0, n_transposed, SQUARE_SIZE):
        for feature in range(0, n_features, SQUARE_SIZE):
            j = choose_smaller(feature, n_features - SQUARE_SIZE)
            if is_float64:
                transpose_square(first64 + (sample * pitch + j), pitch, origin + j, tile + (j * PITCH + sample), PITCH)
            else:
                transpose_square(first32 + (sample * pitch + j), pitch, origin + j, tile + (j * PITCH + sample), PITCH)
    for j in range(n_features):
        target, centre = tile + j * PITCH, origin[j]
        for sample in range(n_transposed, count):
            index = sample * pitch + j * step
            target[sample] = (first64[index] if is_float64 else first32[index]) - centre
        if count < padded_count:
            store(target + count, target[count - 1])


@compile_subroutine
def gather_tile(X64: np.ndarray, X32: np.ndarray, origin: Pointer, indices: Pointer, count: int, tile: Pointer) -> None:
    """The same for the samples at `indices`."""
    is_float64, n_features = X64.shape[1] > 0, X64.shape[1] + X32.shape[1]
    pitch = X64.strides[0] >> 3 if is_float64 else X32.strides[0] >> 2
    step = X64.strides[1] >> 3 if is_float64 else X32.strides[1] >> 2
    for j in range(n_features):
        target, centre = tile + j * PITCH, origin[j]
        column64, column32 = get_pointer(X64) + j * step, get_pointer(X32) + j * step
        for sample in range(count):
            index = indices[sample] * pitch
            target[sample] = (column64[index] if is_float64 else column32[index]) - centre
        store(target + count, target[count - 1])


@compile_subroutine
def whiten_tile(tile: Pointer, factor: Pointer, n_features: int, count: int) -> None:
    """Multiply each sample by the lower triangular `factor`, from the last rows up so that it can be in place."""
    for index in range(0, count, STRIP):
        for end in range(n_features, 0, -4):
            # At the top, the first row stands in for those that do not exist.
            i0, i1 = end - choose_smaller(4, end), end - choose_smaller(3, end)
            i2, i3 = end - choose_smaller(2, end), end - 1
            z0 = z1 = z2 = z3 = splat(0.0)
            for j in range(end):
                x, column = load(tile + (j * PITCH + index)), factor + j
                z0 += x * column[i0 * n_features]
                z1 += x * column[i1 * n_features]
                z2 += x * column[i2 * n_features]
                z3 += x * column[i3 * n_features]
            store(tile + (i0 * PITCH + index), z0)
            store(tile + (i1 * PITCH + index), z1)
            store(tile + (i2 * PITCH + index), z2)
            store(tile + (i3 * PITCH + index), z3)


@compile_inline
def score_strip(
    strip: Pointer,
    mean: Pointer,
    factor: Pointer,
    n_features: int,
    is_diagonal: bool,
    log_normalizer: float,
    offsets: Pointer,
    cutoff: float,
    best: Pointer,
    joint: Pointer,
) -> bool:
    """A strip's log weight plus log density under one component, and the best so far over components.

    Once every sample is further than `cutoff` below its best, it writes nothing and returns False.
    """
    distance = splat(0.0)
    i = 0
    while is_diagonal and i < n_features:
        if i and all_below(distance * -0.5 + load(offsets) - load(best), cutoff - log_normalizer):
            return False
        end, odd_distance = choose_smaller(i + 32, n_features), splat(0.0)
        while i + 1 < end:  # one sum would wait for each of its additions
            z = (load(strip + i * PITCH) - mean[i]) * factor[i]
            distance += z * z
            z = (load(strip + (i + 1) * PITCH) - mean[i + 1]) * factor[i + 1]
            odd_distance += z * z
            i += 2
        if i < end:
            z = (load(strip + i * PITCH) - mean[i]) * factor[i]
            distance += z * z
            i += 1
        distance += odd_distance
    while i < n_features & 3:  # the factor's rows are processed in fours, and the shortest singly
        z = splat(0.0)
        for j in range(i + 1):
            z += (load(strip + j * PITCH) - mean[j]) * factor[i * n_features + j]
        distance += z * z
        i += 1
    while i < n_features:
        row0 = factor + i * n_features
        row1, row2, row3 = row0 + n_features, row0 + 2 * n_features, row0 + 3 * n_features
        z0 = z1 = z2 = z3 = splat(0.0)
        for j in range(i + 4):
            x = load(strip + j * PITCH) - mean[j]
            z0 += x * row0[j]
            z1 += x * row1[j]
            z2 += x * row2[j]
            z3 += x * row3[j]
        distance += (z0 * z0 + z1 * z1) + (z2 * z2 + z3 * z3)
        i += 4
        if all_below(distance * -0.5 + load(offsets) - load(best), cutoff - log_normalizer):
            return False
    score = maximum(distance * -0.5 + load(offsets) + log_normalizer, LOWEST_SCORE)
    highest = load(best)  # loaded right before its store, the two would fuse into a masked store, which AMD does slowly
    if all_below(score - highest, cutoff):
        return False
    store(joint, score)
    store(best, maximum(score, highest))
    return True


@compile_subroutine
def label_strip(joint: Pointer, n_components: int, active: Pointer, best: Pointer, labels: Pointer) -> None:
    """Each sample's most probable component; ties go to the lowest index."""
    label = splat(0.0)
    for k in range(n_components - 1, -1, -1):
        if active[k * PITCH]:
            label = where_equal(load(joint + k * PITCH), load(best), float(k), label)
    store(labels, label)


@compile_subroutine
def normalize_strip(
    joint: Pointer,
    n_components: int,
    active: Pointer,
    best: Pointer,
    weight: Pointer,
    cutoff: float,
    log_density: Pointer,
) -> None:
    """Turn joint scores into weighted responsibilities and log densities. A component that gets none is inactive."""
    if n_components == 1:
        store(joint, load(weight))
        store(log_density, load(best))
        return
    norm = splat(0.0)
    for k in range(n_components):
        if active[k * PITCH]:
            relative_score = load(joint + k * PITCH) - load(best)
            if all_below(relative_score, cutoff):
                active[k * PITCH] = 0.0
            else:
                odds = exp_or_zero(relative_score, cutoff)
                store(joint + k * PITCH, odds)
                norm += odds
    scale = load(weight) / norm
    for k in range(n_components):
        if active[k * PITCH]:
            store(joint + k * PITCH, load(joint + k * PITCH) * scale)
    store(log_density, log(norm) + load(best))


@compile_subroutine
def harden_strip(joint: Pointer, n_components: int, active: Pointer, labels: Pointer, weight: Pointer) -> None:
    """Give each sample's entire weight to its label."""
    for k in range(n_components):
        if active[k * PITCH]:
            responsibility = where_equal(load(labels), float(k), load(weight), 0.0)
            store(joint + k * PITCH, responsibility)
            active[k * PITCH] = 0.0 if all_below(responsibility, MIN_POSITIVE) else 1.0


@compile_inline
def add_diagonal_moments(
    features: Pointer,
    count: int,
    responsibilities: Pointer,
    active: Pointer,
    mean: Pointer,
    n_available: int,
    sums: Pointer,
    squares: Pointer,
) -> None:
    """Add the weighted sums of x - mean and of its square, for BANDS features."""
    centre = splat_bands(mean, n_available)
    first = second = odd_second = splat(0.0)  # one sum of squares would wait for each of its additions
    for strip in range(0, count, STRIP):
        if active[strip // STRIP]:
            for pair in range(BANDS // 2):
                index = strip + 2 * pair * LANES
                x = load_bands(features + index, PITCH) - centre
                weighted = x * load_repeated(responsibilities + index)
                second += weighted * x
                x = load_bands(features + (index + LANES), PITCH) - centre
                odd_weighted = x * load_repeated(responsibilities + (index + LANES))
                odd_second += odd_weighted * x
                first += weighted + odd_weighted
    add_band_sums(sums, first)
    add_band_sums(squares, second + odd_second)


@compile_subroutine
def add_full_moments(
    tile: Pointer,
    count: int,
    responsibilities: Pointer,
    active: Pointer,
    mean: Pointer,
    n_features: int,
    centred: Pointer,
    weighted: Pointer,
    sums: Pointer,
    scatter: Pointer,
) -> None:
    """Add the weighted sums of x - mean and of its outer product's lower triangle, in blocks of 4 x BANDS."""
    active_count = 0
    for j in range(n_features):
        active_count = 0
        first = splat(0.0)
        for strip in range(0, count, STRIP):
            if active[strip // STRIP]:
                x = load(tile + (j * PITCH + strip)) - mean[j]
                store(centred + (j * PITCH + active_count), x)
                x = x * load(responsibilities + strip)
                store(weighted + (j * PITCH + active_count), x)
                first += x
                active_count += STRIP
        if active_count == 0:
            return
        sums[j] += sum_lanes(first)
    padded = (n_features + 3) & -4
    for panel in range(0, n_features, _PANEL):
        for end in range(n_features, panel, -4):  # from the last row up, so that the short rows get the partial block
            i = end - choose_smaller(4, end - panel)
            left = weighted + i * PITCH
            for j in range(panel, choose_smaller(end, panel + _PANEL), BANDS):
                s0 = s1 = s2 = s3 = splat(0.0)
                for index in range(0, active_count, LANES):
                    x = load_bands(centred + (j * PITCH + index), PITCH)
                    s0 += x * load_repeated(left + index)
                    s1 += x * load_repeated(left + (PITCH + index))
                    s2 += x * load_repeated(left + (2 * PITCH + index))
                    s3 += x * load_repeated(left + (3 * PITCH + index))
                corner = scatter + (i * padded + j)
                add_band_sums(corner, s0)
                if i + 1 < end:
                    add_band_sums(corner + padded, s1)
                if i + 2 < end:
                    add_band_sums(corner + 2 * padded, s2)
                if i + 3 < end:
                    add_band_sums(corner + 3 * padded, s3)
