"""Milliseconds per EM pass through each library's own interface, on overlapping clusters."""

import argparse
from functools import partial

import numpy as np
from common import best_time, header, random_mixture, row
from peers import find_peers, run_gaussmix

SHAPES = [(400_000, 3, 8), (200_000, 10, 16), (60_000, 25, 16), (40_000, 40, 16), (30_000, 50, 12), (20_000, 100, 8)]
GMMX_MAX_FEATURES = 50  # it may hang on wider full covariances
VARIANTS = {"float64": {"dtype": "float64"}, "float32": {"dtype": "float32"}, "t": {"dtype": "float64", "family": "t"}}


def time_pass(runner, X, means, covariance_type, n_extra_steps, n_repeats):
    """The difference between a long run and a short one leaves out what is done once."""
    short_runs, long_runs = (
        [runner(X, means, covariance_type, n_steps) for _ in range(n_repeats)] for n_steps in (2, 2 + n_extra_steps)
    )
    return (min(long_runs)[0] - min(short_runs)[0]) / n_extra_steps, short_runs[0][1]


def draw_overlapping_clusters(n_samples, n_features, n_components):
    """Samples, and means to start from."""
    rng = np.random.default_rng(n_features)
    truth = random_mixture(n_features, n_components, rng, separation=2.5)
    return truth.sample(n_samples, rng), truth.means + 0.1 * rng.standard_normal(truth.means.shape)


def measure_matmul_flops():
    """Measured beside each shape, since a shared machine's speed drifts."""
    matrix = np.random.default_rng(0).standard_normal((2500, 2500))
    other = matrix.copy()
    return 2 * 2500**3 / best_time(lambda: matrix @ other)[0]


def compare_passes(shape, covariance_type, peers):
    n_samples, n_features, n_components = shape
    problem = *draw_overlapping_clusters(*shape), covariance_type
    seconds, scores = {}, {}
    for name, options in VARIANTS.items():
        seconds[name], scores[name] = time_pass(partial(run_gaussmix, **options), *problem, 20, 5)
    for name, runners in peers.items():
        if name != "gmmx" or n_features <= GMMX_MAX_FEATURES:
            n_extra_steps = 3 if covariance_type == "full" else 6
            seconds[name], scores[name] = min(time_pass(runner, *problem, n_extra_steps, 2) for runner in runners)
    for name in scores.keys() - {"t"}:
        assert abs(scores[name] / scores["float64"] - 1) < (1e-3 if name == "gmmx" else 1e-6), scores
    fastest_peer = min((seconds[name] for name in peers if name in seconds), default=np.nan)
    flop_count = 2 * n_samples * n_components * n_features * (n_features + 1 if covariance_type == "full" else 4)
    row(
        f"{n_samples:,} × {n_features}, {n_components}",
        *(1e3 * seconds[name] if name in seconds else "" for name in ["float64", "float32", *peers]),
        seconds["float64"] / seconds["float32"],
        fastest_peer / seconds["float64"],
        fastest_peer / seconds["float32"],
        seconds["t"] / seconds["float64"],
        flop_count / seconds["float64"] / 1e9,
        measure_matmul_flops() / 1e9,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", help="by default, all that are installed")
    requested = parser.parse_args().peers
    peers = {name: runners for name, runners in find_peers().items() if requested is None or name in requested}
    for covariance_type in "full", "diag":
        header(
            f"{covariance_type}: samples × features, components",
            "float64",
            "float32",
            *peers,
            "float64 / float32",
            "fastest peer / float64",
            "fastest peer / float32",
            "Student-t / Gaussian",
            "float64 GFLOPS",
            "matrix product GFLOPS",
        )
        for shape in SHAPES:
            compare_passes(shape, covariance_type, peers)


if __name__ == "__main__":
    main()
