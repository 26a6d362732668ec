"""The float32 kernels against the float64 ones, and the fits that mix them."""

from dataclasses import replace

import numpy as np
import pytest
from conformance import assert_statistics_close, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm
from gaussmix.compute import threads
from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.covariance import FullCovariance
from gaussmix.compute.cpu import bound as bound_pass
from gaussmix.compute.cpu import launch
from gaussmix.compute.cpu.batch import CpuBatch
from gaussmix.compute.parameters import create_parameters
from gaussmix.fitting.em.loop import StoppingRule, run_em
from gaussmix.fitting.em.precision import run_mixed_precision_em

FLOAT32 = EStepOptions(dtype="float32")


@pytest.fixture
def float32_flags(monkeypatch):
    """Whether each pass so far, or the last pass of each fused run, has run a float32 kernel."""
    flags, get_kernel = [], launch.get_kernel

    def record_dtype(is_float32, is_extended):
        flags.append(is_float32)
        return get_kernel(is_float32, is_extended)

    def record_last_dtype(bound):
        flags.append(bool(bound.counters[bound_pass._IS_FLOAT32]))
        release_assistants(bound)

    release_assistants = bound_pass.BoundPass.release_assistants
    monkeypatch.setattr(bound_pass.BoundPass, "release_assistants", record_last_dtype)
    monkeypatch.setattr(launch, "get_kernel", record_dtype)
    return flags


@settings(max_examples=120)
@given(
    n_samples=st.integers(100, 1200),
    n_features=st.sampled_from([1, 2, 3, 4, 5, 8, 9, 17, 33, 70]),
    n_components=st.integers(1, 9),
    form=st.sampled_from(["diagonal", "full"]),
    offset=st.sampled_from([0.0, 1e6]),
    features=st.sets(st.sampled_from(["missing", "student", "noise", "labels", "intervals"])),
)
def test_float32_is_close_to_float64(n_samples, n_features, n_components, form, offset, features):
    batch, parameters = make_problem(n_samples, n_features, n_components, form, features=features)
    prepared = CpuBatch(batch._replace(X=batch.X + offset))
    parameters = replace(parameters, means=parameters.means + offset)
    actual, expected = prepared.accumulate_statistics(parameters, FLOAT32), prepared.accumulate_statistics(parameters)
    assert actual.log_likelihood != expected.log_likelihood
    occupied = np.flatnonzero(expected.occupancy > 0.1)
    assert_statistics_close(actual.take(occupied), expected.take(occupied), 2e-5)
    for operation in prepared.compute_log_density, prepared.compute_responsibilities:
        assert_allclose(operation(parameters, FLOAT32), operation(parameters), atol=1e-4)
    assert np.mean(prepared.predict_labels(parameters, FLOAT32) == prepared.predict_labels(parameters)) > 0.99


@pytest.mark.parametrize("hard", [False, True])
def test_groups_in_float32_equal_separate_mixtures(hard, float32_flags):
    batch, parameters = make_problem(700, 5, 4)
    jobs = np.array([[0, 333, 0], [333, 700, 2]])
    statistics = CpuBatch(batch).accumulate_groups(parameters, jobs, FLOAT32._replace(hard=hard))
    assert float32_flags == [True]
    second = CpuBatch(Batch(batch.X[333:], batch.weights[333:]))
    expected = second.accumulate_statistics(parameters.take([2, 3]), EStepOptions(hard))
    assert_allclose(statistics.get_group_log_likelihoods(2)[1], expected.log_likelihood, rtol=1e-6)
    assert_allclose(statistics.covariances.values[2:], expected.covariances.values, atol=1e-5)


@pytest.mark.parametrize(
    "hazard", ["distant", "collinear", "tiny_units", "huge_units", "tiny_weights", "outlier", "far_start"]
)
def test_unsafe_input_gets_the_float64_result(hazard):
    scale = {"tiny_units": 1e-30, "huge_units": 1e30}.get(hazard, 1.0)
    correlation = 1 - 1e-8 if hazard == "collinear" else 0.3
    covariances = FullCovariance(np.array([[[1, correlation], [correlation, 1]]] * 2) * scale**2)
    means = np.array([[0, 0], [1, 1]]) * scale * (1e5 if hazard == "distant" else 3)
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], covariances.values[0], 200) + means[np.arange(200) % 2]
    X += 1e4 * (hazard == "far_start")
    X[7] += 1e40 * (hazard == "outlier")
    prepared = CpuBatch(Batch(X, np.full(200, 1e-50 if hazard == "tiny_weights" else 1.0)))
    parameters = create_parameters(np.full(2, 0.5), means, covariances)
    actual = prepared.accumulate_statistics(parameters, FLOAT32)
    expected = prepared.accumulate_statistics(parameters, EStepOptions(cutoff=-16.0))
    assert actual.log_likelihood == expected.log_likelihood
    assert_array_equal(actual.covariances.values, expected.covariances.values)
    assert prepared.has_finite_scores


