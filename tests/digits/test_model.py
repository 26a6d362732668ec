import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.neighbors import KNeighborsClassifier

from gaussmix.digits import load_model
from gaussmix.digits.model import DEFAULT_MODEL_PATH, load_default_model


@pytest.fixture
def model():
    return load_default_model()


@pytest.fixture
def features(model):
    noise = np.random.default_rng(0).normal(size=(200, model.examples.shape[1]))
    return (model.examples[:200] + noise * model.examples.std(axis=0) / 3).astype(np.float32)


def test_default_model_is_small_and_numeric():
    assert DEFAULT_MODEL_PATH.stat().st_size <= 2_000_000
    with np.load(DEFAULT_MODEL_PATH, allow_pickle=False) as arrays:
        assert {array.dtype.kind for array in arrays.values()} <= set("iuf")


def test_neighbours_agree_with_scikit_learn(model, features):
    oracle = KNeighborsClassifier(5).fit(model.examples, model.example_classes)
    assert_allclose(model.probabilities(features, "neighbors")[:, oracle.classes_], oracle.predict_proba(features))


def test_class_models_agree_with_scipy(model, features):
    def compute_density(prior, mixture):
        parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
        return sum(prior * w * multivariate_normal(m, c).pdf(features) for w, m, c in parts)

    expected = np.transpose(list(map(compute_density, model.class_prior, model.mixtures, strict=True)))
    actual = model.probabilities(features, "gaussian")[:, model.classes]
    assert_allclose(actual, expected / expected.sum(axis=1, keepdims=True), atol=1e-5)


def test_adaptation_changes_only_the_observed_class(model, features):
    observed = np.repeat(features[model.example_classes[:200] == 3][:1], 20, axis=0).astype(float)
    adapted = model.adapted(observed, np.full(20, 3))
    assert adapted.mixtures[3].logpdf(observed)[0] > model.mixtures[3].logpdf(observed)[0]
    assert adapted.mixtures[4] is model.mixtures[4]


def test_saved_model_round_trips(model, features, tmp_path):
    model.save(tmp_path / "copy")
    assert_allclose(
        load_model(tmp_path / "copy").probabilities(features, "both"), model.probabilities(features, "both")
    )


@pytest.mark.parametrize(
    "change",
    [
        {"format": 99},
        {"examples": np.zeros((3, 3))},
        {"w0": np.zeros((2, 2))},
        {"b0": np.array([{}])},  # a pickle
        {"example_classes": np.full(5000, 200)},
        {"means": np.array(np.nan)},
    ],
)
def test_invalid_model_files_are_refused(tmp_path, change):
    with np.load(DEFAULT_MODEL_PATH) as arrays:
        np.savez(tmp_path / "invalid.npz", **{**arrays, **change})
    with pytest.raises(ValueError, match="is not a model from gaussmix train-reader"):
        load_model(tmp_path / "invalid.npz")


def test_unknown_classifier_is_refused(model, features):
    with pytest.raises(ValueError, match="classifier must be one of"):
        model.probabilities(features, "neighbours")
