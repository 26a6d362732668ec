"""The Array API backend against SciPy, and the other backends against it."""

import os
import platform
import subprocess
import sys
from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
from conformance import (
    FORMS,
    assert_backends_agree,
    assert_statistics_close,
    compute_reference_log_joint,
    compute_reference_moments,
    make_problem,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from gaussmix.compute.array_api.batch import ArrayBatch
from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.cpu.batch import CpuBatch
from gaussmix.compute.statistics import merge_statistics

FEATURE_SETS = [(), ("missing",), ("student", "labels"), ("noise", "labels"), ("missing", "student", "noise")]


@pytest.mark.parametrize("separation", [1, 1e4])
@pytest.mark.parametrize("features", FEATURE_SETS, ids="+".join)
@pytest.mark.parametrize("form", FORMS)
def test_array_backend_equals_scipy(form, features, separation):
    problem = batch, parameters = make_problem(24, 5, 2, form, features=features, separation=separation)
    prepared = ArrayBatch(batch)
    expected = logsumexp(compute_reference_log_joint(problem), axis=1)
    assert_allclose(prepared.compute_log_density(parameters), expected, rtol=1e-10)
    statistics = prepared.accumulate_statistics(parameters)
    occupancy, mean, covariance = compute_reference_moments(problem, 1)
    assert_allclose(statistics.log_likelihood, batch.weights @ expected, rtol=1e-10)
    assert_allclose(statistics.occupancy[1], occupancy)
    assert_allclose(statistics.means[1], mean)
    assert_allclose(statistics.covariances.variances[1], covariance.diagonal())
    if form == "full":
        assert_allclose(statistics.covariances.values[1], covariance, atol=1e-9)
    if form == "low_rank":
        assert_allclose(statistics.covariances.products[1], statistics.covariances.basis[1] @ covariance, atol=1e-9)


def test_dof_gradient_equals_a_finite_difference():
    batch, parameters = make_problem(50, 4, 2, features=["student", "missing"])
    statistics, step = CpuBatch(batch).accumulate_statistics(parameters), np.array([1e-6, 0])
    shifted = CpuBatch(batch).accumulate_statistics(replace(parameters, dofs=parameters.dofs + step))
    difference = (shifted.log_likelihood - statistics.log_likelihood) / step[0]
    assert_allclose(statistics.tails.dof_gradients[0] * statistics.occupancy[0], difference, rtol=1e-4)


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_interval_variances_equal_an_average_over_noise(form):
    batch, parameters = make_problem(30, 2, 1, form, features=["intervals"])
    corners = [batch.X + np.sqrt(batch.interval_variances) * [a, b] for a in (-1, 1) for b in (-1, 1)]
    expected = CpuBatch(Batch(np.vstack(corners), np.tile(batch.weights / 4, 4))).accumulate_statistics(parameters)
    assert_statistics_close(CpuBatch(batch).accumulate_statistics(parameters), expected)


@settings(max_examples=120)
@given(
    n_samples=st.integers(1, 600),
    n_features=st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 13, 17, 33, 70, 101]),
    n_components=st.integers(1, 9),
    form=st.sampled_from(["diagonal", "full"]),
    hard=st.booleans(),
    separation=st.sampled_from([0.5, 20.0]),
    features=st.sets(st.sampled_from(["missing", "student", "noise", "labels", "intervals"])),
)
def test_cpu_backend_conforms(n_samples, n_features, n_components, form, hard, separation, features):
    if "missing" in features and n_features > 20:
        n_samples = n_samples % 20 + 1  # the oracle inverts a matrix per sample and component
    batch, parameters = make_problem(
        n_samples, n_features, n_components, form, separation=separation, features=features
    )
    assert_backends_agree(CpuBatch(batch), ArrayBatch(batch), parameters, hard)


@pytest.mark.parametrize("features", FEATURE_SETS, ids="+".join)
@pytest.mark.parametrize("form", FORMS)
def test_array_backend_uses_only_the_array_api(form, features):
    batch, parameters = make_problem(40, 4, 3, form, features=features)
    strict = Batch(*(array_api_strict.asarray(a) if isinstance(a, np.ndarray) else a for a in batch))
    prepared = ArrayBatch(strict)
    prepared.block_bytes = 4000
    assert_backends_agree(prepared, prepare_batch(batch, parameters), parameters, hard="labels" in features)


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_memory_layout_does_not_change_the_bits(form):
    batch, parameters = make_problem(1003, 11, 4, form)
    X = batch.X.astype(np.float32).astype(float)
    read_only = X.copy()
    read_only.flags.writeable = False
    layouts = [X.astype(np.float32), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], read_only]
    layouts += [np.repeat(X, 3, axis=0)[::3], X[::-1].copy()[::-1], np.asfortranarray(X, np.float32)]
    expected = CpuBatch(Batch(X)).accumulate_statistics(parameters)
    for layout in layouts:
        actual = CpuBatch(Batch(layout)).accumulate_statistics(parameters)
        assert_array_equal(actual.covariances.values, expected.covariances.values)


@given(st.integers(1, 299), st.sampled_from(FORMS), st.sampled_from([0, 1e8]), st.sampled_from(FEATURE_SETS))
def test_merged_halves_equal_the_whole(split_index, form, offset, features):
    batch, parameters = make_problem(300, 3, 4, form, features=set(features) - {"labels"})
    parameters = replace(parameters, means=parameters.means + offset)

    def accumulate(span):
        part = Batch(batch.X[span] + offset, batch.weights[span], batch.has_missing)
        return prepare_batch(part, parameters).accumulate_statistics(parameters)

    merged = merge_statistics(accumulate(slice(split_index)), accumulate(slice(split_index, None)))
    assert_statistics_close(merged, accumulate(slice(None)), 1e-8 if offset else 1e-12)


@pytest.mark.parametrize("features", [(), ("student",), ("noise",)], ids="+".join)
@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_infinite_value_is_detected_at_any_index(form, features):
    batch, parameters = make_problem(70, 40, 4, form, separation=20, features=features)
    for value, index in [(np.nan, (69, 39)), (np.inf, (33, 38)), (-np.inf, (0, 0)), (1.0, (5, 5))]:
        X = batch.X.copy()
        X[index] = value
        prepared = CpuBatch(Batch(X))
        prepared.predict_labels(parameters)
        assert prepared.has_finite_scores == np.isfinite(value)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instruction sets")
@pytest.mark.parametrize("features", ["+sse2", "+avx512f,-avx512f"])
def test_other_vector_widths_give_the_same_results(features, tmp_path):
    """The second has the strips of AVX-512 in the instructions of AVX2."""
    environment = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    selection = "cpu_backend_conforms or color or float32_is_close"
    command = [sys.executable, "-m", "pytest", "-q", os.path.dirname(__file__), "-k", selection]
    finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout
