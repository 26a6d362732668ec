"""How near one default fit comes to the best known optimum: on public sets, and on fresh random mixtures."""

import argparse
import json

import numpy as np
from common import SHARED, best_time, header, random_mixture, row
from sklearn.metrics import adjusted_rand_score

import gaussmix as gm


def measure_shape_sets():
    header("set", "components", "shortfall per sample", "agreement (ARI)", "ms", "chosen by BIC")
    for name, known in json.loads((SHARED / "reference/peer_quality.json").read_text())["sets"].items():
        with np.load(SHARED / f"shapes/{name}.npz") as data:
            X, y = data["X"], data["y"]
        seconds, result = best_time(lambda: gm.fit(X, known["K"]), repeats=2)  # noqa: B023
        shortfall = known["best_known"] - result.log_likelihood / len(X)
        agreement = adjusted_rand_score(y, result.mixture.predict(X))
        row(name, known["K"], f"{shortfall:.5f}", agreement, 1e3 * seconds, len(gm.fit(X, "auto", "full").mixture))


def measure_random_mixtures(seed, count):
    header("seed", "features", "components", "separation", "shortfall per sample", "ms")
    shortfalls = []
    for case in range(seed, seed + count):
        rng = np.random.default_rng(case)
        n_features, size = int(rng.choice([3, 4, 6, 8, 12, 16, 24, 32])), int(rng.integers(6, 41))
        separation = rng.uniform(2.5, 6)
        truth = random_mixture(n_features, size, rng, separation)
        X = truth.sample(20_000, rng)
        seconds, result = best_time(lambda: gm.fit(X, size), repeats=1)  # noqa: B023
        shortfalls.append((gm.fit(X, start=truth).log_likelihood - result.log_likelihood) / len(X))
        row(case, n_features, size, separation, f"{shortfalls[-1]:.5f}", 1e3 * seconds)
    print(f"\nWithin 2e-3 per sample of EM from the truth: {np.sum(np.array(shortfalls) < 2e-3)} of {count}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--no-shapes", action="store_true")
    options = parser.parse_args()
    if SHARED.exists() and not options.no_shapes:
        measure_shape_sets()
    measure_random_mixtures(options.seed, options.count)
