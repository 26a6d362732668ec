import numpy as np
import pandas as pd
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaussmix as gm
from gaussmix.compute.covariance import LowRankCovariance
from gaussmix.inference.explanation import compute_conditional_z_scores

Detector = gm.GaussianMixtureOutlierDetector
CORRELATED = gm.Gaussian(np.zeros(4), 0.2 * np.eye(4) + 0.8)


@parametrize_with_checks([Detector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_cluster_of_outliers_gets_no_component():
    X, labels = synthetic.make_clusters(0, [470, 470, 60], [[0, 0], [12, 0], [6, 8]])
    detector = Detector().fit(X)
    is_flagged = detector.predict(X) < 0
    assert detector.n_components_ == 2
    assert is_flagged[labels == 2].mean() > 0.95
    assert is_flagged[labels < 2].mean() < 0.03


def test_a_minor_cluster_above_the_stated_contamination_is_ordinary():
    X, labels = synthetic.make_clusters(0, [940, 60], [[0, 0], [12, 0]])
    assert (Detector(0.01).fit_predict(X)[labels == 1] < 0).mean() < 0.2


def test_the_stated_fraction_of_held_out_real_samples_is_flagged():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    flags = cross_val_predict(Detector(0.05), X[y == 1], cv=KFold(3, shuffle=True, random_state=0))
    assert 0.025 < (flags < 0).mean() < 0.08


def test_auto_flags_one_percent_of_new_ordinary_samples():
    detector = Detector().fit(CORRELATED.sample(3000, 0))
    assert 0.004 < (detector.predict(CORRELATED.sample(20_000, 1)) < 0).mean() < 0.02


def test_a_gross_error_does_not_mask_other_outliers():
    X = CORRELATED.sample(300, 0)
    X[0, 0] = 1e9
    X[1:6] = [5, 0, 0, 0]
    assert roc_auc_score(np.arange(300) < 6, -Detector().fit(X).score_samples(X)) > 0.995


@pytest.mark.parametrize("kind", ["wrong_unit", "cluster"])
def test_outliers_in_one_direction_do_not_mask_each_other(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 50)) + rng.normal(5, 1, (400, 50))
    if kind == "wrong_unit":
        X[:20, 0] = 1000 * rng.uniform(3, 7, 20)
    else:
        X[:20] = 5 + 4 * rng.choice([-1, 1], 50) + rng.normal(0, 0.3, (20, 50))
    is_flagged = Detector().fit_predict(X) < 0
    assert is_flagged[:20].all()
    assert is_flagged[20:].mean() < 0.02


def test_feature_order_and_units_do_not_move_the_threshold():
    X, units = CORRELATED.sample(300, 0), np.array([10, 0.1, 1e3, 1e-3])
    assert Detector().fit(X[:, ::-1] * units).offset_ == pytest.approx(Detector().fit(X).offset_, abs=0.005)


def test_auto_flags_few_samples_of_one_gaussian_feature():
    samples = np.random.default_rng(0).normal(size=(8, 400, 1))
    assert np.mean([Detector().fit_predict(X) < 0 for X in samples]) < 0.025


def test_units_change_no_flag_with_missing_values():
    X = CORRELATED.sample(1000, 0)
    detector, units = Detector(0.05).fit(X), np.array([1e-4, 1, 1e3, 1e6])
    new = CORRELATED.sample(4000, 1)
    new[np.random.default_rng(0).random(new.shape) < 0.25] = np.nan
    flags = detector.predict(new)
    assert 0.02 < (flags < 0).mean() < 0.09
    assert (Detector(0.05).fit(X * units).predict(new * units) == flags).mean() > 0.98
    assert_array_equal(detector.predict([[np.nan] * 4, [3, -3, np.nan, np.nan]]), [1, -1])


def test_a_saved_detector_explains_the_same_feature(tmp_path):
    frame = pd.DataFrame(CORRELATED.sample(300, 0), columns=list("abcd"))
    frame.iloc[0], frame.iloc[1:30, 1] = [1, 1, -2, 1], np.nan
    detector = Detector().fit(frame)
    gm.save(detector, tmp_path / "detector.json")
    loaded = gm.load(tmp_path / "detector.json")
    assert_array_equal(loaded.decision_function(frame), detector.decision_function(frame))
    assert loaded.explain(frame)[0].argmin() == 2
    assert loaded.predict(frame)[0] == -1


@pytest.mark.parametrize("contamination", [0, 0.6, "half", None])
def test_invalid_contamination_is_refused(contamination):
    with pytest.raises(ValueError, match="contamination must be"):
        Detector(contamination).fit(CORRELATED.sample(50, 0))


@pytest.mark.parametrize("form", ["full", "diag", "low_rank"])
def test_z_scores_match_the_conditional_distributions(form):
    rng = np.random.default_rng(0)
    low_rank = LowRankCovariance.from_loadings(rng.normal(size=(2, 5, 2)), rng.uniform(0.5, 2, (2, 5)))
    covariances = {"full": low_rank.to_full().values, "diag": low_rank.variances, "low_rank": low_rank}[form]
    mixture = gm.Mixture([0.5, 0.5], [[0] * 5, [30] * 5], covariances)
    X, labels = mixture.sample_with_labels(6, rng)
    X[::2, 3] = np.nan
    expected = np.full(X.shape, np.nan)
    for i, j in np.argwhere(~np.isnan(X)):
        others = [index for index in np.flatnonzero(~np.isnan(X[i])) if index != j]
        covariance, deviation = mixture.covariances[labels[i]], X[i] - mixture.means[labels[i]]
        slopes = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, j])
        variance = covariance[j, j] - slopes @ covariance[others, j]
        expected[i, j] = (deviation[j] - slopes @ deviation[others]) / np.sqrt(variance)
    assert_allclose(compute_conditional_z_scores(mixture, X), expected, rtol=1e-9)
