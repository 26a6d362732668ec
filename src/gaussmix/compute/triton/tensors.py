"""PyTorch views of PyTorch's and CuPy's arrays."""

import torch
from array_api_compat import array_namespace
from torch import Tensor

from gaussmix.compute.batch import Array

_MIN_CAPABILITY = 8, 0  # the first with float32 and float64 tensor cores


def is_supported_gpu(X: Array) -> bool:
    """Whether `X`, which is on a GPU, is on one that the kernels are written for."""
    index = X.device.index if isinstance(X, Tensor) else X.device.id
    is_nvidia = torch.version.cuda is not None and torch.cuda.is_available()
    return is_nvidia and torch.cuda.get_device_capability(index) >= _MIN_CAPABILITY


def as_tensor(array: Array) -> Tensor:
    """A view of the same memory, unless a stride is negative, which PyTorch cannot represent."""
    if isinstance(array, Tensor):
        return array.detach()
    return torch.from_dlpack(array.copy() if min(array.strides) < 0 else array)


def convert_like(values: Tensor, like: Array) -> Array:
    """A view of `values` in the library of `like`."""
    return values if isinstance(like, Tensor) else array_namespace(like).from_dlpack(values)


def get_sample_dtype(X: Tensor) -> torch.dtype:
    """The dtype in which kernels read `X`."""
    return torch.float32 if X.is_floating_point() and X.itemsize <= 4 else torch.float64
