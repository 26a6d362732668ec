"""Kernels in which scores and moments are products with the terms of a quadratic in x - origin.

A tile of terms is x and x^2 for TILE features (diagonal covariances), or TILE monomials (full covariances). The
monomials' factors are listed in `factors`, which is None for diagonal covariances. `coefficients` has a row of terms
per component, and a program's `sums` have that layout too, followed by the occupancies.
"""

# Triton has no lists, so tuples grow in unrolled loops.
# mypy: disable-error-code="assignment, misc, var-annotated"

import triton
import triton.language as tl
from triton.language import tensor

from gaussmix.compute.triton.normalization import TOTAL_COUNT, clamp_scores, load_weights, normalize_block, store_totals
from gaussmix.compute.triton.tiles import load_tile, multiply_add


@triton.jit
def load_terms(
    X: tensor,
    origin: tensor,
    factors: tensor,
    samples: tensor,
    is_used: tensor,
    tile: tensor,
    N_FEATURES: tl.constexpr,
    TILE: tl.constexpr,
    DTYPE: tl.constexpr,
) -> tuple[tensor, ...]:
    indices = tile * TILE + tl.arange(0, TILE)
    if factors is None:
        values = load_tile(X, origin, samples[:, None], is_used[:, None], indices[None, :], N_FEATURES, DTYPE)
        return values, values * values
    else:
        # With terms along the first axis, a thread keeps one term's factors and a warp reads few cache lines.
        left_features = tl.load(factors + 2 * indices)[:, None]
        right_features = tl.load(factors + 2 * indices + 1)[:, None]
        left = load_tile(X, origin, samples[None, :], is_used[None, :], left_features, N_FEATURES, DTYPE)
        right = load_tile(X, origin, samples[None, :], is_used[None, :], right_features, N_FEATURES, DTYPE)
        return (tl.trans(tl.where(right_features < N_FEATURES, left * right, left)),)


@triton.jit
def get_term_offsets(components: tensor, part: tensor, N_TERMS: tl.constexpr, TILE: tl.constexpr) -> tensor:
    """The offsets of (TILE, components) in an array with a row of N_TERMS per component."""
    return components[None, :] * N_TERMS + part * TILE + tl.arange(0, TILE)[:, None]


@triton.jit(do_not_specialize=["n_samples", "n_component_blocks"])
def score_polynomial(
    X: tensor,
    weights: tensor,
    origin: tensor,
    factors: tensor,
    coefficients: tensor,
    constants: tensor,
    table: tensor,
    n_samples: tensor,
    n_component_blocks: tensor,
    pitch: tensor,
    N_FEATURES: tl.constexpr,
    N_TERMS: tl.constexpr,
    N_TILES: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
    BLOCK_COMPONENTS: tl.constexpr,
) -> None:
    """Write the log joint densities to `table`. Adjacent programs share their samples, which stay in the cache."""
    DTYPE: tl.constexpr = table.dtype.element_ty
    samples = tl.program_id(0) // n_component_blocks * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
    components = tl.program_id(0) % n_component_blocks * BLOCK_COMPONENTS + tl.arange(0, BLOCK_COMPONENTS)
    is_used = load_weights(weights, samples, n_samples, DTYPE) > 0
    scores = tl.zeros([BLOCK_SAMPLES, BLOCK_COMPONENTS], DTYPE)
    for tile in range(N_TILES):
        terms = load_terms(X, origin, factors, samples, is_used, tile, N_FEATURES, TILE, DTYPE)
        for part in tl.static_range(len(terms)):
            offsets = get_term_offsets(components, tile * len(terms) + part, N_TERMS, TILE)
            scores = multiply_add(terms[part], tl.load(coefficients + offsets), scores)
    scores += tl.load(constants + components)[None, :]
    tl.store(table + components[None, :] * pitch + samples[:, None], scores)


