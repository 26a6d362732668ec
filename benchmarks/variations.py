"""Fits away from the usual case: other shapes, dtypes and inputs, missing values, streams, and the first run."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import best_time, header, random_mixture, row
from sklearn import mixture
from threadpoolctl import threadpool_limits

import gaussmix as gm

SHAPES = [
    (300_000, 1, 4, "full"),
    (300_000, 6, 1, "full"),
    (100_000, 13, 7, "tied"),
    (100_000, 13, 7, "spherical"),
    (100_000, 13, 7, "diag"),
    (50_000, 70, 9, "tied"),
    (20_000, 130, 5, "full"),
    (20_000, 500, 6, "diag"),
    (10_000, 500, 3, "full"),
    (100_000, 3, 10, "full"),
    (100_000, 3, 100, "full"),
    (100_000, 12, 1024, "diag"),
]
FIRST_FIT = "import numpy as np, gaussmix as gm; gm.fit(np.random.default_rng(0).normal(size=({}, 4)) ** 3, 3)"


def draw_samples(n_samples, n_features, n_components):
    rng = np.random.default_rng([n_samples, n_features, n_components])
    return random_mixture(n_features, n_components, rng, separation=6).sample(n_samples, rng)


def time_peer_fit(model, X):
    """With one BLAS thread or with all, whichever is faster."""
    seconds = []
    for thread_count in 1, None:
        with threadpool_limits(thread_count, "blas"):
            seconds.append(best_time(lambda: model.fit(X), repeats=2, budget=1.0)[0])
    return min(seconds)


def compare_fits(name, X, model, peer, **options):
    model.fit(X, **options)  # a large fit compiles further kernels
    seconds, peer_seconds = best_time(lambda: model.fit(X, **options), repeats=3)[0], time_peer_fit(peer, X)
    row(name, 1e3 * seconds, 1e3 * peer_seconds, peer_seconds / seconds, f"{model.score(X) - peer.score(X):.4f}")


def time_shapes():
    header("whole fit", "ms", "scikit-learn ms", "speedup", "log-likelihood gain per sample")
    for n_samples, n_features, n_components, covariance_type in SHAPES:
        options = {"n_components": n_components, "covariance_type": covariance_type, "random_state": 0}
        compare_fits(
            f"{n_samples:,} × {n_features}, {n_components} {covariance_type}",
            draw_samples(n_samples, n_features, n_components),
            gm.GaussianMixture(**options),
            mixture.GaussianMixture(**options),
        )
    X, peer = draw_samples(250_000, 7, 9), mixture.GaussianMixture(9, random_state=0)
    weights = 1 + np.arange(len(X)) % 3
    compare_fits("250,000 × 7, 9", X, gm.GaussianMixture(9), peer)
    compare_fits("the same in float32", X.astype(np.float32), gm.GaussianMixture(9), peer)
    compare_fits("as a data frame", pd.DataFrame(X), gm.GaussianMixture(9), peer)
    compare_fits("with weights (the peer has none)", X, gm.GaussianMixture(9), peer, sample_weight=weights)
    compare_fits("hard assignment (the peer's is soft)", X, gm.GaussianMixture(9, assignment="hard"), peer)
    compare_fits(
        "variational, on 30,000 of those samples",
        X[:30_000],
        gm.BayesianGaussianMixture(n_components=9),
        mixture.BayesianGaussianMixture(n_components=9, random_state=0),
    )


def time_variational_pass():
    header("200,000 × 10, 16", "ms per pass")
    X = draw_samples(200_000, 10, 16)
    for estimator_class in gm.GaussianMixture, gm.BayesianGaussianMixture:
        options = {"n_components": 16, "tol": 0, "init_params": "kmeans", "random_state": 0}
        models = [estimator_class(max_iter=n_steps, **options) for n_steps in (2, 42)]
        short_seconds, long_seconds = (best_time(partial(model.fit, X))[0] for model in models)
        row(estimator_class.__name__, 1e3 * (long_seconds - short_seconds) / 40)


def time_missing_values():
    header("samples × features, components", "missing", "ms", "complete ms", "slowdown")
    for *shape, missing_fraction in [(100_000, 5, 4, 0.3), (1000, 5, 3, 0.3), (20_000, 40, 4, 0.1)]:
        complete = draw_samples(*shape)
        incomplete = np.where(np.random.default_rng(0).random(complete.shape) < missing_fraction, np.nan, complete)
        gm.fit(incomplete, shape[2])  # compiles the kernels for missing values
        seconds, complete_seconds = (best_time(partial(gm.fit, X, shape[2]))[0] for X in (incomplete, complete))
        name = "{:,} × {}, {}".format(*shape)
        row(name, f"{missing_fraction:.0%}", 1e3 * seconds, 1e3 * complete_seconds, seconds / complete_seconds)


def time_stream():
    header("`partial_fit` on 500,000 × 6, 8: samples per batch", "ms", "shortfall per sample from the batch fit")
    X = draw_samples(500_000, 6, 8)
    batch_score = gm.GaussianMixture(8).fit(X).score(X)

    def fit_in_batches(batch_size):
        model = gm.GaussianMixture(8)
        for start in range(0, len(X), batch_size):
            model.partial_fit(X[start : start + batch_size])
        return model

    for batch_size in 1000, 10_000, 100_000:
        seconds, model = best_time(partial(fit_in_batches, batch_size))
        row(batch_size, 1e3 * seconds, f"{batch_score - model.score(X):.5f}")


def time_first_run():
    header("a new process that imports and fits", "s, with an empty kernel cache", "s, afterwards")
    for n_samples in 300, 300_000:
        with tempfile.TemporaryDirectory() as cache_directory:
            command = [sys.executable, "-c", FIRST_FIT.format(n_samples)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
            run_fit = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
            row(f"{n_samples:,} × 4, 3", best_time(run_fit, repeats=1)[0], best_time(run_fit, repeats=3)[0])


SECTIONS = {
    "shapes": time_shapes,
    "variational_pass": time_variational_pass,
    "missing_values": time_missing_values,
    "stream": time_stream,
    "first_run": time_first_run,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="by default, all")
    for section in parser.parse_args().sections or SECTIONS:
        SECTIONS[section]()
