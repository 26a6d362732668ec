"""The fused E-step: score, normalize and sum one tile at a time, so that no samples x components array exists."""

from functools import cache

import numpy as np

from gaussmix.compute.calls import add_atomically
from gaussmix.compute.cpu.extensions import prepare_extensions, score_student_tile, weight_by_latent_scales
from gaussmix.compute.cpu.layout import (
    CLASSIFICATION_LOG_LIKELIHOOD,
    END_SAMPLE,
    FIRST_CANDIDATE,
    HAS_NONFINITE_SCORE,
    HEADER_SIZE,
    LOG_LIKELIHOOD,
    N_CANDIDATES,
    NEXT_JOB,
    NOISE_OCCUPANCY,
    OCCUPANCY,
    Buffers,
    Extensions,
    KernelOutputs,
    KernelParameters,
    KernelParameters32,
    KernelSamples,
    Stages,
)
from gaussmix.compute.cpu.missing import impute_tile
from gaussmix.compute.cpu.tiles import (
    PITCH,
    TILE,
    add_diagonal_moments,
    add_full_moments,
    gather_tile,
    harden_strip,
    label_strip,
    load_tile,
    normalize_strip,
    score_strip,
    whiten_tile,
)
from gaussmix.compute.jit import (
    EntryPoint,
    IndexMatrix,
    Indices,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    OutVector32,
    compile_entry_point,
    compile_subroutine,
    instantiate_kernel,
)
from gaussmix.compute.parameters import LOWEST_SCORE
from gaussmix.compute.simd import (
    BANDS,
    LANES,
    STRIP,
    Pointer,
    align_pointer,
    all_below,
    choose_smaller,
    get_pointer,
    load,
    prefetch,
    splat,
    splat_float32,
    store,
    sum_lanes,
    where_equal,
)

_MAX_SPAN_FEATURES = 48  # of which four strips stay in L1
_MAX_CACHED_COMPONENTS = 128  # whose scores on a whole tile stay in L2
_DIAGONAL_FEATURE_BLOCK = 8  # features that stay in L1 while every component's moments are summed


@compile_subroutine
def _score_tile(
    parameters: KernelParameters,
    extensions: Extensions | None,
    buffers: Buffers,
    first_component: int,
    candidates: Pointer,
    n_candidates: int,
    start: int,
    count: int,
    cutoff: float,
    has_intervals: bool,
    next_tile: Pointer,
    prefetch_width: int,
    likeliest: int,
) -> int:
    """Write each candidate's log joint densities and active flags. Return the last sample's likeliest candidate."""
    n_features = parameters.means.shape[1]
    matrix_size = parameters.precision_factors.shape[1] * n_features
    padded_count, has_offsets = (count + STRIP - 1) & -STRIP, has_intervals
    span = 4 * STRIP if n_features <= _MAX_SPAN_FEATURES else STRIP  # samples that each component scores in turn
    if extensions is not None:
        if len(extensions.patterns.features):  # imputation rewrites the tile for each component
            span = padded_count
        has_offsets |= len(extensions.dofs) == 0
    for begin in range(0, count, span):
        end = choose_smaller(begin + span, padded_count)
        for element in range(0, span * prefetch_width, 8):
            prefetch(next_tile + (begin * prefetch_width + element))
        k = likeliest  # neighbouring samples often share a component; scoring it first lets the others stop early
        for _ in range(n_candidates):
            component = first_component + candidates[k]
            mean = get_pointer(parameters.means) + component * n_features
            factor = get_pointer(parameters.precision_factors) + component * matrix_size
            scores = buffers.scores + k * PITCH
            log_normalizer = gaussian_normalizer = get_pointer(parameters.log_normalizers)[component]
            strip_cutoff, best_score = cutoff, buffers.best_score
            if extensions is not None:
                if len(extensions.patterns.features):
                    precision = get_pointer(extensions.precisions) + component * matrix_size
                    impute_tile(
                        extensions.patterns, start, count, buffers.tile, mean, precision, n_features,
                        parameters.is_diagonal, buffers.missing_offsets, scores, False, scores, buffers.imputation,
                    )  # fmt: skip
                if len(extensions.dofs):  # only the distances are needed from `score_strip`
                    gaussian_normalizer, strip_cutoff, best_score = 0.0, -np.inf, buffers.label
            for index in range(begin, end, STRIP):
                if has_offsets:
                    offsets = splat(0.0)
                    diagonal = get_pointer(parameters.precision_diagonals) + component * n_features
                    for j in range(n_features if has_intervals else 0):
                        offsets += load(buffers.intervals + (j * PITCH + index)) * (-0.5 * diagonal[j])
                    if extensions is not None and len(extensions.dofs) == 0:
                        known = load(buffers.known_label + index)
                        offsets += load(buffers.missing_offsets + index)
                        offsets = where_equal(known, -1.0, offsets, where_equal(known, float(k), offsets, -np.inf))
                    store(buffers.offsets + index, offsets)
                scores[TILE + index // STRIP] = score_strip(
                    buffers.tile + index, mean, factor, n_features, parameters.is_diagonal, gaussian_normalizer,
                    buffers.offsets + index, strip_cutoff, best_score + index, scores + index,
                )  # fmt: skip
            if extensions is not None and len(extensions.dofs) and end >= count:
                score_student_tile(extensions, buffers, k, count, n_features, log_normalizer)
            if scores[end - 1] == buffers.best_score[end - 1]:
                likeliest = k
            k = k + 1 if k + 1 < n_candidates else 0
    return likeliest


