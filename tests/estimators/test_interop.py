import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture

import gaussmix as gm

COVARIANCE_TYPES = ["full", "diag", "tied", "spherical"]
X = synthetic.make_mixture(0, 3, 4, spread=2).sample(300, 0)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_round_trip_is_exact(covariance_type, tmp_path):
    original = mixture.GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    converted = gm.from_sklearn(original)
    assert_allclose(converted.logpdf(X), original.score_samples(X), rtol=1e-11)
    restored = gm.to_sklearn(converted)
    assert type(restored) is mixture.GaussianMixture
    assert restored.covariance_type == covariance_type
    assert_allclose(restored.covariances_, original.covariances_, rtol=1e-14)
    assert_allclose(restored.bic(X), original.bic(X), rtol=1e-11)
    gm.save(original, tmp_path / "model.json")
    assert gm.load(tmp_path / "model.json") == converted


@pytest.mark.parametrize(
    ("covariance_type", "expected"),
    [*zip(COVARIANCE_TYPES, COVARIANCE_TYPES, strict=True), ("EEE", "tied"), ("EEV", "full"), ("low_rank", "full")],
)
def test_fits_export_with_the_same_density(covariance_type, expected):
    result = gm.fit(X, 3, covariance_type)
    exported = gm.to_sklearn(result)
    assert exported.covariance_type == expected
    assert_allclose(exported.score_samples(X), result.mixture.logpdf(X), rtol=1e-9)


def test_student_components_are_not_exported():
    with pytest.raises(ValueError, match='family="t"'):
        gm.to_sklearn(gm.StudentMixture([1], [0], [1], dofs=3))


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_model_built_from_precision_factors_scores(covariance_type, is_fitted):
    expected = mixture.GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    model = gm.GaussianMixture(3, covariance_type=covariance_type)
    if is_fitted:
        model.fit(3 * X)
    model.weights_, model.means_ = expected.weights_, expected.means_
    model.precisions_cholesky_ = expected.precisions_cholesky_
    assert_allclose(model.score_samples(X), expected.score_samples(X), rtol=1e-10)
    assert_allclose(model.bic(X), expected.bic(X), rtol=1e-10)


def test_fisher_vector_accepts_the_estimator():
    feature = pytest.importorskip("skimage.feature")
    model = gm.GaussianMixture(3, covariance_type="diag").fit(X)
    assert_allclose(feature.fisher_vector(X[:50], model), feature.fisher_vector(X[:50], gm.to_sklearn(model)))


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_onnx_export_predicts_the_same(covariance_type):
    skl2onnx, reference = pytest.importorskip("skl2onnx"), pytest.importorskip("onnx.reference")
    model = gm.GaussianMixture(3, covariance_type=covariance_type).fit(X)
    graph = skl2onnx.to_onnx(gm.to_sklearn(model), X[:1])
    labels, probabilities = reference.ReferenceEvaluator(graph).run(None, {"X": X})
    assert_array_equal(np.ravel(labels), model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)
