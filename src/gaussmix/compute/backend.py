"""The interface of an E-step, and the choice among its implementations. No other module imports a backend."""

from functools import cache
from importlib.util import find_spec
from typing import Protocol

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from gaussmix.compute.batch import DEFAULT_OPTIONS, Array, Assignment, Batch, EStepOptions
from gaussmix.compute.covariance import Covariance
from gaussmix.compute.cpu.batch import CpuBatch
from gaussmix.compute.cpu.bound import BoundPass, assist_bound_pass, run_bound_pass
from gaussmix.compute.cpu.layout import HEADER_SIZE, OCCUPANCY
from gaussmix.compute.cpu.planning import estimate_sample_work
from gaussmix.compute.cpu.reduction import create_statistics
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
lazy from gaussmix.compute.array_api.batch import ArrayBatch
lazy from gaussmix.compute.triton.batch import TritonBatch
lazy from gaussmix.compute.triton.tensors import is_supported_gpu

__all__ = [
    "HEADER_SIZE", "OCCUPANCY", "Backend", "BoundPass", "HostBatch", "PreparedBatch", "assist_bound_pass",
    "create_statistics", "estimate_sample_work", "prepare_batch", "run_bound_pass", "select_backend",
]  # fmt: skip

_MIN_TRITON_ELEMENTS = 1 << 16  # a smaller array is not worth compiling a kernel for


class PreparedBatch(Protocol):
    """A batch in a backend's layout. Per-sample results are on the batch's device, and statistics on the host.

    Results of shape (n_samples, n_components) have one more column, the last, if the parameters have a noise component.
    """

    batch: Batch

    def accumulate_statistics(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics: ...

    def compute_log_density(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array: ...

    def compute_log_joint(self, parameters: MixtureParameters) -> Array:
        """Log weight plus log density: (n_samples, n_components)."""

    def compute_responsibilities(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> Array: ...

    def predict_labels(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array: ...

    def assign_samples(self, parameters: MixtureParameters) -> Assignment: ...

    def impute_missing(self, parameters: MixtureParameters) -> Array:
        """The expectation of X given its observed values, for parameters without a noise component."""


class Backend(Protocol):
    def __call__(self, batch: Batch) -> PreparedBatch: ...

    def __hash__(self) -> int: ...


def prepare_triton_batch(batch: Batch) -> PreparedBatch:
    return TritonBatch(batch, ArrayBatch)


@cache
def _has_triton() -> bool:
    """Triton launches its kernels through PyTorch, for CuPy's arrays too."""
    return all(find_spec(name) for name in ("torch", "triton"))


def select_backend(X: Array, form: type[Covariance]) -> Backend:
    """The fastest backend for the library of `X` and for covariances of class `form`."""
    if not form.has_fused_kernel:
        return ArrayBatch
    if isinstance(X, np.ndarray):
        return CpuBatch
    is_cuda = is_cupy_array(X) or (is_torch_array(X) and X.is_cuda)
    is_large = X.shape[0] * X.shape[1] >= _MIN_TRITON_ELEMENTS
    return prepare_triton_batch if is_cuda and is_large and _has_triton() and is_supported_gpu(X) else ArrayBatch


def prepare_batch(batch: Batch, parameters: MixtureParameters) -> PreparedBatch:
    """Prepare `batch` for parameters with the covariance form of `parameters`."""
    return select_backend(batch.X, type(parameters.covariances))(batch)


# The CPU backend has further operations, which the search uses on its subsample.
HostBatch = CpuBatch
