"""A batch on any device, processed in blocks by Array API code."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device, is_jax_array
lazy import jax
lazy import torch

from gaussmix.compute.array_api.blocks import Block, BlockPlan, Evaluator
from gaussmix.compute.array_api.explicit import ExplicitEvaluator
from gaussmix.compute.array_api.low_rank import LowRankEvaluator
from gaussmix.compute.batch import DEFAULT_OPTIONS, Array, Assignment, Batch, EStepOptions
from gaussmix.compute.covariance import ExplicitCovariance
from gaussmix.compute.devices import cast_to_device, check_real_dtype, copy_to_host, get_float_dtype, supports_float64
from gaussmix.compute.origins import MAX_EXTENTS, Sums, check_float32_range, create_statistics, measure_conditioning
from gaussmix.compute.parameters import LOWEST_SCORE, MixtureParameters, compute_dof_offsets, compute_student_offsets
from gaussmix.compute.statistics import TINY, SufficientStatistics, create_empty_statistics
from gaussmix.compute.threads import get_thread_count, map_in_threads

_HOST_BLOCK_BYTES, _MAX_GPU_BLOCK_BYTES = 1 << 23, 1 << 30
_TEMPORARY_COUNT = 16  # a block's largest array takes at most the free memory divided by this
_RANGE_MESSAGE = (
    "The scale of X or of sample_weight is beyond float32, and the device of X has no float64. "
    "Rescale it, or pass X as a NumPy array."
)


def _get_block_bytes(X: Array) -> int:
    if getattr(X, "is_cuda", False):
        free_bytes = torch.cuda.mem_get_info(X.device)[0]
    elif hasattr(device(X), "mem_info"):  # CuPy
        free_bytes = X.device.mem_info[0]
    else:
        return _HOST_BLOCK_BYTES
    return min(free_bytes // _TEMPORARY_COUNT, _MAX_GPU_BLOCK_BYTES)


class _ScoredBlock(NamedTuple):
    """`log_joint` has the noise component last. The two other arrays are those of Student-t components."""

    span: slice
    shift: np.ndarray | None
    block: Block
    log_joint: Array
    latent_scales: Array | None
    dof_offsets: Array | None


class _Pass(NamedTuple):
    """One set of parameters, ready for blocks of samples.

    Attributes:
        parameters: with `shift` subtracted from the means.
        shift: (1, n_features), subtracted from samples before they are rounded to float32; None in float64.
        like: an empty array on the device, in the dtype of the arithmetic.
    """

    parameters: MixtureParameters
    shift: np.ndarray | None
    like: Array
    evaluator: Evaluator


class ArrayBatch:
    """Computes with all components in each array operation. It skips no work, whatever the cutoff.

    It uses float32 where the options permit that and it keeps enough digits, and always on a device without float64.
    """

    def __init__(self, batch: Batch) -> None:
        check_real_dtype(batch.X)
        self.batch, self.xp, self.block_bytes = batch, array_namespace(batch.X), _get_block_bytes(batch.X)
        self._has_float64 = supports_float64(batch.X)

    def accumulate_statistics(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        if self.batch.X.shape[0] == 0:
            return create_empty_statistics(parameters)
        current = self._prepare_pass(parameters, options)
        blocks = self._map_blocks(current, partial(self._sum_block, parameters, options.hard))
        sums = reduce(lambda first, second: Sums(*(a + b for a, b in zip(first, second, strict=True))), blocks)
        if current.shift is None:
            return create_statistics(parameters, current.evaluator.origins, sums)
        if sums.is_finite:
            return create_statistics(parameters, current.shift + current.evaluator.origins, sums)
        if self._has_float64:
            return self.accumulate_statistics(parameters, options._replace(dtype="float64"))
        raise ValueError(_RANGE_MESSAGE)

    def compute_log_density(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array:
        return self._collect(parameters, lambda scored: self._normalize(scored.log_joint)[0], options)[:, 0]

    def compute_log_joint(self, parameters: MixtureParameters) -> Array:
        return self._collect(parameters, lambda scored: scored.log_joint)

    def compute_responsibilities(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array:
        return self._collect(parameters, lambda scored: self._normalize(scored.log_joint, options.hard)[1], options)

    def predict_labels(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array:
        labels = self._collect(parameters, lambda scored: self._find_labels(scored.log_joint, len(parameters)), options)
        return labels[:, 0]

    def assign_samples(self, parameters: MixtureParameters) -> Assignment:
        xp = self.xp

        def assign_block(scored: _ScoredBlock) -> Array:
            log_density, responsibilities = self._normalize(scored.log_joint)
            labels = xp.astype(self._find_labels(scored.log_joint, len(parameters)), log_density.dtype)
            return xp.concat([labels, xp.max(responsibilities, axis=1, keepdims=True), log_density], axis=1)

        table = self._collect(parameters, assign_block)
        return Assignment(xp.astype(table[:, 0], xp.int64 if self._has_float64 else xp.int32), table[:, 1], table[:, 2])

    def impute_missing(self, parameters: MixtureParameters) -> Array:
        def impute_block(scored: _ScoredBlock) -> Array:
            imputed = scored.block.impute(self._normalize(scored.log_joint)[1])
            if scored.shift is not None:
                imputed = imputed + cast_to_device(scored.shift, imputed)
            return imputed.T[None, :, :]

        return self._collect(parameters, impute_block)

    @cached_property
    def _has_float32_weights(self) -> bool:
        weights = self.batch.weights
        return weights is None or weights.shape[0] == 0 or check_float32_range(float(self.xp.max(weights)))

    def _choose_shift(self, parameters: MixtureParameters, options: EStepOptions) -> np.ndarray | None:
        """The origin of a float32 pass, or None if the pass needs float64."""
        if self._has_float64 and options.dtype == "float64":
            return None
        conditioning = measure_conditioning(parameters)
        is_in_range = conditioning.is_in_float32_range and self._has_float32_weights
        if is_in_range and conditioning.shared_extent <= MAX_EXTENTS["float32"]:
            sample_dtype = get_float_dtype(self.batch.X) if self._has_float64 else "float32"
            return conditioning.shared_origin.astype(sample_dtype).astype(float)
        if self._has_float64:
            return None
        if not is_in_range:
            raise ValueError(_RANGE_MESSAGE)
        return np.zeros_like(conditioning.shared_origin)  # the evaluator centres the samples on each component

    def _prepare_pass(self, parameters: MixtureParameters, options: EStepOptions) -> _Pass:
        xp, shift = self.xp, self._choose_shift(parameters, options)
        like = xp.empty(0, dtype=xp.float64 if shift is None else xp.float32, device=device(self.batch.X))
        if shift is not None:  # means that float32 holds exactly can serve as origins
            parameters = replace(parameters, means=(parameters.means - shift).astype(np.float32).astype(float))
        is_explicit = isinstance(parameters.covariances, ExplicitCovariance)
        evaluator_type = ExplicitEvaluator if is_explicit else LowRankEvaluator
        return _Pass(parameters, shift, like, evaluator_type(parameters, like, self.batch.has_missing))

    def _iterate_spans(self, plan: BlockPlan) -> Iterator[tuple[slice, int]]:
        """Each block's samples, and the number of equal slabs that they make."""
        start, n_samples = 0, self.batch.X.shape[0]
        max_size = max(1, self.block_bytes // (8 * plan.elements_per_sample))
        while True:
            count = min(max_size, n_samples - start)
            n_slabs = max(1, count // plan.slab_size) if plan.slab_size else 1
            stop = start + (min(count, n_slabs * plan.slab_size) if plan.slab_size else count)
            yield slice(start, stop), n_slabs
            if (start := stop) == n_samples:
                return

    def _map_blocks[Result](self, current: _Pass, function: Callable[[_ScoredBlock], Result]) -> Iterator[Result]:
        """The results in block order. NumPy blocks run on the thread pool; other libraries have their own."""
        log_normalizers = cast_to_device(current.parameters.log_normalizers[:, None], current.like)
        spans = list(self._iterate_spans(current.evaluator.plan))
        step = 2 * get_thread_count() if isinstance(self.batch.X, np.ndarray) else 1

        def process_block(span: tuple[slice, int]) -> Result:
            # On GPUs, JAX multiplies float32 matrices with 10-bit mantissas by default.
            precision = jax.default_matmul_precision("highest") if is_jax_array(current.like) else nullcontext()
            with np.errstate(over="ignore", invalid="ignore"), precision:
                return function(self._score_block(current, log_normalizers, *span))

        for start in range(0, len(spans), step):
            yield from map_in_threads(process_block, spans[start : start + step])

    def _collect(
        self,
        parameters: MixtureParameters,
        function: Callable[[_ScoredBlock], Array],
        options: EStepOptions = DEFAULT_OPTIONS,
    ) -> Array:
        """Concatenate per-block arrays (slab, column, sample) into (n_samples, column), in float64 if there is one."""
        xp, blocks = self.xp, self._map_blocks(self._prepare_pass(parameters, options), function)
        table = xp.concat([xp.reshape(block.mT, (block.shape[0] * block.shape[2], block.shape[1])) for block in blocks])
        return xp.astype(table, xp.float64) if table.dtype == xp.float32 and self._has_float64 else table

    def _load_samples(self, span: slice, shift: np.ndarray | None) -> Array:
        xp, X, weights = self.xp, self.batch.X[span, :], self.batch.weights
        is_float64 = shift is None or (self._has_float64 and get_float_dtype(X) == "float64")
        X = xp.astype(X, xp.float64 if is_float64 else xp.float32, copy=False)
        if shift is not None:
            X = xp.astype(X - cast_to_device(shift, X), xp.float32, copy=False)
        if weights is not None:  # a sample of no weight may hold a number too large to square
            X = xp.where(weights[span][:, None] > 0, X, 0.0)
        return X

    def _score_block(self, current: _Pass, log_normalizers: Array, span: slice, n_slabs: int) -> _ScoredBlock:
        xp, batch, (parameters, shift, _, evaluator) = self.xp, self.batch, current
        X = self._load_samples(span, shift)
        block = evaluator.evaluate_block(X, n_slabs)

        def to_slabs(columns: Array) -> Array:
            return xp.reshape(columns, (n_slabs, X.shape[0] // n_slabs, columns.shape[1])).mT

        half_distances, latent_scales, dof_offsets = block.half_distances, None, None
        if batch.interval_variances is not None:
            intervals = xp.astype(batch.interval_variances[span, :], X.dtype, copy=False)
            diagonals = cast_to_device(parameters.explicit_covariances.compute_precision_diagonals().T, X)
            half_distances = half_distances + to_slabs(intervals @ diagonals) / 2
        log_kernels = -half_distances
        if parameters.dofs is not None:
            n_observed = xp.sum(xp.astype(X == X, xp.int32), axis=1, dtype=xp.int32)
            counts, dofs = np.arange(X.shape[1] + 1)[:, None], cast_to_device(parameters.dofs[:, None], X)
            student_offsets, dof_offsets = (
                to_slabs(xp.take(cast_to_device(compute_offsets(parameters.dofs, counts), X), n_observed, axis=0))
                for compute_offsets in (compute_student_offsets, compute_dof_offsets)
            )
            exponents = dofs + to_slabs(xp.astype(n_observed, X.dtype)[:, None])
            latent_scales = exponents / (dofs + 2 * half_distances)
            log_kernels = student_offsets - exponents / 2 * xp.log1p(2 * half_distances / dofs)
        log_joint = log_normalizers + block.missing_offsets + log_kernels
        if noise := parameters.noise:
            log_volumes = xp.astype(X == X, X.dtype) @ cast_to_device(noise.log_widths[:, None], X)
            log_joint = xp.concat([log_joint, noise.log_weight - to_slabs(log_volumes)], axis=1)
        lowest_score = max(LOWEST_SCORE, float(xp.finfo(X.dtype).min))
        is_valid = log_joint > lowest_score
        if batch.labels is not None:
            known = to_slabs(batch.labels[span][:, None])
            is_valid &= (known < 0) | (known == xp.arange(log_joint.shape[1], device=device(X))[:, None])
        return _ScoredBlock(span, shift, block, xp.where(is_valid, log_joint, lowest_score), latent_scales, dof_offsets)

    def _find_labels(self, log_joint: Array, n_components: int) -> Array:
        labels = self.xp.argmax(log_joint, axis=1, keepdims=True)
        return self.xp.where(labels < n_components, labels, -1)

    def _normalize(self, log_joint: Array, hard: bool = False) -> tuple[Array, Array]:
        """The log densities, with an axis of length 1 for the components, and the responsibilities."""
        xp, best_scores = self.xp, self.xp.max(log_joint, axis=1, keepdims=True)
        if hard:
            components = xp.arange(log_joint.shape[1], device=device(log_joint))[:, None]
            return best_scores, xp.astype(components == xp.argmax(log_joint, axis=1, keepdims=True), log_joint.dtype)
        odds = xp.exp(log_joint - best_scores)
        total = xp.sum(odds, axis=1, keepdims=True)
        return best_scores + xp.log(total), odds / total

    def _sum_block(self, parameters: MixtureParameters, hard: bool, scored: _ScoredBlock) -> Sums:
        """In float64 on the host."""
        xp, batch = self.xp, self.batch
        log_density, responsibilities = self._normalize(scored.log_joint, hard)
        scores = xp.concat([log_density, xp.max(scored.log_joint, axis=1, keepdims=True)], axis=1)
        if batch.weights is not None:
            weights = xp.reshape(xp.astype(batch.weights[scored.span], scores.dtype, copy=False), log_density.shape)
            responsibilities, scores = responsibilities * weights, scores * weights
        occupancy = xp.sum(responsibilities, axis=(0, 2))
        moment_weights = responsibilities = responsibilities[:, : len(parameters), :]
        scaled_occupancy = dof_gradients = occupancy[: len(parameters)]
        if (scales := scored.latent_scales) is not None and scored.dof_offsets is not None:
            moment_weights = responsibilities * scales
            scaled_occupancy = xp.sum(moment_weights, axis=(0, 2))
            gradients = (
                scored.dof_offsets
                + 1
                + xp.log(scales + max(TINY, float(xp.finfo(scales.dtype).smallest_normal)))
                - scales
            ) / 2
            dof_gradients = xp.sum(responsibilities * gradients, axis=(0, 2))
        deviations, scatters = scored.block.sum_moments(responsibilities, moment_weights)
        if batch.interval_variances is not None:
            intervals = xp.reshape(batch.interval_variances[scored.span, :], (scores.shape[0], scores.shape[2], -1))
            variances = copy_to_host(xp.sum(moment_weights @ xp.astype(intervals, scores.dtype, copy=False), axis=0))
            scatters = scatters + cast_to_device(
                parameters.explicit_covariances.from_variances(variances).values, scores
            )
        sums = Sums(xp.sum(scores, axis=(0, 2)), occupancy, scaled_occupancy, dof_gradients, deviations, scatters)
        flat = copy_to_host(xp.concat([xp.reshape(field, (-1,)) for field in sums]))  # the one transfer of a block
        fields = np.split(flat.astype(float), np.cumsum([math.prod(field.shape) for field in sums[:-1]]))
        return Sums(*(values.reshape(field.shape) for values, field in zip(fields, sums, strict=True)))
