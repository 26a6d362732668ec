"""Whole fits beside scikit-learn's: overlapping clusters, other structures, hundreds of components, and many fits.

python benchmarks/fit_speed.py [overlapping] [structures] [components] [many] [threads]
"""

import sys
import time
import warnings

import numpy as np
from common import SHARED, best_time, header, random_mixture, row
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

import gaussmix as gm
from gaussmix.compute.threads import get_thread_count, use_single_thread


def compare_fits(name, X, n_components, covariance_type, X_test=None):
    """The likelihoods are held-out ones if `X_test` is given."""
    model = gm.GaussianMixture(n_components, covariance_type=covariance_type)
    peer = GaussianMixture(n_components, covariance_type=covariance_type, random_state=0)
    compare_models(name, model, peer, X, X if X_test is None else X_test)


def compare_models(name, model, peer, X, X_test):
    seconds, peer_seconds = best_time(lambda: model.fit(X), 3)[0], best_time(lambda: peer.fit(X), 2)[0]
    row(name, seconds, peer_seconds, peer_seconds / seconds, f"{model.score(X_test) - peer.score(X_test):+.4f}")


def time_overlapping():
    for seed in range(2):
        rng = np.random.default_rng([30, seed])
        compare_fits("60,000 × 30, 12 uneven", random_mixture(30, 12, rng, 4, 1).sample(60_000, rng), 12, "full")


def time_structures():
    rng = np.random.default_rng(13)
    X = random_mixture(13, 10, rng, 4.5).sample(100_000, rng)
    for covariance_type in "tied", "diag", "spherical":
        compare_fits(f"100,000 × 13, 10 {covariance_type}", X, 10, covariance_type)
    models = gm.BayesianGaussianMixture(n_components=10), BayesianGaussianMixture(n_components=10, random_state=0)
    compare_models("100,000 × 13, 10 variational", *models, X, X)


def time_components():
    speech = np.load(SHARED / "speech_mfcc.npz")
    image = load_sample_image("china.jpg").mean(axis=2)
    patches = extract_patches_2d(image, (5, 5), max_patches=30_000, random_state=0).reshape(-1, 25)
    for size in 256, 1024:
        compare_fits(
            f"speech, {size:,} diag", speech["train"].astype(float), size, "diag", speech["test"].astype(float)
        )
        compare_fits(f"image patches, {size:,} diag", patches[:20_000], size, "diag", patches[20_000:])


def time_many():
    rng = np.random.default_rng(1)
    datasets = [random_mixture(1, 3, rng, 4).sample(500, rng) for _ in range(1000)]
    start = time.perf_counter()
    results = gm.fit_many(datasets, 3)
    middle = time.perf_counter()
    peers = [GaussianMixture(3, random_state=0).fit(X) for X in datasets]
    seconds, peer_seconds = middle - start, time.perf_counter() - middle
    gains = [
        result.log_likelihood / 500 - peer.score(X) for result, peer, X in zip(results, peers, datasets, strict=True)
    ]
    row("fit_many, 1,000 sets of 500 × 1", seconds, peer_seconds, peer_seconds / seconds, f"{np.mean(gains):+.4f}")


def time_threads():
    """The serial fraction by Amdahl's law, from one thread and from all."""
    header("fit", "seconds on one thread", "on all", "serial fraction", "identical")
    for n_samples, n_features in (500_000, 8), (60_000, 30):
        rng = np.random.default_rng(n_features)
        X = random_mixture(n_features, 12, rng, 4).sample(n_samples, rng)
        seconds, result = best_time(lambda X=X: gm.fit(X, 12), 3)
        with use_single_thread():
            serial_seconds, serial_result = best_time(lambda X=X: gm.fit(X, 12), 3)
        fraction = (seconds / serial_seconds - 1 / get_thread_count()) / (1 - 1 / get_thread_count())
        row(
            f"{n_samples:,} × {n_features}",
            serial_seconds,
            seconds,
            fraction,
            str(result.mixture == serial_result.mixture),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("fit", "seconds", "scikit-learn", "faster", "likelihood gain per sample")
    for name in sys.argv[1:] or ["overlapping", "structures", "components", "many", "threads"]:
        globals()[f"time_{name}"]()
