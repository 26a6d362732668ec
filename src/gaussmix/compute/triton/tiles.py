"""The loads and matrix products that both formulations use."""

import triton
import triton.language as tl
from triton.language import tensor


@triton.jit
def load_tile(
    X: tensor,
    origin: tensor,
    samples: tensor,
    is_used: tensor,
    features: tensor,
    N_FEATURES: tl.constexpr,
    DTYPE: tl.constexpr,
) -> tensor:
    """X[samples, features] - origin, subtracted in the dtype of `origin` and then rounded to DTYPE.

    `samples` and `is_used` broadcast against `features`. An unused sample is 0, as is a feature from N_FEATURES on.
    """
    is_feature = features < N_FEATURES
    offsets = tl.load(origin + features, is_feature, 0.0)
    mask = is_used & is_feature
    values = tl.load(X + samples * N_FEATURES + features, mask).to(offsets.dtype)
    return tl.where(mask, (values - offsets).to(DTYPE), 0.0)


@triton.jit
def split_halves(values: tensor) -> tuple[tensor, tensor]:
    """float32 `values` rounded to TF32's 11 bits, and the remainder. An infinite value has a NaN remainder."""
    high = ((values.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    return high, values - high


@triton.jit
def multiply_add(left: tensor, right: tensor, addend: tensor, ROUND_SUM: tl.constexpr = True) -> tensor:
    """On tensor cores. In float32, three products of 11-bit halves keep nearly all 24 bits.

    Triton's "tf32x3" does the same, with more instructions to preserve infinities. Tensor cores truncate their sums,
    which biases a long sum or one whose terms cancel, so with ROUND_SUM a separate instruction adds `addend`.
    """
    if addend.dtype == tl.float64:
        return tl.dot(left, right, addend, input_precision="ieee", out_dtype=tl.float64)
    else:
        left_high, left_low = split_halves(left)
        right_high, right_low = split_halves(right)
        product = tl.dot(left_low, right_high, None if ROUND_SUM else addend, input_precision="tf32")
        product = tl.dot(left_high, right_low, product, input_precision="tf32")
        product = tl.dot(left_high, right_high, product, input_precision="tf32")
        return addend + product if ROUND_SUM else product
