"""Chooses the formulation, the precision and the block sizes of a pass."""

from functools import cache
from typing import NamedTuple

from gaussmix.compute.batch import Dtype
from gaussmix.compute.origins import MAX_EXTENTS, Conditioning

MAX_CENTRED_FEATURES = 128
MAX_MONOMIAL_FEATURES = 14
_WARP_SIZE = 32
_MAX_FUSED_SUMS = 1024  # terms times components; one warp keeps this many coefficients and sums in its registers
_SCALAR_SUM_REGISTERS = 96  # of a thread's 255; its coefficients take as many
_MAX_SCALAR_FEATURES = 8  # with more, the terms and the prefetched block spill
_MIN_SCALAR_SAMPLES = 16  # per warp; with fewer, matrix products take fewer instructions
_MAX_ROUNDED_EXTENT = 1000.0  # at this extent, float32 rounds a sample by 6e-5 standard deviations


class Launch(NamedTuple):
    """The samples per block, the warps per program, and the stages of software pipelining."""

    block_samples: int
    n_warps: int
    n_stages: int = 1


class Plan(NamedTuple):
    """Everything that selects the compiled kernels of a pass, other than the batch and the options.

    Attributes:
        tile: the features or monomials per tile. 1 selects `accumulate_scalar`, which has no per-sample results.
        block_components: the components per block, in the polynomial formulation.
        fused: the launch of the kernel that does a whole E-step, or None if the sums do not fit in its registers.
        summing_tile: the features per tile of the sums, in the centred formulation.
    """

    is_centred: bool
    is_diagonal: bool
    dtype: Dtype
    n_features: int
    tile: int
    block_components: int
    scoring: Launch
    summing: Launch
    fused: Launch | None
    summing_tile: int = 0


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _round_up_to_power(count: int, minimum: int, maximum: int) -> int:
    return min(max(1 << (count - 1).bit_length(), minimum), maximum)


def choose_plan(
    n_components: int,
    n_features: int,
    is_diagonal: bool,
    conditioning: Conditioning,
    permitted: Dtype,
    is_summing: bool,
) -> Plan | None:
    """The fastest plan that keeps the digits of the `permitted` dtype, or None if no kernel covers the shape."""
    has_few_terms = is_diagonal or n_features <= MAX_MONOMIAL_FEATURES
    dtypes: list[Dtype] = ["float32"] * (permitted == "float32" and conditioning.is_in_float32_range)
    for dtype in *dtypes, "float64":
        if has_few_terms and conditioning.shared_extent <= MAX_EXTENTS[dtype]:
            shape = n_components, n_features, is_diagonal, dtype
            return (is_summing and plan_scalar(*shape)) or plan_polynomial(*shape)
        is_precise = dtype == "float64" or (
            conditioning.centred_extent <= MAX_EXTENTS[dtype] and conditioning.shared_extent <= _MAX_ROUNDED_EXTENT
        )
        if is_precise and n_features <= MAX_CENTRED_FEATURES:
            return plan_centred(n_features, is_diagonal, dtype)
    return None


def _count_terms(n_features: int, is_diagonal: bool, tile: int) -> int:
    return 2 * round_up(n_features, tile) if is_diagonal else round_up(n_features * (n_features + 3) // 2, tile)


@cache
def plan_scalar(n_components: int, n_features: int, is_diagonal: bool, dtype: Dtype) -> Plan | None:
    """The plan of `accumulate_scalar`, or None if too many threads would have to share each sample."""
    block_components = _round_up_to_power(n_components, 4, 32)
    n_sums = block_components * (_count_terms(n_features, is_diagonal, 1) + 1)
    register_count = n_sums * (2 if dtype == "float64" else 1)
    block_samples = _WARP_SIZE // _round_up_to_power(-(-register_count // _SCALAR_SUM_REGISTERS), 1, _WARP_SIZE)
    if n_components > block_components or n_features > _MAX_SCALAR_FEATURES or block_samples < _MIN_SCALAR_SAMPLES:
        return None
    launch = Launch(block_samples, 1)
    return Plan(False, is_diagonal, dtype, n_features, 1, block_components, launch, launch, launch)


@cache
def plan_polynomial(n_components: int, n_features: int, is_diagonal: bool, dtype: Dtype) -> Plan:
    block_components = _round_up_to_power(n_components, 8, 64)
    n_terms = _count_terms(n_features, is_diagonal, 16)
    if n_components <= block_components and n_terms * max(block_components, 16) <= _MAX_FUSED_SUMS:
        return Plan(
            False, is_diagonal, dtype, n_features, 16, block_components, Launch(64, 4), Launch(16, 1), Launch(16, 1)
        )
    summing = Launch(32, 4, 2) if block_components > 16 else Launch(16, 1)
    tile = 32 if block_components > 16 and n_terms > 32 else 16
    return Plan(False, is_diagonal, dtype, n_features, tile, block_components, Launch(64, 4), summing, None)


@cache
def plan_centred(n_features: int, is_diagonal: bool, dtype: Dtype) -> Plan:
    tile = 16 if n_features <= 48 else 32
    # Triton repeats each of several products in every warp, so a program of several warps takes a single tile.
    summing_tile = 16 if tile == 16 else _round_up_to_power(n_features, 64, MAX_CENTRED_FEATURES)
    summing = Launch(32 if tile == 32 and dtype == "float32" else 16, summing_tile // 16)
    return Plan(True, is_diagonal, dtype, n_features, tile, 8, Launch(64, 4), summing, None, summing_tile)
