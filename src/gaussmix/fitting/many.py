"""Fits many small datasets, on all cores."""

import math
import time
from collections.abc import Iterable
from typing import Any

lazy from joblib.externals.loky import get_reusable_executor

from gaussmix.compute.threads import get_thread_count, use_single_thread
from gaussmix.distributions.validation import Samples
from gaussmix.fitting.api import fit
from gaussmix.fitting.result import FitResult

_MIN_SHARED_SECONDS = 0.5  # a small fit is bound by the interpreter, so only processes share the work
_BATCH_SECONDS = 0.03


def _fit_batch(
    datasets: list[Samples], first_index: int, n_components: int | str, options: dict[str, Any]
) -> list[FitResult]:
    results = []
    for index, X in enumerate(datasets, first_index):
        try:
            results.append(fit(X, n_components, **options))
        except ValueError as error:
            raise ValueError(f"datasets[{index}]: {error}") from error
    return results


def _fit_batch_on_one_thread(*arguments: Any) -> list[FitResult]:
    with use_single_thread():
        return _fit_batch(*arguments)


def _share_batches(batches: list[tuple[Any, ...]], n_workers: int) -> list[FitResult]:
    """Worker processes take batches from the front. This one takes them from the back, also while the others start."""
    executor = get_reusable_executor(n_workers)
    warm_up = executor.submit(_fit_batch_on_one_thread, *batches[0])
    later_results: list[FitResult] = []
    while batches and not warm_up.done():  # a batch that is given to a worker cannot be taken back
        later_results[:0] = _fit_batch_on_one_thread(*batches.pop())
    futures = [executor.submit(_fit_batch_on_one_thread, *batch) for batch in batches]
    try:
        while futures and futures[-1].cancel():
            futures.pop()
            later_results[:0] = _fit_batch_on_one_thread(*batches[len(futures)])
        return [result for future in futures for result in future.result()] + later_results
    finally:
        for future in futures:
            future.cancel()


def fit_many(datasets: Iterable[Samples], n_components: int | str = "auto", **options: Any) -> list[FitResult]:
    """Fit one mixture to each dataset, with the results of separate calls of `fit`.

    Worker processes share the datasets if the fits take more than about a second in all.

    Parameters
    ----------
    datasets : iterable of array-like
        Arrays, data frames or tables from `read_table`. They may differ in shape.
    n_components : int or "auto", default "auto"
        For every dataset.
    **options
        Any other options of `fit`, the same for every dataset.

    Returns
    -------
    list of FitResult
        In the order of `datasets`.

    Examples
    --------
    >>> import numpy as np
    >>> import gaussmix as gm
    >>> table = gm.Mixture([0.5, 0.5], [[0, 0], [9, 0]], [1, 1]).sample(500, random_state=0)
    >>> [len(result.mixture) for result in gm.fit_many(table.T)]
    [2, 1]
    """
    datasets = list(datasets)
    n_workers = 0 if "progress" in options else get_thread_count() - 1
    results = _fit_batch(datasets[:1], 0, n_components, options)  # this one may compile
    start = time.perf_counter()
    while (n_done := len(results)) < len(datasets):
        seconds_each = (time.perf_counter() - start) / max(n_done - 1, 1)
        if n_workers and n_done > 1 and seconds_each * (len(datasets) - n_done) > _MIN_SHARED_SECONDS:
            size = math.ceil(_BATCH_SECONDS / seconds_each)
            starts = range(n_done, len(datasets), size)
            return results + _share_batches(
                [(datasets[i : i + size], i, n_components, options) for i in starts], n_workers
            )
        results += _fit_batch(datasets[n_done : n_done + 1], n_done, n_components, options)
    return results
