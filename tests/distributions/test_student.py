import pickle

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gaussmix as gm


def make_student_mixture(seed, n_components=3, n_features=3, dofs=None):
    gaussian = synthetic.make_mixture(seed, n_components, n_features)
    dofs = np.random.default_rng(seed).uniform(1.5, 20, n_components) if dofs is None else dofs
    return gm.StudentMixture(gaussian.weights, gaussian.means, gaussian.covariances, dofs)


mixtures = st.builds(make_student_mixture, st.integers(0, 999), st.integers(2, 4), st.integers(2, 6))


@given(mixtures)
def test_scores_equal_scipy(m):
    X = m.sample(30, 0)
    components = zip(m.means, m.covariances, m.dofs, strict=True)
    log_densities = np.column_stack([stats.multivariate_t(*component).logpdf(X) for component in components])
    log_joint = log_densities + np.log(m.weights)
    assert_allclose(m.logpdf(X), special.logsumexp(log_joint, axis=1), rtol=1e-9)
    assert_allclose(m.predict_proba(X), special.softmax(log_joint, axis=1), atol=1e-9)
    assert_array_equal(m.predict(X), log_joint.argmax(axis=1))
    assert_allclose(m[1].logpdf(X), log_densities[:, 1], rtol=1e-9)


@given(mixtures)
def test_joint_is_marginal_times_conditional(m):
    X = m.sample(3, 1)
    prediction = m.regress(X[:, :1], given=[0])
    for x, mean, covariance in zip(X, *prediction, strict=True):
        conditional = m.condition({0: x[0]})
        assert_allclose(conditional.logpdf(x[None, 1:]) + m.marginal(0).logpdf(x[:1]), m.logpdf(x), rtol=1e-9)
        assert_allclose(mean, conditional.mean, atol=1e-8)
        assert_allclose(covariance, conditional.covariance, rtol=1e-8, atol=1e-8)
    X[:, 1:] = np.nan
    assert_allclose(m.impute(X)[:, 1:], prediction.mean, atol=1e-8)


def test_samples_and_imputed_draws_follow_the_cdf():
    m = make_student_mixture(0, 2, 2, dofs=[1, 4])
    assert stats.kstest(m.sample(20_000, 0)[:, 1], m.marginal(1).cdf).pvalue > 0.001
    draws = m.impute(np.tile([9.0, np.nan], (20_000, 1)), draw=True, random_state=0)[:, 1]
    assert stats.kstest(draws, m.condition({0: 9.0}).cdf).pvalue > 0.001


def test_cdf_and_ppf_equal_scipy():
    m, x = gm.StudentMixture([0.3, 0.7], [0, 5], [1, 4], [0.5, 3]), np.array([-1e30, -1e3, 0, 3, 900])
    assert_allclose(m.cdf(x), 0.3 * stats.t.cdf(x, 0.5) + 0.7 * stats.t.cdf(x, 3, 5, 2), rtol=1e-10)
    assert_allclose(m.ppf(m.cdf(x)), x, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("dof", [0.7, 3, 200])
def test_ellipses_and_outliers_hold_their_mass(dof):
    m = make_student_mixture(1, dofs=dof)
    assert m[0].ellipse(0.9).distance ** 2 == pytest.approx(3 * stats.f.ppf(0.9, 3, dof))
    assert m[0].ellipse(distance=2).mass == pytest.approx(stats.f.cdf(4 / 3, 3, dof))
    assert m.is_outlier(m.sample(100_000, 0), 0.99).mean() == pytest.approx(0.01, abs=0.0015)


def test_covariances_are_scale_matrices_and_covariance_is_the_second_moment():
    m = gm.StudentMixture([0.5, 0.5], [-1, 1], [2, 2], dofs=4)
    assert_array_equal(m.variances, [[2], [2]])
    assert_allclose(m.covariance, [[1 + 2 * 2]])
    cauchy = gm.StudentMixture([1], [[0, 0]], [1], dofs=1)
    assert_array_equal(cauchy.covariances, [np.eye(2)])
    assert np.isinf(cauchy.covariance).all()
    assert np.isinf(cauchy.regress([1.0], given=0).covariance).all()


def test_operations_keep_the_family():
    m = make_student_mixture(2, dofs=[2, 6, 9])
    assert_array_equal(m.split(0).dofs, [2, 2, 6, 9])
    assert_allclose(m.split(0).merge(0, 1).dofs, m.dofs)
    assert 2 < m.reduce(1).dofs[0] < 9
    assert_array_equal(m.transform([[1, 2, 3]]).dofs, m.dofs)
    assert pickle.loads(pickle.dumps(m)) == m
    assert m != make_student_mixture(2, dofs=3)
    assert m != gm.Mixture(m.weights, m.means, m.covariances)


@pytest.mark.parametrize("dofs", [0, [1, 2, 3], np.inf])
def test_invalid_dofs_are_rejected(dofs):
    with pytest.raises(ValueError, match="dofs"):
        gm.StudentMixture([0.5, 0.5], [0, 1], [1, 1], dofs)