@compile_subroutine
def _normalize_tile(buffers: Buffers, stages: Stages, n_scores: int, count: int, zero_inactive: bool) -> bool:
    """Turn scores into labels, responsibilities and log densities. Return whether every best score is finite."""
    is_finite = True
    for index in range(0, count, STRIP):
        scores, active = buffers.scores + index, buffers.scores + (TILE + index // STRIP)
        best_score, weight = buffers.best_score + index, buffers.weight + index
        is_finite &= all_below(load(best_score) * -1.0, -LOWEST_SCORE)
        if stages.find_labels:
            label_strip(scores, n_scores, active, best_score, buffers.label + index)
        if stages.harden:
            harden_strip(scores, n_scores, active, buffers.label + index, weight)
            store(buffers.log_density + index, load(best_score))
        if stages.normalize:
            normalize_strip(scores, n_scores, active, best_score, weight, stages.cutoff, buffers.log_density + index)
        for k in range(n_scores if zero_inactive else 0):
            if not active[k * PITCH]:
                store(scores + k * PITCH, 0.0)
    return is_finite


@compile_subroutine
def _write_sample_outputs(
    buffers: Buffers, outputs: KernelOutputs, n_components: int, start: int, count: int, score_origin: float
) -> None:
    for sample in range(count if len(outputs.log_densities) else 0):
        (get_pointer(outputs.log_densities) + start)[sample] = buffers.log_density[sample] + score_origin
    for sample in range(count if len(outputs.labels) else 0):
        label = int(buffers.label[sample])
        (get_pointer(outputs.labels) + start)[sample] = label if label < n_components else -1
        if len(outputs.probabilities):
            (get_pointer(outputs.probabilities) + start)[sample] = buffers.scores[label * PITCH + sample]
    n_columns = outputs.table.shape[1]
    for sample in range(count if len(outputs.table) else 0):
        row = get_pointer(outputs.table) + (start + sample) * n_columns
        for k in range(n_columns):
            row[k] = buffers.scores[k * PITCH + sample]
    for index in range(0, count if len(outputs.neighbours) else 0, STRIP):
        for k in range(n_components):
            row = buffers.scores + k * PITCH
            if row[TILE + index // STRIP] and not all_below(load(row + index), outputs.min_responsibility):
                for sample in range(index, index + STRIP):
                    if row[sample] >= outputs.min_responsibility:
                        get_pointer(outputs.neighbours)[int(buffers.label[sample]) * n_components + k] = 1


@compile_subroutine
def _sum_occupancy(
    buffers: Buffers,
    candidates: Pointer,
    n_candidates: int,
    n_scores: int,
    count: int,
    score_origin: float,
    sums: Pointer,
    size: int,
) -> None:
    """Also keep each candidate's occupancy on the tile, in the last value of its buffer."""
    log_likelihood = classification = weight = splat(0.0)
    for index in range(0, count, STRIP):
        log_likelihood += load(buffers.log_density + index) * load(buffers.weight + index)
        classification += load(buffers.best_score + index) * load(buffers.weight + index)
        weight += load(buffers.weight + index)
    sums[LOG_LIKELIHOOD] += sum_lanes(log_likelihood) + score_origin * sum_lanes(weight)
    sums[CLASSIFICATION_LOG_LIKELIHOOD] += sum_lanes(classification) + score_origin * sum_lanes(weight)
    for k in range(n_scores):
        responsibilities, occupancy = buffers.scores + k * PITCH, splat(0.0)
        for index in range(0, count, STRIP):
            if responsibilities[TILE + index // STRIP]:
                occupancy += load(responsibilities + index)
        responsibilities[PITCH - 1] = sum_lanes(occupancy)
        sums[candidates[k] * size + OCCUPANCY if k < n_candidates else NOISE_OCCUPANCY] += responsibilities[PITCH - 1]


@compile_subroutine
def _sum_moments(
    parameters: KernelParameters,
    extensions: Extensions | None,
    buffers: Buffers,
    first_component: int,
    candidates: Pointer,
    n_candidates: int,
    start: int,
    count: int,
    has_intervals: bool,
    job_sums: Pointer,
    size: int,
    imputed: OutMatrix,
) -> None:
    """Add each component's moments to `job_sums`; or, if `imputed` is not empty, its part of the expected samples."""
    n_features, is_diagonal = parameters.means.shape[1], parameters.is_diagonal
    padded_features = (n_features + 3) & -4
    block_size = _DIAGONAL_FEATURE_BLOCK if is_diagonal and 2 * count > TILE else n_features
    if extensions is not None and len(extensions.patterns.features):  # each block would impute the tile again
        block_size = n_features
    for block in range(0, n_features, block_size):
        block_end = choose_smaller(block + block_size, n_features)
        for k in range(n_candidates):
            responsibilities = buffers.scores + k * PITCH
            if responsibilities[PITCH - 1] == 0.0:
                continue
            active = responsibilities + TILE
            mean = get_pointer(parameters.means) + (first_component + candidates[k]) * n_features
            sums = job_sums + (candidates[k] * size + HEADER_SIZE)
            scatter = sums + padded_features
            if extensions is not None:
                if len(extensions.patterns.features):
                    matrix_size = extensions.precisions.shape[1] * n_features
                    precision = get_pointer(extensions.precisions) + (first_component + k) * matrix_size
                    impute_tile(
                        extensions.patterns, start, count, buffers.tile, mean, precision, n_features, is_diagonal,
                        buffers.missing_offsets, responsibilities, True, scatter, buffers.imputation,
                    )  # fmt: skip
                if len(imputed):
                    for sample in range(count):
                        for j in range(n_features):
                            imputed[start + sample, j] += responsibilities[sample] * buffers.tile[j * PITCH + sample]
                    continue
                if len(extensions.dofs) and block == 0:
                    weight_by_latent_scales(extensions, buffers, k, count, n_features, job_sums + k * size)
            for j in range(block, block_end if has_intervals else block):
                variances = splat(0.0)
                for index in range(0, count, STRIP):
                    if active[index // STRIP]:
                        variances += load(buffers.intervals + (j * PITCH + index)) * load(responsibilities + index)
                scatter[j if is_diagonal else j * (padded_features + 1)] += sum_lanes(variances)
            if is_diagonal:
                for j in range(block, block_end, BANDS):
                    features = buffers.tile + j * PITCH
                    add_diagonal_moments(
                        features, count, responsibilities, active, mean + j, n_features - j, sums + j, scatter + j
                    )
            else:
                add_full_moments(
                    buffers.tile, count, responsibilities, active, mean, n_features, buffers.centred, buffers.weighted,
                    sums, scatter,
                )  # fmt: skip


@compile_subroutine
def _create_buffers(workspace: Pointer, n_features: int, n_components: int, n_student: int) -> Buffers:
    padded_features = (n_features + 3) & -4
    tile, tile_size = align_pointer(workspace), padded_features * PITCH
    scores = tile + 4 * tile_size
    scales = scores + (n_components + 1) * PITCH
    single = scales + 2 * n_student * PITCH
    buffers = Buffers(
        tile, tile + tile_size, tile + 2 * tile_size, tile + 3 * tile_size, scores, scales, scales + n_student * PITCH,
        single, single + PITCH, single + 2 * PITCH, single + 3 * PITCH, single + 4 * PITCH, single + 5 * PITCH,
        single + 6 * PITCH, single + 7 * PITCH, single + 8 * PITCH,
    )  # fmt: skip
    for index in range(0, TILE, STRIP):
        store(buffers.offsets + index, 0.0)
        store(buffers.missing_offsets + index, 0.0)
        for j in range(n_features, padded_features):
            store(buffers.tile + (j * PITCH + index), 0.0)
            store(buffers.centred + (j * PITCH + index), 0.0)
            store(buffers.weighted + (j * PITCH + index), 0.0)
    return buffers


def _run_jobs(
    samples: KernelSamples,
    parameters: KernelParameters,
    extensions: Extensions | None,
    stages: Stages,
    jobs: IndexMatrix,
    candidate_lists: Indices,
    counters: OutIndices,
    sums: OutStack,
    outputs: KernelOutputs,
    workspace: OutVector,
) -> None:
    """Claim and run jobs until none is left; several threads may call this at once.

    A job is (first sample, end sample, first component), and scores those samples under `sums.shape[1]` components.
    `sums` is (n_jobs, components per job, size) and starts at zero. With extensions or outputs per sample, there is one
    candidate list, which has all those components in order.
    """
    n_features, (_, n_components, sum_size) = parameters.means.shape[1], sums.shape
    n_noise, n_student, zero_inactive = 0, 0, len(outputs.table) > 0
    if extensions is not None:
        n_noise, n_student = int(len(extensions.noise_log_widths) > 0), len(extensions.dofs)
        zero_inactive |= len(extensions.patterns.features) > 0
    has_intervals, origin = len(samples.interval_variances) > 0, get_pointer(parameters.origins)
    prefetch_width = samples.X64.shape[1] if samples.X64.strides[0] == 8 * samples.X64.shape[1] else 0
    is_gathered = len(samples.order) > 0
    tile_size = TILE if stages.sum_moments or n_components <= _MAX_CACHED_COMPONENTS else 4 * STRIP
    buffers = _create_buffers(get_pointer(workspace), n_features, n_components, n_student)
    for _ in range(len(jobs)):
        job = add_atomically(get_pointer(counters) + NEXT_JOB, 1)
        if job >= len(jobs):
            break
        start, end, first_component = jobs[job, 0], jobs[job, 1], jobs[job, 2]
        job_sums = get_pointer(sums) + job * n_components * sum_size
        candidate_list, likeliest = get_pointer(candidate_lists), 0
        while start < end:
            while candidate_list[END_SAMPLE] <= start:
                candidate_list, likeliest = candidate_list + (FIRST_CANDIDATE + candidate_list[N_CANDIDATES]), 0
            candidates, n_candidates = candidate_list + FIRST_CANDIDATE, candidate_list[N_CANDIDATES]
            count = choose_smaller(tile_size, choose_smaller(end, candidate_list[END_SAMPLE]) - start)
            padded_count = (count + STRIP - 1) & -STRIP
            indices = get_pointer(samples.order) + start
            if is_gathered:
                gather_tile(samples.X64, samples.X32, origin, indices, count, buffers.tile)
            else:
                load_tile(samples.X64, samples.X32, origin, start, count, padded_count, buffers.tile)
            whiten_tile(buffers.tile, get_pointer(parameters.whitening), parameters.whitening.shape[0], count)
            if has_intervals:
                intervals, zeros = samples.interval_variances, origin + n_features
                load_tile(intervals, samples.no_values, zeros, start, count, padded_count, buffers.intervals)
            for index in range(0, count, STRIP):
                store(buffers.best_score + index, -np.inf)
                store(buffers.weight + index, 1.0)
            for sample in range(count if len(samples.weights) else 0):
                buffers.weight[sample] = get_pointer(samples.weights)[
                    indices[sample] if is_gathered else start + sample
                ]
            store(buffers.weight + count, 0.0)
            if extensions is not None:
                prepare_extensions(extensions, buffers, start, count, n_features, n_components, parameters.score_origin)

            next_tile = get_pointer(samples.X64) + (start + count) * prefetch_width
            likeliest = _score_tile(
                parameters, extensions, buffers, first_component, candidates, n_candidates, start, count, stages.cutoff,
                has_intervals, next_tile, prefetch_width, likeliest,
            )  # fmt: skip
            n_scores, score_origin = n_candidates + n_noise, parameters.score_origin
            if not _normalize_tile(buffers, stages, n_scores, count, zero_inactive):
                counters[HAS_NONFINITE_SCORE] = 1
            if stages.sum_occupancy:
                _sum_occupancy(buffers, candidates, n_candidates, n_scores, count, score_origin, job_sums, sum_size)
            else:
                _write_sample_outputs(buffers, outputs, n_components, start, count, score_origin)
            if stages.sum_moments or stages.impute:
                _sum_moments(
                    parameters, extensions, buffers, first_component, candidates, n_candidates, start, count,
                    has_intervals, job_sums, sum_size, outputs.table,
                )  # fmt: skip
            start += count


# In float32, twice as many samples fill the same registers and buffers.
_FLOAT32_NAMES = {
    "LANES": 2 * LANES,
    "STRIP": 2 * STRIP,
    "TILE": 2 * TILE,
    "PITCH": 2 * PITCH,
    "LOWEST_SCORE": -(2.0**40),
    "MIN_POSITIVE": 1e-37,
    "splat": splat_float32,
}


@cache
def get_kernel(is_float32: bool, is_extended: bool) -> EntryPoint:
    """`_run_jobs` for one dtype, with or without extensions. Each variant is compiled on its first call."""
    extensions = Extensions if is_extended else None
    if not is_float32:
        return compile_entry_point(_run_jobs, extensions=extensions)
    function = instantiate_kernel(_run_jobs, "float32", _FLOAT32_NAMES)
    return compile_entry_point(function, parameters=KernelParameters32, extensions=extensions, workspace=OutVector32)
