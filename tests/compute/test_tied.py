"""Components that share a covariance, against SciPy and against the E-step that treats each on its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.covariance import FullCovariance
from gaussmix.compute.cpu.batch import CpuBatch
from gaussmix.compute.parameters import create_parameters


def make_problem(n_features, spread):
    rng = np.random.default_rng(n_features)
    root = rng.normal(size=(n_features, 2 * n_features)) / n_features**0.5
    means, covariance = 1e3 + spread * rng.normal(size=(4, n_features)), root @ root.T
    X = means[rng.integers(4, size=701)] + rng.normal(size=(701, 2 * n_features)) @ root.T
    parameters = create_parameters(rng.dirichlet(np.full(4, 9)), means, FullCovariance(np.array([covariance] * 4)))
    return CpuBatch(Batch(X, rng.random(701))), parameters


@pytest.mark.parametrize("spread", [0.3, 1e6])
@pytest.mark.parametrize("n_features", [8, 9, 10, 11, 101])
def test_scores_equal_scipy(n_features, spread):
    batch, parameters = make_problem(n_features, spread)
    expected = [
        multivariate_normal(mean, parameters.covariances.values[0]).logpdf(batch.batch.X) for mean in parameters.means
    ]
    assert_allclose(
        batch.compute_log_joint(parameters), np.transpose(expected) + np.log(parameters.weights), rtol=1e-11
    )


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("spread", [0.3, 20, 200, 1e6])
@pytest.mark.parametrize("n_features", [9, 40])
def test_pooled_statistics_equal_the_average_of_separate_ones(n_features, spread, hard):
    batch, parameters = make_problem(n_features, spread)
    actual, expected = (
        batch.accumulate_statistics(parameters, EStepOptions(hard, allows_pooling=on)) for on in (True, False)
    )
    assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-12)
    assert_allclose(actual.means, expected.means, rtol=1e-13)
    pooled = [each.covariances.average(each.occupancy / each.total_weight).values for each in (actual, expected)]
    assert_allclose(*pooled, atol=1e-10)
    assert np.array_equal(*actual.covariances.values[:2]) or spread > 100
