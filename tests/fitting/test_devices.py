"""Arrays of other libraries against NumPy's. PyTorch and CuPy are used where installed, on a GPU if there is one."""

import json
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import array_api_strict
import numpy as np
import pytest
import synthetic
from array_api_compat import device
from conformance import assert_statistics_close, make_problem
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm
from gaussmix.cli import executors, main
from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.devices import copy_to_host
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.data.subsample import draw_subsample

TRUTH = synthetic.make_mixture(0, 4, 3)
X, LABELS = TRUTH.sample_with_labels(30_000, 0)
SORTED = X[np.argsort(LABELS)] + 1e6
HOLES = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, 0)
WEIGHTS = np.arange(len(X)) % 3 * 1.0
CASES = {
    "plain": (SORTED, {"n_components": 4}),
    "auto": (SORTED, {}),
    "float32": (X.astype(np.float32), {"n_components": 4, "covariance_type": "tied", "tol": 1e-9}),
    "whole numbers": ((1000 * X).astype(np.int64), {"n_components": 4}),
    "one column": (X[:, 0] + 10 * (LABELS == 0), {"n_components": 2}),
    "gaps": (X + HOLES, {"n_components": 4}),
    "everything": (
        SORTED + HOLES,
        {"n_components": 4, "sample_weight": WEIGHTS, "prior": True, "covariance_type": "diag"},
    ),
    "rare and far": (np.vstack([X, 500 + X[LABELS == 0][:12]]), {"n_components": 5}),
}


@pytest.fixture(params=["array_api_strict", "torch", "cupy"])
def move(request):
    xp = pytest.importorskip(request.param)
    return partial(xp.asarray, device="cuda") if request.param == "torch" and xp.cuda.is_available() else xp.asarray


@pytest.mark.parametrize("case", CASES)
def test_a_fit_equals_the_hosts(move, case):
    rows, options = CASES[case]
    found, expected = gm.fit(move(rows), **options), gm.fit(rows, **options)
    synthetic.assert_same_mixture(found.mixture, expected.mixture, 5e-3)
    assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-6)
    assert (found.n_rows, found.missing_cells) == (expected.n_rows, expected.missing_cells)


@pytest.mark.parametrize("assignment", ["soft", "hard"])
@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("apart", [0, 100, 1e4, 1e8])
def test_steps_keep_their_digits_when_groups_are_far_apart(move, apart, kind, assignment):
    shifts = apart * np.eye(4, 3)
    rows = X + shifts[LABELS]
    start = gm.Mixture(TRUTH.weights, TRUTH.means + shifts, TRUTH.covariances)
    steps = partial(gm.fit, start=start, covariance_type=kind, assignment=assignment, tol=0, max_iter=3)
    synthetic.assert_same_mixture(steps(move(rows)).mixture, steps(rows).mixture, 1e-9 + 1e-15 * apart)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_constant_column_and_rows_of_no_weight_do_no_harm(move, kind):
    rows = np.column_stack([X, np.full(len(X), 0.1)])
    rows[WEIGHTS == 0] = 1e300
    found = gm.fit(move(rows), 4, kind, sample_weight=move(WEIGHTS)).mixture
    assert (found.means[:, 3] == 0.1).all()
    synthetic.assert_same_mixture(
        found, gm.fit(rows[WEIGHTS > 0], 4, kind, sample_weight=WEIGHTS[WEIGHTS > 0]).mixture, 5e-3
    )


@pytest.mark.parametrize("method", ["logpdf", "pdf", "predict", "predict_proba", "log_joint", "is_outlier"])
@pytest.mark.parametrize("rows", [X[:5000], (X + HOLES)[:5000], X[:1], X[:0]], ids=["many", "gaps", "one", "none"])
def test_scores_equal_the_hosts_and_stay_on_the_device(move, method, rows):
    moved = move(rows)
    found = getattr(TRUTH, method)(moved)
    assert (type(found), device(found)) == (type(moved), device(moved))
    assert_allclose(copy_to_host(found), getattr(TRUTH, method)(rows), rtol=1e-9, atol=1e-12)


HOST_WORK = {
    "impute": lambda move: TRUTH.impute(move((X + HOLES)[:50])),
    "regress": lambda move: TRUTH.regress(move(X[:50, :2]), [0, 1]).mean,
    "whiten": lambda move: TRUTH[0].whiten(move(X[:50])),
    "chunks": lambda move: gm.fit([move(X[:500]), move(X[500:900])], 2).mixture.means,
    "classify": lambda move: (
        gm.GaussianMixtureClassifier().fit(move(X[:900]), move(LABELS[:900])).predict(move(X[:50]))
    ),
}


@pytest.mark.parametrize("work", HOST_WORK)
def test_work_done_on_the_host_takes_device_arrays(move, work):
    assert_allclose(HOST_WORK[work](move), HOST_WORK[work](np.asarray))


@pytest.mark.parametrize("kind", [gm.GaussianMixture, gm.BayesianGaussianMixture])
def test_estimators(move, kind):
    found, expected = (kind(n_components=4).fit(rows) for rows in (move(X), X))
    assert_allclose(found.score(move(X)), expected.score(X), rtol=1e-6)
    assert (copy_to_host(found.predict(move(X))) == expected.predict(X)).mean() > 0.999


