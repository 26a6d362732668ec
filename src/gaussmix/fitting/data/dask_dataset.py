"""Samples on Dask's workers. Only the mappers and their reduced results travel."""

from collections.abc import Callable
from functools import partial, reduce
from uuid import uuid4

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from gaussmix.compute.threads import use_single_thread
from gaussmix.distributions.scoring import as_dask_samples
from gaussmix.distributions.validation import Samples, as_weights, get_feature_names, is_dask
from gaussmix.fitting.data.blocks import Block
from gaussmix.fitting.data.dataset import Dataset, as_checked_samples

_FAN_IN = 16


def _map_block[Result](
    mapper: Callable[[Block], Result], has_missing: bool, X: np.ndarray, weights: np.ndarray | None
) -> Result:
    samples = as_checked_samples(X)
    with use_single_thread():  # Dask already runs a task per core
        return mapper(Block(samples, as_weights(weights, len(samples)), has_missing))


def _reduce_results[Result](reducer: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(reducer, results)


def _persist_on_cluster(array: dask.array.Array) -> dask.array.Array:
    """Without a cluster, persisting would load into this process what may not fit in it."""
    has_cluster = hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")
    return array.persist() if has_cluster else array


def _resolve_chunk_sizes(array: dask.array.Array) -> dask.array.Array:
    return array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _align_weights(sample_weight: ArrayLike, samples: dask.array.Array) -> dask.array.Array:
    if not is_dask(sample_weight):
        return dask.array.from_array(as_weights(sample_weight, len(samples)), samples.chunks[:1])
    weights = _resolve_chunk_sizes(as_dask_samples(sample_weight)[:, 0])
    if len(weights) != len(samples):
        raise ValueError(f"sample_weight needs one weight for each of {len(samples)} samples; got {len(weights)}.")
    return weights.rechunk(samples.chunks[:1])


class DaskDataset(Dataset):
    def __init__(self, X: Samples, sample_weight: ArrayLike | None) -> None:
        self.feature_names = get_feature_names(X)
        samples = _persist_on_cluster(as_dask_samples(X))
        self._arrays = [samples]  # the cluster frees what nothing refers to
        self._sample_blocks = list(samples.to_delayed().ravel())
        self._weight_blocks: list[Delayed | None] = [None] * len(self._sample_blocks)
        if sample_weight is not None:
            weights = _persist_on_cluster(_align_weights(sample_weight, _resolve_chunk_sizes(samples)))
            self._arrays.append(weights)
            self._weight_blocks = list(weights.to_delayed())

    def map_reduce[Result](
        self, mapper: Callable[[Block], Result], reducer: Callable[[Result, Result], Result]
    ) -> Result:
        name = f"gaussmix-{uuid4().hex}"
        map_task = dask.delayed(partial(_map_block, mapper, self.has_missing), name=name, traverse=False)
        reduce_task = dask.delayed(
            partial(_reduce_results, reducer), name=f"gaussmix-merge-{uuid4().hex}", traverse=False
        )
        # These keys make each pass a task group of its own. Dask would take one group that grew with every pass for
        # many tasks on few inputs, and would run them on any idle worker, sending the samples after them.
        blocks = enumerate(zip(self._sample_blocks, self._weight_blocks, strict=True))
        level: list[Delayed] = [map_task(*block, dask_key_name=(name, index)) for index, block in blocks]
        while len(level) > 1:
            level = [reduce_task(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        return level[0].compute(optimize_graph=False)
