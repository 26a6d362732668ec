"""What the resampling methods share: their samples in main memory, and a random stream for each block of resamples."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.batch import Batch
from gaussmix.distributions.validation import RandomState, as_count, as_generator
from gaussmix.fitting.data.blocks import Block
from gaussmix.fitting.data.dataset import Dataset

MAX_RESAMPLES = 1_000_000
MAX_VALUES = 1 << 26  # of the samples, and of the stored estimates


class ResampleBlock(NamedTuple):
    """A number of resamples and their own generator, so that results do not depend on the number of threads."""

    n_resamples: int
    rng: np.random.Generator


def as_resample_count(n_resamples: object, minimum: int) -> int:
    count = as_count(n_resamples, "n_resamples", minimum)
    if count > MAX_RESAMPLES:
        raise ValueError(f"n_resamples is {count:,}, and the limit is {MAX_RESAMPLES:,}.")
    return count


def plan_blocks(n_resamples: int, block_size: int, random_state: RandomState) -> list[ResampleBlock]:
    starts = range(0, n_resamples, max(1, block_size))
    seeds = as_generator(random_state).integers(1 << 62, size=len(starts))
    return [
        ResampleBlock(min(starts.step, n_resamples - start), np.random.default_rng(seed))
        for start, seed in zip(starts, seeds, strict=True)
    ]


def collect_samples(dataset: Dataset, labels: np.ndarray | None = None) -> Batch:
    """The samples that have a positive weight and an observed value, with their weights as given."""
    n_values = dataset.summary.n_samples * dataset.n_features
    if n_values > MAX_VALUES:
        raise ValueError(f"X has {n_values:,} values, and the limit for resampling is {MAX_VALUES:,}.")
    sample_blocks, weight_blocks = zip(*dataset.map_reduce(_copy_block, list.__add__), strict=True)
    X, weights = np.concatenate(sample_blocks, dtype=float), np.concatenate(weight_blocks)
    is_used = (weights > 0) & ~np.isnan(X).all(axis=1)
    return Batch(X[is_used], weights[is_used], dataset.has_missing, None if labels is None else labels[is_used])


def _copy_block(block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
    n_samples = block.X.shape[0]
    return [(block.copy_samples(np.arange(n_samples)), np.ones(n_samples) if block.weights is None else block.weights)]
