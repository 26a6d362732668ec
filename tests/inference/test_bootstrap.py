"""Bootstrap standard errors, against mclust, closed forms and separate fits."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import get_shared_path

import gaussmix as gm
from gaussmix.inference import lockstep
from gaussmix.inference.bootstrap import match_components

SEPARATED = gm.Mixture([0.7, 0.3], [[0, 0], [12, 9]], [np.eye(2), [[4, 1], [1, 1]]])
OVERLAPPING = gm.Mixture([0.6, 0.4], [[0, 0], [3, 1]], [np.eye(2), [[1, 0.5], [0.5, 1]]])


@pytest.fixture(scope="module")
def X():
    return SEPARATED.sample(300, random_state=0)


def test_faithful_matches_mclust():
    table = gm.read_table(get_shared_path("data/tables/faithful.csv"))
    errors = gm.bootstrap(gm.fit(table, 2), table, random_state=0).standard_errors
    assert_allclose(errors.weights, 0.0295, rtol=0.1)
    assert_allclose(errors.means, [[0.0344, 0.447], [0.0300, 0.633]], rtol=0.1)


def test_acidity_with_equal_variances_matches_mclust():
    table = gm.read_table(get_shared_path("data/tables/acidity.csv"))
    errors = gm.bootstrap(gm.fit(table, 2, "tied"), table, random_state=0).standard_errors
    assert_allclose(errors.weights, 0.040, rtol=0.1)
    assert_allclose(errors.means[:, 0], [0.045, 0.069], rtol=0.1)
    assert_allclose(errors.covariances, 0.024, rtol=0.1)


def test_separated_components_match_closed_forms(X):
    result = gm.fit(X, 2)
    b, mixture = gm.bootstrap(result, X, random_state=0), result.mixture
    expected = np.sqrt(mixture.variances / (len(X) * mixture.weights[:, None]))
    assert_allclose(b.standard_errors.means, expected, rtol=0.1)
    assert_allclose(b.standard_errors.weights, np.sqrt(mixture.weights.prod() / len(X)), rtol=0.1)
    low, high = b.confidence_interval(0.9)
    assert_allclose((mixture.means - low.means) / expected, 1.645, rtol=0.15)
    assert_allclose((high.means - mixture.means) / expected, 1.645, rtol=0.15)
    assert (low.covariances < mixture.covariances).all() and (mixture.covariances < high.covariances).all()


@pytest.mark.parametrize(
    "options",
    [{"covariance_type": name} for name in ("full", "diag", "spherical", "tied", "EEI", "EII")]
    + [{"equal_weights": True}, {"assignment": "hard"}, {"reg_covar": 0.1}],
    ids=str,
)
def test_lockstep_matches_separate_runs(monkeypatch, options):
    X = OVERLAPPING.sample(300, random_state=1)
    result = gm.fit(X, 2, **options)
    together = gm.bootstrap(result, X, 12, 0).distribution
    monkeypatch.setattr(lockstep, "_MAX_ITERATIONS", 2)
    finished_separately = gm.bootstrap(result, X, 12, 0).distribution
    monkeypatch.setattr(lockstep, "_MAX_WORK", 0)
    separate = gm.bootstrap(result, X, 12, 0).distribution
    for name in ("weights", "means", "covariances"):
        assert_allclose(getattr(together, name), getattr(separate, name), atol=0.01)
        assert_allclose(getattr(finished_separately, name), getattr(separate, name), atol=0.01)


@pytest.mark.parametrize(
    "options",
    [{"covariance_type": "VEV"}, {"prior": True}, {"family": "t"}, {"noise": True}, {"covariance_type": "low_rank"}],
    ids=str,
)
def test_other_models_have_the_errors_of_their_means(X, options):
    result = gm.fit(X, 2, **options)
    errors = gm.bootstrap(result, X, 60, 0).standard_errors
    assert_allclose(errors.means, np.sqrt(SEPARATED.variances / [[210], [90]]), rtol=0.35)
    assert (errors.dofs is not None, errors.noise_weight is not None) == ("family" in options, "noise" in options)


@pytest.mark.parametrize("covariance_type", ["full", "low_rank"])
def test_regularized_fit_of_wide_data_has_the_errors_of_its_means(covariance_type):
    X = np.random.default_rng(0).normal(size=(120, 60)) + 3 * (np.arange(120) % 2)[:, None]
    result = gm.fit(X, 2, covariance_type)
    assert "regularized" in [diagnostic.kind for diagnostic in result.diagnostics]
    errors = gm.bootstrap(result, X, 12, 0).standard_errors
    assert_allclose(np.sqrt(np.mean(errors.means**2)), 60**-0.5, rtol=0.15)


def test_frequency_weights_are_counts_and_sampling_weights_have_no_scale(X):
    def compute_errors(weight):
        weights = np.full(len(X), weight)
        return gm.bootstrap(gm.fit(X, 2, sample_weight=weights), X, 400, 0, sample_weight=weights).standard_errors.means

    unweighted = compute_errors(1.0)
    assert_allclose(compute_errors(4.0), unweighted / 2, rtol=0.15)
    assert_allclose(compute_errors(20.5), unweighted, rtol=1e-6)


def test_missing_values_raise_only_their_feature_error():
    X = gm.Gaussian([0, 0], np.eye(2)).sample(400, random_state=0)
    X[100:, 1] = np.nan
    errors = gm.bootstrap(gm.fit(X, 1), X, 150, 0).standard_errors
    assert_allclose(errors.means[0], np.nanstd(X, axis=0) / [20, 10], rtol=0.2)


def test_fixed_parameters_have_no_error_and_labels_are_required(X):
    result = gm.fit(X, start=SEPARATED, fixed={"means": [1]})
    errors = gm.bootstrap(result, X, 20, 0).standard_errors
    assert (errors.means[1] == 0).all() and (errors.means[0] > 0.03).all()
    labels = np.arange(len(X)) % 2
    result = gm.fit(X, 2, labels=labels)
    errors = gm.bootstrap(result, X, 100, 0, labels=labels).standard_errors
    assert_allclose(errors.means, np.tile(X.std(axis=0) / 150**0.5, (2, 1)), rtol=0.25)
    with pytest.raises(ValueError, match="labels must be those of the fit"):
        gm.bootstrap(result, X)


def test_components_that_differ_only_in_correlation_are_matched():
    covariances = [[[1, correlation], [correlation, 1]] for correlation in (0.9, -0.9, 0)]
    reference = gm.Mixture(np.full(3, 1 / 3), np.zeros((3, 2)), covariances).parameters
    order = np.array([1, 2, 0, 0, 2, 1])
    assert_array_equal(order[match_components(reference.take(order), reference)], [0, 1, 2, 0, 1, 2])


def test_result_does_not_depend_on_threads_or_chunks(monkeypatch, X):
    result, fractions = gm.fit(X, 2), []
    expected = gm.bootstrap(result, X, 600, 5).distribution.means
    monkeypatch.setattr(sys.modules["gaussmix.compute.threads"], "get_thread_count", lambda: 3)
    actual = gm.bootstrap(result, [X[:100], X[100:]], 600, 5, progress=fractions.append).distribution.means
    assert_array_equal(actual, expected)
    assert max(fractions) == 1


def test_invalid_arguments_are_refused(X):
    result = gm.fit(X, 2)
    for arguments, message in [
        ((result.mixture, X), "FitResult"),
        ((result, X[1:]), "shape"),
        ((result, X + 1), "those of the fit"),
        ((result, X, 1), "n_resamples"),
        ((result, X, 10**9), "limit"),
        ((gm.fit(X, 2, sample_weight=np.arange(300) % 3), X), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            gm.bootstrap(*arguments)
    with pytest.raises(ValueError, match="confidence_level"):
        gm.bootstrap(result, X, 5).confidence_interval(95)
