"""Thresholds, modes and clusters of components."""

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import gaussmix as gm
from gaussmix.distributions.mixture import create_fitted_mixture


@st.composite
def univariate_mixtures(draw):
    rng = np.random.default_rng(draw(st.integers(0, 9999)))
    size = draw(st.integers(2, 5))
    parameters = rng.dirichlet(np.full(size, 3)), rng.normal(0, 3, size), rng.uniform(0.3, 2, size) ** 2
    return gm.StudentMixture(*parameters, rng.uniform(2, 20, size)) if draw(st.booleans()) else gm.Mixture(*parameters)


@given(univariate_mixtures())
def test_thresholds_ascend_and_lie_at_crossings(m):
    thresholds = m.find_thresholds()
    assert thresholds.shape == (len(m) - 1,)
    assert (np.diff(thresholds[np.isfinite(thresholds)]) >= 0).all()
    order = np.argsort(m.means[:, 0])
    for index in np.flatnonzero(np.isfinite(thresholds)):
        shared = np.flatnonzero(thresholds == thresholds[index])
        log_joint = m.log_joint(thresholds[index] + np.array([-1e-6, 1e-6]))
        log_odds = log_joint[:, order[shared[-1] + 1]] - log_joint[:, order[shared[0]]]
        assert log_odds[0] < 0 < log_odds[1]


def test_threshold_of_unequal_variances_is_the_root_between_the_means():
    roots = np.roots([3 / 8, 5 / 4, -25 / 8 - np.log(2) - np.log(0.3 / 0.7)])
    assert_allclose(gm.Mixture([0.7, 0.3], [5, 0], [4, 1]).find_thresholds(), [roots.max()])


def test_threshold_can_lie_outside_the_means_of_a_unimodal_density():
    m = gm.Mixture([0.9, 0.1], [0, 1], [1, 1])
    assert len(m.find_modes()) == 1
    assert_allclose(m.find_thresholds(), [0.5 + np.log(9)])
    assert_allclose(m.transform(-1).find_thresholds(), [-0.5 - np.log(9)])


def test_dominated_component_gets_nan_or_an_empty_interval():
    assert_array_equal(gm.Mixture([0.95, 0.05], [0, 0.5], [4, 1]).find_thresholds(), [np.nan])
    assert_array_equal(gm.Mixture([0, 1], [0, 5], [1, 1]).find_thresholds(), [np.nan])
    assert_allclose(gm.Mixture([0.49, 0.02, 0.49], [0, 1, 2], [1, 1, 1]).find_thresholds(), [1, 1])


def test_thresholds_need_one_feature():
    assert gm.Mixture([1], [0], [1]).find_thresholds().shape == (0,)
    with pytest.raises(ValueError, match="one feature"):
        synthetic.make_mixture(0).find_thresholds()


@given(univariate_mixtures())
def test_modes_equal_the_maxima_on_a_grid(m):
    grid = np.linspace(-15, 15, 30_001)
    assert_allclose(m.find_modes()[:, 0], grid[signal.find_peaks(m.logpdf(grid))[0]], atol=2e-3)


@pytest.mark.parametrize(("separation", "mode_count"), [(0, 1), (1.9, 1), (2, 1), (2.05, 2), (50, 2)])
def test_equal_gaussians_are_bimodal_beyond_two_deviations(separation, mode_count):
    m = gm.Mixture([0.5, 0.5], [[0, 0], [separation, 0]], [1, 1])
    assert m.find_modes().shape == (mode_count, 2)
    assert m.transform(np.diag([1e-6, 1e5]), [1, 1e9]).find_modes().shape == (mode_count, 2)


def test_crossed_components_have_a_third_mode():
    m = gm.Mixture([0.5, 0.5], [[1, 0], [0, 1]], [np.diag([1, 0.01]), np.diag([0.01, 1])])
    assert_allclose(m.find_modes(), [[0, 1], [0, 0], [1, 0]], atol=0.02)


def test_component_in_a_valley_is_no_mode():
    assert_allclose(gm.Mixture([0.49, 0.02, 0.49], [-2, 0, 2], [1, 1, 1]).find_modes(), [[-2], [2]], atol=0.03)


@given(st.integers(0, 999), st.integers(2, 6), st.integers(2, 5))
def test_modes_are_local_maxima(seed, n_components, n_features):
    m = synthetic.make_mixture(seed, n_components, n_features, spread=1.0)
    steps = 1e-3 * np.random.default_rng(seed).normal(size=(50, n_features))
    for mode in m.find_modes():
        assert (m.logpdf(mode + steps) < m.logpdf(mode)).all()


@pytest.mark.parametrize("n_features", [1, 2, 5])
@pytest.mark.parametrize("distribution", ["gamma", "student"])
def test_components_of_non_gaussian_clusters_are_joined(distribution, n_features):
    rng, labels = np.random.default_rng(n_features), np.arange(2000) % 2
    X = rng.gamma(2, size=(2000, n_features)) if distribution == "gamma" else rng.standard_t(3, (2000, n_features))
    X += 20 * labels[:, None]
    m = gm.fit(X, 6, "full").mixture
    clusters = m.group_components()
    assert clusters.max() == 1
    assert synthetic.compute_agreement(labels, clusters[m.predict(X)]) > 0.99


def test_broad_component_does_not_link_two_clusters():
    clusters = gm.Mixture([0.45, 0.45, 0.1], [[-4, 0], [4, 0], [0, 0]], [1, 1, 25]).group_components()
    assert clusters[0] != clusters[1]
    assert clusters.max() == 1


def test_min_density_ratio_sets_the_valley_depth():
    m = gm.Mixture([0.5, 0.5], [0, 3], [1, 1])  # the valley is at 0.64 of the peaks
    assert_array_equal(m.group_components(0.6), [0, 0])
    assert_array_equal(m.group_components(0.7), [0, 1])
    assert_array_equal(gm.Mixture([1], [0], [1]).group_components(), [0])
    with pytest.raises(ValueError, match="min_density_ratio"):
        m.group_components(2)


def test_rare_cluster_needs_enough_samples():
    parameters = gm.Mixture([0.998, 0.002], [0, 9], [1, 0.1]).parameters
    assert_array_equal(create_fitted_mixture(parameters, None, 1000).group_components(), [0, 0])
    assert_array_equal(create_fitted_mixture(parameters, None, 100_000).group_components(), [0, 1])


def test_hundred_components_form_their_clusters():
    rng = np.random.default_rng(0)
    means = np.tile(20 * rng.normal(size=(20, 10)), (5, 1)) + 0.3 * rng.normal(size=(100, 10))
    assert_array_equal(gm.Mixture(np.full(100, 0.01), means, np.ones(100)).group_components(), np.arange(100) % 20)
