import numpy as np
import pandas as pd
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, linalg, stats
from shared_data import get_shared_path

import gaussmix as gm

CORRELATED = gm.Gaussian([3, -2], [[34, 12], [12, 41]])
gaussians = st.builds(lambda seed, d: synthetic.make_mixture(seed, 1, d)[0], st.integers(0, 999), st.integers(1, 9))


@given(gaussians)
def test_density_distance_and_entropy_equal_scipy(g):
    X, oracle = g.sample(37, 0) * 2, stats.multivariate_normal(g.mean, g.covariance)
    assert_allclose(g.logpdf(X), oracle.logpdf(X), rtol=1e-10)
    assert_allclose(g.pdf(X), oracle.pdf(X), rtol=1e-9)
    assert_allclose(g.mahalanobis(X) ** 2, 2 * (oracle.logpdf(g.mean) - oracle.logpdf(X)), rtol=1e-8, atol=1e-12)
    assert_allclose(g.entropy(), oracle.entropy())


def test_flat_array_is_one_feature_or_one_sample():
    assert gm.Gaussian.fit([1, 2, 3]).n_features == 1
    assert gm.Gaussian(0, 1).logpdf([1, 2, 3]).shape == (3,)
    assert CORRELATED.logpdf([1, 2]).shape == (1,)


def test_gaussian_is_immutable():
    mean = np.zeros(2)
    g = gm.Gaussian(mean, np.eye(2))
    mean[0] = 5
    assert g.mean[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        g.mean[0] = 1
    with pytest.raises(AttributeError):
        g.mean = mean


def test_fit_has_a_mean_per_feature_and_counts_repeated_samples():
    X = np.array([[0, 10], [0, 10], [0, 10], [4, 11], [1, 15.0]])
    g = gm.Gaussian.fit(X)
    assert_allclose(g.mean, X.mean(axis=0))
    assert_allclose(g.covariance, np.cov(X.T, ddof=0))
    assert_allclose(gm.Gaussian.fit(X[2:], [3, 1, 1]).covariance, g.covariance)
    assert_allclose(gm.Gaussian.fit(X + 1e9).covariance, g.covariance)


def test_fit_equals_the_reference_covariance():
    X = pd.read_csv(get_shared_path("data/tables/two_clouds.csv")).iloc[:, :2]
    assert_allclose(gm.Gaussian.fit(X).covariance * 40 / 39, [[4.50278168, 1.80473736], [1.80473736, 3.53013358]])


@given(st.integers(8, 3000), st.integers(1, 7), st.sampled_from([np.float32, np.float64]))
def test_fit_equals_numpy_at_any_size(n_samples, n_features, dtype):
    X = np.asfortranarray(np.random.default_rng(n_samples).normal(100, 1, (n_samples, n_features)), dtype)
    g = gm.Gaussian.fit(X)
    assert_allclose(g.mean, X.mean(axis=0, dtype=float))
    assert_allclose(g.covariance, np.atleast_2d(np.cov(X.T, ddof=0)), atol=1e-12)
    assert_allclose(g.entropy(), stats.multivariate_normal(g.mean, g.covariance).entropy())


def test_fit_of_a_small_array_handles_irregular_values():
    X = np.array([[0, 0.1], [1, 0.1], [3, 0.1], [7, 0.1]])
    assert gm.Gaussian.fit(X).covariance[1, 1] > 1e-20
    assert gm.Gaussian.fit([1, np.nan, 2.7, 3.5]).mean == pytest.approx(2.4)
    with pytest.raises(ValueError, match="infinity"):
        gm.Gaussian.fit([1, np.inf, 3])


def test_samples_have_the_moments():
    X = CORRELATED.sample(200_000, 0)
    assert_allclose(X.mean(axis=0), CORRELATED.mean, atol=0.05)
    assert_allclose(np.cov(X.T), CORRELATED.covariance, rtol=0.03)


def test_axes_and_ellipse():
    variances, directions = CORRELATED.principal_axes()
    assert_allclose(variances, [50, 25])
    assert_allclose(directions, [[0.6, 0.8], [0.8, -0.6]])
    assert_allclose(CORRELATED.ellipse(mass=0.95).semi_axes, 2.4477 * np.sqrt([50, 25]), rtol=1e-4)
    assert CORRELATED.ellipse(distance=2).contains(CORRELATED.sample(100_000, 0)).mean() == pytest.approx(
        0.8647, abs=0.005
    )


@given(gaussians, st.sampled_from(["pca", "zca", "cholesky"]))
def test_whitening(g, method):
    X, (variances, directions) = g.sample(5, 0), g.principal_axes()
    matrix = {
        "pca": directions.T / np.sqrt(variances)[:, None],
        "zca": np.linalg.inv(linalg.sqrtm(g.covariance)),
        "cholesky": np.linalg.inv(np.linalg.cholesky(g.covariance)),
    }[method]
    assert_allclose(g.whiten(X, method), (X - g.mean) @ matrix.T, atol=1e-8)
    assert_allclose(g.color(g.whiten(X, method), method), X, atol=1e-9)


def test_joint_is_marginal_times_conditional_and_names_follow():
    g = synthetic.make_mixture(0, 1, 4, columns=list("abcd"))[0]
    x = g.sample(1, 0)[0]
    conditional = g.condition({"d": x[3], 1: x[1]})
    assert conditional.columns == ("a", "c")
    assert_allclose(conditional.logpdf(x[[0, 2]]) + g.marginal(["d", "b"]).logpdf(x[[3, 1]]), g.logpdf(x))
    assert np.isfinite(g.condition({0: 1e20}).mean).all()


def test_transform_changes_the_density_by_the_determinant():
    A, b, X = np.array([[1, 2], [-3, 0.5]]), np.array([4, 5]), CORRELATED.sample(5, 0)
    assert_allclose(CORRELATED.transform(A, b).logpdf(X @ A.T + b), CORRELATED.logpdf(X) - np.log(6.5))


def test_divergences_equal_integrals_and_the_closed_form():
    p, q, grid = gm.Gaussian(1, 2), gm.Gaussian(-0.5, 0.7), np.linspace(-15, 15, 4001)
    assert_allclose(p.kl_divergence(q), integrate.trapezoid(p.pdf(grid) * (p.logpdf(grid) - q.logpdf(grid)), grid))
    assert_allclose(p.bhattacharyya(q), -np.log(integrate.trapezoid(np.sqrt(p.pdf(grid) * q.pdf(grid)), grid)))
    other = synthetic.make_mixture(1, 1)[0]
    root = linalg.sqrtm(other.covariance)
    trace = np.trace(CORRELATED.covariance + other.covariance - 2 * linalg.sqrtm(root @ CORRELATED.covariance @ root))
    assert_allclose(CORRELATED.wasserstein(other) ** 2, np.sum((CORRELATED.mean - other.mean) ** 2) + trace)


def test_only_covariances_are_accepted():
    with pytest.raises(ValueError, match=r"negative eigenvalue -1\.41"):
        gm.Gaussian([0, 0], [[4, -3], [-3, 0.25]])
    with pytest.raises(ValueError, match="symmetric"):
        gm.Gaussian([0, 0], [[1, 0.5], [0.1, 1]])
    assert_allclose(gm.Gaussian([0, 0], [[1e12, 0.5], [0.5, 1e-12]]).marginal(1).covariance, 1e-12)
