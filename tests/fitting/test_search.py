import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import synthetic
from numpy.testing import assert_allclose
from shared_data import get_shared_path
from synthetic import compute_agreement, make_clusters

import gaussmix as gm

COVARIANCE_TYPES = ["full", "diag", "tied", "spherical"]


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
def test_concentric_clusters(covariance_type):
    X, _ = make_clusters(0, [2000, 1000], np.zeros((2, 4)), [[3], [1]])
    assert_allclose(gm.fit(X, 2, covariance_type).mixture.covariances[:, 0, 0], [9, 1], rtol=0.15)


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
@pytest.mark.parametrize("count", [2, 5])
def test_parallel_long_thin_clusters(covariance_type, count):
    X, labels = make_clusters(1, [300] * count, np.outer(range(count), [0, 7, 0]), [60, 1, 20])
    X = X @ np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]
    assert compute_agreement(labels, gm.fit(X, count, covariance_type).mixture.predict(X)) > 0.99


@pytest.mark.parametrize("size", [4, "auto"])
@pytest.mark.parametrize("rare", [15, 150])
def test_a_rare_far_cluster(size, rare):
    X, labels = make_clusters(2, [100_000] * 3 + [rare], [[0, 0, 0], [7, 0, 0], [0, 7, 0], [40, 40, 40]])
    m = gm.fit(X, size).mixture
    assert len(m) == 4
    assert_allclose(m.means[3], X[labels == 3].mean(axis=0))


@pytest.mark.parametrize("covariance_type", ["full", "diag", "tied"])
@pytest.mark.parametrize("mixed", [False, True])
def test_clusters_hidden_among_noisy_features(covariance_type, mixed):
    X, labels = make_clusters(
        3, [700] * 3, np.outer([0, 7, 14], np.arange(20) == 4), np.where(np.arange(20) == 4, 1, 50)
    )
    if mixed and covariance_type != "diag":
        X = X @ np.linalg.qr(np.random.default_rng(0).standard_normal((20, 20)))[0]
    assert compute_agreement(labels, gm.fit(X, 3, covariance_type).mixture.predict(X)) > 0.99


@pytest.mark.parametrize(("size", "n_features"), [(6, 3), (25, 4), (15, 12), (8, 24)])
def test_as_good_as_em_from_the_truth(size, n_features):
    truth = synthetic.make_mixture(size, size, n_features, spread=6 / n_features**0.7)
    X = truth.sample(10_000, 0)
    assert gm.fit(X, size).log_likelihood > gm.fit(X, start=truth).log_likelihood - 2e-3 * len(X)


@pytest.mark.parametrize("name", ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "d31", "r15", "unbalance", "birch1"])
def test_reaches_the_best_known_optimum(name):
    known = json.loads(get_shared_path("data/reference/peer_quality.json").read_text())["sets"][name]
    X = np.load(get_shared_path(f"data/shapes/{name}.npz"))["X"]
    assert gm.fit(X, known["K"]).log_likelihood / len(X) > known["best_known"] - 1e-3


def test_the_hard_inputs():
    run = subprocess.run(
        [sys.executable, get_shared_path("hard_inputs.py"), "gaussmix"], capture_output=True, text=True
    )
    assert "18 passed" in run.stdout, run.stdout


