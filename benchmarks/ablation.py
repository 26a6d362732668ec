"""Turns each heuristic of the search off in turn, on shape sets, random mixtures and labelled sets.

python benchmarks/ablation.py [SWITCH...]
"""

import json
import sys
import time
from dataclasses import fields

import numpy as np
from common import SHARED, header, random_mixture, row
from sklearn.metrics import adjusted_rand_score

from gaussmix.fitting.api import fit_dataset
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.options import parse_options
from gaussmix.fitting.search.config import SearchConfig

MIN_DIFFERENCE = 1e-3  # in log-likelihood per sample
MAX_SEARCHED_FEATURES = 47  # wider data takes the regularized path


def iterate_problems():
    """Yield (X, n_components, covariance_type, labels); the labels are None where the likelihood is the goal."""
    for name, reference in json.loads((SHARED / "reference/peer_quality.json").read_text())["sets"].items():
        if not name.startswith("g2mg"):
            yield np.load(SHARED / f"shapes/{name}.npz")["X"], reference["K"], "full", None
    for seed in range(20):
        rng = np.random.default_rng(seed)
        n_features, n_components = int(rng.choice([3, 4, 6, 8, 12, 16, 24])), int(rng.integers(5, 25))
        X = random_mixture(n_features, n_components, rng, rng.uniform(2.5, 6)).sample(8000, rng)
        yield X, n_components, ["full", "full", "full", "diag", "tied"][seed % 5], None
    for path in sorted((SHARED / "labelled").glob("*.npz")):
        data = np.load(path)
        if data["X"].shape[1] <= MAX_SEARCHED_FEATURES and len(data["X"]) < 5000:
            yield data["X"].astype(float), int(data["y"].max()) + 1, "full", data["y"]


def measure_config(problems, config):
    """The log-likelihoods per sample, the mean adjusted Rand index, and the seconds."""
    log_likelihoods, agreements, start = [], [], time.perf_counter()
    for X, n_components, covariance_type, labels in problems:
        result = fit_dataset(open_dataset(X), parse_options(n_components, covariance_type), config=config)
        if labels is None:
            log_likelihoods.append(result.log_likelihood / len(X))
        else:
            agreements.append(adjusted_rand_score(labels, result.mixture.predict(X)))
    return np.array(log_likelihoods), np.mean(agreements), time.perf_counter() - start


def main():
    problems = list(iterate_problems())
    measure_config(problems[::8], SearchConfig())  # compiles
    baseline, baseline_agreement, baseline_seconds = measure_config(problems, SearchConfig())
    header("switched off", "fits worse", "fits better", "largest loss", "change in ARI", "time ratio")
    for switch in sys.argv[1:] or [field.name for field in fields(SearchConfig) if field.name.startswith("use_")]:
        log_likelihoods, agreement, seconds = measure_config(problems, SearchConfig(**{switch: False}))
        losses = baseline - log_likelihoods
        worse_count, better_count = int(np.sum(losses > MIN_DIFFERENCE)), int(np.sum(losses < -MIN_DIFFERENCE))
        change = f"{agreement - baseline_agreement:+.3f}"
        row(switch, worse_count, better_count, f"{losses.max():.4f}", change, seconds / baseline_seconds)


if __name__ == "__main__":
    main()
