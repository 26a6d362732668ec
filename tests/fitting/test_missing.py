import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose

import gaussmix as gm
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES


def test_a_monotone_pattern_has_a_closed_form():
    X = gm.Gaussian([1, 2], [[1, 0.8], [0.8, 1]]).sample(2000, 0)
    seen = X[:, 0] < 1.3
    X[~seen, 1] = np.nan
    slope, intercept = np.polyfit(*X[seen].T, 1)
    residual, variance = np.var(X[seen, 1] - slope * X[seen, 0]), X[:, 0].var()
    g = gm.Gaussian.fit(X)
    assert_allclose(g.mean, [X[:, 0].mean(), intercept + slope * X[:, 0].mean()], rtol=1e-4)
    assert_allclose(g.covariance[1], [slope * variance, residual + slope**2 * variance], rtol=1e-3)


def test_values_whose_absence_depends_on_another_feature_bias_nothing():
    truth = gm.Mixture([0.6, 0.4], [[0, 0, 0], [5, -3, 4]], [0.3 * np.eye(3) + 0.7] * 2)
    X = truth.sample(30_000, 0)
    X[((X[:, 0] > 0.3) & (X[:, 0] < 2.5)) | (X[:, 0] > 5.3), 1] = np.nan  # each cluster's upper part
    result = gm.fit(X)
    synthetic.assert_same_mixture(result.mixture, truth, 0.06)
    assert result.missing_cells == np.isnan(X).sum()


@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_each_structure_increases_the_observed_likelihood(name):
    X = synthetic.make_mixture(1, 2, 4).sample(300, 0)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    result = gm.fit(X, start=synthetic.make_mixture(1, 2, 4), covariance_type=name)
    assert (np.diff(result.objectives[1:]) >= 0).all()
    seen = [np.flatnonzero(~np.isnan(x)) for x in X]
    parts = (result.mixture.marginal(at).logpdf(x[None, at]) for x, at in zip(X, seen, strict=True) if len(at))
    assert_allclose(result.log_likelihood, sum(parts)[0])


@pytest.mark.parametrize("n_samples", [200, 20_000])
def test_empty_samples_add_nothing(n_samples):
    X = synthetic.make_mixture(2, spread=6).sample(n_samples, 0)
    padded, plain = gm.fit(np.vstack([X, np.full((n_samples, 2), np.nan)]), 3), gm.fit(X, 3)
    synthetic.assert_same_mixture(padded.mixture, plain.mixture, 2e-3)
    assert_allclose(padded.bic, plain.bic, rtol=1e-6)
