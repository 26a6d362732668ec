"""The outlier detector beside IsolationForest: `python benchmarks/outliers.py [NAME...]`.

Each labelled set's largest class is mixed with 6% from its other classes, and both detectors are fitted to the mix.
The false alarm rates are those of held-out samples of that class, after a fit to the rest of it alone.
"""

import sys
import time

import numpy as np
from common import SHARED, header, row
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import gaussmix as gm

CONTAMINATION = 0.06
SEED_COUNT = 3
STATED_RATE = 0.05
SCORED_COUNT = 20_000


def measure_scoring_time(detector, X):
    samples = np.resize(X, (SCORED_COUNT, X.shape[1]))
    start = time.perf_counter()
    detector.score_samples(samples)
    return time.perf_counter() - start


def measure_detectors(ordinary, others, seed):
    rng = np.random.default_rng(seed)
    n_outliers = min(len(others), max(2, round(len(ordinary) * CONTAMINATION / (1 - CONTAMINATION))))
    X = np.concatenate([ordinary, rng.choice(others, n_outliers, replace=False)])
    is_outlier = np.arange(len(X)) >= len(ordinary)
    forest, detector = IsolationForest(random_state=seed).fit(X), gm.GaussianMixtureOutlierDetector().fit(X)
    is_flagged = detector.predict(X) < 0
    is_held_out = np.arange(len(ordinary)) % SEED_COUNT == seed
    calibrated = gm.GaussianMixtureOutlierDetector(STATED_RATE).fit(ordinary[~is_held_out])
    return (
        *(roc_auc_score(is_outlier, -model.score_samples(X)) for model in (forest, detector)),
        is_flagged[is_outlier].mean(),
        is_flagged[~is_outlier].mean(),
        (calibrated.predict(ordinary[is_held_out]) < 0).mean(),
        measure_scoring_time(forest, X) / measure_scoring_time(detector, X),
    )


def run_benchmark(names):
    header("Set", "IsolationForest AUC", "AUC", "Recall", "False alarms", "Held-out alarms at 5%", "Scoring speed-up")
    results = []
    for path in sorted((SHARED / "labelled").glob("*.npz")):
        if not names or path.stem in names:
            data = np.load(path)
            X, is_largest = data["X"].astype(float), data["y"] == np.bincount(data["y"]).argmax()
            runs = [measure_detectors(X[is_largest], X[~is_largest], seed) for seed in range(SEED_COUNT)]
            results.append(np.mean(runs, axis=0))
            row(path.stem, *results[-1].tolist())
    *means, _ = np.mean(results, axis=0).tolist()
    row("Mean (speed-up: median)", *means, float(np.median(results, axis=0)[-1]))


if __name__ == "__main__":
    run_benchmark(sys.argv[1:])
