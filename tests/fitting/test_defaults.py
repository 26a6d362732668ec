"""Default fits on data as it is really measured: repeated values, weights, small samples and outliers."""

import subprocess
import sys

import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose
from shared_data import get_shared_path
from synthetic import compute_agreement, make_clusters

import gaussmix as gm
from gaussmix.fitting import progress

QUANTIZERS = {
    "integers": lambda z, rng: (3 + 0.6 * z).round(),
    "inches_as_metres": lambda z, rng: ((67 + 3 * z).round() * 0.0254).round(2),
    "mean_of_three": lambda z, rng: ((9 + 2 * z).round() / 3).round(1),
    "log_of_integers": lambda z, rng: np.log(np.exp(3 + 0.2 * z).round()),
    "heaped": lambda z, rng: np.where(rng.random(z.shape) < 0.25, (8 + 1.5 * z).round() * 10, (80 + 15 * z).round()),
}


def list_kinds(result):
    return [diagnostic.kind for diagnostic in result.diagnostics]


@pytest.mark.parametrize("variation", ["plain", "other_units", "two_features", "missing", "chunks"])
@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_quantized_gaussian_is_one_component(quantizer, variation):
    rng = np.random.default_rng(0)
    X = QUANTIZERS[quantizer](rng.normal(size=(2000, 2 if variation in ("two_features", "missing") else 1)), rng)
    if variation == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    X = {"other_units": X * 3.7e-5 + 1, "chunks": np.array_split(X, 3)}.get(variation, X)
    assert len(gm.fit(X).mixture) == 1


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
@pytest.mark.parametrize("kind", ["log_counts", "saturated"])
def test_repeated_value_does_not_take_one_of_two_components(kind, covariance_type):
    rng = np.random.default_rng(1)
    labels = (rng.random(4000) < 0.25).astype(int)
    if kind == "log_counts":
        X = np.log1p(rng.poisson(np.where(labels, rng.lognormal(4.2, 0.5, 4000), rng.gamma(3, 0.5, 4000))))
    else:
        X = np.where(rng.random(4000) < 0.03, 4.5, rng.normal(1 + 1.6 * labels, 0.3))
    assert compute_agreement(labels, gm.fit(X, 2, covariance_type).mixture.predict(X)) > 0.95


def test_rounding_leaves_a_healthy_fit_at_maximum_likelihood():
    X = make_clusters(2, [300, 200], [[0, 0], [5, 4]])[0].round(1)
    result = gm.fit(X, 2)
    assert result.repairs == ()
    synthetic.assert_same_mixture(
        result.mixture, gm.fit(X, start=result, reg_covar=0, tol=0, max_iter=200).mixture, 1e-3
    )


@pytest.mark.parametrize(("name", "max_count"), [("heights", 3), ("wages", 12)])
def test_heaped_data_has_few_components(name, max_count):
    assert len(gm.fit(np.load(get_shared_path("data/heaped.npz"))[name]).mixture) <= max_count


def test_rating_scales_give_no_class_of_one_value():
    X = np.load(get_shared_path("data/heaped.npz"))["bfi"]
    assert np.sqrt(gm.fit(X, 3, "diag").mixture.variances).min() > 0.25


@pytest.mark.parametrize("seed", range(8))
def test_tied_split_of_an_empty_component_does_not_crash(seed):
    X = np.random.default_rng(seed).poisson([1, 3, 0.3], (60, 3))
    assert np.isfinite(gm.fit(X, 6, "tied").log_likelihood)
    assert np.isfinite(gm.fit(X).log_likelihood)


@pytest.mark.parametrize("scale", [1e-3, 20.5, 1e7 / 3])
def test_scale_of_sampling_weights_changes_nothing(scale):
    X, _ = make_clusters(3, [100, 100], [[0, 0], [7, 0]])
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 200)
    expected, actual = (gm.fit(X, prior=True, sample_weight=weights * factor) for factor in (1, scale))
    assert (actual.weight_type, len(actual.mixture)) == ("sampling", 2)
    assert_allclose(actual.effective_size, weights.sum() ** 2 / (weights**2).sum())
    assert_allclose(
        [actual.bic, actual.aic, actual.log_likelihood / scale], [expected.bic, expected.aic, expected.log_likelihood]
    )


