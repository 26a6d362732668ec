"""The stages of the fused E-step that serve missing values, known labels, Student-t components and noise."""

from gaussmix.compute.cpu.layout import DOF_GRADIENT, SCALED_OCCUPANCY, Buffers, Extensions
from gaussmix.compute.cpu.tiles import PITCH, TILE
from gaussmix.compute.jit import compile_subroutine
from gaussmix.compute.parameters import LOWEST_SCORE
from gaussmix.compute.simd import STRIP, Pointer, get_pointer, load, log, maximum, splat, store, sum_lanes, where_equal


@compile_subroutine
def prepare_extensions(
    extensions: Extensions,
    buffers: Buffers,
    start: int,
    count: int,
    n_features: int,
    n_components: int,
    score_origin: float,
) -> None:
    """Load the known labels, count the observed features and score the noise component, before any imputation."""
    has_noise = len(extensions.noise_log_widths) > 0
    for index in range(0, count, STRIP):
        store(buffers.known_label + index, -1.0)
    for sample in range(count if len(extensions.known_labels) else 0):
        buffers.known_label[sample] = (get_pointer(extensions.known_labels) + start)[sample]
    if not has_noise and (len(extensions.dofs) == 0 or len(extensions.patterns.features) == 0):
        return
    noise_scores = buffers.scores + n_components * PITCH
    for index in range(0, count, STRIP):
        n_observed, log_volume = splat(0.0), splat(0.0)
        for j in range(n_features):
            x = load(buffers.tile + (j * PITCH + index))
            n_observed += where_equal(x, x, 1.0, 0.0)
            if has_noise:  # an infinity, or a NaN that is not known to be missing, gives a score that is not finite
                log_width = x * 0.0 + get_pointer(extensions.noise_log_widths)[j]
                log_volume += where_equal(x, x, log_width, 0.0) if len(extensions.patterns.features) else log_width
        store(buffers.n_observed + index, n_observed)
        if has_noise:
            score = maximum(splat(extensions.noise_log_weight - score_origin) - log_volume, LOWEST_SCORE)
            score = where_equal(load(buffers.known_label + index), -1.0, score, LOWEST_SCORE)
            store(noise_scores + index, score)
            store(buffers.best_score + index, score)
            noise_scores[TILE + index // STRIP] = 1.0


@compile_subroutine
def _gather_by_observed_count(table: Pointer, n_observed: Pointer, values: Pointer) -> None:
    for lane in range(STRIP):
        values[lane] = table[int(n_observed[lane])]


@compile_subroutine
def score_student_tile(
    extensions: Extensions, buffers: Buffers, k: int, count: int, n_features: int, log_normalizer: float
) -> None:
    """Turn minus half the squared distances in `buffers.scores` into Student-t scores, and keep the latent scales."""
    scores, dof = buffers.scores + k * PITCH, extensions.dofs[k]
    scales, log_bases = buffers.latent_scales + k * PITCH, buffers.log_bases + k * PITCH
    table = get_pointer(extensions.student_offsets) + k * (n_features + 1)
    constant, exponent = splat(table[n_features] + log_normalizer), splat(-0.5 * (n_features + dof))
    distance_factor, negative_half_dof = splat(-2.0 / dof), splat(-0.5 * dof)
    for index in range(0, count, 2 * STRIP):  # a logarithm is a long chain of dependent operations: two can overlap
        first = log(load(scores + index) * distance_factor + 1.0)
        second = log(load(scores + (index + STRIP)) * distance_factor + 1.0)
        store(log_bases + index, first)
        store(log_bases + (index + STRIP), second)
    for index in range(0, count, STRIP):
        if len(extensions.patterns.features):
            _gather_by_observed_count(table, buffers.n_observed + index, buffers.log_density + index)
            constant = load(buffers.log_density + index) + load(buffers.missing_offsets + index) + log_normalizer
            exponent = (load(buffers.n_observed + index) + dof) * -0.5
        gaussian_score, best_score = load(scores + index), load(buffers.best_score + index)
        store(scales + index, exponent / (gaussian_score + negative_half_dof))
        score = where_equal(gaussian_score, LOWEST_SCORE, LOWEST_SCORE, exponent * load(log_bases + index) + constant)
        if len(extensions.known_labels):
            known = load(buffers.known_label + index)
            score = where_equal(known, -1.0, score, where_equal(known, float(k), score, LOWEST_SCORE))
        store(scores + index, score)
        store(buffers.best_score + index, maximum(score, best_score))


@compile_subroutine
def weight_by_latent_scales(
    extensions: Extensions, buffers: Buffers, k: int, count: int, n_features: int, sums: Pointer
) -> None:
    """Multiply a Student-t component's responsibilities by the latent scales, and add up its tail statistics."""
    responsibilities, scales = buffers.scores + k * PITCH, buffers.latent_scales + k * PITCH
    table = get_pointer(extensions.dof_offsets) + k * (n_features + 1)
    log_bases, constant = buffers.log_bases + k * PITCH, splat(table[n_features])
    scaled_occupancy = gradient = splat(0.0)
    for index in range(0, count, STRIP):
        if responsibilities[TILE + index // STRIP]:
            if len(extensions.patterns.features):
                _gather_by_observed_count(table, buffers.n_observed + index, buffers.log_density + index)
                constant = load(buffers.log_density + index)
            responsibility, scale = load(responsibilities + index), load(scales + index)
            gradient += responsibility * (constant - scale - load(log_bases + index))
            scaled_occupancy += responsibility * scale
            store(responsibilities + index, responsibility * scale)
    sums[SCALED_OCCUPANCY] += sum_lanes(scaled_occupancy)
    sums[DOF_GRADIENT] += sum_lanes(gradient) / 2
