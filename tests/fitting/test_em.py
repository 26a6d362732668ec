import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm

COVARIANCE_TYPES = st.sampled_from(["full", "diag", "tied", "spherical"])
SEEDS = st.integers(0, 999)


def make_samples(seed, n=240):
    return synthetic.make_mixture(seed, 3, 2, spread=5).sample(n, seed)


@given(SEEDS, COVARIANCE_TYPES, st.sampled_from(["soft", "hard"]), st.sampled_from([None, True]))
def test_history_grows_by_splits_and_is_monotone(seed, covariance_type, assignment, prior):
    result = gm.fit(make_samples(seed), 3, covariance_type, assignment, prior, keep_history=True)
    history = result.history
    assert (history[0].event, len(history[0].mixture)) == ("start", 1)
    assert history[-1].mixture == result.mixture
    for before, step in itertools.pairwise(history):
        assert (step.event == "split") == (len(step.mixture) > len(before.mixture))
        assert step.event != "step" or step.objective >= before.objective - 1e-9


@given(SEEDS, COVARIANCE_TYPES)
def test_order_repeats_and_zero_weights_change_nothing(seed, covariance_type):
    X, rng = make_samples(seed), np.random.default_rng(seed)
    weights = rng.integers(0, 4, len(X))
    weighted = gm.fit(X, 3, covariance_type, sample_weight=weights)
    repeated = gm.fit(rng.permutation(np.repeat(X, weights, axis=0)), 3, covariance_type)
    assert weighted.mixture == repeated.mixture
    assert weighted.bic == repeated.bic


@given(SEEDS, st.sampled_from(["full", "diag", "tied"]))
def test_units_transform_the_result(seed, covariance_type):
    X, scales, shifts = make_samples(seed), np.array([1e-9, 1e7]), np.array([1e-4, -1e13])
    moved = gm.fit(X, 3, covariance_type).mixture.transform(np.diag(scales), shifts)
    synthetic.assert_same_mixture(gm.fit(X * scales + shifts, 3, covariance_type).mixture, moved, 0.02)


def test_hard_components_are_the_moments_of_their_own_samples():
    X = make_samples(0)
    result = gm.fit(X, 3, assignment="hard")
    labels = synthetic.compute_log_joint(result.mixture, X).argmax(axis=1)
    for k, g in enumerate(result.mixture):
        assert_allclose(g.mean, X[labels == k].mean(axis=0))
        assert_allclose(g.covariance, np.cov(X[labels == k].T, ddof=0))
    assert_allclose(result.log_likelihood, synthetic.compute_log_density(result.mixture, X).sum())


@pytest.mark.parametrize("seed", range(6))
def test_converged_means_near_the_limit(seed):
    X = synthetic.make_mixture(seed, 3, 2, spread=1.2).sample(20_000, seed)
    result = gm.fit(X, 3)
    assert result.converged
    assert gm.fit(X, start=result, tol=0, max_iter=1000).log_likelihood - result.log_likelihood < 5e-6 * len(X)


def test_max_iter_is_not_convergence():
    result = gm.fit(make_samples(1), start=[[0, 0], [0.1, 0], [0, 0.1]], max_iter=2)
    assert (result.converged, result.n_iter) == (False, 2)


def test_a_start_keeps_its_order():
    X, _ = synthetic.make_clusters(0, [100, 300, 200], [0, 20, 40])
    assert_allclose(gm.fit(X, start=[38, 2, 21]).mixture.means.ravel(), [40, 0, 20], atol=0.3)
    assert_allclose(gm.fit(X, 3).mixture.means.ravel(), [20, 40, 0], atol=0.3)


def fit_means(X):
    return gm.fit(X, 3).mixture.means


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_same_bits_for_any_threads_layout_or_process(monkeypatch):
    X = make_samples(2, 60_000).astype(np.float32)
    expected, frozen = fit_means(X), np.asfortranarray(X)
    frozen.flags.writeable = False
    with ThreadPoolExecutor(3) as threads:
        actual = list(threads.map(fit_means, [frozen, X.astype(float), np.repeat(X, 2, axis=1)[:, ::2]]))
    with multiprocessing.get_context("fork").Pool(1) as processes:
        actual.append(processes.apply_async(fit_means, [X]).get(60))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for means in (*actual, fit_means(X)):
        assert_array_equal(means, expected)


def test_progress_can_end_a_fit():
    def stop(progress):
        if progress.n_components == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gm.fit(make_samples(0), 3, progress=stop)


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        ([[1, 2], [3, np.inf]], {}, "infinity in row 1, column 1"),
        ([[1, 2], [3, np.inf]], {"sample_weight": [1, 0]}, "infinity"),
        ([[1, np.nan], [2, np.nan]], {"columns": ["a", "b"]}, "'b' is missing"),
        ([1, 1, 2, 2], {"n_components": 3}, "2 distinct samples"),
        (np.empty((0, 2)), {}, "no samples"),
        ([1, 2], {"sample_weight": [0, 0]}, "weight of zero"),
        ([1, 2], {"sample_weight": [1, -1]}, "row 1"),
        ([1, 1e200], {}, "Rescale"),
        (["a", "b"], {}, "real numbers"),
        ([1, 2], {"n_components": 0}, "n_components"),
        ([1, 2], {"n_components": 10**6}, "limit"),
        (np.zeros((2, 10_001)), {}, "limit"),
        (np.zeros((2, 9_000)), {"n_components": 1}, "diag"),
        ([1, 2], {"covariance_type": "round"}, "spherical"),
        ([1, 2], {"assignment": "firm"}, "hard"),
        ([1, 2], {"prior": "weak"}, "NormalInverseWishart"),
        ([1, 2, 3], {"start": [1, 2], "n_components": 3}, "start has 2"),
        (iter([np.eye(2)]), {}, "only once"),
    ],
)
def test_bad_input_is_named(X, options, cause):
    with pytest.raises(ValueError, match=cause):
        gm.fit(X, **options)
