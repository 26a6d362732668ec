"""Frames, printed tables, and other objects that hold a mixture."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as sklearn_mixture

import gaussmix as gm
from gaussmix.distributions.conversion import as_mixture

MIXTURE = synthetic.make_mixture(0, columns=["count", "size"])
FRAME = pd.DataFrame({"count": [1, 2, 3], "size": pd.array([0.5, None, 2.0], "Float64")}, index=[7, 8, 9])
EXPECTED = MIXTURE.impute(np.array([[1, 0.5], [2, np.nan], [3, 2.0]]))


def test_impute_keeps_a_pandas_frame():
    completed = MIXTURE.impute(FRAME)
    pd.testing.assert_frame_equal(completed, pd.DataFrame({"count": FRAME["count"], "size": EXPECTED[:, 1]}))
    assert FRAME["size"].isna().sum() == 1
    assert MIXTURE.impute(FRAME, draw=True).index.equals(FRAME.index)
    pd.testing.assert_frame_equal(MIXTURE.impute(completed), completed)
    pd.testing.assert_series_equal(MIXTURE.impute(FRAME.astype(float).loc[8]), completed.loc[8])


@pytest.mark.parametrize("library", ["polars", "pyarrow", "dask.dataframe"])
def test_impute_keeps_other_frames(library):
    module, columns = pytest.importorskip(library), {"count": [1, 2, 3], "size": [0.5, None, 2.0]}
    if library == "dask.dataframe":
        frame = module.from_pandas(FRAME, npartitions=2)
    else:
        frame = module.DataFrame(columns) if library == "polars" else module.table(columns)
    completed = MIXTURE.impute(frame)
    assert type(completed) is type(frame)
    assert_allclose(np.column_stack([np.asarray(completed[name]) for name in columns]), EXPECTED)


def test_mahalanobis_uses_the_observed_values():
    X = np.array([[1, 0.5], [2, np.nan]])
    deviations = X[0] - MIXTURE.means
    complete = np.sqrt(np.vecdot(deviations, np.matvec(np.linalg.inv(MIXTURE.covariances), deviations)))
    incomplete = abs(2 - MIXTURE.means[:, 0]) / np.sqrt(MIXTURE.variances[:, 0])
    assert_allclose(MIXTURE.mahalanobis(X), [complete, incomplete])
    assert_allclose(MIXTURE.mahalanobis(pytest.importorskip("dask.array").from_array(X)), [complete, incomplete])


def test_text_table_shows_dofs_noise_and_significant_digits():
    m = gm.StudentMixture([0.9], [2001.5, 3e-9], [[0.09, 1e-20]], 4, ["year", "dose"], noise_weight=0.1, noise_widths=9)
    assert repr(m).splitlines() == [
        "StudentMixture of 1 component and noise in 2 features: mean (scale)",
        "       weight  dof              year           dose",
        "    0   0.900    4  2001.500 (0.300)  3e-09 (1e-10)",
        "noise   0.100",
    ]


def test_large_table_is_truncated():
    lines = repr(gm.Mixture(np.full(50, 0.02), np.zeros((50, 300)), np.ones(50))).splitlines()
    assert len(lines) < 25
    assert max(map(len, lines)) <= 100
    assert lines[1].endswith("...")


def test_html_table_escapes_names():
    html = MIXTURE.rename_columns(["<b>a</b>", "b & c"])._repr_html_()
    assert "<b>" not in html
    assert "&lt;b&gt;a&lt;/b&gt;" in html
    assert "b &amp; c" in html


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_sklearn_estimators_convert(covariance_type):
    X = pd.DataFrame(MIXTURE.sample(100, 0), columns=MIXTURE.columns)
    options = {"n_components": 2, "covariance_type": covariance_type, "max_iter": 3, "random_state": 0}
    estimator = sklearn_mixture.GaussianMixture(**options).fit(X)
    assert_allclose(as_mixture(estimator).logpdf(X), estimator.score_samples(X))
    assert as_mixture(estimator).columns == MIXTURE.columns
    assert_allclose(as_mixture(estimator.fit(X.astype("float32"))).logpdf(X), estimator.score_samples(X), rtol=1e-4)
    bayesian = sklearn_mixture.BayesianGaussianMixture(**options).fit(X)
    assert_array_equal(as_mixture(bayesian).means, bayesian.means_)
    with pytest.raises(ValueError, match="fitted estimator"):
        as_mixture(sklearn_mixture.GaussianMixture())


def test_classes_of_different_ranks_stay_low_rank():
    rng = np.random.default_rng(0)
    classes = [gm.Mixture.from_loadings([1], rng.normal(size=5), rng.normal(size=(1, 5, rank)), 1) for rank in (1, 3)]
    classes.append(gm.Mixture([1], np.zeros(5), [2]))
    combined = as_mixture(SimpleNamespace(mixtures_=classes, class_prior_=[0.2, 0.3, 0.5]))
    X = rng.normal(size=(4, 5))
    assert combined.loadings.shape == (3, 5, 3)
    assert_allclose(combined.pdf(X), np.dot([0.2, 0.3, 0.5], [m.pdf(X) for m in classes]))


def test_condition_takes_a_row_of_a_frame():
    m = gm.Mixture([0.5, 0.5], [[0, 0], [4, 1]], [1, 2], columns=["x", "y"])
    assert m.condition(pd.DataFrame({"x": [1.5]}).iloc[0]) == m.condition({"x": 1.5})
