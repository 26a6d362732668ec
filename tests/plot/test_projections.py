import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gaussmix as gm
from gaussmix.plot import report_figures
from gaussmix.plot.plot_data import PlotData
from gaussmix.plot.projections import choose_projection, compute_principal_projection
from gaussmix.plot.report import write_report


def compute_projected_accuracy(mixture, projection, X, labels):
    return np.mean(projection.project_mixture(mixture).predict(projection.project_samples(X)) == labels)


def test_tied_covariances_give_the_lda_subspace():
    X, y = load_wine(return_X_y=True)
    lda = LinearDiscriminantAnalysis(store_covariance=True).fit(X, y)
    mixture = gm.Mixture(lda.priors_, lda.means_, [lda.covariance_] * 3)
    projection = choose_projection(PlotData.from_model(mixture, X))
    assert subspace_angles(projection.matrix.T, lda.scalings_).max() < 1e-5
    assert_allclose(np.cov(projection.project_samples(X).T, bias=True), np.eye(2), atol=1e-8)


def test_concentric_components_are_separated_by_their_variances():
    mixture = gm.Mixture([0.5, 0.5], [np.zeros(6), [0.3, 0.3, 0, 0, 0, 0]], [np.ones(6), [1, 1, 1, 1, 30, 20]])
    matrix = choose_projection(PlotData.from_model(mixture)).matrix
    assert subspace_angles(matrix.T, np.eye(6)[:, 4:]).max() < 1e-6


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_projection_is_invariant_to_units(seed, n_components):
    rng = np.random.default_rng(seed)
    weights = np.full(n_components, 1 / n_components)
    mixture = gm.Mixture(weights, 2 * rng.normal(size=(n_components, 6)), rng.uniform(0.5, 2, (n_components, 6)))
    scales = 10.0 ** rng.integers(-5, 6, 6)
    rescaled = mixture.transform(np.diag(scales), 100 * scales)
    first, second = (choose_projection(PlotData.from_model(m)).project_mixture(m) for m in (mixture, rescaled))
    assert_allclose(first.means, second.means, atol=1e-5)


@pytest.mark.parametrize("n_features", [20, 150])
def test_projection_separates_clusters_that_principal_axes_miss(n_features):
    rng = np.random.default_rng(0)
    loadings, means = 3 * rng.normal(size=(n_features, 4)), np.zeros((3, n_features))
    means[1, :3], means[2, 3:6] = 4, 4
    mixture = gm.Mixture([0.3, 0.3, 0.4], means, [loadings @ loadings.T + np.eye(n_features)] * 3)
    X, labels = mixture.sample_with_labels(1500, random_state=0)
    data = PlotData.from_model(mixture, X)
    assert compute_projected_accuracy(mixture, choose_projection(data), X, labels) > 0.97
    assert compute_projected_accuracy(mixture, compute_principal_projection(data, range(n_features)), X, labels) < 0.7


def test_wide_mixture_is_plotted_without_dense_covariances(monkeypatch, tmp_path):
    X = np.random.default_rng(0).normal(size=(90, 300)) + 2 * (np.arange(90) % 3)[:, None]
    X[3, 5] = np.nan
    result = gm.fit(X, 3, "diag", keep_history=True)

    def guard_property(name):
        original = getattr(gm.Mixture, name)

        def get_if_narrow(mixture):
            assert mixture.n_features <= 100
            return original.__get__(mixture, gm.Mixture)

        monkeypatch.setattr(gm.Mixture, name, property(get_if_narrow))

    guard_property("covariances")
    guard_property("covariance")
    monkeypatch.setattr(report_figures, "_DPI", 30)
    write_report(tmp_path / "report.html", result, X)
    assert gm.plot.principal(result).get_xlabel().startswith("axis 1 (7")
    assert gm.plot.mixture(result).get_xlabel().startswith("discriminant 1")
