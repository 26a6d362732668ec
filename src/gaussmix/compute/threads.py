"""The thread pool that kernels run on."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib import import_module

lazy from threadpoolctl import LibController, ThreadpoolController

_is_single_threaded = ContextVar("is_single_threaded", default=False)


class Task:
    """The identity of one call of `map_in_threads`' function, or of all other code.

    State that is kept per task does not depend on the order in which threads run.
    """


_current_task = ContextVar("current_task", default=Task())  # noqa: B039


def get_current_task() -> Task:
    return _current_task.get()


def get_thread_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    if _is_single_threaded.get():
        return 1
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(core_count, int(requested)) if requested.isdigit() and int(requested) else core_count


@contextmanager
def use_single_thread() -> Iterator[None]:
    """For callers that have their own parallelism, such as a Dask worker."""
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


class _BlasThreadLimit(ContextDecorator):
    """Limits BLAS to one thread. After even a small product its threads spin, on the cores that the kernels need."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._user_count = 0

    @cached_property
    def _libraries(self) -> list[LibController]:
        import_module("scipy.linalg")  # it has a BLAS of its own, which must be loaded to be found
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            self._user_count += 1
            if self._user_count == 1:
                self._previous_counts = [library.get_num_threads() for library in self._libraries]
                self._set_thread_counts([1] * len(self._libraries))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._set_thread_counts(self._previous_counts)

    def _set_thread_counts(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            library.set_num_threads(count)
            if hasattr(library, "clear_controlling_thread"):  # OpenBLAS would ignore the limits of all other threads
                library.clear_controlling_thread()


limit_blas_threads = _BlasThreadLimit()


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gaussmix")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)  # a child inherits no threads
    os.register_at_fork(after_in_child=lambda: setattr(limit_blas_threads, "_lock", threading.Lock()))


def run_in_threads(worker: Callable[[], None], n_jobs: int) -> None:
    """Call `worker` on this thread and on others at once. Each call must claim jobs until none is left."""
    if n_jobs <= 1:
        return worker()
    futures = [_get_executor().submit(worker) for _ in range(min(n_jobs, get_thread_count()) - 1)]
    worker()
    for future in futures:
        if not future.cancel():
            future.result()


def start_in_threads(worker: Callable[[], object], max_count: int) -> None:
    """Call `worker` on up to `max_count` other threads, and do not wait for them."""
    for _ in range(min(max_count, get_thread_count() - 1)):
        _get_executor().submit(worker)


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`list(map(function, items))` on all cores. Each call of `function` runs its own kernels on one thread."""
    if len(items) == 1:
        return [function(items[0])]
    results: dict[int, Result] = {}
    indices = iter(range(len(items)))

    def process_items() -> None:
        with use_single_thread():
            token = _current_task.set(Task())
            try:
                for index in indices:
                    _current_task.set(Task())
                    results[index] = function(items[index])
            finally:
                _current_task.reset(token)
                list(indices)  # after an exception, leave nothing for the other threads to start

    run_in_threads(process_items, len(items))
    return [results[index] for index in range(len(items))]
