import pickle

import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm

COMPONENTS = synthetic.make_mixture(0, 2, 3)


def add_noise(weight=0.2, widths=(20, 30, 40)):
    weights = COMPONENTS.weights * (1 - weight)
    return gm.Mixture(weights, COMPONENTS.means, COMPONENTS.covariances, noise_weight=weight, noise_widths=widths)


NOISY = add_noise()
X = np.vstack([COMPONENTS.sample(5, 0), [50, 50, 50]])


def test_noise_is_the_last_column_and_the_label_minus_one():
    assert_allclose(NOISY.pdf(X), 0.8 * COMPONENTS.pdf(X) + 0.2 / 24_000)
    assert_allclose(NOISY.log_joint(X)[:, -1], np.log(0.2 / 24_000))
    assert_allclose(NOISY.predict_proba(X)[:, -1], 0.2 / 24_000 / NOISY.pdf(X))
    assert_array_equal(NOISY.predict(X), [*COMPONENTS.predict(X[:-1]), -1])


@pytest.mark.parametrize("x", X)
def test_joint_is_marginal_times_conditional(x):
    conditional = NOISY.condition({1: x[1]})
    assert_allclose(conditional.logpdf(x[[0, 2]]) + NOISY.marginal(1).logpdf(x[1]), NOISY.logpdf(x))
    assert_allclose(conditional.mean, COMPONENTS.condition({1: x[1]}).mean)


def test_transform_changes_the_density_by_the_determinant():
    A = np.array([[1, 2, 0], [0, 3, 1], [-1, 0, 2]])
    assert_allclose(NOISY.transform(A).logpdf(X @ A.T), NOISY.logpdf(X) - np.linalg.slogdet(A)[1])
    assert_allclose(NOISY.transform(-2, 1).logpdf(1 - 2 * X), NOISY.logpdf(X) - 3 * np.log(2))
    assert_allclose(NOISY.transform([[0, 0, 1]]).logpdf(X[:, 2]), NOISY.marginal(2).logpdf(X[:, 2]))
    with pytest.raises(ValueError, match="singular"):
        NOISY.transform([[0, 0, 0]])


def test_moments_samples_and_outliers_describe_the_components():
    incomplete = np.where([True, False, True], X, np.nan)
    assert_allclose(NOISY.covariance, COMPONENTS.covariance)
    assert_allclose(NOISY.sample(50, 0), COMPONENTS.sample(50, 0))
    assert_allclose(NOISY.impute(incomplete), COMPONENTS.impute(incomplete))
    assert_allclose(NOISY.impute(incomplete, True, 0), COMPONENTS.impute(incomplete, True, 0))
    assert_allclose(NOISY.regress(X[:, 0], 0).covariance, COMPONENTS.regress(X[:, 0], 0).covariance)
    assert_allclose(NOISY.marginal(0).ppf(0.9), COMPONENTS.marginal(0).ppf(0.9))
    assert_array_equal(NOISY.is_outlier(X), [False] * 5 + [True])
    synthetic.assert_same_mixture(NOISY.drop_noise(), COMPONENTS)


def test_split_merge_and_reduce_keep_the_noise():
    for changed in NOISY.split(0), NOISY.merge(0, 1), NOISY.reduce(1):
        assert changed.weights.sum() == pytest.approx(0.8)
        assert changed.logpdf(X[-1]) == NOISY.logpdf(X[-1])


def test_equality_and_pickling_include_the_noise():
    assert pickle.loads(pickle.dumps(NOISY)) == NOISY == add_noise()
    assert add_noise(widths=20) != NOISY


def test_invalid_noise_is_rejected():
    with pytest.raises(ValueError, match="noise_widths"):
        add_noise(widths=None)
    with pytest.raises(ValueError, match=r"sum to 0\.9"):
        gm.Mixture([1], [0], [1], noise_weight=0.1, noise_widths=5)
    with pytest.raises(ValueError, match="noise_weight=1"):
        add_noise(1).sample()
