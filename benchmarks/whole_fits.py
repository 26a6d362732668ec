"""A whole fit, default against default; and how time and memory grow with the samples."""

import sys
import tracemalloc
import warnings

import numpy as np
from common import best_time, header, random_mixture, row
from sklearn import mixture
from threadpoolctl import threadpool_limits

import gaussmix as gm

LARGE = [(500_000, 2, 8), (400_000, 5, 10), (300_000, 10, 12), (60_000, 30, 10), (2_000_000, 8, 12)]
SMALL = [(200, 2, 2), (300, 4, 3), (500, 3, 5), (600, 10, 4)]


def time_sklearn(X, n_components, n_init, seeds):
    """Median seconds over seeds, each at its better number of BLAS threads, and the median likelihood."""
    runs = []
    for seed in seeds:
        model, times = mixture.GaussianMixture(n_components, n_init=n_init, random_state=seed), []
        for threads in (1, None)[: 2 if X.size < 10**7 else 1]:
            with threadpool_limits(threads, "blas"):
                times.append(best_time(lambda: model.fit(X), repeats=3, budget=0.5)[0])  # noqa: B023
        runs.append((min(times), model.score(X)))
    return np.median(runs, axis=0)


def compare_fits(shapes, n_init, separations):
    header(
        "samples × features, components",
        "separation",
        "ms",
        f"scikit-learn ms (n_init={n_init})",
        "faster",
        "likelihood gain per sample",
    )
    for n, d, k in shapes:
        for separation in separations:
            rng = np.random.default_rng([n, d, int(sys.argv[1]) if sys.argv[1:] else 0])
            X = random_mixture(d, k, rng, separation).sample(n, rng)
            seconds, model = best_time(lambda: gm.GaussianMixture(k).fit(X))  # noqa: B023
            sklearn_seconds, sklearn_score = time_sklearn(X, k, n_init, range(3 if X.size < 10**7 else 1))
            gain = f"{model.score(X) - sklearn_score:.4f}"
            row(f"{n:,} × {d}, {k}", separation, 1e3 * seconds, 1e3 * sklearn_seconds, sklearn_seconds / seconds, gain)


def measure_scaling():
    header("samples × 8, 10 components", "ms", "input MB", "further MB")
    truth = random_mixture(8, 10, np.random.default_rng(0))
    for n in (100_000, 1_000_000, 10_000_000):
        X = truth.sample(n, 0)
        seconds = best_time(lambda: gm.fit(X, 10))[0]  # noqa: B023
        tracemalloc.start()
        gm.fit(X, 10)
        row(n, 1e3 * seconds, X.nbytes / 1e6, tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compare_fits(LARGE, 1, (4, 8))
    compare_fits(SMALL, 10, (4,))
    measure_scaling()
