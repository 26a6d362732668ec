"""Every other operation beside its fastest peer, on one sample and on many."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, header, random_mixture, row
from scipy import stats
from sklearn import covariance, decomposition, discriminant_analysis, mixture
from threadpoolctl import threadpool_limits

import gaussmix as gm

SCRIPT = """
import sys, pandas, sklearn.mixture
print(sklearn.mixture.GaussianMixture(3).fit(pandas.read_csv(sys.argv[1])).means_)
"""


def time_call(call):
    """Quick calls are timed a hundred at once."""
    count = 100 if best_time(call, repeats=2, budget=0.2)[0] < 1e-3 else 1
    return best_time(lambda: [call() for _ in range(count)], repeats=7, budget=1.0)[0] / count


def compare_calls(name, peer, call, peer_call):
    with threadpool_limits(1, "blas"):
        single_thread_seconds = time_call(peer_call)
    peer_seconds = min(single_thread_seconds, time_call(peer_call))
    time.sleep(0.3)  # the peer's BLAS threads spin for a while
    seconds = time_call(call)
    row(name, peer, 1e3 * seconds, 1e3 * peer_seconds, peer_seconds / seconds)


def create_estimators(n, d, k, kind="full"):
    """The same model in both libraries, and samples from it."""
    truth = random_mixture(d, k, np.random.default_rng([d, k]), separation=3)
    X, options = truth.sample(n, 0), {"covariance_type": kind, "max_iter": 1, "means_init": truth.means}
    peer_model = mixture.GaussianMixture(k, init_params="random_from_data", **options).fit(X)
    peer_model.set_params(warm_start=True, max_iter=2).fit(X)
    start = {
        "weights_init": peer_model.weights_,
        "means_init": peer_model.means_,
        "precisions_init": peer_model.precisions_,
    }
    return X, gm.GaussianMixture(k, covariance_type=kind, max_iter=0, **start).fit(X), peer_model


def compare_methods(label, names, X, model, peer_model):
    for name in names:
        compare_calls(
            f"`{name}`, {label}",
            "scikit-learn",
            partial(getattr(model, name), X),
            partial(getattr(peer_model, name), X),
        )


def benchmark_scoring():
    X, model, peer_model = create_estimators(200_000, 11, 9)
    compare_methods("200,000 × 11, 9", ["predict", "score_samples", "predict_proba"], X, model, peer_model)
    compare_methods("one sample", ["predict", "score_samples", "predict_proba"], X[:1], model, peer_model)
    compare_methods("300 samples", ["score_samples"], X[:300], model, peer_model)
    compare_methods("a data frame of 200,000", ["score_samples"], pd.DataFrame(X), model, peer_model)
    compare_methods("a data frame of one sample", ["score_samples"], pd.DataFrame(X[:1]), model, peer_model)
    compare_methods("one sample", ["sample"], 1, model, peer_model)
    compare_methods("1,000,000 samples", ["sample"], 1_000_000, model, peer_model)
    for n, d, k, kind in [
        (500_000, 1, 3, "full"),
        (20_000, 7, 1024, "diag"),
        (5000, 500, 3, "full"),
        (20_000, 500, 5, "diag"),
        (50_000, 33, 20, "tied"),
    ]:
        compare_methods(f"{n:,} × {d}, {k} {kind}", ["score_samples"], *create_estimators(n, d, k, kind))


def benchmark_gaussian():
    g, other = random_mixture(10, 2, np.random.default_rng(1))
    X, frozen = g.sample(1_000_000, 0), stats.multivariate_normal(g.mean, g.covariance)
    empirical, pca = covariance.EmpiricalCovariance().fit(X), decomposition.PCA(whiten=True).fit(X)
    for label, samples in (("1,000,000 × 10", X), ("one sample", X[:1])):
        compare_calls(
            f"`Gaussian.logpdf`, {label}", "SciPy", lambda r=samples: g.logpdf(r), lambda r=samples: frozen.logpdf(r)
        )
        compare_calls(
            f"`Gaussian.sample`, {label}", "SciPy", partial(g.sample, len(samples)), partial(frozen.rvs, len(samples))
        )
        compare_calls(
            f"`mahalanobis`, {label}",
            "scikit-learn",
            lambda r=samples: g.mahalanobis(r),
            lambda r=samples: empirical.mahalanobis(r),
        )
        compare_calls(
            f"`whiten`, {label}", "scikit-learn", lambda r=samples: g.whiten(r), lambda r=samples: pca.transform(r)
        )
        compare_calls(
            f"`color`, {label}",
            "scikit-learn",
            lambda r=samples: g.color(r),
            lambda r=samples: pca.inverse_transform(r),
        )
    for label, samples in (("1,000,000 × 10", X), ("100 samples", X[:100])):
        compare_calls(
            f"`Gaussian.fit`, {label}",
            "SciPy",
            lambda r=samples: gm.Gaussian.fit(r),
            lambda r=samples: stats.multivariate_normal.fit(r),
        )
    compare_calls("`entropy`", "SciPy", other.entropy, frozen.entropy)


def benchmark_regression():
    import gmr

    m = random_mixture(6, 5, np.random.default_rng(2))
    peer_model, X = (
        gmr.GMM(len(m), m.weights.copy(), m.means.copy(), m.covariances.copy()),
        m.sample(1_000_000, 0)[:, :4].copy(),
    )
    compare_calls(
        "`condition`", "gmr", lambda: m.condition(dict(enumerate(X[0]))), lambda: peer_model.condition(range(4), X[0])
    )
    for label, samples in (("1,000,000 samples", X), ("one sample", X[:1])):
        compare_calls(
            f"`regress`, {label}",
            "gmr (means only)",
            lambda r=samples: m.regress(r, range(4)),
            lambda r=samples: peer_model.predict(range(4), r),
        )


def benchmark_classifier():
    X, y = random_mixture(10, 6, np.random.default_rng(3)).sample_with_labels(500_000, 0)
    model, peer_model = gm.GaussianMixtureClassifier(1), discriminant_analysis.QuadraticDiscriminantAnalysis()
    for n in (300, len(X)):
        compare_calls(
            f"classifier `fit`, {n:,} × 10",
            "scikit-learn QDA",
            lambda n=n: model.fit(X[:n], y[:n]),
            lambda n=n: peer_model.fit(X[:n], y[:n]),
        )
    for n in (1, len(X)):
        compare_calls(
            f"classifier `predict`, {n:,} × 10",
            "scikit-learn QDA",
            lambda n=n: model.predict(X[:n]),
            lambda n=n: peer_model.predict(X[:n]),
        )


def benchmark_commands():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "small.csv")
        pd.DataFrame(random_mixture(4, 3, np.random.default_rng(4)).sample(300, 0), columns=[*"abcd"]).to_csv(
            path, index=False
        )

        def create_command(*arguments, env=None):
            return lambda: subprocess.run([sys.executable, *arguments, path], capture_output=True, check=True, env=env)

        for options in (["-k", "3", "--covariance", "full"], []):
            name = " ".join(["gaussmix fit", *options])
            compare_calls(
                f"`{name}`, 300 × 4",
                "pandas + scikit-learn",
                create_command("-m", "gaussmix", "fit", *options),
                create_command("-c", SCRIPT),
            )
        for attempt in range(3):
            cold = os.environ | {"NUMBA_CACHE_DIR": f"{directory}/cache{attempt}"}
            row(
                "the same, first run after installing",
                "",
                1e3 * best_time(create_command("-m", "gaussmix", "fit", env=cold), 1)[0],
                "",
                "",
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("call", "peer", "ms", "peer's ms", "faster")
    benchmarks = {
        "scoring": benchmark_scoring,
        "gaussian": benchmark_gaussian,
        "regression": benchmark_regression,
        "classifier": benchmark_classifier,
        "commands": benchmark_commands,
    }
    for name in sys.argv[1:] or benchmarks:
        if name != "regression" or find_spec("gmr"):
            benchmarks[name]()
