"""The host side of the two formulations: packing parameters, launching kernels and unpacking sums."""

from abc import ABC, abstractmethod
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from triton import KernelInterface

from gaussmix.compute.origins import Sums
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.triton.centred import score_centred, sum_centred
from gaussmix.compute.triton.normalization import TOTAL_COUNT, normalize_table
from gaussmix.compute.triton.plans import Launch, Plan, round_up
from gaussmix.compute.triton.polynomial import (
    accumulate_polynomial,
    accumulate_scalar,
    score_polynomial,
    sum_polynomial,
)
from gaussmix.compute.triton.tensors import get_sample_dtype

PITCH_MULTIPLE = 256  # a multiple of every kernel's samples per block
_NORMALIZING, _NORMALIZED_COMPONENTS = Launch(256, 4), 8
_WARPS_PER_MULTIPROCESSOR = 32
ALIGNMENT = 16  # bytes; Triton compiles another kernel for a pointer that is not so aligned


class Chunk(NamedTuple):
    """Row-major samples in float32 or float64, and their float64 weights."""

    X: Tensor
    weights: Tensor | None


def launch_kernel(
    kernel: KernelInterface, grid: tuple[int, ...], launch: Launch, *arguments: Tensor | int | None, **constants: int
) -> None:
    options = {"BLOCK_SAMPLES": launch.block_samples, "num_warps": launch.n_warps, "num_stages": launch.n_stages}
    kernel[grid](*arguments, **constants, **options)


def _upload_arrays(arrays: list[np.ndarray], device: torch.device) -> list[Tensor]:
    """Flat copies of `arrays`, in one transfer."""
    sizes = [round_up(array.nbytes, ALIGNMENT) for array in arrays]
    buffer, start = np.empty(sum(sizes), np.uint8), 0
    for array, size in zip(arrays, sizes, strict=True):
        buffer[start : start + array.nbytes] = array.ravel().view(np.uint8)
        start += size
    parts = torch.from_numpy(buffer).to(device).split_with_sizes(sizes)
    return [part.view(getattr(torch, array.dtype.type.__name__)) for part, array in zip(parts, arrays, strict=True)]


