"""The public functions take paths, and the weight column of a table."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm

rng = np.random.default_rng(0)
VALUES, WEIGHTS = rng.normal(size=200), rng.integers(1, 6, 200)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "data.csv"
    np.savetxt(path, np.column_stack([VALUES, WEIGHTS]), delimiter=",", header="x,n", comments="")
    return path


def test_table_weights_apply_unless_sample_weight_is_given(path):
    table = gm.read_table(path, weights="n")
    result = gm.fit(table, 1)
    assert_allclose(result.mixture.means, [[np.average(VALUES, weights=WEIGHTS)]])
    assert_allclose(gm.fit(table, 1, sample_weight=np.ones(200)).mixture.means, [[VALUES.mean()]])
    expected = gm.bootstrap(result, VALUES, 5, 0, sample_weight=WEIGHTS)
    assert_array_equal(gm.bootstrap(result, table, 5, 0).distribution.means, expected.distribution.means)
    assert_allclose(gm.likelihood_ratio_test(table, 1, 1).null.log_likelihood, result.log_likelihood)


CLASSES = np.arange(200) % 2
WEIGHTED_CALLS = {
    "Gaussian.fit": lambda X, **weights: gm.Gaussian.fit(X, **weights).mean,
    "from_data": lambda X, **weights: gm.NormalInverseWishart.from_data(X, **weights).mean,
    "posterior": lambda X, **weights: gm.NormalInverseWishart(0, 2, 3, 6).posterior(X, **weights).mean,
    "adapt": lambda X, **weights: gm.adapt(gm.Mixture([1], [0], [1]), X, **weights).means,
    "fit_many": lambda X, **weights: gm.fit_many([X], 1, **weights)[0].mixture.means,
    "GaussianMixture": lambda X, **weights: gm.GaussianMixture().fit(X, **weights).means_,
    "partial_fit": lambda X, **weights: gm.GaussianMixture().fit(X).partial_fit(X, **weights).means_,
    "score": lambda X, **weights: gm.GaussianMixture().fit(X).score(X, **weights),
    "bic": lambda X, **weights: gm.GaussianMixture().fit(X).bic(X, **weights),
    "variational": lambda X, **weights: gm.BayesianGaussianMixture().fit(X, **weights).means_,
    "classifier": lambda X, **weights: gm.GaussianMixtureClassifier(1).fit(X, CLASSES, **weights).predict_proba(X),
    "detector": lambda X, **weights: gm.GaussianMixtureOutlierDetector().fit(X, **weights).score_samples(X),
}


@pytest.mark.parametrize("name", WEIGHTED_CALLS)
def test_table_weights_are_the_default_sample_weight(path, name):
    table, call = gm.read_table(path, weights="n"), WEIGHTED_CALLS[name]
    assert_array_equal(call(table), call(table, sample_weight=WEIGHTS))
    assert not np.allclose(call(table), call(table, sample_weight=np.ones(200)))


def test_streamed_weights_apply(tiny_blocks, path):
    with gm.open_chunks(path, weights="n") as chunks:
        assert chunks.table is None
        mixture = gm.fit(chunks, 1).mixture
        assert_array_equal(gm.fit_many([chunks], 1)[0].mixture.means, mixture.means)
    assert mixture.columns == ("x",)
    assert_allclose(mixture.means, [[np.average(VALUES, weights=WEIGHTS)]])


def test_resampling_takes_a_path(path):
    result = gm.fit(path, 1)
    assert gm.bootstrap(result, X=path, n_resamples=5).n_resamples == 5
    assert gm.likelihood_ratio_test(str(path), 1, 1).null.mixture.columns == ("x", "n")


@pytest.mark.parametrize("name", ["fit", "bootstrap", "likelihood_ratio_test"])
def test_function_can_be_sent_to_a_process_pool(name):
    assert pickle.loads(pickle.dumps(getattr(gm, name))) is getattr(gm, name)
