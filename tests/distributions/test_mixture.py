import numpy as np
import pandas as pd
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gaussmix as gm

mixtures = st.builds(synthetic.make_mixture, st.integers(0, 999), st.integers(2, 6), st.integers(2, 7))


@given(mixtures)
def test_scores_equal_scipy(m):
    X = m.sample(45, 0)
    log_joint = synthetic.compute_log_joint(m, X)
    assert_allclose(m.logpdf(X), special.logsumexp(log_joint, axis=1), rtol=1e-10)
    assert_allclose(m.predict_proba(X), special.softmax(log_joint, axis=1), atol=1e-12)
    assert_array_equal(m.predict(X), log_joint.argmax(axis=1))


@given(mixtures)
def test_split_merge_and_reduce_keep_the_moments(m):
    for changed in (m.split(1), m.merge(0, 1), m.reduce(1)):
        assert_allclose(changed.mean, m.mean, atol=1e-12)
        assert_allclose(changed.covariance, m.covariance, atol=1e-10)
    synthetic.assert_same_mixture(m.split(1).merge(1, 2), m, 1e-10)


def test_split_moves_by_standard_deviations_and_reduce_merges_the_nearest():
    assert_allclose(gm.Mixture([1], [0], [100]).split(0).means.ravel(), [-8, 8])
    assert_allclose(gm.Mixture([0.25, 0.5, 0.25], [0, 50, 1], [1, 1, 1]).reduce(2).means.ravel(), [0.5, 50])


def test_any_slice_of_the_samples_follows_the_weights():
    m = synthetic.make_mixture(0)
    X, labels = m.sample_with_labels(300_000, 0)
    assert_allclose(np.bincount(labels[:5000]) / 5000, m.weights, atol=0.025)
    assert_allclose(np.cov(X.T), m.covariance, atol=0.1)


@given(mixtures)
def test_conditioning_and_regression(m):
    X = m.sample(4, 1)
    prediction = m.regress(X[:, :1], given=[0])
    for x, mean, covariance in zip(X, *prediction, strict=True):
        conditional = m.condition({0: x[0]})
        assert_allclose(conditional.logpdf(x[None, 1:]) + m.marginal(0).logpdf(x[:1]), m.logpdf(x))
        assert_allclose(mean, conditional.mean, atol=1e-9)
        assert_allclose(covariance, conditional.covariance, atol=1e-9)
    assert m.condition({0: 1e30}).weights.sum() == pytest.approx(1)


@given(mixtures)
def test_missing_values_are_marginalized_and_imputed(m):
    X = m.sample(6, 2)
    X[:3, 0], X[5] = np.nan, np.nan
    observed = list(range(1, m.n_features))
    assert_allclose(m.logpdf(X)[:3], synthetic.compute_log_density(m.marginal(observed), X[:3, 1:]))
    assert m.logpdf(X)[5] == pytest.approx(0, abs=1e-12)
    assert_allclose(m.predict_proba(X)[5], m.weights)
    assert_allclose(m.impute(X)[:3, :1], m.regress(X[:3, 1:], given=observed).mean, atol=1e-9)
    assert_array_equal(m.impute(X)[3:5], X[3:5])


def test_imputed_draws_follow_the_conditional():
    m = synthetic.make_mixture(3)
    draws = m.impute(np.tile([0.5, np.nan], (20_000, 1)), draw=True, random_state=0)[:, 1]
    assert stats.kstest(draws, m.condition({0: 0.5}).cdf).pvalue > 0.001


def test_outliers_have_the_remaining_mass():
    m = synthetic.make_mixture(4, 3, 3)
    X = m.sample(200_000, 0)
    assert m.is_outlier(X, 0.99).mean() == pytest.approx(0.01, abs=0.001)
    assert_array_equal(m.is_outlier(X, 0.9), synthetic.make_mixture(4, 3, 3).is_outlier(X, 0.9))
    X[:, 0] = np.nan
    assert m.is_outlier(X, 0.9).mean() == pytest.approx(0.1, abs=0.01)


def test_cdf_and_ppf_in_the_tails():
    m, x = gm.Mixture([0.3, 0.7], [0, 5], [1, 4]), np.array([-60, -10, 0, 3, 9])
    assert_allclose(m.cdf(x), 0.3 * stats.norm.cdf(x) + 0.7 * stats.norm.cdf(x, 5, 2), rtol=1e-10)
    assert_allclose(m.ppf(m.cdf(x)), x, atol=1e-8)
    assert_array_equal(m.ppf([0, 1]), [-np.inf, np.inf])


def test_columns_in_another_order_are_rejected():
    with pytest.raises(ValueError, match="another order"):
        synthetic.make_mixture(0, columns=["a", "b"]).predict(pd.DataFrame({"b": [1.0], "a": [2.0]}))


def test_one_feature_can_be_named_by_a_string():
    assert gm.Mixture([1], [0], [1], columns="height").columns == ("height",)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m[2], IndexError, "no component 2"),
        (lambda m: m[:1], TypeError, "'slice' object cannot be interpreted as an integer"),
        (lambda m: m.condition([1]), ValueError, "values must map"),
        (lambda m: m.condition({0: [1, 2]}), ValueError, "one number per feature"),
        (lambda m: m.sample(1, random_state=-1), ValueError, "random_state must be"),
        (lambda m: m.is_outlier([0, 0], mass="99%"), ValueError, "mass must lie"),
        (lambda m: gm.Mixture([0], [0], [1], noise_weight=2, noise_widths=1), ValueError, "noise_weight must be"),
        (lambda m: gm.NormalInverseWishart([0, 0], 1, 3, 1).logpdf(m), ValueError, "gaussian must be a Gaussian"),
    ],
)
def test_invalid_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(gm.Mixture([0.5, 0.5], [[0, 0], [4, 1]], [1, 2]))
