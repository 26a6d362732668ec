"""Runs one plan over a tensor of samples, in chunks that bound the memory."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gaussmix.compute.batch import Assignment
from gaussmix.compute.origins import Sums
from gaussmix.compute.parameters import LOWEST_SCORE, MixtureParameters
from gaussmix.compute.triton.formulations import ALIGNMENT, PITCH_MULTIPLE, Chunk, create_formulation
from gaussmix.compute.triton.plans import Plan
from gaussmix.compute.triton.tensors import get_sample_dtype

_MAX_WORKSPACE_BYTES = 1 << 30
_MEMORY_FRACTION = 1 / 32
_MAX_CHUNK_SAMPLES = 1 << 25  # bounds the run of samples that one program adds in float32
_MAX_CHUNK_ELEMENTS = 1 << 30  # kernels index with 32 bits


@cache
def get_workspace_bytes(device: torch.device) -> int:
    """It follows the total memory and not the free memory, so that chunks, and therefore sums, are reproducible."""
    if device.type != "cuda":
        return _MAX_WORKSPACE_BYTES
    return min(int(torch.cuda.get_device_properties(device).total_memory * _MEMORY_FRACTION), _MAX_WORKSPACE_BYTES)


class KernelRunner:
    """X may have any real dtype and layout. A chunk that the kernels cannot read in place is copied."""

    def __init__(
        self, plan: Plan, parameters: MixtureParameters, origin: np.ndarray, X: Tensor, weights: Tensor | None
    ) -> None:
        self.X, self.weights, self.n_components = X, weights, len(parameters)
        self.formulation = create_formulation(plan, parameters, origin, X)

    def _iterate_chunks(self, weights: Tensor | None, needs_workspace: bool = True) -> Iterator[tuple[slice, Chunk]]:
        X, dtype, formulation = self.X, get_sample_dtype(self.X), self.formulation
        needs_copy = X.dtype != dtype or not X.is_contiguous() or X.data_ptr() % ALIGNMENT > 0
        sample_bytes = needs_workspace * formulation.workspace_width * formulation.dtype.itemsize
        sample_bytes += needs_copy * X.shape[1] * dtype.itemsize
        size = min(get_workspace_bytes(X.device) // max(sample_bytes, 1), _MAX_CHUNK_ELEMENTS // X.shape[1])
        size = max(min(size, _MAX_CHUNK_SAMPLES) // PITCH_MULTIPLE, 1) * PITCH_MULTIPLE
        with torch.cuda.device(X.device) if X.is_cuda else nullcontext():  # Triton launches on the current device
            for start in range(0, len(X), size):
                span = slice(start, start + size)
                samples = X[span].to(dtype, copy=True, memory_format=torch.contiguous_format) if needs_copy else X[span]
                yield span, Chunk(samples, None if weights is None else weights[span])

    def accumulate_sums(self, hard: bool) -> Sums:
        """About `formulation.origins`."""
        total = None
        for _, chunk in self._iterate_chunks(self.weights, needs_workspace=self.formulation.plan.fused is None):
            sums = self.formulation.sum_chunk(chunk, hard)
            total = sums if total is None else total.add_(sums)
        assert total is not None
        return self.formulation.unpack_sums(total.cpu().numpy())

    def _allocate_columns(self) -> Tensor:
        n_columns = self.n_components + (self.formulation.noise is not None)
        return self.X.new_empty((len(self.X), n_columns), dtype=torch.float64)

    def compute_log_joint(self) -> Tensor:
        output = self._allocate_columns()
        for span, chunk in self._iterate_chunks(None):
            table = self.formulation.compute_scores(chunk)
            output[span, : self.n_components] = table[: self.n_components, : len(chunk.X)].T
        if self.formulation.noise_score is not None:
            output[:, -1] = self.formulation.noise_score
        return output.nan_to_num_(LOWEST_SCORE, LOWEST_SCORE, LOWEST_SCORE).clamp_(min=LOWEST_SCORE)

    def _normalize_chunk(self, chunk: Chunk, hard: bool) -> tuple[Tensor, Tensor]:
        """The responsibilities and the `assignments` of `normalize_table`, without their padding."""
        table = self.formulation.compute_scores(chunk)
        assignments = table.new_empty(4, table.shape[1])
        self.formulation.normalize_scores(chunk, table, hard, assignments)
        return table[: self.n_components, : len(chunk.X)], assignments[:, : len(chunk.X)]

    def compute_responsibilities(self, hard: bool) -> Tensor:
        output = self._allocate_columns()
        for span, chunk in self._iterate_chunks(None):
            responsibilities, assignments = self._normalize_chunk(chunk, hard)
            output[span, : self.n_components] = responsibilities.T
            if self.formulation.noise is not None:
                output[span, -1] = assignments[3]
        return output

    def assign_samples(self) -> Assignment:
        dtypes = torch.int64, torch.float64, torch.float64
        outputs = Assignment(*(self.X.new_empty(len(self.X), dtype=dtype) for dtype in dtypes))
        for span, chunk in self._iterate_chunks(None):
            for output, values in zip(outputs, self._normalize_chunk(chunk, False)[1][:3], strict=True):
                output[span] = values
        return outputs
