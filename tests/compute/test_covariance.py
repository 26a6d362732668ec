"""Each covariance form against its dense twin."""

import numpy as np
import pytest
from conformance import FORMS, make_covariances
from numpy.testing import assert_allclose

pytestmark = [pytest.mark.parametrize("n_features", [1, 2, 7, 45]), pytest.mark.parametrize("form", FORMS)]


@pytest.fixture
def covariances(form, n_features):
    return make_covariances(form, 3, n_features, np.random.default_rng(0)).factorize()


@pytest.fixture
def dense(covariances):
    return covariances.to_full().values


def test_variances_determinants_and_selection(covariances, dense):
    assert_allclose(covariances.variances, dense.diagonal(axis1=1, axis2=2))
    assert_allclose(covariances.take([2, 0]).log_determinants, np.linalg.slogdet(dense[[2, 0]])[1], atol=1e-10)
    assert_allclose(covariances.scale(np.arange(1.0, 4)).to_full().values, dense * [[[1]], [[2]], [[3]]], atol=1e-12)
    features = np.arange(covariances.n_features)[::-2]
    assert_allclose(covariances.select_features(features).to_full().values, dense[:, features][:, :, features])


def test_whiten_and_color_are_square_roots(covariances, dense, n_features):
    whitened = covariances.whiten(np.eye(n_features)[None])
    assert_allclose(whitened @ whitened.mT, np.linalg.inv(dense), atol=1e-9)
    Z, means = np.eye(n_features), np.ones((3, n_features))
    covariances.color(np.full(n_features, 1), means, Z)
    assert_allclose((Z - 1).T @ (Z - 1), dense[1], atol=1e-12)


def test_transform(covariances, dense, n_features):
    matrix = np.random.default_rng(1).normal(size=(2, n_features))
    assert_allclose(covariances.transform(matrix).values, matrix @ dense @ matrix.T)


def test_regression(covariances, dense, n_features):
    if n_features > 1:
        given, others = np.arange(0, n_features, 2), np.arange(1, n_features, 2)
        slopes = np.linalg.solve(dense[:, given][:, :, given], dense[:, given][:, :, others])
        regression = covariances.regress_features(given, others)
        assert_allclose(regression.predict_deviations(np.eye(len(given))), slopes, atol=1e-10)
        expected = dense[:, others][:, :, others] - dense[:, others][:, :, given] @ slopes
        assert_allclose(regression.covariances.to_full().values, expected, atol=1e-10)


def test_factorize_detects_the_floor(covariances, dense, form, n_features):
    smallest = covariances.noise_variances.min() if form == "low_rank" else np.linalg.eigvalsh(dense).min()
    assert covariances.factorize(np.full(n_features, 0.99 * smallest)) is not None
    assert covariances.factorize(np.full((3, n_features), 1.01 * smallest)) is None
