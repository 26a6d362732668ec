"""For each heuristic of the search, a problem that it solves and that the search fails without it."""

import numpy as np
import pytest
from shared_data import get_shared_path
from synthetic import compute_agreement, make_clusters, make_mixture

import gaussmix as gm
from gaussmix.fitting.api import fit_dataset
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.options import parse_options
from gaussmix.fitting.search.config import SearchConfig


def fit_with_and_without(switch, X, n_components, covariance_type="full"):
    options = parse_options(n_components, covariance_type)
    return [fit_dataset(open_dataset(X), options, config=SearchConfig(**{switch: is_on})) for is_on in (True, False)]


def compute_gain(switch, X, n_components, covariance_type="full"):
    """In log-likelihood per sample."""
    with_switch, without = fit_with_and_without(switch, X, n_components, covariance_type)
    return (with_switch.log_likelihood - without.log_likelihood) / len(X)


def make_uneven_problem(seed, n_components, n_features, n_samples):
    """Overlapping, stretched clusters of very different sizes."""
    rng = np.random.default_rng(seed)
    shapes = make_mixture(seed, n_components, n_features, spread=4 / n_features**0.5)
    weights = rng.dirichlet(np.full(n_components, 1.5)) + 0.1 / n_components
    return gm.Mixture(weights / weights.sum(), shapes.means, shapes.covariances).sample(n_samples, rng)


def test_variance_splits_find_concentric_clusters():
    X, _ = make_clusters(0, [600, 300], np.zeros((2, 8)), [[1.7], [1]])
    assert compute_gain("use_variance_splits", X, 2) > 0.01


def test_peak_splits_find_a_compact_cluster_inside_a_wide_one():
    X, _ = make_clusters(0, [4000, 40], [[0, 0, 0], [0.6, -0.5, 0.4]], [[1], [0.03]])
    assert compute_gain("use_peak_splits", X, 2) > 0.01


def test_chain_splits_resolve_a_long_chain():
    X, _ = make_clusters(0, [60] * 30, np.arange(30) * 6.0)
    assert compute_gain("use_chain_splits", X, "auto") > 0.05


@pytest.mark.parametrize("seed", range(8))
def test_growth_does_not_stall_on_a_long_chain(seed):
    X, _ = make_clusters(seed, [60] * 30, np.arange(30) * 6.0)
    assert abs(len(gm.fit(X).mixture) - 30) <= 1


def test_kmeans_restart_untangles_a_grid():
    X, _ = make_clusters(1, [60] * 64, 4.5 * np.indices((8, 8)).reshape(2, -1).T)
    assert compute_gain("use_kmeans_restart", X, 64) > 0.005


def test_regularized_start_does_not_chase_an_overfit():
    X, labels = make_clusters(0, [60, 60], [np.zeros(20), np.full(20, 1.1)])
    regularized, searched = fit_with_and_without("use_regularized_start", X, 2)
    assert compute_agreement(labels, regularized.mixture.predict(X)) > 0.95
    assert compute_agreement(labels, searched.mixture.predict(X)) < 0.9


def test_shrinkage_frees_small_components():
    assert compute_gain("use_shrinkage", make_uneven_problem(3, 12, 16, 5000), 12) > 0.002


def test_single_moves_recover_a_missed_cluster():
    assert compute_gain("use_single_moves", make_mixture(8, 12, 2, spread=7).sample(1500, 8), 12) > 0.01


def test_multiple_moves_recover_several_missed_clusters():
    assert compute_gain("use_multiple_moves", np.load(get_shared_path("data/labelled/olive.npz"))["X"], 9) > 0.002


def test_removal_deletes_a_component_that_lies_across_others():
    assert compute_gain("use_removal", np.load(get_shared_path("data/shapes/birch1.npz"))["X"], 100) > 0.001


def test_rare_samples_reveal_a_cluster_that_the_subsample_missed():
    X, _ = make_clusters(3, [40_000, 40_000, 20_000, 10], [[0, 0], [9, 0], [9, 2.4], [-20, 20]])
    assert compute_gain("use_rare_samples", X, 3) > 0.005


def test_enlargement_finds_a_weak_cluster():
    X, _ = make_clusters(0, [190_000, 10_000], [[0, 0], [1.4, 0]])
    assert [len(result.mixture) for result in fit_with_and_without("use_enlargement", X, "auto")] == [2, 1]


def test_size_probes_resolve_many_touching_clusters():
    X, _ = make_clusters(0, [400] * 81, 4.2 * np.indices((9, 9)).reshape(2, -1).T)
    with_probes, without = fit_with_and_without("use_size_probes", X, "auto")
    assert abs(len(with_probes.mixture) - 81) <= 2 < abs(len(without.mixture) - 81)


def test_early_thinning_loses_no_likelihood():
    X = make_mixture(1, 8, 4).sample(6000, 0)
    assert abs(compute_gain("use_early_thinning", X, 8)) < 1e-4
