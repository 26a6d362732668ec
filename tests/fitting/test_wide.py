"""Default fits of data with many features."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from shared_data import get_shared_path
from sklearn.covariance import oas
from sklearn.metrics import adjusted_rand_score

import gaussmix as gm
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES
from gaussmix.fitting.wide.partitions import partition_by_kmeans
from gaussmix.fitting.wide.shrunk_m_step import _estimate_intensities


def make_clusters(sizes, n_features, rank=0, distance=14.0, seed=0):
    """Clusters with unit noise and `rank` axes of their own, whose means are about `distance` apart."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    means = rng.normal(size=(len(sizes), n_features)) * distance / np.sqrt(2 * n_features)
    axes = rng.normal(size=(len(sizes), rank, n_features)) * 6 / np.sqrt(n_features)
    factors = np.einsum("nr,nrd->nd", rng.normal(size=(len(labels), rank)), axes[labels])
    return means[labels] + factors + rng.normal(size=factors.shape), labels


def compute_agreement(result, X, labels):
    return adjusted_rand_score(labels, result.mixture.predict(X))


def list_kinds(result):
    return [diagnostic.kind for diagnostic in result.diagnostics]


@pytest.mark.parametrize("covariance_type", [*STRUCTURE_NAMES, "low_rank", "auto"])
def test_every_structure_finds_uneven_clusters(covariance_type):
    X, labels = make_clusters([120, 60, 25, 10], 50)
    assert compute_agreement(gm.fit(X, 4, covariance_type), X, labels) == 1


def test_components_with_enough_samples_are_maximum_likelihood():
    X, labels = make_clusters([300, 200], 70, rank=2)
    result = gm.fit(X, 2)
    assert result.converged
    assert "regularized" in list_kinds(result)
    assert_allclose(result.mixture.covariances, [np.cov(X[labels == k].T, bias=True) for k in range(2)], atol=1e-9)


def test_ample_samples_are_fitted_to_convergence():
    X, _ = make_clusters([4000, 3000], 66, distance=4.0)
    result = gm.fit(X, 2)
    assert result.converged
    assert "regularized" not in list_kinds(result)
    assert gm.fit(X, start=result, tol=0, max_iter=3).log_likelihood - result.log_likelihood < 1e-5 * len(X)


def test_overlapping_clusters_are_not_overfitted():
    X, labels = make_clusters([400, 400], 80, distance=4.0)
    result = gm.fit(X, 2)
    assert compute_agreement(result, X, labels) > 0.7
    assert result.stop_reason in ("early_stopping", "converged")
    continued = gm.fit(X, start=result, tol=0, max_iter=1)
    assert result.converged == (continued.log_likelihood - result.log_likelihood < 1e-6 * len(X))


def test_zero_tolerance_takes_exactly_max_iter_steps():
    X, _ = make_clusters([150, 150], 60)
    assert gm.fit(X, 2, tol=0, max_iter=4).n_iter == 4


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
@pytest.mark.parametrize("has_start", [False, True])
def test_more_features_than_samples_predict_new_samples(covariance_type, has_start):
    X, labels = make_clusters([80, 40, 20], 150, rank=2, distance=20.0)
    start = [X[::2][labels[::2] == k].mean(axis=0) for k in range(3)] if has_start else None
    result = gm.fit(X[::2], 3, covariance_type, start=start)
    assert compute_agreement(result, X[1::2], labels[1::2]) == 1
    one_diagonal = multivariate_normal(X[::2].mean(axis=0), X[::2].var(axis=0))
    assert result.mixture.logpdf(X[1::2]).mean() > one_diagonal.logpdf(X[1::2]).mean()


def test_shrinkage_intensity_is_that_of_scikit_learn():
    X, _ = make_clusters([30], 40, rank=3)
    scales = np.geomspace(0.01, 100, 40)
    intensities = _estimate_intensities(np.cov((X * scales).T, bias=True)[None], scales**2, np.array([30.0]))
    assert_allclose(intensities, [oas(X)[1]])


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_units_and_sample_order_change_no_label(covariance_type):
    X, _ = make_clusters([100, 100, 80], 70, rank=3, distance=5.0)
    changed = (X + 1e5) * np.geomspace(1e-6, 1e6, 70)
    expected = gm.fit(X, 3, covariance_type).mixture.predict(X)
    assert_array_equal(gm.fit(changed[::-1], 3, covariance_type).mixture.predict(changed), expected)


def test_thread_count_changes_no_bit(monkeypatch):
    X, _ = make_clusters([100, 100, 80], 70, rank=3, distance=5.0)
    means = []
    for thread_count in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        means.append(gm.fit(X, 3, "auto").mixture.means)
    assert_array_equal(*means)


