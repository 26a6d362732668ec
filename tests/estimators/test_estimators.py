from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, mixture
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaussmix as gm

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
COVARIANCE_TYPES = ["full", "diag", "tied", "spherical"]
X = synthetic.make_mixture(0, 3, 4, spread=1.5).sample(600, 0)


@parametrize_with_checks([gm.GaussianMixture(), gm.BayesianGaussianMixture(), gm.GaussianMixtureClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_same_fit(actual, expected, rtol):
    for name, value in vars(expected).items():
        if name.endswith("_") and not name.startswith("_"):
            assert np.shape(getattr(actual, name)) == np.shape(value) or name.startswith("lower_bound"), name
            assert_allclose(np.ravel(getattr(actual, name)), np.ravel(value), rtol=rtol, atol=1e-10, err_msg=name)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        if hasattr(expected, method):
            assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), rtol=rtol, atol=1e-10)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("start", ["whole", "kmeans"])
def test_plain_steps_equal_scikit_learns(covariance_type, start):
    options = {"covariance_type": covariance_type, "tol": 0, "max_iter": 12, "reg_covar": 1e-3, "random_state": 0}
    if start == "whole":
        precisions = mixture.GaussianMixture(3, **options).fit(X[:50]).precisions_
        options |= {"weights_init": [0.2, 0.3, 0.5], "means_init": X[:3], "precisions_init": precisions}
    actual = gm.GaussianMixture(3, init_params="kmeans", **options).fit(X)
    assert_same_fit(actual, mixture.GaussianMixture(3, **options).fit(X), 1e-9)


# From single samples, the first tied covariance of scikit-learn includes unassigned samples, so it is no oracle there.
@pytest.mark.parametrize("weights", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize(
    ("covariance_type", "start"),
    [*product(COVARIANCE_TYPES, ["kmeans", "random"]), *product(["full", "diag"], ["k-means++", "random_from_data"])],
)
def test_variational_steps_equal_scikit_learns(covariance_type, weights, start):
    options = {
        "n_components": 5,
        "covariance_type": covariance_type,
        "weight_concentration_prior_type": weights,
        "n_init": 2,
    }
    options |= {"init_params": start, "random_state": 0, "reg_covar": 1e-6, "max_iter": 30}
    assert_same_fit(
        gm.BayesianGaussianMixture(**options).fit(X), mixture.BayesianGaussianMixture(**options).fit(X), 1e-6
    )


def test_the_variational_default_empties_spare_components():
    samples, _ = synthetic.make_clusters(0, [300, 200, 100], [[0, 0], [8, 0], [0, 8]])
    model = gm.BayesianGaussianMixture(10, warm_start=True).fit(samples)
    assert model.converged_
    assert_allclose(model.weights_[:3], [1 / 2, 1 / 3, 1 / 6], atol=0.01)
    assert model.fit(samples).n_iter_ <= 3


@pytest.mark.parametrize("max_iter", [0, 1, 2])
def test_few_steps_give_the_requested_n_components(max_iter):
    assert gm.GaussianMixture(5, max_iter=max_iter).fit(X).means_.shape == (5, 4)


def test_warm_starts_add_up_and_an_unfinished_fit_warns(capsys):
    options = {"means_init": X[:3], "tol": 0}
    stepped = gm.GaussianMixture(3, max_iter=1, warm_start=True, verbose=2, verbose_interval=1, **options)
    with pytest.warns(ConvergenceWarning):
        stepped.fit(X).fit(X).fit(X)
    assert_allclose(stepped.means_, gm.GaussianMixture(3, max_iter=3, **options).fit(X).means_)
    assert "Iteration 1" in capsys.readouterr().out


@pytest.mark.parametrize("start", ["k-means++", "random", "random_from_data"])
def test_other_starts_find_separated_clusters(start):
    samples, labels = synthetic.make_clusters(0, [300, 300], [-4, 4])
    model = gm.GaussianMixture(2, init_params=start, n_init=3, random_state=0)
    assert synthetic.compute_agreement(labels, model.fit_predict(samples)) == 1


@pytest.mark.parametrize("frame", [pd.DataFrame(X, columns=list("abcd")), pl.DataFrame(X, schema=list("abcd"))])
def test_frames_keep_feature_names(frame):
    model = gm.GaussianMixture("auto", covariance_type="auto").fit(frame)
    assert model.mixture_.columns == tuple(model.feature_names_in_) == tuple("abcd")
    assert_allclose(model.bic(frame), model.selection_[0].bic)


def test_pipeline_and_parallel_grid_search():
    samples, _ = synthetic.make_clusters(0, [200] * 3, [[0, 0], [8, 0], [0, 8]])
    pipeline = make_pipeline(StandardScaler(), gm.GaussianMixture())
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, n_jobs=2, cv=2).fit(samples)
    assert search.best_estimator_[-1].n_components_ == 3


def test_attributes_set_by_a_script_are_used():
    model = gm.GaussianMixture(3).fit(X)
    before = model.score_samples(X)
    model.means_ += 5
    assert_allclose(model.score_samples(X + 5), before)


@pytest.mark.parametrize("options", [{}, {"covariance_type": "diag", "prior": True}], ids=str)
@pytest.mark.parametrize("batch", [7, 2000])
def test_one_pass_of_batches_nears_the_whole_fit(options, batch):
    samples, model = (
        synthetic.make_mixture(3, 4, 3, spread=2).sample(300 + 40 * max(batch, 100), 0),
        gm.GaussianMixture(4, **options),
    )
    model.partial_fit(samples[:300])
    first = model.score(samples)
    for start in range(300, len(samples), batch):
        model.partial_fit(samples[start : start + batch])
    best = gm.GaussianMixture(4, **options).fit(samples).score(samples)
    assert best - model.score(samples) < (best - first) / 5


def test_one_component_per_class_is_quadratic_discriminant_analysis():
    samples, labels = datasets.load_wine(return_X_y=True)
    model, oracle = (
        gm.GaussianMixtureClassifier().fit(samples, labels),
        QuadraticDiscriminantAnalysis().fit(samples, labels),
    )
    assert_array_equal(model.predict(samples), oracle.predict(samples))
    assert_allclose(model.predict_proba(samples), oracle.predict_proba(samples), atol=0.02)


def test_sizes_are_chosen_per_class_and_tiny_classes_work():
    samples, group = synthetic.make_clusters(0, [150, 150, 150, 2, 1], [[0, 0], [16, 0], [8, 0], [0, 15], [16, 15]])
    labels = np.array(["outer", "outer", "inner", "pair", "single"])[group]
    model = gm.GaussianMixtureClassifier("auto", class_prior=[0.25] * 4).fit(samples, labels)
    assert [len(m) for m in model.mixtures_] == [1, 2, 1, 1]
    assert model.predict([[1, 14], [15, 16], [8, 1], [17, np.nan]]).tolist()[:3] == ["pair", "single", "inner"]


def test_features_that_are_constant_within_a_class_do_not_rule_it_out():
    assert cross_val_score(gm.GaussianMixtureClassifier(), *datasets.load_digits(return_X_y=True), cv=3).mean() > 0.95
