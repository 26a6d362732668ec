"""The bootstrap's speed and coverage, and the likelihood ratio test's speed and size.

Usage: python benchmarks/inference.py [speed] [coverage] [size] [--datasets N]
"""

import argparse
import shutil
import subprocess

import numpy as np
from common import SHARED, best_time, header, row
from scipy.stats import binomtest

import gaussmix as gm

FAITHFUL = SHARED / "tables" / "faithful.csv"
TRUTH = gm.Mixture([0.6, 0.4], [[0, 0], [3, 2]], [np.eye(2), [[1, 0.5], [0.5, 1]]])
SAMPLE_COUNT = 200
MCLUST_SCRIPT = """
suppressMessages(library(mclust))
X <- read.csv(commandArgs(TRUE)[1])
model <- Mclust(X, G = 2, modelNames = "VVV", verbose = FALSE)
cat(system.time(MclustBootstrap(model, nboot = 999, verbose = FALSE))[3], "")
cat(system.time(mclustBootstrapLRT(X, "VVV", nboot = 999, maxG = 1, verbose = FALSE))[3])
"""


def time_mclust():
    """The seconds of mclust's bootstrap and of its test of 1 against 2 components, if it is installed."""
    if shutil.which("Rscript"):
        process = subprocess.run(["Rscript", "-e", MCLUST_SCRIPT, FAITHFUL], capture_output=True, text=True)
        if process.returncode == 0:
            return list(map(float, process.stdout.split()))
    return ["not installed"] * 2


def measure_speed(_):
    table = gm.read_table(FAITHFUL)
    result = gm.fit(table, 2)
    bootstrap_seconds, test_seconds = time_mclust()
    header("Old Faithful, full covariances, 999 resamples", "gaussmix, s", "mclust, s")
    row("bootstrap, 2 components", best_time(lambda: gm.bootstrap(result, table, 999, 0))[0], bootstrap_seconds)
    row("test of 1 against 2", best_time(lambda: gm.likelihood_ratio_test(table, 1, 999, 0))[0], test_seconds)


def measure_coverage(dataset_count):
    """How often a 95% interval contains the true value."""
    rng, weight_hits, mean_hits = np.random.default_rng(0), [], []
    for _ in range(dataset_count):
        X = TRUTH.sample(SAMPLE_COUNT, rng)
        result = gm.fit(X, 2)
        order = np.argsort(result.mixture.means[:, 0])
        low, high = gm.bootstrap(result, X, 199, rng).confidence_interval(0.95)
        weight_hits.append((low.weights[order] < TRUTH.weights) & (high.weights[order] > TRUTH.weights))
        mean_hits.append((low.means[order] < TRUTH.means) & (high.means[order] > TRUTH.means))
    header(f"95% intervals, {dataset_count} datasets of {SAMPLE_COUNT} samples", "coverage")
    row("weights", float(np.mean(weight_hits)))
    row("means", float(np.mean(mean_hits)))


def measure_size(dataset_count):
    """How often the test rejects a true number of components at the 5% level. 19 resamples give exactly that level."""
    rng = np.random.default_rng(0)
    datasets = (TRUTH.sample(SAMPLE_COUNT, rng) for _ in range(dataset_count))
    pvalues = np.array([gm.likelihood_ratio_test(X, len(TRUTH), 19, rng).pvalue for X in datasets])
    low, high = binomtest(int((pvalues <= 0.05).sum()), dataset_count).proportion_ci()
    header(f"True 2 against 3, {dataset_count} datasets", "rejected at 5%", "95% interval", "mean p (0.525 if exact)")
    row(f"{SAMPLE_COUNT} samples", float((pvalues <= 0.05).mean()), f"{low:.3f} to {high:.3f}", float(pvalues.mean()))


if __name__ == "__main__":
    measurements = {"speed": measure_speed, "coverage": measure_coverage, "size": measure_size}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(measurements))
    parser.add_argument("--datasets", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.names or measurements:
        measurements[name](arguments.datasets)
