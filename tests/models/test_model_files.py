import json

import numpy as np
import pandas as pd
import pytest
import synthetic
from numpy.testing import assert_array_equal

import gaussmix as gm

MIXTURE = synthetic.make_mixture(0, columns=["größe", "=a"])
FRAME = pd.DataFrame(MIXTURE.sample(200, 0), columns=MIXTURE.columns)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("model", [MIXTURE, MIXTURE[0], gm.Mixture([0.1, 0.9], np.eye(2), [[1, 2], [3, 4]])])
def test_round_trip_is_exact(model, path):
    gm.save(model, path)
    assert gm.load(path) == model


LOW_RANK = gm.Mixture.from_loadings([0.5, 0.5], np.eye(2, 5), np.random.default_rng(0).normal(size=(2, 5, 2)), 0.3)
STUDENT = gm.StudentMixture([0.3, 0.6], [0, 5], [1, 2], [1.5, 7], noise_weight=0.1, noise_widths=[33.3])
DIAGONAL = gm.Mixture([0.3, 0.6], [[0, 1], [2, 3]], [1, 2], noise_weight=0.1, noise_widths=[7, 9])


@pytest.mark.parametrize("model", [LOW_RANK, LOW_RANK[1], STUDENT, DIAGONAL, DIAGONAL[0]])
def test_format_2_round_trip_is_exact(model, path):
    gm.save(model, path)
    loaded, X = gm.load(path), model.sample(20, 0)
    assert loaded == model
    assert type(loaded.parameters.covariances) is type(model.parameters.covariances)
    assert_array_equal(loaded.logpdf(X), model.logpdf(X))


def test_loaded_fit_flags_the_same_outliers(path):
    rng = np.random.default_rng(0)
    mixture, X = gm.fit(rng.normal(size=(40, 8)), 1, "full").mixture, rng.normal(size=(2000, 8))
    gm.save(mixture, path)
    assert gm.load(path).estimation == mixture.estimation
    assert_array_equal(gm.load(path).is_outlier(X), mixture.is_outlier(X))


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (STUDENT, {"dofs": [1, -1]}),
        (STUDENT, {"dofs": [1, 1, 1]}),
        (STUDENT, {"noise": {"weight": 0.5, "log_widths": [1]}}),
        (STUDENT, {"noise": {"weight": 0.1, "log_widths": [1, 2]}}),
        (STUDENT, {"estimation": {"sample_count": -1, "covariance_type": "full"}}),
        (STUDENT, {"estimation": {"sample_count": 10, "covariance_type": None}}),
        (LOW_RANK, {"noise_variances": 0}),
        (LOW_RANK, {"means": [[0], [1]]}),
    ],
)
def test_invalid_format_2_values_are_rejected(model, change, path):
    gm.save(model, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match="damaged"):
        gm.load(path)


def test_version_1_opens(path):
    path.write_text(
        '{"format": "gaussmix", "version": 1, "kind": "Mixture", "columns": ["x"], "weights": [0.25, 0.75],'
        ' "means": [[0.0], [2.0]], "variances": [[1.0], [4.0]]}'
    )
    assert gm.load(path) == gm.Mixture([0.25, 0.75], [0, 2], [1, 4], ["x"])


@pytest.mark.parametrize(
    "estimator",
    [
        gm.GaussianMixture(2, covariance_type="tied", means_init=np.eye(2), random_state=np.random.RandomState(0)),
        gm.GaussianMixture("auto", covariance_type="auto", prior=gm.NormalInverseWishart([0, 0], 1, 4, 1)),
        gm.GaussianMixture(2, covariance_type="spherical", max_iter=0),
        gm.BayesianGaussianMixture(4, covariance_type="diag"),
        gm.GaussianMixtureClassifier({"low": 1, "high": 2}),
    ],
)
def test_estimator_round_trip_is_exact(estimator, path):
    estimator.fit(FRAME, pd.Series(np.where(FRAME["=a"] > FRAME["=a"].median(), "high", "low")))
    gm.save(estimator, path)
    loaded, text = gm.load(path), path.read_text()
    assert type(loaded) is type(estimator)
    assert_array_equal(loaded.predict(FRAME), estimator.predict(FRAME))
    assert_array_equal(loaded.score_samples(FRAME), estimator.score_samples(FRAME))
    gm.save(loaded, path)
    assert path.read_text() == text


def test_partial_fit_resumes_after_loading(path):
    model = gm.GaussianMixture(2).partial_fit(FRAME[:100])
    gm.save(model, path)
    assert_array_equal(gm.load(path).partial_fit(FRAME[100:]).means_, model.partial_fit(FRAME[100:]).means_)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:50], "truncated"),
        (lambda text: "[1, 2]", "not a gaussmix model"),
        (lambda text: json.dumps(json.loads(text) | {"version": 3}), "newer"),
        (lambda text: json.dumps(json.loads(text) | {"weights": [1, 1, 1]}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"kind": "os.system"}), "unknown"),
    ],
)
def test_invalid_file_reports_its_cause(change, cause, path):
    gm.save(MIXTURE, path)
    path.write_text(change(path.read_text()))
    with pytest.raises(ValueError, match=cause):
        gm.load(path)


def test_failed_save_keeps_the_existing_file(path):
    gm.save(MIXTURE, path)
    with pytest.raises(ValueError, match="not fitted"):
        gm.save(gm.GaussianMixture(), path)
    assert gm.load(path) == MIXTURE
    assert list(path.parent.iterdir()) == [path]


def test_null_class_prior_is_rejected(path):
    gm.save(gm.GaussianMixtureClassifier(1).fit(FRAME, np.arange(200) % 2), path)
    record = json.loads(path.read_text())
    record["fitted"]["class_prior_"]["of"][0][0] = None
    path.write_text(json.dumps(record))
    with pytest.raises(ValueError, match="class_prior_"):
        gm.load(path)


@pytest.mark.parametrize("number", ["1e999", "-Infinity", "NaN", "1" + "0" * 400])
def test_out_of_range_number_is_rejected(path, number):
    gm.save(gm.Mixture([1], [[123.5]], [1]), path)
    path.write_text(path.read_text().replace("123.5", number))
    with pytest.raises(ValueError, match="damaged"):
        gm.load(path)
