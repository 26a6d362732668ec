"""Agreement with the true classes on real labelled data, beside scikit-learn's defaults and mclust's own choice.

    python benchmarks/labelled.py [NAME...]

Every fit is given the number of classes, and no label. ARI is the adjusted Rand index. scikit-learn's figures are
medians over seeds, at the better of one BLAS thread and the default. mclust's are read from a file.
"""

import json
import sys
import warnings
from typing import NamedTuple

import numpy as np
from common import SHARED, best_time, header, row
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import gaussmix as gm

WIDE_FEATURE_COUNT, LARGE_SAMPLE_COUNT = 48, 1500
HELD_OUT_FRACTION = 0.2


class Measurement(NamedTuple):
    ari: float
    seconds: float


class Record(NamedTuple):
    shape: tuple[int, int]
    peer: Measurement
    full: Measurement
    auto: Measurement
    mclust_ari: float


def load_data_set(name):
    data = np.load(SHARED / "labelled" / f"{name}.npz")
    return data["X"].astype(float), data["y"], int(data["y"].max()) + 1


def measure_peer(X, y, n_classes):
    measurements = []
    for seed in range(1 if X.size > 1_000_000 else 5 if len(X) < LARGE_SAMPLE_COUNT else 3):
        estimator, times = GaussianMixture(n_classes, random_state=seed), []
        for thread_limit in 1, None:
            with threadpool_limits(thread_limit):
                times.append(best_time(lambda: estimator.fit(X), 1)[0])  # noqa: B023
        measurements.append((adjusted_rand_score(y, estimator.predict(X)), min(times)))
    return Measurement(*np.median(measurements, axis=0).tolist())


def measure_fit(X, y, n_classes, covariance_type):
    seconds, result = best_time(lambda: gm.fit(X, n_classes, covariance_type), 2)
    return Measurement(adjusted_rand_score(y, result.mixture.predict(X)), seconds)


def compare_with_peers(names):
    mclust, records = json.loads((SHARED / "reference" / "mclust_labelled.json").read_text()), []
    header("set", "samples", "features", "scikit-learn", "mclust", "full", "auto", "scikit-learn s", "full s", "auto s")
    for name in names:
        X, y, n_classes = load_data_set(name)
        full, auto = (measure_fit(X, y, n_classes, covariance_type) for covariance_type in ("full", "auto"))
        peer, mclust_ari = measure_peer(X, y, n_classes), (mclust.get(name) or {}).get("ari", np.nan)
        records.append(Record(X.shape, peer, full, auto, mclust_ari))
        agreements = ("" if np.isnan(ari) else f"{ari:.2f}" for ari in (peer.ari, mclust_ari, full.ari, auto.ari))
        row(name, *X.shape, *agreements, peer.seconds, full.seconds, auto.seconds)
    return records


def summarize_records(records):
    subsets = {
        "all": records,
        f"from {WIDE_FEATURE_COUNT} features": [r for r in records if r.shape[1] >= WIDE_FEATURE_COUNT],
        f"from {LARGE_SAMPLE_COUNT:,} samples": [r for r in records if r.shape[0] >= LARGE_SAMPLE_COUNT],
        "fewer samples": [r for r in records if r.shape[0] < LARGE_SAMPLE_COUNT],
    }
    header("sets", "full over scikit-learn", "auto over scikit-learn", "auto over mclust", "speed-up of full", "lowest")
    for name, subset in subsets.items():
        if subset:
            gains = [(r.full.ari - r.peer.ari, r.auto.ari - r.peer.ari, r.auto.ari - r.mclust_ari) for r in subset]
            speedups = np.array([r.peer.seconds / r.full.seconds for r in subset])
            mean_gains = (f"{gain:+.3f}" for gain in np.nanmean(gains, axis=0))
            row(name, *mean_gains, float(np.exp(np.log(speedups).mean())), float(speedups.min()))


def compare_forms(names):
    """On the wide sets: the low-rank fit, and each form's log-likelihood per held-out sample."""
    header(
        "set", "rank", "low_rank ARI", "seconds", "held out: low_rank", "full", "diag", "size of gm.fit(X)", "its ARI"
    )
    for name in names:
        X, y, n_classes = load_data_set(name)
        if X.shape[1] < WIDE_FEATURE_COUNT:
            continue
        seconds, result = best_time(lambda: gm.fit(X, n_classes, "low_rank"), 1)  # noqa: B023
        is_held_out = np.random.default_rng(0).random(len(X)) < HELD_OUT_FRACTION
        # A feature that is constant in the training samples would give any held-out sample that differs no density.
        training, held_out = (X[rows][:, np.ptp(X[~is_held_out], axis=0) > 0] for rows in (~is_held_out, is_held_out))
        mixtures = [gm.fit(training, n_classes, form).mixture for form in ("low_rank", "full", "diag")]
        scores = (f"{mixture.logpdf(held_out).mean():,.1f}" for mixture in mixtures)
        chosen = gm.fit(X).mixture
        ari, chosen_ari = (f"{adjusted_rand_score(y, mixture.predict(X)):.2f}" for mixture in (result.mixture, chosen))
        row(name, result.mixture.loadings.shape[2], ari, seconds, *scores, len(chosen.weights), chosen_ari)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    selected = sys.argv[1:] or sorted(path.stem for path in (SHARED / "labelled").glob("*.npz"))
    gm.fit(np.random.default_rng(0).normal(size=(400, 60)), 2, "auto")  # compiling is timed apart
    summarize_records(compare_with_peers(selected))
    compare_forms(selected)
