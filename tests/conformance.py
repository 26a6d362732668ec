"""Random E-step problems, a slow reference built on SciPy, and the checks that every backend must pass."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t

from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.covariance import DiagonalCovariance, FullCovariance, LowRankCovariance
from gaussmix.compute.devices import copy_to_host
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent, create_parameters

FORMS = ["diagonal", "full", "low_rank"]


class Problem(NamedTuple):
    batch: Batch
    parameters: MixtureParameters


def make_covariances(form, n_components, n_features, rng):
    roots = np.eye(n_features) + rng.normal(size=(n_components, n_features, n_features)) * 0.4 / np.sqrt(n_features)
    full = FullCovariance(roots @ roots.mT)
    if form == "low_rank":
        return LowRankCovariance.from_loadings(roots[:, :, : min(3, n_features)], full.variances / 2)
    return full if form == "full" else DiagonalCovariance.convert(full)


def make_problem(n_samples, n_features, n_components, form="full", *, separation=1.0, features=(), seed=0):
    """`features` may hold "missing", "student", "noise", "labels" and "intervals"."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n_components, n_features)) * separation
    weights = rng.dirichlet(np.full(n_components, 5.0))
    noise = NoiseComponent(0.1, np.log(rng.uniform(4, 6, n_features))) if "noise" in features else None
    dofs = rng.uniform(1, 10, n_components) if "student" in features else None
    covariances = make_covariances(form, n_components, n_features, rng)
    parameters = create_parameters(weights * (0.9 if noise else 1), means, covariances, dofs=dofs, noise=noise)
    labels = np.sort(rng.integers(n_components, size=n_samples))
    X = means[labels] + rng.normal(size=(n_samples, n_features))
    if "missing" in features:
        X[:, 1:][rng.random((n_samples, n_features - 1)) < 0.25] = np.nan
    batch = Batch(
        X,
        rng.uniform(0.1, 3, n_samples),
        "missing" in features,
        np.where(rng.random(n_samples) < 0.3, labels, -1) if "labels" in features else None,
        rng.random(X.shape) * 0.1 * ~np.isnan(X) if "intervals" in features else None,
    )
    return Problem(batch, parameters)


def compute_reference_log_joint(problem):
    (X, _, _, labels, _), parameters = problem
    columns = []
    for k, covariance in enumerate(parameters.covariances.to_full().values):
        column = []
        for sample, observed in zip(X, ~np.isnan(X), strict=True):
            marginal = parameters.means[k, observed], covariance[np.ix_(observed, observed)]
            is_gaussian = parameters.dofs is None
            density = multivariate_normal(*marginal) if is_gaussian else multivariate_t(*marginal, parameters.dofs[k])
            column.append(np.log(parameters.weights[k]) + density.logpdf(sample[observed]))
        columns.append(column)
    if parameters.noise:
        columns.append(np.log(parameters.noise.weight) - ~np.isnan(X) @ parameters.noise.log_widths)
    log_joint = np.transpose(columns)
    if labels is not None:
        log_joint[(labels[:, None] >= 0) & (labels[:, None] != np.arange(len(columns)))] = -np.inf
    return log_joint


def compute_reference_moments(problem, k):
    """Component k's occupancy, mean and covariance, by the textbook formulas, one sample at a time."""
    (X, weights, *_), parameters = problem
    log_joint = compute_reference_log_joint(problem)
    responsibilities = weights * np.exp(log_joint[:, k] - logsumexp(log_joint, axis=1))
    mean, covariance = parameters.means[k], parameters.covariances.to_full().values[k]
    completed, scales, conditional_sum = [], [], 0
    for sample, observed, responsibility in zip(X, ~np.isnan(X), responsibilities, strict=True):
        slopes = np.linalg.solve(covariance[np.ix_(observed, observed)], covariance[observed]).T
        completed.append(mean + slopes @ (sample - mean)[observed])
        conditional_sum += responsibility * (covariance - slopes @ covariance[observed])
        distance = (completed[-1] - mean) @ np.linalg.solve(covariance, completed[-1] - mean)
        dof = None if parameters.dofs is None else parameters.dofs[k]
        scales.append(1 if dof is None else (dof + observed.sum()) / (dof + distance))
    new_mean = np.average(completed, axis=0, weights=responsibilities * scales)
    deviations = completed - new_mean
    scatter = (deviations.T * responsibilities * scales) @ deviations + conditional_sum
    return responsibilities.sum(), new_mean, scatter / responsibilities.sum()


def assert_statistics_close(actual, expected, tolerance=1e-10):
    for name in "log_likelihood", "classification_log_likelihood", "noise_occupancy", "occupancy":
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=tolerance, atol=tolerance, err_msg=name)
    occupied = expected.occupancy > 1e-4
    assert_allclose(actual.means[occupied], expected.means[occupied], atol=10 * tolerance)
    assert_allclose(actual.covariances.values[occupied], expected.covariances.values[occupied], atol=100 * tolerance)
    assert (actual.tails is None) == (expected.tails is None)
    if expected.tails:
        assert_allclose(np.array(actual.tails)[:, occupied], np.array(expected.tails)[:, occupied], atol=10 * tolerance)


def assert_backends_agree(prepared, oracle, parameters, hard=False, tolerance=1e-10):
    """Compare every operation of two prepared copies of one batch."""
    options = EStepOptions(hard)
    expected = oracle.accumulate_statistics(parameters, options)
    assert_statistics_close(prepared.accumulate_statistics(parameters, options), expected, tolerance)
    assignment, expected = prepared.assign_samples(parameters), oracle.assign_samples(parameters)
    assert_array_equal(copy_to_host(prepared.predict_labels(parameters)), expected.labels)
    for actual, reference in zip(assignment, expected, strict=True):
        assert_allclose(copy_to_host(actual), reference, rtol=tolerance, atol=tolerance)
    names = ["compute_log_density", "compute_log_joint", "compute_responsibilities"]
    for name in names + ["impute_missing"] * (oracle.batch.has_missing and not parameters.noise):
        actual, reference = (copy_to_host(getattr(batch, name)(parameters)) for batch in (prepared, oracle))
        assert_allclose(actual, reference, rtol=10 * tolerance, atol=tolerance, err_msg=name)
