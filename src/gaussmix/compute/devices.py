"""Transfers between NumPy and other array libraries."""

import numpy as np
from array_api_compat import array_namespace, device, is_jax_array, to_device

from gaussmix.compute.batch import Array, Dtype


def copy_to_host(array: Array) -> np.ndarray:
    """A NumPy copy or view of an array from any library."""
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "detach"):  # PyTorch; NumPy has no bfloat16
        array = array.detach()
        return np.asarray(to_device(array.float() if "bfloat16" in str(array.dtype) else array, "cpu"))
    if hasattr(array, "get"):  # CuPy
        return np.asarray(to_device(array, "cpu"))
    if is_jax_array(array):
        return np.asarray(array.astype("float32") if array.dtype == "bfloat16" else array)
    return np.from_dlpack(array, device="cpu")


def copy_to_device(array: np.ndarray, like: Array) -> Array:
    """A NumPy array in the library and on the device of `like`, in 32 bits if that device lacks 64."""
    if isinstance(like, np.ndarray):
        return array
    dtype = array.dtype
    if dtype.itemsize == 8 and not supports_float64(like):
        dtype = np.dtype(f"{dtype.kind}4")
    return array_namespace(like).asarray(np.array(array, dtype), device=device(like))


def cast_to_device(array: np.ndarray, like: Array) -> Array:
    """`copy_to_device`, with the dtype of `like`, which is float32 or float64."""
    return copy_to_device(array.astype(get_float_dtype(like), copy=False), like)


def check_real_dtype(X: Array) -> None:
    if array_namespace(X).isdtype(X.dtype, "complex floating"):
        raise ValueError(f"X must be an array of real numbers: its dtype is {X.dtype}")


def get_float_dtype(array: Array) -> Dtype:
    """The narrower of float32 and float64 that holds the values of `array` without rounding."""
    xp = array_namespace(array)
    return "float32" if xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits <= 32 else "float64"


def supports_float64(array: Array) -> bool:
    """Whether the device of `array` computes in float64. By default JAX does not, nor does Apple's MPS ever."""
    xp = array_namespace(array)
    if xp.result_type(xp.float64) != xp.float64:  # JAX lists float64 even while it replaces it with float32
        return False
    return "float64" in xp.__array_namespace_info__().dtypes(device=device(array), kind="real floating")
