"""Truncated EM against passes over all components."""

from dataclasses import replace

import numpy as np
import pytest
from conformance import make_problem
from numpy.testing import assert_allclose

from gaussmix.compute.batch import SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.cpu.batch import CpuBatch
from gaussmix.compute.cpu.truncation import is_truncated
from gaussmix.compute.parameters import create_parameters
from gaussmix.compute.threads import map_in_threads

TRUNCATED = EStepOptions(cutoff=SEARCH_CUTOFF)


def make_many_components(form="diagonal", features=()):
    batch, parameters = make_problem(8000, 5, 80, form, separation=4, features=features)
    assert is_truncated(parameters, TRUNCATED, len(batch.X))
    return batch._replace(X=batch.X[::-1]), parameters


def assert_close_to_exact(prepared, parameters, options=TRUNCATED):
    actual, expected = prepared.accumulate_statistics(parameters, options), prepared.accumulate_statistics(parameters)
    assert_allclose(actual.total_weight, expected.total_weight, rtol=1e-6)
    assert abs(actual.log_likelihood - expected.log_likelihood) < 1e-3 * expected.total_weight
    assert_allclose(actual.occupancy, expected.occupancy, rtol=0.01, atol=0.1)
    occupied = expected.occupancy > 20
    assert_allclose(actual.means[occupied], expected.means[occupied], atol=0.05)
    assert_allclose(actual.covariances.values[occupied], expected.covariances.values[occupied], atol=0.2)
    return actual, expected


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("features", [(), ("intervals",)], ids="+".join)
@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_first_pass_has_the_exact_log_likelihood(form, features, dtype):
    batch, parameters = make_many_components(form, features)
    actual, expected = assert_close_to_exact(CpuBatch(batch), parameters, TRUNCATED._replace(dtype=dtype))
    assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-6)
    assert np.abs(actual.occupancy - expected.occupancy).max() > 1e-4


def test_lists_follow_any_change_of_parameters():
    batch, parameters = make_many_components()
    prepared, swapped = CpuBatch(batch), np.arange(80)
    swapped[[3, 50]] = 50, 3
    changes = [
        parameters,
        replace(parameters, means=parameters.means + 0.05),
        parameters.take(swapped),
        parameters.take(np.arange(80)[::-1]),
        parameters.take(np.arange(60)),
        parameters.with_covariances(parameters.covariances.scale(np.full(80, 9.0))),
        parameters.with_covariances(parameters.covariances.to_full()),
    ]
    for changed in changes:
        assert_close_to_exact(prepared, changed)


def test_truncated_em_raises_the_exact_likelihood():
    batch, parameters = make_many_components()
    prepared, log_likelihoods = CpuBatch(batch), []
    for _ in range(15):
        statistics, exact = assert_close_to_exact(prepared, parameters)
        log_likelihoods.append((statistics.log_likelihood, exact.log_likelihood))
        weights = statistics.occupancy / statistics.total_weight
        parameters = create_parameters(weights, statistics.means, statistics.covariances)
    assert (np.diff(log_likelihoods, axis=0) > 0).all()


def test_concurrent_tasks_do_not_share_lists():
    batch, parameters = make_many_components()
    nearby = [replace(parameters, means=parameters.means + shift) for shift in (0.0, 0.1, 0.2)]
    prepared = CpuBatch(batch)
    results = map_in_threads(lambda shifted: prepared.accumulate_statistics(shifted, TRUNCATED), nearby)
    for shifted, result in zip(nearby, results, strict=True):
        assert (result.means == CpuBatch(batch).accumulate_statistics(shifted, TRUNCATED).means).all()
