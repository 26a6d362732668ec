"""The compiled EM run against the interpreted one, which takes its steps through the M-step classes."""

import numpy as np
import pytest
import synthetic
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm
from gaussmix.compute.backend import HostBatch
from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.covariance import FullCovariance
from gaussmix.compute.threads import get_thread_count, use_single_thread
from gaussmix.fitting import many
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.data.subsample import draw_subsample
from gaussmix.fitting.em import fused
from gaussmix.fitting.em.fused import HostEStep, run_fused_em
from gaussmix.fitting.em.loop import StoppingRule, run_em
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES, get_structure
from gaussmix.fitting.options import parse_options
from gaussmix.fitting.search.shrinkage import ShrinkageMStep
from gaussmix.fitting.search.split_trials import _PairMStep

TRUTH = synthetic.make_mixture(0, 3, 4, spread=2)
X = TRUTH.sample(400, 0)
LINEAR_NAMES = [name for name in STRUCTURE_NAMES if get_structure(name).is_linear]


def make_problem(name, X=X, **options):
    subsample = draw_subsample(open_dataset(X), len(X))
    m_step = MStepFactory(parse_options(3, name, **options), subsample).create_structured(name)
    e_step = HostEStep(subsample.smoothed_batch)
    return e_step, m_step, m_step.update_parameters(e_step(TRUTH.parameters.convert_form(m_step.structure.form)))


@pytest.fixture
def without_fallback(monkeypatch):
    monkeypatch.setattr(fused, "run_em", None)


def assert_runs_agree(*arguments, rtol=1e-7):
    actual, expected = run_fused_em(*arguments), run_em(*arguments)
    assert actual.stop_reason == expected.stop_reason
    assert_allclose(actual.objectives, expected.objectives, rtol=rtol)
    assert_allclose(actual.parameters.means, expected.parameters.means, atol=1e3 * rtol)
    assert_allclose(actual.parameters.covariances.values, expected.parameters.covariances.values, atol=1e3 * rtol)
    assert_allclose(actual.statistics.occupancy, expected.statistics.occupancy, rtol=1e3 * rtol)


@pytest.mark.usefixtures("without_fallback")
@pytest.mark.parametrize("options", [{}, {"assignment": "hard"}, {"equal_weights": True, "reg_covar": 0.1}], ids=str)
@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_accelerated_run_equals_the_interpreted_one(name, options):
    assert_runs_agree(*make_problem(name, **options), StoppingRule(1e-6, 12, allow_decrease=True))


@pytest.mark.usefixtures("without_fallback")
@pytest.mark.parametrize("name", LINEAR_NAMES)
def test_rounded_collinear_and_constant_features(name):
    degenerate = np.column_stack([X[:, 0].round(), X[:, 1], 2 * X[:, 1], np.full(len(X), 0.5)])
    assert_runs_agree(*make_problem(name, degenerate), StoppingRule(0.0, 6), rtol=1e-6)


def test_binding_floor_of_a_nonlinear_structure_falls_back():
    collinear = np.column_stack([X[:, :3], 2 * X[:, 2]])
    assert_runs_agree(*make_problem("EVV", collinear), StoppingRule(0.0, 4), rtol=0.0)


@pytest.mark.usefixtures("without_fallback")
@pytest.mark.parametrize("name", ["VVV", "VEV"])
def test_shrinkage(name):
    e_step, m_step, initial = make_problem(name)
    assert_runs_agree(e_step, ShrinkageMStep(m_step, 20.0), initial, StoppingRule(0.0, 4))


@pytest.mark.usefixtures("without_fallback")
@pytest.mark.parametrize("name", LINEAR_NAMES)
def test_pairs(name):
    structure, jobs = get_structure(name), np.array([[0, 150, 0], [150, 400, 2]])
    initial = TRUTH.parameters.take([0, 1, 1, 2]).convert_form(structure.form)
    m_step = _PairMStep(structure, np.full((4, 4), 0.01))
    assert_runs_agree(HostEStep(HostBatch(Batch(X)), jobs), m_step, initial, StoppingRule(0.0, 4))


@pytest.mark.usefixtures("without_fallback")
def test_observer_sees_every_iterate():
    e_step, m_step, initial = make_problem("VVV")
    iterates = []
    result = run_fused_em(
        e_step, m_step, initial, StoppingRule(1e-6, 50), lambda *pair: iterates.append(pair), keeps_iterates=True
    )
    assert [objective for _, objective in iterates] == result.objectives
    assert_allclose([e_step(parameters).log_likelihood for parameters, _ in iterates], result.objectives, rtol=1e-12)


@pytest.mark.usefixtures("without_fallback")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_assisting_threads_change_no_bit(dtype):
    arguments = *make_problem("VVV", TRUTH.sample(6000, 1)), StoppingRule(0.0, 40)
    with use_single_thread():
        expected = run_fused_em(*arguments, options=EStepOptions(dtype=dtype))
    for _ in range(10):
        actual = run_fused_em(*arguments, options=EStepOptions(dtype=dtype))
        assert actual.objectives == expected.objectives
        assert_array_equal(actual.parameters.covariances.values, expected.parameters.covariances.values)


def test_run_is_abandoned_below_its_target():
    result = run_fused_em(*make_problem("VVV"), StoppingRule(1e-9, 100, target=0.0, horizon=10.0))
    assert (result.stop_reason, len(result.objectives)) == ("abandoned", 3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_grouped_samples_give_the_same_statistics(dtype):
    truth = synthetic.make_mixture(1, 5, 3, spread=9)
    batch = Batch(truth.sample(30_001, 0).astype(dtype), np.random.default_rng(0).random(30_001))
    grouped, expected = HostBatch(batch), HostBatch(batch).accumulate_statistics(truth.parameters)
    assert_allclose(grouped.group_samples(truth.parameters, EStepOptions()), truth.logpdf(batch.X.astype(float)))
    actual = grouped.accumulate_statistics(truth.parameters)
    assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-12)
    assert_allclose(actual.covariances.values, expected.covariances.values, rtol=1e-10)


def test_clamp_raises_only_the_eigenvalues_below_the_floor():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    spectra = np.array([[0, 0.5, 2, 3, 4], [2, 2, 3, 4, 5]])
    clamped = FullCovariance((axes * spectra[:, None]) @ axes.T).clamp(np.ones(5))
    assert_allclose(clamped.values, (axes * np.maximum(spectra, 1)[:, None]) @ axes.T, atol=1e-13)


def test_fit_many_shares_batches_with_worker_processes(monkeypatch):
    """A result from another process must hold no address of a kernel, since it can be fitted again here."""
    monkeypatch.setattr(many, "_MIN_SHARED_SECONDS", -1)
    monkeypatch.setattr(many, "_BATCH_SECONDS", 1e-9)
    datasets = [TRUTH.sample(100, seed) for seed in range(12)]
    get_reusable_executor(max(1, get_thread_count() - 1)).submit(gm.fit, X, 3, "VEV").result()  # so that it takes part
    results = gm.fit_many(datasets, 3, covariance_type="VEV")
    assert [result.mixture for result in results] == [gm.fit(X, 3, "VEV").mixture for X in datasets]
    assert not any(result.m_step.update_rule.nonlinear_address for result in results)


def test_history_does_not_change_the_fit():
    assert gm.fit(X, keep_history=True).mixture == gm.fit(X).mixture
