"""The summary of a fit, as text, as HTML and as data frames."""

import re
from dataclasses import replace

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

import gaussmix as gm
from gaussmix.distributions.number_formats import format_at_scale

TRUTH = gm.Mixture([0.7, 0.3], [[0, 0], [4, 2]], [np.eye(2), np.eye(2)])


@pytest.fixture(scope="module")
def X():
    return TRUTH.sample(400, random_state=0)


@pytest.fixture(scope="module")
def result(X):
    return gm.fit(X, columns=["x", "y"])


def test_frames_match_the_responsibilities(X, result):
    responsibilities, summary = result.mixture.predict_proba(X), result.summary()
    labels, frame, indices = responsibilities.argmax(axis=1), summary.to_pandas(), summary.to_pandas("fit").iloc[0]
    assert_array_equal(frame["size"], np.bincount(labels))
    assert_allclose(frame["mean_posterior"], [responsibilities[labels == k, k].mean() for k in range(2)])
    assert_array_equal(frame[["x_mean", "y_mean"]], result.mixture.means)
    assert_allclose(frame[["x_sd", "y_sd"]] ** 2, result.mixture.variances)
    deviance, n_parameters = -2 * result.mixture.logpdf(X).sum(), result.n_parameters
    penalties = np.array([2, np.log(400), np.log(402 / 24)]) * n_parameters
    assert_allclose([indices["aic"], indices["bic"], indices["sabic"]], deviance + penalties)
    assert_allclose(indices["entropy"], 1 + xlogy(responsibilities, responsibilities).sum() / (400 * np.log(2)))
    assert indices["smallest_class"] == (labels == 1).mean()
    assert summary.to_pandas("models")["bic"].tolist() == [model.bic for model in result.selection]
    with pytest.raises(ValueError, match="table"):
        summary.to_pandas("means")


def test_text_and_html_show_the_same_numbers(result):
    summary = result.summary()
    text, html = str(summary), re.sub("<[^>]*>", " ", result._repr_html_())
    assert text.startswith("400 rows, 2 columns, no missing cells\n2 components, covariance ")
    for number in f"{result.sabic:,.2f}", f"{result.entropy:.3f}", f"{result.mixture.means[1, 0]:.2f}":
        assert number in text and number in html
    assert max(map(len, summary.to_text(width=50).splitlines()[3:])) <= 50
    assert summary.to_text(encoding="ascii").isascii()


def test_names_stay_text(X):
    summary = gm.fit(X, 2, columns=["<script>&", "\x1b[2J\u202e"]).summary()
    assert "<script>" not in summary.to_html() and "&lt;script&gt;&amp;" in summary.to_html()
    assert "\\x1b[2J\\u202e" in str(summary)


def test_standard_errors_are_added(X, result):
    b = gm.bootstrap(result, X, 50, 0)
    frame = b.summary().to_pandas()
    assert_array_equal(frame["weight_se"], b.standard_errors.weights)
    assert_array_equal(frame[["x_mean_se", "y_mean_se"]], b.standard_errors.means)
    assert f"{b.standard_errors.weights[0]:.3f}" in str(b.summary()).partition("50 bootstrap resamples")[2]


def test_threshold_of_a_symmetric_mixture_is_its_centre():
    values = np.random.default_rng(0).normal(7, 1, 200)
    result = gm.fit(np.concatenate([values, 20 - values]), 2)
    assert re.search(r"Threshold between neighbouring components: 10\.00+\n", str(result.summary()))
    nested = replace(result, mixture=gm.Mixture([0.9, 0.1], [0, 0.1], [4, 1]))
    assert "No threshold" in str(nested.summary())


def test_components_of_a_skewed_cluster_are_grouped():
    rng = np.random.default_rng(0)
    summary = gm.fit(np.concatenate([rng.gamma(3, size=1000), rng.normal(40, 1, 300)]), 3).summary()
    assert "3 components in 2 clusters" in str(summary)
    frame = summary.to_pandas().sort_values("x0_mean")
    assert frame["cluster"].iloc[0] == frame["cluster"].iloc[1] != frame["cluster"].iloc[2]


def test_clusters_have_the_totals_and_the_threshold_of_their_samples():
    rng = np.random.default_rng(0)
    skewed, compact = rng.gamma(3, size=1000), rng.normal(40, 1, 300)
    summary = gm.fit(np.concatenate([skewed, compact]), 3).summary()
    frame = summary.to_pandas("clusters")
    assert_allclose(
        frame[["size", "weight", "x0_mean"]], [[len(x), len(x) / 1300, x.mean()] for x in (skewed, compact)]
    )
    assert sorted(map(len, frame["components"])) == [1, 2]
    assert re.search(r"Clusters.*\n.*\n0 +1,000 +0.769", str(summary))
    assert skewed.max() < float(re.search(r"between clusters: (\S+)\)", str(summary))[1]) < compact.min()


def test_noise_and_degrees_of_freedom_are_shown(X):
    contaminated = np.vstack([X, np.random.default_rng(0).uniform(-30, 30, (60, 2))])
    result = gm.fit(contaminated, 2, noise=True, family="t", dof=20)
    summary = gm.bootstrap(result, contaminated, 5, 0).summary()
    frame = summary.to_pandas()
    assert frame.index.tolist() == [0, 1, -1] and frame.loc[-1, "weight"] == result.mixture.noise_weight
    assert frame.loc[-1, "size"] == (result.mixture.predict(contaminated) == -1).sum()
    assert frame["dof"].tolist()[:2] == [20, 20] and np.isnan(frame.loc[-1, "x0_scale"])
    assert "2 Student-t components and noise" in str(summary) and "location ± scale" in str(summary)


def test_wide_data_is_abridged_to_the_separating_features():
    X = np.random.default_rng(0).normal(size=(200, 80))
    X[:100, 70:] += 5
    summary = gm.fit(X, 2, "low_rank", rank=1).summary()
    shown = set(map(int, re.findall(r"\bx(\d+)", str(summary))))
    assert len(shown) == 30 and shown >= set(range(70, 80)) and "low_rank (rank 1)" in str(summary)
    assert "x0_mean" in summary.to_pandas() and "x79_sd" in summary.to_pandas()


@given(st.floats(-1e6, 1e6), st.integers(-140, 140))
def test_numbers_keep_three_digits_of_their_scale(ratio, exponent):
    scale = 3.0 * 10.0**exponent
    (text,) = format_at_scale(np.array([ratio * scale]), scale)
    assert abs(float(text) - ratio * scale) <= 0.005 * scale and len(text) < 24


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariance_type": "tied"},
        {"covariance_type": "diag"},
        {"assignment": "hard"},
        {"noise": True},
        {"family": "t"},
    ],
    ids=str,
)
def test_sizes_and_entropy_beyond_the_subsample(options):
    X = synthetic.make_mixture(0, 3, 9, spread=0.7).sample(12_000, 0)
    result = gm.fit(X, 3, **options)
    table = result.mixture.predict_proba(X)
    assert_allclose(result.assignments.entropy, -xlogy(table, table).sum(), rtol=1e-9)
    assert_allclose(result.assignments.counts, np.bincount(table.argmax(axis=1), minlength=table.shape[1]))
