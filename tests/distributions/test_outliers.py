import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import gaussmix as gm
from gaussmix.distributions.mixture import create_fitted_mixture


@pytest.mark.parametrize(
    ("covariance_type", "n_samples", "dof", "factor"),
    [("full", 40, 40 - 6, 41 / 34), ("tied", 40, 40 - 6, 41 / 34), ("spherical", 9, 6 * 8, 10 / 8)],
)
def test_boundary_of_one_fitted_gaussian_is_the_f_quantile(covariance_type, n_samples, dof, factor):
    m = create_fitted_mixture(gm.Mixture([1], np.zeros(6), [1]).parameters, None, n_samples, covariance_type)
    radius = np.sqrt(factor * 6 * stats.f.ppf(0.99, 6, dof))
    assert_array_equal(m.is_outlier(radius * np.outer([0.999, 1.001], np.eye(6)[0])), [False, True])


def test_boundary_of_given_parameters_is_the_chi_square_quantile():
    radius = stats.chi.ppf(0.99, 6)
    flags = gm.Mixture([1], np.zeros(6), [1]).is_outlier(radius * np.outer([0.999, 1.001], np.eye(6)[0]))
    assert_array_equal(flags, [False, True])


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical", "VEV", "VEE", "EVI"])
def test_new_samples_are_flagged_at_the_stated_rate(covariance_type):
    rng = np.random.default_rng(0)
    truth, rates = gm.Mixture([0.3, 0.7], [np.zeros(16), np.full(16, 9)], [1, 1]), []
    for _ in range(4):
        m = gm.fit(truth.sample(150, rng), start=truth.means, covariance_type=covariance_type).mixture
        X = truth.sample(4000, rng)
        X[2000:, :5] = np.nan
        rates.append(m.is_outlier(X, 0.95).reshape(2, -1).mean(axis=1))
    assert np.mean(rates, axis=0) == pytest.approx([0.05, 0.05], abs=0.02)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [([40], {}), ([130, 30], {}), ([70, 70], {}), ([30, 20], {"covariance_type": "tied"}), ([90, 40], {"family": "t"})],
)
def test_fewer_samples_than_features_give_the_stated_rate_and_keep_power(sizes, options):
    rng = np.random.default_rng(0)
    means, loadings = 3 * rng.normal(size=(len(sizes), 64)), 0.5 * rng.normal(size=(len(sizes), 64, 3))
    truth = gm.Mixture.from_loadings(np.divide(sizes, sum(sizes)), means, loadings, 1)
    if "family" in options:
        truth = gm.StudentMixture(truth.weights, means, truth.covariances, dofs=8)
    fits = [gm.fit(truth.sample(sum(sizes), rng), len(sizes), **options).mixture for _ in range(4)]
    X = truth.sample(1000, rng)
    assert np.mean([m.is_outlier(X, 0.9) for m in fits]) == pytest.approx(0.1, abs=0.06)
    assert fits[0].is_outlier(X + 3 * rng.normal(size=X.shape), 0.9).mean() > 0.95


def test_low_rank_fit_flags_the_stated_rate():
    rng = np.random.default_rng(0)
    truth = gm.Mixture.from_loadings([0.5, 0.5], rng.normal(size=(2, 150)), rng.choice([-1, 1], (2, 150, 3)), 1)
    m = gm.fit(truth.sample(200, rng), start=truth.means, covariance_type="low_rank", rank=3).mixture
    assert 0.003 < m.is_outlier(truth.sample(4000, rng)).mean() < 0.025


def test_posterior_mode_flags_the_stated_rate():
    rng, rates = np.random.default_rng(0), []
    for _ in range(10):
        X = rng.normal(size=(100, 12))
        prior = gm.NormalInverseWishart.from_data(X)
        m = create_fitted_mixture(prior.posterior(X).mode().parameters, None, 100, "full", prior.dof)
        rates.append(m.is_outlier(rng.normal(size=(2000, 12)), 0.95).mean())
    assert np.mean(rates) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(("covariance_type", "variance"), [("full", 1e-6), ("diag", 1e-6), ("tied", 1.0)])
def test_single_sample_with_its_own_component_is_flagged(covariance_type, variance):
    given = gm.Mixture([0.98, 0.02], [[0, 0], [30, 30]], [1, variance])
    fitted = create_fitted_mixture(given.parameters, None, 50, covariance_type)
    assert_array_equal(fitted.is_outlier(given.means), [False, True])
    assert_array_equal(given.is_outlier(given.means), [False, False])


def test_wide_mixture_flags_the_remaining_mass_with_missing_values():
    rng = np.random.default_rng(0)
    m = gm.Mixture.from_loadings(np.full(8, 1 / 8), rng.normal(size=(8, 600)), rng.normal(size=(8, 600, 7)), 1)
    X = m.sample(3000, rng)
    X[:, :100] = np.nan
    assert m.is_outlier(X, 0.9).mean() == pytest.approx(0.1, abs=0.02)


def test_estimation_survives_copies_and_is_no_part_of_equality():
    given = gm.Mixture([1], [[0, 0]], [1])
    fitted = create_fitted_mixture(given.parameters, None, 20)
    assert fitted == given
    for copy in pickle.loads(pickle.dumps(fitted)), fitted.rename_columns("ab"), fitted.marginal(0):
        assert copy.estimation == fitted.estimation
