"""The options of gm.fit, through the estimators."""

import tracemalloc

import numpy as np
import pytest
import sklearn
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gaussmix as gm

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, LABELS = synthetic.make_mixture(0, 2, 4, spread=3).sample_with_labels(400, 0)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))
OPTIONS = [
    {"covariance_type": "low_rank", "rank": 1},
    {"family": "t"},
    {"family": "t", "dof": 5, "covariance_type": "diag"},
    {"noise": True},
    {"dtype": np.float32},
    {"weight_type": "frequency"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options_match_the_function_and_survive_saving(options, tmp_path):
    model = gm.GaussianMixture(2, **options).fit(X, sample_weight=WEIGHTS)
    result = gm.fit(X, 2, sample_weight=WEIGHTS, **options)
    assert model.mixture_ == result.mixture
    assert_allclose([model.bic(X, WEIGHTS), model.aic(X, WEIGHTS)], [result.bic, result.aic], rtol=1e-5)
    assert model.score_samples(X).dtype == options.get("dtype", np.float64)
    gm.save(model, tmp_path / "model.json")
    loaded = gm.load(tmp_path / "model.json")
    assert loaded.mixture_ == model.mixture_
    assert loaded.mixture_.estimation == result.mixture.estimation
    assert_allclose(loaded.partial_fit(X).score_samples(X), model.partial_fit(X).score_samples(X), rtol=1e-5)


@pytest.mark.parametrize("options", OPTIONS[:4], ids=str)
def test_partial_fit_approaches_the_whole_fit(options):
    samples = synthetic.make_mixture(0, 2, 4, spread=3).sample(6000, 1)
    model = gm.GaussianMixture(2, **options).partial_fit(samples[:100])
    first_score, best_score = model.score(samples), gm.GaussianMixture(2, **options).fit(samples).score(samples)
    for batch in np.array_split(samples[100:], 30):
        model.partial_fit(batch)
    assert best_score - model.score(samples) < (best_score - first_score) / 2


def test_the_scale_of_sampling_weights_changes_nothing():
    def fit_all(weights):
        online = gm.GaussianMixture(2, prior=True).partial_fit(X[:200], sample_weight=weights[:200])
        online.partial_fit(X[200:], sample_weight=weights[200:])
        models = gm.BayesianGaussianMixture(4), gm.GaussianMixtureClassifier(prior=True)
        return [model.score_samples(X) for model in (online, *(model.fit(X, LABELS, weights) for model in models))]

    assert_allclose(fit_all(WEIGHTS / WEIGHTS.sum()), fit_all(WEIGHTS * 1e4), rtol=1e-5)


def test_low_rank_matrices_are_dense_only_on_request():
    samples = np.random.default_rng(0).normal(size=(60, 1500)) + 3 * (np.arange(60) % 2)[:, None]
    model = gm.GaussianMixture(2, covariance_type="low_rank", rank=2).fit(samples)
    tracemalloc.start()
    model.fit(samples).partial_fit(samples).bic(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1500**2
    model.fit(X)
    expected = model.loadings_ @ model.loadings_.mT + model.noise_variances_[:, None] * np.eye(4)
    assert_allclose(model.covariances_, expected)
    assert_allclose(model.precisions_, np.linalg.inv(expected))
    assert not hasattr(model.set_params(covariance_type="diag", rank="auto").fit(X), "loadings_")


def test_fixed_values_hold_in_fit_and_partial_fit():
    model = gm.GaussianMixture(2, means_init=X[:2], fixed={"means": [1]}).fit(X).partial_fit(X)
    assert_array_equal(model.means_[1], X[1])
    assert model.n_parameters_ == gm.GaussianMixture(2).fit(X).n_parameters_ - 4
    with pytest.raises(ValueError, match="needs weights_init"):
        model.set_params(fixed={"weights": True}).fit(X)


@pytest.mark.parametrize("expected", [LABELS, 1 - LABELS])
def test_labels_set_the_order_of_components(expected):
    labels = np.where(np.arange(len(X)) < 10, expected, -1)
    assert (gm.GaussianMixture(2).fit_predict(X, labels=labels) == expected).mean() > 0.95


def test_diagnostics_are_saved(tmp_path):
    model = gm.GaussianMixture(2).fit(np.c_[X, np.ones(len(X))])
    gm.save(model, tmp_path / "model.json")
    assert gm.load(tmp_path / "model.json").diagnostics_ == model.diagnostics_
    assert "constant_features" in [diagnostic.kind for diagnostic in model.diagnostics_]


@pytest.mark.parametrize("estimator_class", [gm.GaussianMixture, gm.BayesianGaussianMixture])
def test_a_loop_of_single_warm_steps_converges(estimator_class):
    model = estimator_class(2, warm_start=True, max_iter=1, tol=1e-7, init_params="kmeans", random_state=0)
    assert any(model.fit(X).converged_ for _ in range(200))


def test_the_search_does_not_collapse_without_regularization():
    for seed in range(15):
        samples = np.random.default_rng(seed).normal(size=(200, 2))
        assert gm.GaussianMixture(2, reg_covar=0, max_iter=1).fit(samples).weights_.min() > 1.5 / 200


def test_a_collapse_without_regularization_is_repaired():
    model = gm.GaussianMixture(2, reg_covar=0, means_init=[[0], [50]]).fit(np.r_[X[:, :1], [[50], [50]]])
    assert model.repairs_
    assert_allclose(model.means_[1], 50)


def test_random_initialization_separates_tied_clusters():
    samples, labels = synthetic.make_clusters(0, [200] * 3, [[0, 0], [10, 1], [3, 9]])
    for seed in range(8):
        model = gm.GaussianMixture(3, covariance_type="tied", init_params="random", random_state=seed)
        assert synthetic.compute_agreement(labels, model.fit_predict(samples)) > 0.95


@pytest.mark.parametrize("options", [{}, {"n_components": 2}, *OPTIONS[:2]], ids=str)
def test_unlabelled_samples_improve_the_classifier(options):
    targets = np.array(["a", "b"], object)[LABELS]
    partial = np.where(np.arange(len(X)) < 12, targets, -1)
    supervised = gm.GaussianMixtureClassifier(**options).fit(X[:12], targets[:12])
    model = gm.GaussianMixtureClassifier(semi_supervised=True, **options).fit(X, partial)
    assert model.classes_.tolist() == ["a", "b"]
    assert model.score(X, targets) >= max(supervised.score(X, targets), 0.97)
    assert model.score_samples(X).mean() > supervised.score_samples(X).mean()


def test_minus_one_is_a_class_by_default():
    assert gm.GaussianMixtureClassifier().fit(X, 2 * LABELS - 1).classes_.tolist() == [-1, 1]


@pytest.mark.parametrize(
    "estimator_class",
    [gm.GaussianMixture, gm.BayesianGaussianMixture, gm.GaussianMixtureClassifier, gm.GaussianMixtureOutlierDetector],
)
def test_sample_weight_is_routed_through_a_pipeline(estimator_class):
    with sklearn.config_context(enable_metadata_routing=True, enable_metadata_auto_requests=True):
        pipeline = make_pipeline(FunctionTransformer(), estimator_class()).fit(X, LABELS, sample_weight=WEIGHTS)
    assert_allclose(pipeline[-1].score_samples(X), estimator_class().fit(X, LABELS, WEIGHTS).score_samples(X))
