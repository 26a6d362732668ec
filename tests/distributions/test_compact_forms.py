"""Diagonal and low-rank mixtures agree with their dense equivalents, and never become dense."""

import tracemalloc

import numpy as np
import pytest
import synthetic
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm
from gaussmix.compute.threads import use_single_thread


def make_compact_mixture(seed, n_features, rank, n_components=4):
    rng, shape = np.random.default_rng(seed), (n_components, n_features)
    weights, means = rng.dirichlet(np.full(n_components, 5)), rng.normal(size=shape) * 3 / np.sqrt(n_features)
    variances = rng.uniform(0.5, 1, shape)
    if rank is None:
        return gm.Mixture(weights, means, variances[:, None])
    return gm.Mixture.from_loadings(weights, means, rng.normal(size=(*shape, rank)), variances)


def make_dense(m):
    """A negligible correlation keeps diagonal matrices in the full form."""
    return gm.Mixture(m.weights, m.means, m.covariances + 1e-30)


mixtures = st.builds(make_compact_mixture, st.integers(0, 99), st.sampled_from([3, 40]), st.sampled_from([None, 0, 2]))


@settings(max_examples=20)
@given(mixtures)
def test_operations_equal_the_dense_ones(m):
    dense, X = make_dense(m), m.sample(6, 0)
    X[:3, 1] = np.nan
    assert_allclose(m.mahalanobis(X), dense.mahalanobis(X))
    assert_allclose(m.impute(X), dense.impute(X))
    assert_allclose(m.regress(X[:, :2], [0, 1]).covariance, dense.regress(X[:, :2], [0, 1]).covariance, atol=1e-10)
    assert_allclose(m.find_modes(), dense.find_modes(), atol=1e-5)
    assert_array_equal(m.group_components(), dense.group_components())
    for operation in (
        lambda m: m.condition({0: 1.0}),
        lambda m: m.transform(-3, 1),
        lambda m: m.transform(X[3:5]),
        lambda m: m.merge(3, 1),
        lambda m: m.reduce(2),
        lambda m: m.reduce(1),
    ):
        synthetic.assert_same_mixture(operation(m), operation(dense), 1e-9)
    synthetic.assert_same_mixture(m.split(2).merge(2, 3), dense, 1e-9)


@given(mixtures)
def test_component_geometry_equals_the_dense_one(m):
    dense, X = make_dense(m), m.sample(3, 0)
    for actual, expected in zip(m[0].principal_axes(2), dense[0].principal_axes(2), strict=True):
        assert_allclose(actual, expected, atol=1e-7)
    for name in "kl_divergence", "bhattacharyya", "wasserstein":
        expected = getattr(dense[0], name)(dense[1])
        assert_allclose([getattr(m[0], name)(m[1]), getattr(dense[0], name)(m[1])], expected)
    for method in "pca", "zca", "cholesky":
        assert_allclose(m[0].whiten(X, method), dense[0].whiten(X, method), atol=1e-8)
        assert_allclose(m[0].color(X, method), dense[0].color(X, method), atol=1e-8)


@pytest.mark.parametrize("rank", [None, 3])
def test_no_operation_allocates_a_dense_matrix(rank, tmp_path):
    def run_operations(m):
        X = m.sample(5, 0)
        X[0, :10] = np.nan
        return [
            (m.logpdf(X), m.mahalanobis(X), m.is_outlier(X), m.impute(X), m.impute(X, draw=True), m.mean),
            (m.marginal(range(1, m.n_features)), m.condition({0: 1.0}), m.transform(X[1:3]), m.transform(2)),
            (m.regress(X[:, 2:], range(2, m.n_features)), m.split(0), m.merge(0, 1), m.reduce(1)),
            (m.find_modes(), m.group_components(), repr(m), repr(m[0]), m == m.split(0).merge(0, 1)),
            (m[0].mahalanobis(X), m[0].principal_axes(2), m[0].kl_divergence(m[1]), m[0].bhattacharyya(m[1])),
            (gm.save(m[0], tmp_path / "model.json"), gm.load(tmp_path / "model.json")),
        ]

    run_operations(make_compact_mixture(0, 40, rank))  # compiles and imports
    m = make_compact_mixture(0, 5000, rank)
    tracemalloc.start()
    try:
        with use_single_thread():  # the peak grows with the thread count, which differs between machines
            run_operations(m)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * 5000**2 / 3