@pytest.mark.parametrize("options", [FLOAT32, EStepOptions(cutoff=-16.0)], ids=["float32", "truncated"])
def test_thread_count_does_not_change_the_bits(options, monkeypatch):
    batch, parameters = make_problem(6000, 6, 60, separation=3)
    results = []
    for thread_count in 1, 3:
        monkeypatch.setattr(threads, "get_thread_count", lambda count=thread_count: count)
        results.append(CpuBatch(batch).accumulate_statistics(parameters, options))
    assert_statistics_close(*results, tolerance=0)


def draw_overlapping_clusters(n_samples):
    truth = gm.Mixture([0.5, 0.3, 0.2], np.eye(3, 6) * 2, [np.eye(6)] * 3)
    return truth.sample(n_samples, random_state=0) + 1e4, truth.means + 1e4 + 0.5


def test_small_fit_does_not_use_float32(float32_flags):
    gm.fit(draw_overlapping_clusters(500)[0], 3)
    assert float32_flags and not any(float32_flags)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_mixed_precision_fit_ends_in_float64(covariance_type, float32_flags):
    X, start = draw_overlapping_clusters(40_000)
    expected = gm.fit(X, 3, covariance_type, start=start, dtype="float64")
    assert not any(float32_flags)
    actual = gm.fit(X, 3, covariance_type, start=start, keep_history=True)
    assert sum(float32_flags) >= 3
    assert actual.converged
    assert_allclose(actual.log_likelihood, actual.mixture.logpdf(X).sum(), rtol=1e-13)
    assert_allclose(actual.log_likelihood, expected.log_likelihood, atol=2e-6 * len(X), rtol=0)
    assert_allclose(actual.mixture.weights @ actual.mixture.means, X.mean(axis=0), atol=1e-9, rtol=0)
    assert (np.diff([entry.objective for entry in actual.history]) >= 0).all()


@pytest.mark.parametrize("n_samples", [300, 40_000])
@pytest.mark.parametrize("covariance_type", ["full", "diag", "VEV"])
def test_float32_fit_converges(covariance_type, n_samples, float32_flags):
    X, start = draw_overlapping_clusters(n_samples)
    actual = gm.fit(X, 3, covariance_type, start=start, dtype="float32")
    assert actual.converged and any(float32_flags[-3:])
    polished = gm.fit(X, 3, covariance_type, start=actual.mixture, dtype="float64")
    assert polished.log_likelihood - actual.mixture.logpdf(X).sum() < 1e-5 * n_samples


@pytest.mark.parametrize("max_iter", [1, 2, 3, 5])
def test_mixed_precision_fit_takes_max_iter_steps(max_iter):
    X, start = draw_overlapping_clusters(40_000)
    results = [gm.fit(X, 3, start=start, max_iter=max_iter, dtype=dtype) for dtype in ("auto", "float64")]
    assert results[0].n_iter == results[1].n_iter
    assert results[0].stop_reason == "max_iter"


@pytest.mark.parametrize("n_components", [3, 50])
def test_mixed_precision_fit_ends_where_an_exact_run_does(n_components):
    batch, parameters = make_problem(40_000 if n_components == 3 else 6000, 5, n_components, separation=2.5)
    prepared, calls, objectives = CpuBatch(batch), [], []

    class MaximumLikelihood:
        hard = False

        def update_parameters(self, statistics, previous=None):
            weights = statistics.occupancy / statistics.total_weight
            return create_parameters(weights, statistics.means, statistics.covariances)

        def compute_objective(self, parameters, statistics):
            return statistics.log_likelihood

    def accumulate(parameters, options):
        calls.append(options)
        return prepared.accumulate_statistics(parameters, options)

    rule = StoppingRule(1e-6, 25)
    expected = run_em(prepared.accumulate_statistics, MaximumLikelihood(), parameters, rule)
    actual = run_mixed_precision_em(
        accumulate, MaximumLikelihood(), parameters, rule, lambda *iterate: objectives.append(iterate[1]),
        requested="auto", n_samples=10**6, lbfgs=None, is_feasible=True,
    )  # fmt: skip
    assert calls[0] == EStepOptions(False, -16.0, "float32") and calls[-2:] == [EStepOptions()] * 2
    assert actual.objective == prepared.accumulate_statistics(actual.parameters).log_likelihood
    assert_allclose(actual.objective, expected.objective, rtol=1e-6 if n_components == 3 else 1e-4)
    assert len(objectives) == len(actual.objectives) <= rule.max_iter + 1
    assert (np.diff(actual.objectives) >= 0).all()
