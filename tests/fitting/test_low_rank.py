"""Mixtures of probabilistic PCA, against scikit-learn's PCA, their dense twins and the laws of EM."""

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import gaussmix as gm


def make_clusters(n_samples=450, n_features=24, n_components=3, rank=2, separation=1.5, seed=0):
    """Every feature has loadings of the same length, so that the noise is the same fraction of each range."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_components, size=n_samples)
    loadings = rng.choice([-1.0, 1.0], (n_components, rank, n_features))
    means = rng.choice([-separation, separation], (n_components, n_features))
    latent = rng.normal(size=(n_samples, rank)) * np.linspace(1, 0.6, rank)
    noise = rng.normal(size=(n_samples, n_features))
    return means[labels] + np.einsum("nr,nrd->nd", latent, loadings[labels]) + noise, labels


def fit_low_rank(X, n_components=3, **options):
    return gm.fit(X, n_components, "low_rank", **({"rank": 2} | options))


def compute_dense_log_likelihood(mixture, X):
    covariances = mixture.loadings @ mixture.loadings.mT + mixture.noise_variances[:, None] * np.eye(X.shape[1])
    components = list(zip(mixture.weights, mixture.means, covariances, strict=True))
    total = 0.0
    for sample, observed in zip(X, ~np.isnan(X), strict=True):
        total += logsumexp(
            [
                np.log(weight)
                + multivariate_normal.logpdf(sample[observed], mean[observed], cov[observed][:, observed])
                for weight, mean, cov in components
            ]
        )
    return total


def assert_same_fit(actual, expected, tolerance=1e-6):
    assert_allclose(actual.mixture.means, expected.mixture.means, atol=tolerance)
    assert_allclose(actual.mixture.covariances, expected.mixture.covariances, atol=tolerance)


@pytest.mark.parametrize(("n_samples", "n_features"), [(300, 20), (40, 90), (400, 300)])
def test_one_component_is_probabilistic_pca_of_the_scaled_features(n_samples, n_features):
    X, _ = make_clusters(n_samples, n_features, 1, rank=3)
    X /= np.ptp(X, axis=0)
    mixture, pca = fit_low_rank(X, 1, rank=3).mixture, PCA(3, svd_solver="full").fit(X)
    # scikit-learn divides by n - 1, and averages the noise over min(n_samples, n_features) dimensions.
    pca.explained_variance_ *= (n_samples - 1) / n_samples
    pca.noise_variance_ = (X.var(axis=0).sum() - pca.explained_variance_.sum()) / (n_features - 3)
    assert_allclose(mixture.logpdf(X), pca.score_samples(X), atol=1e-3)


@pytest.mark.parametrize("missing_fraction", [0.0, 0.2])
def test_log_likelihood_is_that_of_the_dense_twin(missing_fraction):
    X, labels = make_clusters(150, 12, separation=3)
    X[np.random.default_rng(1).random(X.shape) < missing_fraction] = np.nan
    result = fit_low_rank(X)
    assert result.converged
    assert result.log_likelihood == pytest.approx(compute_dense_log_likelihood(result.mixture, X))
    assert adjusted_rand_score(labels, result.mixture.predict(X)) > 0.95


@pytest.mark.parametrize("options", [{}, {"assignment": "hard"}, {"family": "t", "dof": 5}, {"equal_weights": True}])
@pytest.mark.parametrize("seed", range(3))
def test_em_never_loses_likelihood(options, seed):
    X, _ = make_clusters(120, 9, separation=0.4, seed=seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.1 * seed] = np.nan
    objectives = fit_low_rank(X, start=np.nan_to_num(X[:3]), tol=0, max_iter=12, **options).objectives
    assert len(objectives) == 13
    assert np.diff(objectives[1:]).min() > -1e-7


@pytest.mark.parametrize("rank", [1, 3, 5])
def test_rank_is_chosen(rank):
    X, _ = make_clusters(600, 60, rank=rank, separation=1.0)
    assert fit_low_rank(X, rank="auto").mixture.loadings.shape == (3, 60, rank)


def test_number_of_components_is_chosen():
    X, labels = make_clusters(500, 60, n_components=5)
    mixture = fit_low_rank(X, "auto", rank="auto").mixture
    assert adjusted_rand_score(labels, mixture.predict(X)) == 1


def test_clusters_that_share_a_mean_are_told_apart_by_their_axes():
    X, labels = make_clusters(600, 60, n_components=2, rank=4, separation=0.0)
    assert adjusted_rand_score(labels, fit_low_rank(X, 2, rank=4).mixture.predict(X)) > 0.9


def test_units_change_nothing():
    X, _ = make_clusters()
    scales = np.geomspace(1e-8, 1e8, X.shape[1])
    plain, scaled = fit_low_rank(X).mixture, fit_low_rank((X + 1e4) * scales).mixture
    assert_allclose(scaled.means / scales - 1e4, plain.means, atol=1e-5)
    assert_allclose(scaled.covariances / np.outer(scales, scales), plain.covariances, atol=1e-5)


def test_integer_weights_are_repeated_samples():
    X, _ = make_clusters()
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    assert_same_fit(fit_low_rank(X, sample_weight=counts), fit_low_rank(np.repeat(X, counts, axis=0)))


def test_scale_of_sampling_weights_changes_nothing():
    X, _ = make_clusters()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    assert_same_fit(fit_low_rank(X, sample_weight=weights * 1e-6), fit_low_rank(X, sample_weight=weights))


@pytest.mark.parametrize("source", ["chunks", "dask", "device"])
def test_every_source_gives_the_same_fit(source):
    X, _ = make_clusters(8000, 10, separation=3)  # more than a subsample, so that the final run reads the source
    X[::7, 3] = np.nan
    samples = np.array_split(X, 3) if source == "chunks" else array_api_strict.asarray(X)
    if source == "dask":
        samples = pytest.importorskip("dask.array").from_array(X, chunks=(2500, -1))
    assert_same_fit(fit_low_rank(samples), fit_low_rank(X), 0.01)


def test_float32_is_close_to_float64():
    X, _ = make_clusters(separation=0.6)
    options = {"tol": 0, "max_iter": 5}
    assert_same_fit(fit_low_rank(X + 1e3, dtype="float32", **options), fit_low_rank(X + 1e3, **options), 1e-3)


def test_low_rank_start_is_kept_as_given():
    X, _ = make_clusters()
    start = fit_low_rank(X[:200]).mixture
    kept = gm.fit(X, covariance_type="low_rank", start=start, max_iter=0).mixture
    assert_array_equal(kept.loadings, start.loadings)


@pytest.mark.parametrize("start_type", ["full", "diag", "low_rank"])
def test_start_of_another_form_or_rank_keeps_its_order(start_type):
    X, _ = make_clusters()
    start = gm.fit(X, 3, start_type, rank=4 if start_type == "low_rank" else "auto").mixture
    mixture = fit_low_rank(X, start=start).mixture
    assert mixture.loadings.shape[2] == 2
    assert_allclose(mixture.means, start.means, atol=0.3)


def test_start_far_from_every_sample_is_no_error():
    X, _ = make_clusters()
    result = fit_low_rank(X, start=np.stack([X[0], X[1], X[0] + 1e3]), max_iter=5)
    assert np.isfinite(result.log_likelihood)


def test_fixed_means_and_weights_are_held():
    X, _ = make_clusters()
    start = fit_low_rank(X[:100]).mixture
    result = fit_low_rank(X, start=start, fixed={"means": [1], "weights": True})
    assert_array_equal(result.mixture.means[1], start.means[1])
    assert_allclose(result.mixture.weights, start.weights)
    assert result.log_likelihood > start.logpdf(X).sum()


def test_labels_name_the_components():
    X, labels = make_clusters()
    known = np.where(np.arange(len(X)) < 15, labels, -1)
    assert (fit_low_rank(X, labels=known).mixture.predict(X) == labels).mean() > 0.98


@pytest.mark.parametrize("options", [{"noise": True}, {"family": "t"}])
def test_outliers_take_no_component(options):
    X, labels = make_clusters(n_features=50)
    outliers = np.random.default_rng(1).uniform(-12, 12, (45, 50))
    mixture = fit_low_rank(np.concatenate([X, outliers]), **options).mixture
    assert adjusted_rand_score(labels, mixture.predict(X)) > 0.98
    if "noise" in options:
        assert (mixture.predict(outliers) == -1).all()
    else:
        assert mixture.dofs.min() < 10


def test_reg_covar_is_added_to_every_variance():
    X, _ = make_clusters(n_components=1)
    X /= np.ptp(X, axis=0)
    plain, regularized = fit_low_rank(X, 1).mixture, fit_low_rank(X, 1, reg_covar=0.5).mixture
    assert_allclose(regularized.covariances, plain.covariances + 0.5 * np.eye(X.shape[1]), atol=1e-6)


def test_constant_features_change_nothing_else():
    X, _ = make_clusters()
    padded = fit_low_rank(np.column_stack([X, np.zeros(len(X)), np.full(len(X), 1e9)]))
    assert padded.converged
    assert_allclose(padded.mixture.covariances[:, :-2, :-2], fit_low_rank(X).mixture.covariances, atol=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_degenerate_shapes_give_finite_fits(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.choice([1, 2, 5, 40]), rng.choice([1, 2, 6, 50])
    X = rng.normal(size=(n_samples, min(2, n_features))) @ rng.normal(size=(min(2, n_features), n_features))
    X = X.round() if seed % 2 else X
    n_components = min(3, len(np.unique(X, axis=0))) if seed % 3 else "auto"
    rank = max(1, n_features - 1) if seed % 4 == 0 else "auto"
    result = fit_low_rank(X, n_components, rank=rank, max_iter=20)
    assert np.isfinite(result.log_likelihood)
    assert np.isfinite(result.mixture.logpdf(X + 0.1)).all()