@pytest.mark.parametrize("covariance_type", ["spherical", "diag"])
def test_clusters_that_differ_only_in_scale_are_found(covariance_type):
    X, labels = make_clusters([300, 200], 80, distance=0.0)
    X *= 1 + labels[:, None]
    assert compute_agreement(gm.fit(X, 2, covariance_type), X, labels) == 1


@pytest.mark.parametrize("seed", range(3))
def test_shared_factors_do_not_hide_clusters(seed):
    """As in gene expression: far more features than samples, and batch effects that outweigh the classes."""
    X, labels = make_clusters([45, 35, 25], 1000, distance=16.0, seed=seed)
    rng = np.random.default_rng(seed + 100)
    X += rng.normal(size=(len(X), 2)) @ rng.normal(size=(2, 1000)) * 0.3
    assert compute_agreement(gm.fit(X, 3, "auto"), X, labels) > 0.9


@pytest.mark.parametrize("covariance_type", ["full", "auto"])
def test_binary_features(covariance_type):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    X = (rng.random((600, 60)) < rng.beta(0.6, 1, (4, 60))[labels]).astype(float)
    result = gm.fit(X, 4, covariance_type)
    assert compute_agreement(result, X, labels) > 0.98
    assert result.mixture.parameters.covariances.variances.min() > 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {"noise": True},
        {"family": "t"},
        {"assignment": "hard"},
        {"prior": True},
        {"reg_covar": 0.1},
        {"equal_weights": True},
    ],
)
@pytest.mark.parametrize("covariance_type", ["full", "auto"])
def test_options_work_with_missing_values(options, covariance_type):
    X, labels = make_clusters([130, 110], 48)
    X[::10, :3] = np.nan
    assert compute_agreement(gm.fit(X, 2, covariance_type, **options), X, labels) == 1


def make_images(size, n_features, seed=0):
    """Three overlapping classes whose pixels are clipped at 0, more often in faint images and near the border."""
    X, labels = make_clusters([size] * 3, n_features, rank=3, distance=9.0, seed=seed)
    brightness = np.random.default_rng(seed).normal(0, 0.5, (len(X), 1))
    return np.maximum(X + brightness - np.linspace(-3, 3.5, n_features), 0), labels


@pytest.mark.parametrize("shape", [(200, 80), (5000, 66)])
@pytest.mark.parametrize("options", [{"noise": True}, {"family": "t"}, {"family": "t", "prior": True}])
def test_robust_fits_do_not_collapse_onto_blank_pixels(options, shape):
    X, labels = make_images(*shape)
    mixture = gm.fit(X[::2], 3, **options).mixture
    assert adjusted_rand_score(labels[1::2], mixture.predict(X[1::2])) > 0.9
    if "family" in options:  # a collapse takes them to 0.5, and a posterior mode's smaller volume lowers them
        assert mixture.dofs.min() > (2 if "prior" in options else 4)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "VEV"])
@pytest.mark.parametrize(("dof", "expected_range"), [(4, (3, 7)), (1e6, (50, 201))])
def test_degrees_of_freedom_are_recovered_with_fewer_samples_than_features(covariance_type, dof, expected_range):
    X, labels = make_clusters([60, 60], 80, rank=2, distance=0.0)
    X /= np.sqrt(np.random.default_rng(1).chisquare(dof, (len(X), 1)) / dof)
    dofs = gm.fit(X + 3 * labels[:, None], 2, covariance_type, family="t").mixture.dofs
    assert expected_range[0] < dofs.mean() < expected_range[1]


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "low_rank", "auto"])
def test_noise_component_takes_scattered_samples(covariance_type):
    X, labels = make_clusters([150, 120], 70)
    X[::10], labels[::10] = np.random.default_rng(1).uniform(-6, 6, X[::10].shape), -1
    mixture = gm.fit(X, 2, covariance_type, noise=True).mixture
    assert_array_equal(mixture.predict(X), labels)
    assert mixture.noise_weight == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("covariance_type", ["full", "low_rank"])
@pytest.mark.parametrize("options", [{"noise": True}, {"family": "t"}])
def test_gross_error_and_far_clusters_widen_no_robust_component(covariance_type, options):
    X, labels = make_clusters([200, 200], 60)
    X[:, 0] += 1e4 * labels
    X[0, 1] *= 1e5
    result = gm.fit(X, 2, covariance_type, **options)
    assert compute_agreement(result, X[1:], labels[1:]) == 1
    assert result.mixture.variances.max() < 4