@pytest.mark.parametrize("case", ["plain", "repeated", "missing", "weighted"])
def test_summary_and_subsample_equal_the_hosts(move, case):
    samples = {"repeated": np.vstack([X, np.zeros((900, 3)), -np.zeros((900, 3))]), "missing": X - HOLES}.get(case, X)
    weights = WEIGHTS if case == "weighted" else None
    actual, expected = (open_dataset(array, weights) for array in (move(samples), samples))
    for name in "n_used", "ranges", "missing_count", "bucket_weights", "bucket_min_keys":
        assert_array_equal(getattr(actual.summary, name), getattr(expected.summary, name), err_msg=name)
    subsamples = [draw_subsample(dataset, 2000).add_least_likely(TRUTH.parameters) for dataset in (actual, expected)]
    assert_array_equal(subsamples[0].X, subsamples[1].X)
    assert_array_equal(subsamples[0].weights, subsamples[1].weights)


def move_to_float32_device(array):
    return array_api_strict.asarray(array.astype(np.float32), device=array_api_strict.Device("no_float64"))


@pytest.mark.parametrize("features", [(), ("missing", "student", "noise")], ids="+".join)
@pytest.mark.parametrize("form", ["diagonal", "full", "low_rank"])
def test_array_backend_uses_float32_only_where_it_is_precise(form, features):
    for separation, is_precise in (1.0, True), (1e4, False):
        batch, parameters = make_problem(300, 4, 3, form, separation=separation, features=features)
        parameters = replace(parameters, means=parameters.means + 1e6)
        samples, weights = array_api_strict.asarray(batch.X + 1e6), array_api_strict.asarray(batch.weights)
        prepared = prepare_batch(Batch(samples, weights, batch.has_missing), parameters)
        actual = prepared.accumulate_statistics(parameters, EStepOptions(dtype="float32"))
        expected = prepared.accumulate_statistics(parameters)
        assert_statistics_close(actual, expected, 1e-5)
        assert (actual.log_likelihood != expected.log_likelihood) == is_precise


@pytest.mark.parametrize("separation", [0, 1e4])
def test_a_device_without_float64_fits_in_float32(separation):
    shifts = separation * np.eye(4, 3)
    samples = (X + shifts[LABELS]).astype(np.float32)
    start = gm.Mixture(TRUTH.weights, TRUTH.means + shifts, TRUTH.covariances)
    fit = partial(gm.fit, start=start, sample_weight=WEIGHTS, tol=0, max_iter=3)
    expected = fit(samples, dtype="float64").mixture
    synthetic.assert_same_mixture(fit(move_to_float32_device(samples), dtype="float32").mixture, expected, 1e-3)
    synthetic.assert_same_mixture(fit(move_to_float32_device(samples), dtype="float64").mixture, expected, 1e-12)


def test_a_device_without_float64_refuses_values_beyond_float32():
    with pytest.raises(ValueError, match="beyond float32"):
        gm.fit(move_to_float32_device(X * 1e25), 1, dtype="float32")


@pytest.mark.parametrize("has_x64", [False, True])
def test_jax_arrays_are_summed_in_float32_only_on_request(has_x64):
    jax = pytest.importorskip("jax")
    samples, fit = X.astype(np.float32), partial(gm.fit, start=TRUTH, tol=0, max_iter=2)
    expected = fit(samples, dtype="float64").log_likelihood
    with jax.enable_x64(has_x64):
        array = jax.numpy.asarray(samples)
        assert_allclose(fit(array).log_likelihood, expected, rtol=1e-11)
        assert_allclose(copy_to_host(TRUTH.logpdf(array)), TRUTH.logpdf(samples), rtol=1e-11)
        assert_allclose(fit(array, dtype="float32").log_likelihood, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_bfloat16_tensors_are_fitted_as_their_values(dtype):
    torch = pytest.importorskip("torch")
    samples = torch.asarray(X, device="cuda" if torch.cuda.is_available() else "cpu").bfloat16()
    actual, expected = gm.fit(samples, 4, dtype=dtype), gm.fit(copy_to_host(samples), 4)
    assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-5)


@pytest.mark.parametrize("function", [gm.fit, TRUTH.logpdf])
def test_complex_arrays_are_refused(move, function):
    with pytest.raises(ValueError, match="real numbers"):
        function(move(X[:100] + 1j))


def check_command_line_fit(directory, capfd, n_samples):
    """Compare `gaussmix fit --device cuda` with `gm.fit`, and return its stderr."""
    samples = TRUTH.sample(n_samples, 0)
    np.save(directory / "samples.npy", samples)
    main(["fit", str(directory / "samples.npy"), "-k", "4", "--covariance", "full", "--device", "cuda", "--json"])
    output = capfd.readouterr()
    assert_allclose(json.loads(output.out)["means"], gm.fit(samples, 4).mixture.means, atol=5e-3)
    return output.err


@pytest.mark.parametrize(("n_samples", "is_uploaded"), [(333_333, False), (333_334, True)])
def test_the_command_line_uploads_only_a_large_table(tmp_path, capfd, monkeypatch, n_samples, is_uploaded):
    allocate = Mock(wraps=array_api_strict.empty)
    monkeypatch.setattr(executors, "_open_gpu", lambda device_name: nullcontext(allocate))
    messages = check_command_line_fit(tmp_path, capfd, n_samples)
    assert allocate.called == is_uploaded
    assert ("fitted on the CPU" in messages) != is_uploaded


def test_the_command_line_on_a_gpu(tmp_path, capfd):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    torch.cuda.reset_peak_memory_stats()
    allocated_bytes = torch.cuda.memory_allocated()
    assert "Array API" not in check_command_line_fit(tmp_path, capfd, 400_000)
    assert torch.cuda.max_memory_allocated() - allocated_bytes >= 400_000 * 3 * 8
