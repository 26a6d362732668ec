"""Kernels that subtract each component's mean from the samples, and so keep their digits anywhere.

Features are padded to WIDTH, and processed in N_TILES tiles of TILE. Of a triangular or symmetric matrix, only the
tiles on and below the diagonal are computed.
"""

# Triton has no lists, so tuples grow in unrolled loops.
# mypy: disable-error-code="assignment, var-annotated"

import triton
import triton.language as tl
from triton.language import tensor

from gaussmix.compute.triton.normalization import load_weights
from gaussmix.compute.triton.tiles import load_tile, multiply_add


@triton.jit(do_not_specialize=["n_samples", "n_components"])
def score_centred(
    X: tensor,
    weights: tensor,
    origin: tensor,
    means: tensor,
    precision_factors: tensor,
    constants: tensor,
    table: tensor,
    padded_samples: tensor,
    n_samples: tensor,
    n_components: tensor,
    pitch: tensor,
    IS_DIAGONAL: tl.constexpr,
    N_FEATURES: tl.constexpr,
    N_TILES: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
) -> None:
    """Write the log joint densities to `table`, and X - origin to `padded_samples`."""
    DTYPE: tl.constexpr = table.dtype.element_ty
    WIDTH: tl.constexpr = N_TILES * TILE
    samples, features = tl.program_id(0) * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES), tl.arange(0, TILE)
    is_used = load_weights(weights, samples, n_samples, DTYPE) > 0
    tiles = ()
    for i in tl.static_range(N_TILES):
        tiles += (
            load_tile(X, origin, samples[:, None], is_used[:, None], i * TILE + features[None, :], N_FEATURES, DTYPE),
        )
        tl.store(padded_samples + samples[:, None] * WIDTH + i * TILE + features[None, :], tiles[i])
    for k in range(n_components):
        deviations, squares = (), tl.zeros([BLOCK_SAMPLES, TILE], DTYPE)
        for i in tl.static_range(N_TILES):
            rows = k * WIDTH + i * TILE + features[None, :]
            deviations += (tiles[i] - tl.load(means + rows),)
            if IS_DIAGONAL:
                whitened = deviations[i] * tl.load(precision_factors + rows)
            else:
                whitened = tl.zeros([BLOCK_SAMPLES, TILE], DTYPE)
                for j in tl.static_range(i + 1):
                    factor = tl.load(precision_factors + rows * WIDTH + j * TILE + features[:, None])
                    whitened = multiply_add(deviations[j], factor, whitened, ROUND_SUM=False)
            squares += whitened * whitened
        tl.store(table + k * pitch + samples, tl.load(constants + k) - 0.5 * tl.sum(squares, 1))


@triton.jit(do_not_specialize=["n_samples"])
def sum_centred(
    padded_samples: tensor,
    means: tensor,
    table: tensor,
    sums: tensor,
    n_samples: tensor,
    pitch: tensor,
    IS_DIAGONAL: tl.constexpr,
    WIDTH: tl.constexpr,
    N_TILES: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
) -> None:
    """Weight deviations and their products by the responsibilities in `table`. The grid is (components, splits).

    A program's `sums` are its tiles of products in row-major order, its deviations and its occupancy.
    """
    DTYPE: tl.constexpr = table.dtype.element_ty
    N_DEVIATIONS: tl.constexpr = N_TILES * TILE  # a single tile may exceed WIDTH
    N_PAIRS: tl.constexpr = N_TILES * (N_TILES + 1) // 2
    N_PRODUCTS: tl.constexpr = N_DEVIATIONS if IS_DIAGONAL else N_PAIRS * TILE * TILE
    k, split, features = tl.program_id(0), tl.program_id(1), tl.arange(0, TILE)
    occupancy = tl.zeros([BLOCK_SAMPLES], DTYPE)
    centres, first_sums, second_sums = (), (), ()
    for i in tl.static_range(N_TILES):
        centres += (tl.load(means + k * WIDTH + i * TILE + features, features < WIDTH, 0.0)[None, :],)
        first_sums += (tl.zeros([BLOCK_SAMPLES, TILE], DTYPE),)
    for _ in tl.static_range(N_TILES if IS_DIAGONAL else N_PAIRS):
        second_sums += (tl.zeros([BLOCK_SAMPLES if IS_DIAGONAL else TILE, TILE], DTYPE),)
    for block in range(split, tl.cdiv(n_samples, BLOCK_SAMPLES), tl.num_programs(1)):
        samples = block * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
        responsibilities = tl.load(table + k * pitch + samples)
        occupancy += responsibilities
        deviations, new_first_sums, new_second_sums = (), (), ()
        for i in tl.static_range(N_TILES):
            pointers = padded_samples + samples[:, None] * WIDTH + i * TILE + features[None, :]
            deviations += (tl.load(pointers, features[None, :] < WIDTH, 0.0) - centres[i],)
            weighted = deviations[i] * responsibilities[:, None]
            new_first_sums += (first_sums[i] + weighted,)
            if IS_DIAGONAL:
                new_second_sums += (second_sums[i] + weighted * deviations[i],)
            else:
                for j in tl.static_range(i + 1):
                    products = multiply_add(tl.trans(weighted), deviations[j], second_sums[i * (i + 1) // 2 + j])
                    new_second_sums += (products,)
        first_sums, second_sums = new_first_sums, new_second_sums
    sums += (split * tl.num_programs(0) + k) * (N_PRODUCTS + N_DEVIATIONS + 1)
    for i in tl.static_range(len(second_sums)):
        if IS_DIAGONAL:
            tl.store(sums + i * TILE + features, tl.sum(second_sums[i], 0))
        else:
            tl.store(sums + (i * TILE + features[:, None]) * TILE + features[None, :], second_sums[i])
    for i in tl.static_range(N_TILES):
        tl.store(sums + N_PRODUCTS + i * TILE + features, tl.sum(first_sums[i], 0))
    tl.store(sums + N_PRODUCTS + N_DEVIATIONS, tl.sum(occupancy))