@pytest.mark.parametrize("covariance_type", ["full", "diag", "low_rank", "auto"])
@pytest.mark.parametrize("offset", [30, 300, 1e4, 1e9])
def test_far_cluster_and_gross_outlier_hide_no_other_cluster(covariance_type, offset):
    X, labels = make_clusters([100, 60, 40], 60)
    X[labels == 0] += offset
    result = gm.fit(np.concatenate([X, X[-1:] - 50 * offset]), 4, covariance_type)
    assert compute_agreement(result, X, labels) == 1


def test_labels_name_the_components():
    X, labels = make_clusters([50, 80, 120], 60)
    known = np.where(np.arange(len(X)) % 10 == 0, labels, -1)
    assert_array_equal(gm.fit(X, 3, labels=known).mixture.predict(X), labels)


@pytest.mark.parametrize(("n_components", "rank"), [(1, 0), (1, 3), (2, 0), (5, 2), (13, 0)])
def test_size_and_structure_are_chosen(n_components, rank):
    X, labels = make_clusters([60] * n_components, 120, rank, distance=20.0)
    result = gm.fit(X)
    assert compute_agreement(result, X, labels) == 1
    assert (result.covariance_type == "low_rank") == (rank > 0)


def test_auto_is_not_won_by_nearly_constant_features():
    X, labels = make_clusters([150, 150], 60, rank=4)
    rare_values = np.random.default_rng(0).random((300, 60)) < 0.005
    X = np.column_stack([X.round(), rare_values])
    result = gm.fit(X, 2, "auto")
    assert result.covariance_type == "low_rank"
    assert compute_agreement(result, X, labels) == 1


def test_max_components_limits_the_choice():
    X, _ = make_clusters([40] * 6, 60, distance=20.0)
    assert len(gm.fit(X, max_components=3).mixture.weights) <= 3


def test_auto_includes_low_rank_on_narrower_data():
    X, labels = make_clusters([150, 150], 30, rank=2)
    result = gm.fit(X, 2, "auto")
    assert result.covariance_type == "low_rank"
    assert compute_agreement(result, X, labels) == 1


def test_auto_with_many_components_stays_in_bounded_memory():
    X, labels = make_clusters([15] * 40, 384, distance=40.0)
    gm.fit(X[:50, :60], 2, "auto")  # imports and compiles
    tracemalloc.start()
    try:
        result = gm.fit(X, 40, "auto")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 40 * 384**2 * 8  # one set of full covariances
    assert all(row.covariance_type.endswith(("I", "low_rank")) for row in result.selection)
    assert compute_agreement(result, X, labels) == 1


def test_progress_callback_can_end_the_search():
    def interrupt(progress):
        raise InterruptedError(progress.stage)

    with pytest.raises(InterruptedError, match="search"):
        gm.fit(make_clusters([50, 50], 60)[0], 2, progress=interrupt)


@pytest.mark.parametrize(
    ("seed", "covariance_type"), list(itertools.product(range(8), ["full", "VEV", "diag", "auto"]))
)
def test_degenerate_shapes_give_finite_fits(seed, covariance_type):
    rng = np.random.default_rng(seed)
    n_samples, rank = [1, 2, 7, 40][seed % 4], rng.choice([1, 3, 50])
    X = rng.normal(size=(n_samples, rank)) @ rng.normal(size=(rank, 50))
    X[:, :5] = 3.0
    X = X.round() if seed > 3 else X
    for n_components in min(3, n_samples), "auto":
        result = gm.fit(X, n_components, covariance_type)
        assert np.isfinite(result.log_likelihood)
        assert np.isfinite(result.mixture.logpdf(X + 0.1)).all()


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_finds_every_separated_cluster(seed):
    rng = np.random.default_rng(seed)
    X, labels = make_clusters(rng.integers(3, 80, 20), 16, distance=40.0, seed=seed)
    found = partition_by_kmeans(X.astype(np.float32), np.full(len(X), 1 / len(X), np.float32), 20)
    assert adjusted_rand_score(labels, found) == 1


@pytest.mark.parametrize(("name", "min_agreement"), [("usps358", 0.78), ("digits", 0.73)])
def test_low_rank_finds_handwritten_digits(name, min_agreement):
    data = np.load(get_shared_path(f"data/labelled/{name}.npz"))
    X, labels = data["X"].astype(float), data["y"]
    assert compute_agreement(gm.fit(X, int(labels.max()) + 1, "low_rank", max_iter=10), X, labels) >= min_agreement


@pytest.mark.parametrize("spread", [10, 100, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_size_of_distant_wide_clusters(seed, spread):
    """Their distances set the features' ranges, and leave the clusters themselves below float32's resolution."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(6, size=400)
    X = rng.normal(size=(400, 200)) + spread * rng.normal(size=(6, 200))[labels]
    assert adjusted_rand_score(labels, gm.fit(X).mixture.predict(X)) == 1