def _pad_array(array: np.ndarray, shape: tuple[int, ...], dtype: str, fill: float = 0.0) -> np.ndarray:
    padded = np.full(shape, fill, dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


@cache
def _count_multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1


class Formulation(ABC):
    """One set of parameters on a device.

    Attributes:
        origins: those of the sums: (n_components, n_features), or (1, n_features) if all components share one.
        n_rows: the rows of a table, which is n_components with padding.
        workspace_width: the elements that each sample of a chunk needs in device memory.
    """

    origins: np.ndarray
    workspace_width: int

    def __init__(self, plan: Plan, parameters: MixtureParameters, device: torch.device) -> None:
        self.plan, self.device, self.n_components = plan, device, len(parameters)
        self.dtype = getattr(torch, plan.dtype)
        self.n_rows = round_up(self.n_components, plan.block_components)
        noise = parameters.noise
        self.noise_score = None if noise is None else noise.log_weight - float(noise.log_widths.sum())

    def _upload(self, constants: np.ndarray, origin: np.ndarray, *arrays: np.ndarray) -> list[Tensor]:
        """Set the tensors that both formulations have, and return those of `arrays`."""
        padded = _pad_array(constants, (self.n_rows,), self.plan.dtype, -np.inf)
        noise_score = np.array([self.noise_score or 0.0], self.plan.dtype)
        tensors = _upload_arrays([padded, noise_score, origin, *arrays], self.device)
        self.constants, noise, self.origin, *others = tensors
        self.noise = None if self.noise_score is None else noise
        return others

    def _allocate(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def _allocate_table(self, chunk: Chunk) -> Tensor:
        return self._allocate(self.n_rows, round_up(len(chunk.X), PITCH_MULTIPLE))

    def _count_splits(self, chunk: Chunk, launch: Launch, programs_per_split: int) -> int:
        """How many programs share the samples. It depends only on the device and the shapes, and so do the sums."""
        n_programs = _count_multiprocessors(self.device) * _WARPS_PER_MULTIPROCESSOR // launch.n_warps
        return max(1, min(n_programs // programs_per_split, len(chunk.X) // (4 * launch.block_samples)))

    @abstractmethod
    def compute_scores(self, chunk: Chunk) -> Tensor:
        """The table of log joint densities: (n_rows, pitch)."""

    @abstractmethod
    def _sum_moments(self, chunk: Chunk, table: Tensor) -> Tensor:
        """Each split's sums, given the weighted responsibilities of the chunk that was scored last."""

    @abstractmethod
    def _unpack_moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The occupancy, deviations and scatters in the total of `_sum_moments`."""

    def normalize_scores(self, chunk: Chunk, table: Tensor, hard: bool, assignments: Tensor | None = None) -> Tensor:
        """Run `normalize_table`, and return its programs' totals."""
        pitch = table.shape[1]
        totals = self._allocate(pitch // _NORMALIZING.block_samples, TOTAL_COUNT.value)
        arguments = (
            table,
            chunk.weights,
            self.noise,
            totals,
            assignments,
            len(chunk.X),
            self.n_components,
            self.n_rows,
            pitch,
        )
        launch_kernel(
            normalize_table,
            (len(totals),),
            _NORMALIZING,
            *arguments,
            HARD=hard,
            BLOCK_COMPONENTS=_NORMALIZED_COMPONENTS,
        )
        return totals

    def sum_chunk(self, chunk: Chunk, hard: bool) -> Tensor:
        """The moments and then the totals, as a float64 vector."""
        table = self.compute_scores(chunk)
        totals = self.normalize_scores(chunk, table, hard)
        return torch.cat([sums.sum(0, dtype=torch.float64) for sums in (self._sum_moments(chunk, table), totals)])

    def unpack_sums(self, values: np.ndarray) -> Sums:
        totals = values[-TOTAL_COUNT.value :]
        occupancy, deviations, scatters = self._unpack_moments(values[: -TOTAL_COUNT.value])
        return Sums(totals[:2], np.append(occupancy, totals[2]), occupancy, occupancy, deviations, scatters)


class _Terms(NamedTuple):
    """Where the terms are in a row of coefficients or sums.

    Attributes:
        linear: (n_features,), the index of each feature.
        quadratic: the index of each product, in the layout of one covariance.
        factors: (n_terms, 2), each monomial's features, with n_features for none; empty for diagonal covariances.
    """

    n_tiles: int
    n_terms: int
    linear: np.ndarray
    quadratic: np.ndarray
    factors: np.ndarray


@cache
def _list_terms(n_features: int, is_diagonal: bool, tile: int) -> _Terms:
    features = np.arange(n_features)
    if is_diagonal:
        n_tiles, linear = -(-n_features // tile), features + features // tile * tile
        return _Terms(n_tiles, 2 * n_tiles * tile, linear, linear[None] + tile, np.zeros((1, 2), np.int32))
    rows, columns = np.tril_indices(n_features)
    n_terms, products = round_up(n_features + len(rows), tile), n_features + np.arange(len(rows))
    factors, quadratic = np.full((n_terms, 2), n_features, np.int32), np.empty((n_features, n_features), int)
    factors[features, 0], factors[products, 0], factors[products, 1] = features, rows, columns
    quadratic[rows, columns] = quadratic[columns, rows] = products
    return _Terms(n_terms // tile, n_terms, features, quadratic, factors)


class PolynomialFormulation(Formulation):
    def __init__(self, plan: Plan, parameters: MixtureParameters, origin: np.ndarray, device: torch.device) -> None:
        super().__init__(plan, parameters, device)
        self.terms = terms = _list_terms(plan.n_features, plan.is_diagonal, plan.tile)
        self.origins, self.workspace_width = origin.astype(float), self.n_rows
        offsets = parameters.means - self.origins
        precisions = parameters.explicit_covariances.compute_precisions().values
        if plan.is_diagonal:
            linear, quadratic = precisions[:, 0] * offsets, -0.5 * precisions
        else:  # the two entries of a product of different features share one term
            linear, quadratic = np.matvec(precisions, offsets), precisions * (0.5 * np.eye(plan.n_features) - 1)
        coefficients = np.zeros((self.n_rows, terms.n_terms), plan.dtype)
        coefficients[: self.n_components, terms.linear] = linear
        coefficients[: self.n_components, terms.quadratic] = quadratic
        constants = parameters.log_normalizers - 0.5 * np.vecdot(linear, offsets)
        self.coefficients, factors = self._upload(constants, origin, coefficients, terms.factors)
        self.factors = None if plan.is_diagonal else factors
        self._sizes = {
            "N_FEATURES": plan.n_features,
            "N_TERMS": terms.n_terms,
            "N_TILES": terms.n_tiles,
            "TILE": plan.tile,
            "BLOCK_COMPONENTS": plan.block_components,
        }

    def compute_scores(self, chunk: Chunk) -> Tensor:
        table, launch = self._allocate_table(chunk), self.plan.scoring
        pitch, n_blocks = table.shape[1], self.n_rows // self.plan.block_components
        tensors = *chunk, self.origin, self.factors, self.coefficients, self.constants, table
        grid = (pitch // launch.block_samples * n_blocks,)
        launch_kernel(score_polynomial, grid, launch, *tensors, len(chunk.X), n_blocks, pitch, **self._sizes)
        return table

    def _sum_moments(self, chunk: Chunk, table: Tensor) -> Tensor:
        launch, n_blocks = self.plan.summing, self.n_rows // self.plan.block_components * self.terms.n_tiles
        sums = self._allocate(self._count_splits(chunk, launch, n_blocks), self.n_rows * (self.terms.n_terms + 1))
        arguments = *chunk, self.origin, self.factors, table, sums, len(chunk.X), table.shape[1]
        launch_kernel(sum_polynomial, (n_blocks, len(sums)), launch, *arguments, **self._sizes)
        return sums

    def sum_chunk(self, chunk: Chunk, hard: bool) -> Tensor:
        if (launch := self.plan.fused) is None:
            return super().sum_chunk(chunk, hard)
        size = self.n_rows * (self.terms.n_terms + 1) + TOTAL_COUNT.value
        sums = self._allocate(self._count_splits(chunk, launch, 1), size)
        tensors = *chunk, self.origin, self.factors, self.coefficients, self.constants, self.noise, sums
        kernel = accumulate_scalar if self.plan.tile == 1 else accumulate_polynomial
        launch_kernel(kernel, (len(sums),), launch, *tensors, len(chunk.X), HARD=hard, **self._sizes)
        return sums.sum(0, dtype=torch.float64)

    def _unpack_moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        moments = values[: -self.n_rows].reshape(self.n_rows, -1)[: self.n_components]
        occupancy = values[-self.n_rows :][: self.n_components]
        return occupancy, moments.take(self.terms.linear, axis=1), moments.take(self.terms.quadratic, axis=1)


@cache
def _index_products(n_features: int, is_diagonal: bool, tile: int) -> np.ndarray:
    """The index in the sums of `sum_centred` of each entry of one covariance."""
    features = np.arange(n_features)
    if is_diagonal:
        return features[None]
    tile_rows, rows = np.divmod(np.maximum.outer(features, features), tile)
    tile_columns, columns = np.divmod(np.minimum.outer(features, features), tile)
    return ((tile_rows * (tile_rows + 1) // 2 + tile_columns) * tile + rows) * tile + columns


class CentredFormulation(Formulation):
    def __init__(self, plan: Plan, parameters: MixtureParameters, origin: np.ndarray, device: torch.device) -> None:
        super().__init__(plan, parameters, device)
        self.width = width = round_up(plan.n_features, plan.tile)
        if plan.dtype == "float64":  # the samples are not rounded, and a first subtraction would only lose digits
            origin = np.zeros_like(origin)
        means = _pad_array(parameters.means - origin, (self.n_rows, width), plan.dtype)
        self.origins = origin.astype(float) + means[: self.n_components, : plan.n_features]
        self.workspace_width = self.n_rows + width
        shape = self.n_rows, 1 if plan.is_diagonal else width, width
        factors = _pad_array(parameters.explicit_covariances.precision_factors, shape, plan.dtype)
        self.means, self.precision_factors = self._upload(parameters.log_normalizers, origin, means, factors)
        self._n_deviations = n_deviations = round_up(width, plan.summing_tile)
        self._n_products = n_deviations if plan.is_diagonal else n_deviations * (n_deviations + plan.summing_tile) // 2

    def _get_sizes(self, tile: int) -> dict[str, int]:
        return {"IS_DIAGONAL": self.plan.is_diagonal, "N_TILES": -(-self.width // tile), "TILE": tile}

    def compute_scores(self, chunk: Chunk) -> Tensor:
        table, launch = self._allocate_table(chunk), self.plan.scoring
        pitch = table.shape[1]
        self._padded_samples = self._allocate(pitch, self.width)
        tensors = *chunk, self.origin, self.means, self.precision_factors, self.constants, table, self._padded_samples
        arguments, grid = (*tensors, len(chunk.X), self.n_components, pitch), (pitch // launch.block_samples,)
        sizes = self._get_sizes(self.plan.tile)
        launch_kernel(score_centred, grid, launch, *arguments, N_FEATURES=self.plan.n_features, **sizes)
        return table

    def _sum_moments(self, chunk: Chunk, table: Tensor) -> Tensor:
        launch, sizes = self.plan.summing, self._get_sizes(self.plan.summing_tile)
        n_splits = self._count_splits(chunk, launch, self.n_components)
        sums = self._allocate(n_splits, self.n_components * (self._n_products + self._n_deviations + 1))
        arguments = self._padded_samples, self.means, table, sums, len(chunk.X), table.shape[1]
        launch_kernel(sum_centred, (self.n_components, n_splits), launch, *arguments, WIDTH=self.width, **sizes)
        del self._padded_samples
        return sums

    def _unpack_moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        plan, n_products, rows = self.plan, self._n_products, values.reshape(self.n_components, -1)
        scatters = rows.take(_index_products(plan.n_features, plan.is_diagonal, plan.summing_tile), axis=1)
        return rows[:, -1], rows[:, n_products : n_products + plan.n_features], scatters


def create_formulation(plan: Plan, parameters: MixtureParameters, origin: np.ndarray, X: Tensor) -> Formulation:
    """`origin` is subtracted from the samples in float32 only if they and the plan both have that dtype."""
    origin = origin.astype(plan.dtype if get_sample_dtype(X) == torch.float32 else np.float64)
    return (CentredFormulation if plan.is_centred else PolynomialFormulation)(plan, parameters, origin, X.device)
