"""What Dask adds to a pass, and the bytes that a pass moves, on a local cluster of two worker processes."""

import cloudpickle
import dask.array
import numpy as np
import psutil
from common import best_time, header, random_mixture, row
from dask.distributed import Client, LocalCluster

import gaussmix as gm
from gaussmix.compute.backend import HostBatch
from gaussmix.compute.batch import Batch

N_SAMPLES, N_FEATURES, N_COMPONENTS = 4_000_000, 10, 16


def time_pass(X, start):
    short, long = (best_time(lambda n=n: gm.fit(X, start=start, tol=0, max_iter=n), 3)[0] for n in (1, 11))
    return (long - short) / 10


def count_loopback_bytes():
    """Return the bytes that the client, the scheduler and the workers have sent each other."""
    return sum(sent.bytes_sent for name, sent in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))


def main():
    truth = random_mixture(N_FEATURES, N_COMPONENTS, np.random.default_rng(0), separation=3)
    X = truth.sample(N_SAMPLES, 0)
    local, local_fit = time_pass(X, truth), best_time(lambda: gm.fit(X, N_COMPONENTS), 2)[0]
    messages = truth.parameters, HostBatch(Batch(X[:1000])).accumulate_statistics(truth.parameters)
    parameter_bytes, statistics_bytes = (len(cloudpickle.dumps(message)) for message in messages)
    print(f"{N_SAMPLES:,} × {N_FEATURES}, {N_COMPONENTS} components, in one process:")
    print(f"{1e3 * local:.0f} ms a pass and {local_fit:.2f} s a fit.")
    print(f"A mixture is {parameter_bytes:,} bytes and a block's statistics are {statistics_bytes:,}.")
    header("blocks", "ms per pass", "overhead ms", "kB sent per pass", "whole fit s")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        for n_blocks in (2, 8, 32, 128):
            parts = np.array_split(X, n_blocks)
            scattered = zip(client.scatter(parts), parts, strict=True)
            samples = dask.array.concatenate(
                [dask.array.from_delayed(future, part.shape, float) for future, part in scattered]
            )
            seconds, bytes_sent = time_pass(samples, truth), []
            for steps in (1, 11):
                before = count_loopback_bytes()
                gm.fit(samples, start=truth, tol=0, max_iter=steps)
                bytes_sent.append(count_loopback_bytes() - before)
            fit_seconds = best_time(lambda samples=samples: gm.fit(samples, N_COMPONENTS), 2)[0]
            row(n_blocks, 1e3 * seconds, 1e3 * (seconds - local), (bytes_sent[1] - bytes_sent[0]) / 1e4, fit_seconds)


if __name__ == "__main__":
    main()
