"""Runs a fit in this process, on a Dask cluster or on a GPU."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device
lazy import cupy
lazy import torch
lazy from dask.array import Array, concatenate, from_delayed
lazy from distributed import Client, KilledWorker

from gaussmix.cli.terminal import print_note
from gaussmix.distributions.validation import Samples
from gaussmix.extras import require
from gaussmix.fitting.result import FitResult
from gaussmix.io.tables import Chunks

type DeviceArray = Any  # PyTorch and CuPy arrays share no type
type Allocator = Callable[[tuple[int, ...]], DeviceArray]
type FitFunction = Callable[[Samples, Samples | None], FitResult]  # of X, and sample_weight or None
type Executor = Callable[[FitFunction, Chunks], FitResult]

_CONNECT_TIMEOUT_SECONDS = 10
_MAX_CLUSTER_ATTEMPTS = 3
_MIN_DEVICE_ELEMENTS = 1_000_000  # the host's passes over a smaller table cost less than initializing CUDA and Triton


@contextmanager
def open_executor(scheduler: str | None, device_name: str) -> Iterator[Executor]:
    """Fails at once if the cluster or the device is unavailable, before a long file is read."""
    if scheduler:
        require("distributed", extra="dask")
        require("dask.array", extra="dask")
        try:
            client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise ValueError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        with client:
            if not client.nthreads():
                raise ValueError(f"The Dask scheduler at {scheduler} has no workers.")
            _check_cluster_version(client)
            yield partial(_fit_on_cluster, client)
    elif device_name.lower() == "cpu":
        yield _fit_locally
    else:
        with _open_gpu(device_name.lower()) as allocate:
            yield partial(_fit_on_device, allocate)


def _fit_locally(fit: FitFunction, chunks: Chunks) -> FitResult:
    return fit(*get_local_samples(chunks))


def get_local_samples(chunks: Chunks) -> tuple[Samples, np.ndarray | None]:
    """Return X and sample_weight for this process. Streamed chunks carry their own weights."""
    return (_WeightedChunks(chunks), None) if chunks.table is None else (chunks.table, chunks.table.weights)


class _WeightedChunks:
    """A re-iterable of (X, sample_weight) pairs."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        return self._chunks.with_weights()


def _check_cluster_version(client: Client) -> None:
    try:
        cluster_versions = {client.run_on_scheduler(version, "gaussmix"), *client.run(version, "gaussmix").values()}
    except ImportError:
        cluster_versions = set()
    local_version = version("gaussmix")
    if cluster_versions != {local_version}:
        raise ValueError(f"The Dask scheduler and every worker need gaussmix {local_version} installed.")


def _fit_on_cluster(client: Client, fit: FitFunction, chunks: Chunks) -> FitResult:
    """Dask cannot recompute scattered data, so after the loss of a worker it is scattered again."""
    for attempt in range(_MAX_CLUSTER_ATTEMPTS):
        if client.status != "running" or not (workers := list(client.nthreads())):
            break
        if attempt:
            print_note("A worker was lost, so the fit starts again.")
        with suppress(CancelledError, KilledWorker):
            return fit(*_scatter_chunks(client, workers, chunks))
    raise ValueError("The Dask cluster lost its scheduler, or keeps losing workers. They may be short of memory.")


def _scatter_chunks(client: Client, workers: list[str], chunks: Chunks) -> tuple[Array, Array | None]:
    """Send the samples and weights themselves, so that the workers need no access to the file."""

    def scatter_array(values: np.ndarray, worker: str) -> Array:
        [future] = client.scatter([values], workers=[worker], hash=False)
        return from_delayed(future, values.shape, dtype=np.float64)

    sample_blocks: list[Array] = []
    weight_blocks: list[Array] = []
    for chunk, weights in chunks.with_weights():
        partition_count = min(len(workers), len(chunk)) if chunks.table is not None else 1
        for indices in np.array_split(np.arange(len(chunk)), partition_count):
            worker = workers[len(sample_blocks) % len(workers)]
            sample_blocks.append(scatter_array(chunk[indices], worker))
            if weights is not None:
                weight_blocks.append(scatter_array(weights[indices], worker))
    return concatenate(sample_blocks), concatenate(weight_blocks) if weight_blocks else None


@contextmanager
def _open_gpu(device_name: str) -> Iterator[Allocator]:
    """Yield a function that allocates float64 arrays on the device."""
    match = re.fullmatch(r"(?:cuda|gpu)(?::([0-9]+))?", device_name)
    if not match:
        raise ValueError(f"--device {device_name!r} is none of cpu, cuda or cuda:N.")
    index = int(match[1] or 0)
    if find_spec("torch") and index < torch.cuda.device_count():
        allocate = partial(torch.empty, dtype=torch.float64, device=f"cuda:{index}")
        memory_error = torch.cuda.OutOfMemoryError
    elif find_spec("cupy") and cupy.is_available() and index < cupy.cuda.runtime.getDeviceCount():
        cupy.cuda.Device(index).use()
        allocate, memory_error = cupy.empty, cupy.cuda.memory.OutOfMemoryError
    elif find_spec("torch") or find_spec("cupy"):
        raise ValueError(f"--device {device_name}: PyTorch or CuPy is installed, but finds no such CUDA GPU.")
    else:
        raise ImportError(f"--device {device_name} needs PyTorch or CuPy. Install the build that suits your GPU.")
    try:
        yield allocate
    except memory_error:
        raise ValueError("The table does not fit in the GPU's memory. Without --device it is streamed.") from None


def _fit_on_device(allocate: Allocator, fit: FitFunction, chunks: Chunks) -> FitResult:
    if chunks.n_rows * len(chunks.columns) < _MIN_DEVICE_ELEMENTS:
        result = _fit_locally(fit, chunks)
        print_note(f"The table has fewer than {_MIN_DEVICE_ELEMENTS:,} values, so it was fitted on the CPU.")
        return result
    X = allocate((chunks.n_rows, len(chunks.columns)))
    sample_weight = allocate((chunks.n_rows,)) if chunks.reader.has_weights else None
    copy_to_device = partial(array_namespace(X).asarray, device=device(X))
    start = 0
    for chunk, weights in chunks.with_weights():
        stop = start + len(chunk)
        X[start:stop, ...] = copy_to_device(chunk)
        if sample_weight is not None:
            sample_weight[start:stop] = copy_to_device(weights)
        start = stop
    return fit(X, sample_weight)
