"""Kernels that turn log joint densities into responsibilities.

A table has a row of `pitch` entries per component. Both of its sizes are padded to whole blocks, so it needs no masks.
"""

import triton
import triton.language as tl
from triton.language import tensor

TOTAL_COUNT = tl.constexpr(4)  # log-likelihood, classification log-likelihood, noise occupancy, padding


@triton.jit
def load_weights(weights: tensor, samples: tensor, n_samples: tensor, DTYPE: tl.constexpr) -> tensor:
    """Each sample's weight, which is 0 beyond `n_samples`."""
    if weights is None:
        return (samples < n_samples).to(DTYPE)
    else:
        return tl.load(weights + samples, samples < n_samples, 0.0).to(DTYPE)


@triton.jit
def clamp_scores(scores: tensor) -> tensor:
    """Replace an overflow, which may be NaN, with the lowest score."""
    lowest = tl.full([], -1e300 if scores.dtype == tl.float64 else -3e38, scores.dtype)
    return tl.where(scores > lowest, scores, lowest)


@triton.jit
def load_scores(pointers: tensor, is_component: tensor) -> tensor:
    return tl.where(is_component, clamp_scores(tl.load(pointers, is_component)), float("-inf"))


@triton.jit
def add_noise(
    best: tensor, total: tensor, labels: tensor, noise_score: tensor, HARD: tl.constexpr
) -> tuple[tensor, tensor, tensor, tensor, tensor]:
    """Include the noise component in each sample's best score, sum of odds against that, and label.

    Also return the factor that rescales the components' odds, and the odds of the noise.
    """
    is_noise = noise_score > best
    ratio = tl.zeros_like(best) if HARD else tl.exp(-tl.abs(noise_score - best))
    scale, noise_odds = tl.where(is_noise, ratio, 1.0), tl.where(is_noise, 1.0, ratio)
    return tl.maximum(best, noise_score), total * scale + noise_odds, tl.where(is_noise, -1, labels), scale, noise_odds


@triton.jit
def normalize_block(
    scores: tensor, weight: tensor, noise: tensor, HARD: tl.constexpr, AXIS: tl.constexpr
) -> tuple[tensor, tensor, tensor, tensor]:
    """The responsibilities for `scores` with all components along AXIS, and three more results per sample.

    These are the log density less the best score, the best score, and the noise's responsibility. All are weighted.
    """
    if HARD:
        best, labels = tl.max(scores, AXIS, return_indices=True)
        components = tl.expand_dims(tl.arange(0, scores.shape[AXIS]), 1 - AXIS)
        odds = (components == tl.expand_dims(labels, AXIS)).to(scores.dtype)
    else:
        best = tl.max(scores, AXIS)
        odds = tl.exp(scores - tl.expand_dims(best, AXIS))
    total, scale, noise_odds = tl.sum(odds, AXIS), 1.0, 0.0
    if noise is not None:
        best, total, _, scale, noise_odds = add_noise(best, total, 0, tl.load(noise), HARD)
    factor = weight / total
    return odds * tl.expand_dims(factor * scale, AXIS), weight * tl.log(total), weight * best, factor * noise_odds


@triton.jit
def store_totals(totals: tensor, log_densities: tensor, best_scores: tensor, noise_responsibilities: tensor) -> None:
    tl.store(totals, tl.sum(log_densities))
    tl.store(totals + 1, tl.sum(best_scores))
    tl.store(totals + 2, tl.sum(noise_responsibilities))
    tl.store(totals + 3, 0.0)


@triton.jit(do_not_specialize=["n_samples", "n_components", "n_rows"])
def normalize_table(
    table: tensor,
    weights: tensor,
    noise: tensor,
    totals: tensor,
    assignments: tensor,
    n_samples: tensor,
    n_components: tensor,
    n_rows: tensor,
    pitch: tensor,
    HARD: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
    BLOCK_COMPONENTS: tl.constexpr,
) -> None:
    """Replace the scores in `table` with weighted responsibilities, and write each program's `totals`.

    `assignments`, unless None, receives four rows: the label, its probability, the log density and the responsibility
    of the noise. `noise` points to the noise component's score, or is None.
    """
    DTYPE: tl.constexpr = table.dtype.element_ty
    samples = tl.program_id(0) * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
    best, total = tl.full([BLOCK_SAMPLES], float("-inf"), DTYPE), tl.zeros([BLOCK_SAMPLES], DTYPE)
    labels = tl.zeros([BLOCK_SAMPLES], tl.int32)
    for first in range(0, n_components, BLOCK_COMPONENTS):
        components = first + tl.arange(0, BLOCK_COMPONENTS)[:, None]
        scores = load_scores(table + components * pitch + samples[None, :], components < n_components)
        block_best, block_labels = tl.max(scores, 0, return_indices=True)
        labels = tl.where(block_best > best, first + block_labels, labels)
        new_best = tl.maximum(best, block_best)
        if not HARD:
            total = total * tl.exp(best - new_best) + tl.sum(tl.exp(scores - new_best[None, :]), 0)
        best = new_best
    if HARD:
        total += 1.0
    noise_odds = tl.zeros_like(best)
    if noise is not None:
        best, total, labels, _, noise_odds = add_noise(best, total, labels, tl.load(noise), HARD)
    weight = load_weights(weights, samples, n_samples, DTYPE)
    probability, log_density = 1 / total, best + tl.log(total)
    factor = weight * probability
    store_totals(totals + tl.program_id(0) * TOTAL_COUNT, weight * log_density, weight * best, factor * noise_odds)
    if assignments is not None:
        tl.store(assignments + samples, labels.to(DTYPE))
        tl.store(assignments + pitch + samples, probability)
        tl.store(assignments + 2 * pitch + samples, log_density)
        tl.store(assignments + 3 * pitch + samples, probability * noise_odds)
    for first in range(0, n_rows, BLOCK_COMPONENTS):
        components = first + tl.arange(0, BLOCK_COMPONENTS)[:, None]
        pointers = table + components * pitch + samples[None, :]
        if HARD:
            odds = (components == labels[None, :]).to(DTYPE)
        else:
            odds = tl.exp(load_scores(pointers, components < n_components) - best[None, :])
        tl.store(pointers, odds * factor[None, :])