@pytest.mark.parametrize("criterion", ["bic", "icl"])
@pytest.mark.parametrize("size", [1, 4, 36])
def test_the_size_is_chosen(size, criterion):
    X, _ = make_clusters(4, [120] * size, [[10 * (k % 6), 10 * (k // 6)] for k in range(size)])
    result = gm.fit(X, "auto", "full", criterion=criterion)
    assert len(result.mixture) == size
    assert min(result.selection, key=lambda row: getattr(row, criterion)) == result.selection[0]
    assert_allclose(
        result.bic, (6 * size - 1) * np.log(len(X)) - 2 * synthetic.compute_log_density(result.mixture, X).sum()
    )
    assert_allclose(result.icl, result.bic - 2 * np.log(result.mixture.predict_proba(X).max(axis=1)).sum())
    assert len(gm.fit(X, max_components=3).mixture) == min(size, 3)


@pytest.mark.parametrize(("name", "deviations"), [("EII", 1), ("VII", [[1], [2], [0.4]]), ("EEI", [1, 2, 0.4])])
@pytest.mark.parametrize("size", [3, "auto"])
def test_the_structure_is_chosen(name, deviations, size):
    X, _ = make_clusters(5, [300] * 3, 12 * np.eye(3), deviations)
    result = gm.fit(X, size, "auto")
    assert (result.covariance_type, len(result.mixture)) == (name, 3)


@pytest.mark.parametrize("name", ["faithful", "acidity", "galaxies", "diabetes", "banknote", "thyroid", "iris", "wine"])
def test_bic_is_as_good_as_mclusts(name):
    known = json.loads(get_shared_path("data/reference/mclust_selection.json").read_text())["sets"][name]
    X = pd.read_csv(get_shared_path(f"data/tables/{name}.csv"))[known["columns"]]
    assert gm.fit(X, covariance_type="auto").bic < 0.5 - known["chosen"]["bic"]


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize(("step", "offset"), [(1, 0), (0.1, 0.03), (2500, 1e9)])
def test_rounded_values_are_no_clusters(covariance_type, step, offset):
    X = make_clusters(6, [500, 400], [[20, 5], [28, 5]], 1.2)[0].round() * step + offset
    assert len(gm.fit(X, covariance_type=covariance_type).mixture) == 2
    assert gm.fit(X, 8, covariance_type).mixture.covariances.diagonal(axis1=1, axis2=2).min() > 0.999 * step**2 / 6


def test_a_few_values_off_the_grid_leave_it_a_grid():
    X = np.append(make_clusters(6, [900], [3], 0.9)[0].round(), [2.37, 3.141])
    assert len(gm.fit(X).mixture) == 1


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("outlier", [150, 3000])
def test_outlier_takes_none_of_a_given_number_of_components(covariance_type, outlier):
    X, labels = make_clusters(7, [200] * 3, [[0, 0], [9, 0], [18, 0]])
    m = gm.fit(np.vstack([X, [1, outlier]]), 3, covariance_type).mixture
    assert len(m) == 3
    assert compute_agreement(labels, m.predict(X)) > 0.98


def test_a_sample_far_from_all_clusters_leaves_the_clusters_and_is_reported():
    X, labels = make_clusters(8, [130] * 3, [0, 8, 16])
    result = gm.fit(np.append(X, 1e6))
    assert compute_agreement(labels, result.mixture.predict(X)) > 0.99
    assert result.diagnostics[-1].kind == "small_component"


@pytest.mark.parametrize("n_samples", [300, 200_000])
def test_a_block_of_equal_samples_may_have_a_component(n_samples):
    X = np.vstack([make_clusters(9, [n_samples, n_samples], [[5, 5], [12, 5]])[0], np.zeros((n_samples // 2, 2))])
    result = gm.fit(X, 3)
    assert_allclose(result.mixture.weights, [0.4, 0.4, 0.2], atol=0.003)
    assert "floor" in result.repairs[0]


@pytest.mark.parametrize("n_bursts", [3, 30])
def test_narrow_bursts_far_apart_are_not_floored(n_bursts):
    X, _ = make_clusters(10, [400] * n_bursts, 1.7e9 + 3e6 * np.arange(n_bursts) ** 1.3, 0.5)
    result = gm.fit(X)
    assert_allclose(result.mixture.covariances.ravel(), [0.25] * n_bursts, rtol=0.3)
    assert result.repairs == ()


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_as_many_components_as_samples(covariance_type):
    X = np.random.default_rng(0).standard_normal((6, 2))
    assert sorted(gm.fit(X, 6, covariance_type).mixture.predict(X)) == list(range(6))
    assert_allclose(gm.fit(X[:1], covariance_type=covariance_type).mixture.means, X[:1])


def test_weights_that_are_proportions_choose_the_same_model():
    X, _ = make_clusters(11, [100, 200], [0, 9])
    synthetic.assert_same_mixture(gm.fit(X, sample_weight=np.full(300, 1 / 300)).mixture, gm.fit(X).mixture)
