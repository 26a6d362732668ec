"""Fits with a noise component, Student-t components, fixed parameters and known labels; and `fit_many`."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import norm, t
from shared_data import get_shared_path
from synthetic import compute_agreement, make_clusters

import gaussmix as gm
from gaussmix.fitting import many
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES

CENTRES = np.array([[0, 0], [14, 0], [0, 14]])


def make_student_clusters(seed, n_samples, dof=3):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_samples) % 3
    return CENTRES[labels] + rng.normal(size=(n_samples, 2)) / np.sqrt(rng.chisquare(dof, (n_samples, 1)) / dof), labels


def make_noisy_clusters(seed):
    X, labels = make_clusters(seed, [150] * 3, CENTRES)
    return np.vstack([X, np.random.default_rng(seed).uniform(-20, 35, (150, 2))]), labels


def test_student_fit_equals_scipy():
    x = t(4, 2, 3).rvs(2000, random_state=0)
    mixture, (dof, location, scale) = gm.fit(x, 1, family="t").mixture, t.fit(x)
    assert_allclose(
        [mixture.dofs[0], mixture.means[0, 0], mixture.variances[0, 0] ** 0.5], [dof, location, scale], rtol=2e-3
    )


def test_three_student_clusters_give_three_components_and_their_dof():
    mixture = gm.fit(make_student_clusters(0, 3000)[0], family="t").mixture
    assert_allclose(mixture.dofs, [3, 3, 3], atol=0.7)


def test_given_dof_is_kept_and_not_counted():
    X, _ = make_student_clusters(1, 300)
    given, fitted = gm.fit(X, 3, family="t", dof=5), gm.fit(X, 3, family="t")
    assert_array_equal(given.mixture.dofs, [5, 5, 5])
    assert fitted.n_parameters == given.n_parameters + 3


def test_noise_component_takes_the_background():
    X, labels = make_noisy_clusters(2)
    mixture = gm.fit(X, noise=True).mixture
    assert len(mixture) == 3
    assert_allclose(mixture.noise_weight, 0.25, atol=0.03)
    assert (mixture.predict(X[450:]) == -1).mean() > 0.85
    assert compute_agreement(labels, mixture.predict(X[:450]) + 1) > 0.95


@pytest.mark.parametrize("n_components", [2, 3, "auto"])
@pytest.mark.parametrize("seed", range(4))
def test_noise_component_does_not_absorb_a_cluster(seed, n_components):
    n_clusters = 2 if n_components == "auto" else n_components
    X, labels = make_clusters(seed, [60] * n_clusters, 9 * np.arange(n_clusters)[:, None] * np.ones(3))
    predicted = gm.fit(X, n_components, noise=True).mixture.predict(X)
    assert all((predicted[labels == cluster] >= 0).mean() > 0.75 for cluster in range(n_clusters))
    assert compute_agreement(labels[predicted >= 0], predicted[predicted >= 0]) == 1


def test_noise_on_chevron_matches_mclust():
    table = pd.read_csv(get_shared_path("data/tables/chevron.csv"))
    result = gm.fit(table.iloc[:, :2], noise=True)
    assert (len(result.mixture), result.covariance_type) == (2, "EEV")
    assert result.log_likelihood > -10525.5
    assert (
        compute_agreement(pd.factorize(table["label"])[0], 1 * (result.mixture.predict(table.iloc[:, :2]) < 0)) > 0.93
    )


@pytest.mark.parametrize("options", [{"family": "t"}, {"noise": True}], ids=str)
@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_robust_fit_is_monotone_with_weights_and_missing_values(name, options):
    X, _ = make_student_clusters(3, 240) if "family" in options else make_noisy_clusters(3)
    X[::9, 1], weights = np.nan, np.arange(len(X)) % 3 + 1
    result = gm.fit(X, start=CENTRES + 1, covariance_type=name, sample_weight=weights, tol=0, max_iter=15, **options)
    assert np.diff(result.objectives[1:]).min() > -1e-8
    assert_allclose(result.log_likelihood, weights @ result.mixture.logpdf(X))
    assert_allclose(result.mixture.means, CENTRES, atol=0.6)


@pytest.mark.parametrize("options", [{"family": "t"}, {"noise": True}], ids=str)
@pytest.mark.parametrize("wrap", [lambda X: np.array_split(X, 4), lambda X: dask.array.from_array(X, (3000, 2))])
def test_robust_fit_of_chunks_equals_that_in_memory(wrap, options):
    X, _ = make_student_clusters(4, 9000)
    assert_allclose(gm.fit(wrap(X), 3, **options).log_likelihood, gm.fit(X, 3, **options).log_likelihood, rtol=1e-6)


def test_fixed_parameters_are_kept_and_the_rest_maximize_the_likelihood():
    x = make_clusters(5, [300, 200], [0, 3])[0][:, 0]
    start = gm.Mixture([0.5, 0.5], [0.4, 3.2], [2, 1.5])
    result = gm.fit(x, start=start, fixed={"means": [1], "weights": True, "covariances": [0]})

    def compute_loss(free):
        return -np.log((norm.pdf(x, free[0], 2**0.5) + norm.pdf(x, 3.2, free[1])) / 2).sum()

    optimum = minimize(compute_loss, [0, 1], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10})
    expected = gm.Mixture([0.5, 0.5], [optimum.x[0], 3.2], [2, optimum.x[1] ** 2])
    synthetic.assert_same_mixture(result.mixture, expected, 1e-3)
    assert (result.mixture.means[1, 0], result.mixture.variances[0, 0], result.n_parameters) == (3.2, 2, 2)


def test_some_fixed_weights_leave_the_rest_in_proportion():
    X, _ = make_clusters(6, [100, 300, 100], CENTRES)
    result = gm.fit(X, start=gm.Mixture([0.5, 0.25, 0.25], CENTRES, [1, 1, 1]), fixed={"weights": [0]})
    assert_allclose(result.mixture.weights, [0.5, 0.375, 0.125])


def test_complete_labels_give_the_class_moments():
    X, labels = make_clusters(7, [100, 150], [[0, 0], [1, 0]])
    mixture = gm.fit(X, 2, labels=labels).mixture
    assert_allclose(mixture.means, [X[labels == k].mean(axis=0) for k in (0, 1)], atol=1e-9)
    assert_allclose(mixture.covariances[1], np.cov(X[labels == 1].T, ddof=0), atol=1e-9)


@pytest.mark.parametrize("wrap", [lambda X: X, lambda X: np.array_split(X, 3)])
def test_few_labels_name_the_components_and_leave_one_free(wrap):
    X, labels = make_clusters(8, [100, 200, 300], CENTRES)
    known = np.where((np.arange(600) < 30) & (labels < 2), labels, -1)
    assert_array_equal(gm.fit(wrap(X), 3, labels=known).mixture.predict(X), labels)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": {"means": True}}, "fixed needs start"),
        ({"start": [0, 1], "fixed": {"mean": True}}, "keys among"),
        ({"start": [0, 1], "fixed": {"means": [2]}}, "indices from 0 to 1"),
        ({"start": [0, 1], "fixed": {"weights": True}}, "not just means"),
        ({"n_components": 2, "labels": [0, 1, 2, -1]}, "row 2 has 2"),
        ({"n_components": 2, "labels": [0]}, "one label for each"),
        ({"dof": 4}, 'family="t"'),
        ({"weight_type": "survey"}, "'sampling'"),
    ],
)
def test_invalid_option_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        gm.fit([0.0, 1, 3, 7], **options)


@pytest.mark.parametrize("uses_workers", [False, True])
def test_fit_many_equals_separate_fits(uses_workers, monkeypatch):
    monkeypatch.setattr(many, "_MIN_SHARED_SECONDS", -1 if uses_workers else np.inf)
    datasets = [make_clusters(seed, [60, 40 + seed], [0, 5])[0] for seed in range(5)]
    results = gm.fit_many(datasets, 2, covariance_type="tied")
    assert [result.mixture for result in results] == [gm.fit(X, 2, "tied").mixture for X in datasets]
    with pytest.raises(ValueError, match=r"datasets\[5\].*distinct"):
        gm.fit_many([*datasets, [1.0, 1.0]], 2)
