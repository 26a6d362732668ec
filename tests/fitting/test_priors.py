import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose
from scipy import stats

import gaussmix as gm

PRIOR = gm.NormalInverseWishart([1, 2], 0.5, 5, [[2, 0.3], [0.3, 1]])
X = synthetic.make_mixture(0).sample(60, 0)


def test_density_equals_scipy():
    g = synthetic.make_mixture(1, 1)[0]
    expected = stats.invwishart(5, PRIOR.scale).logpdf(g.covariance)
    assert_allclose(
        PRIOR.logpdf(g), expected + stats.multivariate_normal(PRIOR.mean, g.covariance / 0.5).logpdf(g.mean)
    )


def test_posterior_mode_has_the_closed_form():
    gap = X.mean(axis=0) - PRIOR.mean
    scatter = PRIOR.scale + 60 * np.cov(X.T, ddof=0) + 30 / 60.5 * np.outer(gap, gap)
    for g in (
        PRIOR.posterior(X).mode(),
        PRIOR.posterior(X[:9]).posterior(X[9:]).mode(),
        gm.Gaussian.fit(X, prior=PRIOR),
    ):
        assert_allclose(g.mean, (X.sum(axis=0) + 0.5 * PRIOR.mean) / 60.5)
        assert_allclose(g.covariance, scatter / (5 + 60 + 4))


def test_likelihood_and_prior_are_reported_apart():
    result = gm.fit(X, 2, prior=PRIOR, weight_prior=3)
    m = result.mixture
    assert_allclose(result.log_likelihood, synthetic.compute_log_density(m, X).sum())
    assert_allclose(result.log_prior, sum(map(PRIOR.logpdf, m)) + stats.dirichlet([3, 3]).logpdf(m.weights))
    assert_allclose(m.weights, (m.predict_proba(X).sum(axis=0) + 2) / 64, atol=1e-4)


@pytest.mark.parametrize("covariance_type", ["full", "diag", "tied", "spherical"])
def test_map_tends_to_maximum_likelihood(covariance_type):
    rows, _ = synthetic.make_clusters(0, [30_000, 20_000], [[0, 0], [9, 9]])
    flat = gm.NormalInverseWishart([0, 0], 1e-9, 1.01, 1e-9)
    for prior in (True, flat):
        synthetic.assert_same_mixture(
            gm.fit(rows, 2, covariance_type, prior=prior).mixture, gm.fit(rows, 2, covariance_type).mixture, 0.01
        )


def test_fewer_samples_than_features():
    rows = np.random.default_rng(0).standard_normal((5, 12))
    assert np.linalg.cond(gm.Gaussian.fit(rows, prior=True).covariance) < 1000


def test_adaptation_follows_the_formulas():
    m = synthetic.make_mixture(0)
    shares = m.predict_proba(X)
    n = shares.sum(axis=0)
    pull, means = n / (n + 16), shares.T @ X / n[:, None]
    adapted = gm.adapt(m, X, weights=True, covariances=True)
    assert_allclose(adapted.means, pull[:, None] * means + (1 - pull[:, None]) * m.means)
    weights = pull * n / 60 + (1 - pull) * m.weights
    assert_allclose(adapted.weights, weights / weights.sum())
    a, gap = pull[0], means[0] - m.means[0]
    own = np.cov(X.T, aweights=shares[:, 0], ddof=0)
    assert_allclose(adapted.covariances[0], a * own + (1 - a) * m.covariances[0] + a * (1 - a) * np.outer(gap, gap))
    assert_allclose(gm.adapt(m, X).covariances, m.covariances)