def test_weight_type_overrides_the_default():
    X, weights = make_clusters(3, [100], [0])[0], np.full(100, 20)
    assert gm.fit(X, 1, sample_weight=weights).effective_size == 2000
    assert_allclose(gm.fit(X, 1, sample_weight=weights, weight_type="sampling").effective_size, 100)
    assert gm.fit(X, 1, sample_weight=weights / 8, weight_type="frequency").effective_size == 250


def test_histogram_gives_the_same_mixture_as_counts_or_proportions():
    values, counts = np.unique(make_clusters(4, [6000, 4000], [20, 45], 4)[0].round(), return_counts=True)
    from_counts, from_proportions = (gm.fit(values, sample_weight=w).mixture for w in (counts, counts / counts.sum()))
    assert len(from_counts) == 2
    synthetic.assert_same_mixture(from_proportions, from_counts, 0.02)


def test_small_samples_of_one_gaussian_give_one_component():
    rng = np.random.default_rng(5)
    counts = [len(gm.fit(rng.normal(size=(n, d))).mixture) for n in (8, 15, 25, 40) for d in (1, 2, 4, 7)]
    assert counts.count(1) >= len(counts) - 1


def test_small_samples_of_two_clusters_give_two():
    assert len(gm.fit(make_clusters(6, [12, 10], [[0, 0], [8, 8]])[0]).mixture) == 2


@pytest.mark.parametrize("covariance_type", ["auto", "full", "diag"])
@pytest.mark.parametrize("distance", [30, 3000, 1e7])
def test_outlier_does_not_widen_a_cluster_when_the_size_is_chosen(covariance_type, distance):
    X = np.vstack([make_clusters(7, [100] * 3, [[0, 0], [8, 0], [0, 8]])[0], [distance, 0]])
    result = gm.fit(X, "auto", covariance_type)
    mixture = result.mixture
    assert_allclose(np.sqrt(mixture.variances[mixture.weights > 0.02]), np.ones((3, 2)), atol=0.3)
    assert "small_component" in list_kinds(result)
    assert mixture.is_outlier(X[-1])


def test_growth_stops_on_a_smooth_density():
    X = np.exp(make_clusters(8, [30_000], [[0, 0]])[0] * 2)
    result = gm.fit(X, "auto", "full")
    assert len(result.mixture) < 60
    assert "growth_stopped" in list_kinds(result)


def test_many_touching_clusters_are_still_found():
    assert len(gm.fit(np.load(get_shared_path("data/shapes/birch1.npz"))["X"], "auto", "full").mixture) == 100


def test_extreme_units_fit_or_name_the_feature():
    X, labels = make_clusters(9, [100, 100], [[0, 0], [9, 9]])
    for covariance_type in "full", "diag", "auto":
        scaled = X * [1e-100, 1e100]
        assert compute_agreement(labels, gm.fit(scaled, 2, covariance_type).mixture.predict(scaled)) == 1
    with pytest.raises(ValueError, match="'tiny' differ by less than"):
        gm.fit(X * [1, 1e-160], 2, columns=["plain", "tiny"])


def test_arrow_table_has_its_column_names_checked():
    import pyarrow as pa

    table = pa.table({"a": [1.0, 2, 4, 7], "b": [0.0, 5, 1, 3]})
    mixture = gm.fit(table, 1).mixture
    assert mixture.columns == ("a", "b")
    with pytest.raises(ValueError, match="another order"):
        mixture.logpdf(table.select(["b", "a"]))


def test_frames_that_hold_no_numbers_are_refused():
    import dask.dataframe
    import pandas as pd
    import polars as pl

    frame = pd.DataFrame({"a": [1.0, 2, 3], "code": pd.Categorical([1, 2, 1])})
    with pytest.raises(ValueError, match="'code'"):
        gm.fit(dask.dataframe.from_pandas(frame, npartitions=1), 1)
    with pytest.raises(ValueError, match="collect"):
        gm.fit(pl.LazyFrame({"a": [1.0, 2, 3]}), 1)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    gm.fit(make_clusters(10, [50, 50], [0, 9])[0], 2)
    assert ("gaussmix: 1 components, searching" in capsys.readouterr().err) == is_terminal


def test_shared_fit_cases_pass():
    run = subprocess.run([sys.executable, get_shared_path("fit_cases.py"), "3"], capture_output=True, text=True)
    assert "16 of 16 pass" in run.stdout, run.stdout
