"""Whole fits with 70 to 1,000 features beside scikit-learn's defaults, and a low-rank fit of 20,000 x 1,536.

python benchmarks/wide.py [structures | large]
"""

import resource
import sys
import time
import warnings

import numpy as np
from common import best_time, header, row
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import gaussmix as gm

SHAPES = (20_000, 70, 8), (10_000, 200, 10), (2_000, 300, 5), (10_000, 500, 5), (5_000, 1_000, 4)
STRUCTURES = "full", "tied", "diag", "spherical"


def make_clusters(n_samples, n_features, n_components, rank=4, distance=12.0, seed=0):
    """Uneven clusters with their own principal axes and unit noise, whose means are about `distance` apart."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(n_components, n_samples, p=rng.dirichlet(np.full(n_components, 6.0)))
    X = rng.standard_normal((n_samples, n_features))
    for k in range(n_components):
        members = np.flatnonzero(labels == k)
        mean, *axes = rng.standard_normal((rank + 1, n_features)) / np.sqrt(n_features)
        X[members] += mean * distance / np.sqrt(2) + rng.standard_normal((len(members), rank)) @ axes * distance / 4
    return X, labels


def compare_structures():
    header(
        "samples", "features", "components", "structure", "scikit-learn s", "gaussmix s", "speed-up", "ARI", "its ARI"
    )
    for n_samples, n_features, size in SHAPES:
        X, labels = make_clusters(n_samples, n_features, size)
        for structure in STRUCTURES:
            estimator = GaussianMixture(size, covariance_type=structure, random_state=0)
            peer_seconds, peer = best_time(lambda: estimator.fit(X), 3)  # noqa: B023
            seconds, result = best_time(lambda: gm.fit(X, size, structure), 3)  # noqa: B023
            agreements = (adjusted_rand_score(labels, model.predict(X)) for model in (result.mixture, peer))
            row(n_samples, n_features, size, structure, peer_seconds, seconds, peer_seconds / seconds, *agreements)


def measure_large_fit():
    """The peak memory is the whole process's, the data included, so this runs first."""
    X, labels = make_clusters(20_000, 1_536, 50, rank=8, distance=40.0)
    start = time.perf_counter()
    result = gm.fit(X, 50, "low_rank")
    seconds, peak_gigabytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    header("samples", "features", "components", "rank", "seconds", "peak GB", "ARI")
    agreement = adjusted_rand_score(labels, result.mixture.predict(X))
    row(*X.shape, 50, result.mixture.loadings.shape[2], seconds, peak_gigabytes, agreement)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, run_part in ("large", measure_large_fit), ("structures", compare_structures):
        if name in sys.argv[1:] or not sys.argv[1:]:
            run_part()
