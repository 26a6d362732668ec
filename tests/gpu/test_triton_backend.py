"""The Triton backend against the CPU backend, on a CUDA GPU or else in Triton's interpreter."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conformance import assert_backends_agree, assert_statistics_close, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm
from gaussmix.compute import backend
from gaussmix.compute.array_api.batch import ArrayBatch
from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.covariance import DiagonalCovariance, FullCovariance, LowRankCovariance
from gaussmix.compute.cpu.batch import CpuBatch
from gaussmix.compute.devices import copy_to_host
from gaussmix.compute.parameters import create_parameters
from gaussmix.compute.triton import runner, verification
from gaussmix.compute.triton.batch import TritonBatch
from gaussmix.fitting.data import blocks

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FLOAT32 = EStepOptions(dtype="float32")
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a CUDA GPU")
# (n_features, n_components, form, separation): each kernel, with one tile or block and with several
CASES = [
    (1, 1, "full", 1.0),
    (3, 5, "full", 1.0),
    (9, 11, "full", 1.0),
    (4, 70, "full", 1.0),
    (20, 3, "full", 0.5),
    (5, 7, "full", 1.0),
    (50, 2, "full", 0.2),
    (70, 2, "full", 0.2),
    (2, 4, "diagonal", 1.0),
    (20, 9, "diagonal", 0.5),
    (150, 70, "diagonal", 0.2),
    (20, 3, "diagonal", 200.0),
    (70, 3, "diagonal", 200.0),
]


def move_batch(batch):
    return Batch(*(torch.as_tensor(a, device=DEVICE) if isinstance(a, np.ndarray) else a for a in batch))


def prepare_kernels(batch):
    """A TritonBatch that cannot fall back."""
    prepared = TritonBatch(move_batch(batch), ArrayBatch)
    prepared._fallback = None
    return prepared


@pytest.mark.parametrize(("hard", "features"), [(False, ()), (True, ("noise",)), (False, ("noise",))])
@pytest.mark.parametrize(("n_features", "n_components", "form", "separation"), CASES)
def test_float64_conforms(n_features, n_components, form, separation, hard, features):
    batch, parameters = make_problem(301, n_features, n_components, form, separation=separation, features=features)
    batch = batch if features else batch._replace(weights=None)
    assert_backends_agree(prepare_kernels(batch), CpuBatch(batch), parameters, hard)


@pytest.mark.parametrize("sample_dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_features", "n_components", "form", "separation"), CASES)
def test_float32_keeps_five_digits(n_features, n_components, form, separation, sample_dtype):
    batch, parameters = make_problem(301, n_features, n_components, form, separation=separation)
    offset = 1e3 if sample_dtype is np.float32 else 1e9
    batch = batch._replace(X=(batch.X + offset).astype(sample_dtype))
    parameters = replace(parameters, means=parameters.means + offset)
    prepared, oracle = prepare_kernels(batch), CpuBatch(batch)
    assert prepared._create_runner(parameters, FLOAT32, is_summing=True).formulation.plan.dtype == "float32"
    actual = prepared.accumulate_statistics(parameters, FLOAT32)
    assert_statistics_close(actual, oracle.accumulate_statistics(parameters), 5e-5)
    log_densities = copy_to_host(prepared.compute_log_density(parameters, FLOAT32))
    assert_allclose(log_densities, oracle.compute_log_density(parameters), rtol=5e-5, atol=5e-5)


@settings(max_examples=12)
@given(st.integers(1, 600), st.sampled_from([2, 17]), st.integers(1, 20), st.sampled_from(["diagonal", "full"]))
def test_any_sample_and_component_counts_conform(n_samples, n_features, n_components, form):
    batch, parameters = make_problem(n_samples, n_features, n_components, form)
    actual = prepare_kernels(batch).accumulate_statistics(parameters)
    assert_statistics_close(actual, CpuBatch(batch).accumulate_statistics(parameters))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("separation", [10, 100, 1e4, 1e8])
@pytest.mark.parametrize("form", ["diagonal", "full"])
@pytest.mark.parametrize(("n_features", "n_components"), [(3, 4), (8, 12)])
def test_distant_clusters_keep_their_digits(n_features, n_components, form, separation, dtype):
    batch, parameters = make_problem(400, n_features, n_components, form, separation=separation)
    actual = prepare_kernels(batch).accumulate_statistics(parameters, EStepOptions(dtype=dtype))
    expected = CpuBatch(batch).accumulate_statistics(parameters)
    tolerance = 1e-10 if dtype == "float64" or separation >= 1e4 else 2e-4
    assert_allclose(actual.covariances.values, expected.covariances.values, atol=tolerance)
    assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=tolerance)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_is_not_used_outside_its_range(scale):
    batch, parameters = make_problem(100, 3, 4)
    scaled = create_parameters(
        parameters.weights, parameters.means * scale, FullCovariance(parameters.covariances.values * scale**2)
    )
    for current_batch, current in (
        (batch._replace(X=batch.X * scale), scaled),
        (batch._replace(weights=batch.weights * scale**2), parameters),
        (batch._replace(X=np.vstack([batch.X[1:], [1e30, 0, 0]])), parameters),
    ):
        actual = prepare_kernels(current_batch).accumulate_statistics(current, FLOAT32)
        expected = CpuBatch(current_batch).accumulate_statistics(current)
        assert_allclose(actual.occupancy, expected.occupancy, rtol=1e-9)
        assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-9)


@pytest.mark.parametrize(("n_features", "n_components", "form", "separation"), CASES[1:5])
def test_samples_and_components_of_no_weight_are_absent(n_features, n_components, form, separation):
    batch, parameters = make_problem(200, n_features, n_components, form, separation=separation)
    batch.weights[::3], batch.X[::3], parameters.weights[0] = 0.0, 1e300, 0.0
    parameters = create_parameters(parameters.weights, parameters.means, parameters.covariances)
    is_used = batch.weights > 0
    expected = CpuBatch(Batch(batch.X[is_used], batch.weights[is_used])).accumulate_statistics(parameters)
    assert_statistics_close(prepare_kernels(batch).accumulate_statistics(parameters), expected)


@pytest.mark.parametrize(("n_features", "n_components", "form", "separation"), CASES[1:5])
def test_chunks_and_layouts_do_not_change_the_result(monkeypatch, n_features, n_components, form, separation):
    monkeypatch.setattr(runner, "get_workspace_bytes", lambda device: 1)
    batch, parameters = make_problem(700, n_features, n_components, form, separation=separation)
    batch = batch._replace(X=np.asfortranarray(batch.X))
    assert_backends_agree(prepare_kernels(batch), CpuBatch(batch), parameters)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int32])
def test_other_dtypes_are_read_exactly(dtype):
    batch, parameters = make_problem(200, 3, 5)
    X = torch.as_tensor(batch.X, device=DEVICE).to(dtype)
    expected = CpuBatch(Batch(X.double().cpu().numpy())).accumulate_statistics(parameters)
    assert_statistics_close(prepare_kernels(Batch(X)).accumulate_statistics(parameters), expected)
    assert_statistics_close(prepare_kernels(Batch(X)).accumulate_statistics(parameters, FLOAT32), expected, 1e-5)
    assert_statistics_close(ArrayBatch(Batch(X)).accumulate_statistics(parameters, FLOAT32), expected, 1e-5)


@pytest.mark.parametrize(("n_features", "feature"), [(3, "missing"), (3, "student"), (3, "labels"), (130, "noise")])
def test_uncovered_passes_use_the_array_backend(n_features, feature):
    batch, parameters = make_problem(50, n_features, 2, features=[feature])
    prepared = TritonBatch(move_batch(batch), ArrayBatch)
    assert_backends_agree(prepared, CpuBatch(batch), parameters)
    assert not prepared.has_failed_check


@pytest.mark.parametrize("fault", ["none", "wrong_sums", "exception"])
def test_a_failed_check_falls_back_with_a_diagnostic(monkeypatch, request, fault):
    accumulate_sums = runner.KernelRunner.accumulate_sums

    def accumulate_faulty_sums(self, hard):
        if fault == "exception":
            raise RuntimeError("out of shared memory")
        sums = accumulate_sums(self, hard)
        return sums._replace(scatters=sums.scatters * 1.001) if fault == "wrong_sums" else sums

    monkeypatch.setattr(runner.KernelRunner, "accumulate_sums", accumulate_faulty_sums)
    verification.verify_variant.cache_clear()
    request.addfinalizer(verification.verify_variant.cache_clear)
    truth = gm.Mixture([0.6, 0.4], [[0, 0], [4, 1]], [np.eye(2)] * 2)
    X, options = truth.sample(4000, random_state=0), {"start": truth, "tol": 0, "max_iter": 1, "dtype": "float64"}
    expected = gm.fit(X, **options)
    monkeypatch.setattr(blocks, "select_backend", lambda X, form: backend.prepare_triton_batch)
    actual = gm.fit(torch.as_tensor(X, device=DEVICE), **options)
    assert_allclose(actual.mixture.covariances, expected.mixture.covariances, atol=1e-10)
    assert any(diagnostic.kind == "backend_fallback" for diagnostic in actual.diagnostics) == (fault != "none")


@needs_gpu
def test_large_cuda_arrays_select_the_kernels():
    X = torch.zeros(100_000, 3, device=DEVICE)
    assert backend.select_backend(X, DiagonalCovariance) is backend.prepare_triton_batch
    assert backend.select_backend(X, LowRankCovariance) is ArrayBatch
    assert backend.select_backend(X[:100], FullCovariance) is ArrayBatch
    assert backend.select_backend(X.cpu(), FullCovariance) is ArrayBatch


@needs_gpu
def test_cupy_arrays_conform():
    cupy = pytest.importorskip("cupy")
    batch, parameters = make_problem(30_000, 3, 5)
    X = cupy.asarray(batch.X[::-1].copy())[::-1]
    prepared = backend.prepare_batch(Batch(X, cupy.asarray(batch.weights)), parameters)
    prepared._fallback = None
    assert_backends_agree(prepared, CpuBatch(batch), parameters)
    assert isinstance(prepared.compute_log_density(parameters), cupy.ndarray)


@needs_gpu
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("n_features", "n_components", "form", "separation"), CASES[1:])
def test_long_sums_are_accurate_and_reproducible(n_features, n_components, form, separation, dtype):
    batch, parameters = make_problem(
        40_000_000 // (n_features + 5), n_features, n_components, form, separation=separation
    )
    prepared, options = prepare_kernels(batch), EStepOptions(dtype=dtype)
    first, second = (prepared.accumulate_statistics(parameters, options) for _ in range(2))
    assert_array_equal(first.covariances.values, second.covariances.values)
    assert first.log_likelihood == second.log_likelihood
    expected = ArrayBatch(prepared.batch).accumulate_statistics(parameters)
    assert_statistics_close(first, expected, 1e-10 if dtype == "float64" else 1e-5)


@needs_gpu
def test_memory_is_bounded_by_a_chunk():
    parameters = make_problem(1, 2, 2000, "diagonal")[1]
    prepared = prepare_kernels(Batch(torch.randn(2_000_000, 2, device=DEVICE)))  # a whole table would take 32 GB
    torch.cuda.reset_peak_memory_stats()
    allocated_bytes = torch.cuda.memory_allocated()
    assert_allclose(prepared.accumulate_statistics(parameters).total_weight, 2_000_000)
    assert torch.cuda.max_memory_allocated() - allocated_bytes < 1.2 * runner.get_workspace_bytes(prepared._X.device)