@triton.jit(do_not_specialize=["n_samples"])
def sum_polynomial(
    X: tensor,
    weights: tensor,
    origin: tensor,
    factors: tensor,
    table: tensor,
    sums: tensor,
    n_samples: tensor,
    pitch: tensor,
    N_FEATURES: tl.constexpr,
    N_TERMS: tl.constexpr,
    N_TILES: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
    BLOCK_COMPONENTS: tl.constexpr,
) -> None:
    """Weight one tile of terms by the responsibilities in `table`. The grid is (tiles x component blocks, splits)."""
    DTYPE: tl.constexpr = table.dtype.element_ty
    tile, split = tl.program_id(0) % N_TILES, tl.program_id(1)
    components = tl.program_id(0) // N_TILES * BLOCK_COMPONENTS + tl.arange(0, BLOCK_COMPONENTS)
    occupancy = tl.zeros([BLOCK_SAMPLES, BLOCK_COMPONENTS], DTYPE)
    first_sums, second_sums = tl.zeros([TILE, BLOCK_COMPONENTS], DTYPE), tl.zeros([TILE, BLOCK_COMPONENTS], DTYPE)
    for block in range(split, tl.cdiv(n_samples, BLOCK_SAMPLES), tl.num_programs(1)):
        samples = block * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
        is_used = load_weights(weights, samples, n_samples, DTYPE) > 0
        terms = load_terms(X, origin, factors, samples, is_used, tile, N_FEATURES, TILE, DTYPE)
        responsibilities = tl.load(table + components[None, :] * pitch + samples[:, None])
        occupancy += responsibilities
        first_sums = multiply_add(tl.trans(terms[0]), responsibilities, first_sums)
        if factors is None:
            second_sums = multiply_add(tl.trans(terms[1]), responsibilities, second_sums)
    n_padded = tl.num_programs(0) // N_TILES * BLOCK_COMPONENTS
    sums += split * n_padded * (N_TERMS + 1)
    if factors is None:
        tl.store(sums + get_term_offsets(components, 2 * tile, N_TERMS, TILE), first_sums)
        tl.store(sums + get_term_offsets(components, 2 * tile + 1, N_TERMS, TILE), second_sums)
    else:
        tl.store(sums + get_term_offsets(components, tile, N_TERMS, TILE), first_sums)
    if tile == 0:
        tl.store(sums + n_padded * N_TERMS + components, tl.sum(occupancy, 0))


@triton.jit(do_not_specialize=["n_samples"])
def accumulate_polynomial(
    X: tensor,
    weights: tensor,
    origin: tensor,
    factors: tensor,
    coefficients: tensor,
    constants: tensor,
    noise: tensor,
    sums: tensor,
    n_samples: tensor,
    HARD: tl.constexpr,
    N_FEATURES: tl.constexpr,
    N_TERMS: tl.constexpr,
    N_TILES: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
    BLOCK_COMPONENTS: tl.constexpr,
) -> None:
    """A whole E-step in one read of X, for at most BLOCK_COMPONENTS components. The totals follow the other sums."""
    DTYPE: tl.constexpr = sums.dtype.element_ty
    N_PARTS: tl.constexpr = N_TERMS // TILE
    components = tl.arange(0, BLOCK_COMPONENTS)
    constant = tl.load(constants + components)[None, :]
    slopes, moments = (), ()
    for part in tl.static_range(N_PARTS):
        slopes += (tl.load(coefficients + get_term_offsets(components, part, N_TERMS, TILE)),)
        moments += (tl.zeros([TILE, BLOCK_COMPONENTS], DTYPE),)
    occupancy = tl.zeros([BLOCK_SAMPLES, BLOCK_COMPONENTS], DTYPE)
    log_totals, best_scores = tl.zeros([BLOCK_SAMPLES], DTYPE), tl.zeros([BLOCK_SAMPLES], DTYPE)
    noise_occupancy = tl.zeros([BLOCK_SAMPLES], DTYPE)
    for block in range(tl.program_id(0), tl.cdiv(n_samples, BLOCK_SAMPLES), tl.num_programs(0)):
        samples = block * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
        weight = load_weights(weights, samples, n_samples, DTYPE)
        terms = ()
        for tile in tl.static_range(N_TILES):
            terms += load_terms(X, origin, factors, samples, weight > 0, tile, N_FEATURES, TILE, DTYPE)
        scores = tl.zeros([BLOCK_SAMPLES, BLOCK_COMPONENTS], DTYPE)
        for part in tl.static_range(N_PARTS):
            scores = multiply_add(terms[part], slopes[part], scores)
        scores = clamp_scores(scores) + constant  # the constant of a padding component is -inf
        responsibilities, log_total, best, noise_responsibility = normalize_block(scores, weight, noise, HARD, 1)
        log_totals += log_total
        best_scores += best
        noise_occupancy += noise_responsibility
        occupancy += responsibilities
        updated = ()
        for part in tl.static_range(N_PARTS):
            updated += (multiply_add(tl.trans(terms[part]), responsibilities, moments[part]),)
        moments = updated
    sums += tl.program_id(0) * (BLOCK_COMPONENTS * (N_TERMS + 1) + TOTAL_COUNT)
    for part in tl.static_range(N_PARTS):
        tl.store(sums + get_term_offsets(components, part, N_TERMS, TILE), moments[part])
    tl.store(sums + BLOCK_COMPONENTS * N_TERMS + components, tl.sum(occupancy, 0))
    store_totals(sums + BLOCK_COMPONENTS * (N_TERMS + 1), best_scores + log_totals, best_scores, noise_occupancy)


@triton.jit
def load_features(
    X: tensor, weights: tensor, samples: tensor, n_samples: tensor, N_FEATURES: tl.constexpr, DTYPE: tl.constexpr
) -> tuple[tensor, tuple[tensor, ...]]:
    """The weights of `samples`, and a vector of their values per feature."""
    values = ()
    for i in tl.static_range(N_FEATURES):
        values += (tl.load(X + samples * N_FEATURES + i, samples < n_samples, 0.0),)
    return load_weights(weights, samples, n_samples, DTYPE), values


@triton.jit(do_not_specialize=["n_samples"])
def accumulate_scalar(
    X: tensor,
    weights: tensor,
    origin: tensor,
    factors: tensor,
    coefficients: tensor,
    constants: tensor,
    noise: tensor,
    sums: tensor,
    n_samples: tensor,
    HARD: tl.constexpr,
    N_FEATURES: tl.constexpr,
    N_TERMS: tl.constexpr,
    N_TILES: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
    BLOCK_COMPONENTS: tl.constexpr,
) -> None:
    """`accumulate_polynomial` with tiles of one term and no matrix products, for one warp.

    In a block of (components, samples), each thread has one sample, and BLOCK_SAMPLES / 32 of the components with their
    coefficients and sums. Few values then pass between threads.
    """
    DTYPE: tl.constexpr = sums.dtype.element_ty
    components = tl.arange(0, BLOCK_COMPONENTS)
    constant = tl.load(constants + components)[:, None]
    occupancy = tl.zeros([BLOCK_COMPONENTS, BLOCK_SAMPLES], DTYPE)
    offsets, slopes, moments = (), (), ()
    for i in tl.static_range(N_FEATURES):
        offsets += (tl.load(origin + i),)
    for term in tl.static_range(N_TERMS):
        slopes += (tl.load(coefficients + components * N_TERMS + term)[:, None],)
        moments += (occupancy,)
    log_totals, best_scores = tl.zeros([BLOCK_SAMPLES], DTYPE), tl.zeros([BLOCK_SAMPLES], DTYPE)
    noise_occupancy = tl.zeros([BLOCK_SAMPLES], DTYPE)
    samples = tl.program_id(0) * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
    next_weight, next_values = load_features(X, weights, samples, n_samples, N_FEATURES, DTYPE)
    for _ in range(tl.program_id(0), tl.cdiv(n_samples, BLOCK_SAMPLES), tl.num_programs(0)):
        # Too few warps are resident to hide the memory latency, so the next block is prefetched.
        weight, values = next_weight, next_values
        samples += tl.num_programs(0) * BLOCK_SAMPLES
        next_weight, next_values = load_features(X, weights, samples, n_samples, N_FEATURES, DTYPE)
        terms = ()
        for i in tl.static_range(N_FEATURES):
            deviations = tl.where(weight > 0, (values[i].to(offsets[i].dtype) - offsets[i]).to(DTYPE), 0.0)[None, :]
            terms += (deviations,)
            if factors is None:
                terms += (deviations * deviations,)
        if factors is not None:
            for i in tl.static_range(N_FEATURES):
                for j in tl.static_range(i + 1):
                    terms += (terms[i] * terms[j],)
        scores = terms[0] * slopes[0]
        for term in tl.static_range(1, N_TERMS):
            scores += terms[term] * slopes[term]
        scores = clamp_scores(scores) + constant
        responsibilities, log_total, best, noise_responsibility = normalize_block(scores, weight, noise, HARD, 0)
        log_totals += log_total
        best_scores += best
        noise_occupancy += noise_responsibility
        occupancy += responsibilities
        updated = ()
        for term in tl.static_range(N_TERMS):
            updated += (moments[term] + terms[term] * responsibilities,)
        moments = updated
    sums += tl.program_id(0) * (BLOCK_COMPONENTS * (N_TERMS + 1) + TOTAL_COUNT)
    for term in tl.static_range(N_TERMS):
        tl.store(sums + components * N_TERMS + term, tl.sum(moments[term], 1))
    tl.store(sums + BLOCK_COMPONENTS * N_TERMS + components, tl.sum(occupancy, 1))
    store_totals(sums + BLOCK_COMPONENTS * (N_TERMS + 1), best_scores + log_totals, best_scores, noise_occupancy)
