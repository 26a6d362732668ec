"""Conditional distributions of a mixture: conditioning, regression and random imputation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent
from gaussmix.compute.statistics import TINY
from gaussmix.distributions.blocks import iterate_blocks
from gaussmix.distributions.distances import compute_squared_distances, extract_gaussian
from gaussmix.distributions.parameter_validation import create_checked_parameters

_BLOCK_ELEMENTS = 100_000


class Prediction(NamedTuple):
    """Per sample: the mean (n_samples, n_others) and covariance (n_samples, n_others, n_others) of other features."""

    mean: np.ndarray
    covariance: np.ndarray


def condition_parameters(
    parameters: MixtureParameters, marginal: MixtureParameters, sample: np.ndarray, given: list[int], others: list[int]
) -> MixtureParameters:
    """The distribution of the features `others`, given one `sample` of the features `given` and their marginal."""
    prepared = prepare_batch(Batch(sample), marginal)
    regression = parameters.covariances.regress_features(given, others)
    means = parameters.means[:, others] + regression.predict_deviations((sample - marginal.means)[:, None])[:, 0]
    covariances, dofs, noise = regression.covariances, None, None
    if parameters.dofs is not None:
        dofs = parameters.dofs + len(given)
        covariances = covariances.scale((parameters.dofs + compute_squared_distances(prepared, marginal)[0]) / dofs)
    weights = prepared.compute_responsibilities(replace(marginal, noise=None))[0]
    if parameters.noise:
        responsibilities = prepared.compute_responsibilities(marginal)[0]
        weights *= max(responsibilities[:-1].sum(), TINY)  # far from every component, their ratios are still defined
        noise = NoiseComponent(float(responsibilities[-1]), parameters.noise.log_widths[others])
    means = np.ascontiguousarray(means)
    return create_checked_parameters(weights, means, covariances, "The result", dofs=dofs, noise=noise)


def predict_features(
    parameters: MixtureParameters, marginal: MixtureParameters, X: np.ndarray, given: list[int], others: list[int]
) -> Prediction:
    """The moments of the features `others`, given complete values X of the features `given` and their marginal.

    Neither set of parameters has a noise component.
    """
    regression = parameters.covariances.regress_features(given, others)
    n_others = len(others)
    covariances = regression.covariances.to_full().values
    slopes = regression.projections @ regression.loadings
    origin = marginal.weights @ marginal.means
    intercepts = parameters.means[:, others] + ((origin - marginal.means)[:, None] @ slopes)[:, 0]
    result = Prediction(np.empty((len(X), n_others)), np.empty((len(X), n_others, n_others)))
    for block in iterate_blocks(len(X), _BLOCK_ELEMENTS // (len(parameters) * n_others)):
        prepared = prepare_batch(Batch(X[block]), marginal)
        scale_weights = responsibilities = prepared.compute_responsibilities(marginal)
        if marginal.dofs is not None:
            spreads = responsibilities * (marginal.dofs + compute_squared_distances(prepared, marginal))
            divisors = marginal.dofs + len(given) - 2
            scale_weights = spreads / np.where(divisors > 0, divisors, np.inf)
        means = np.tensordot(X[block] - origin, slopes, (1, 1)) + intercepts
        result.mean[block] = (responsibilities[:, None] @ means)[:, 0]
        means -= result.mean[block, None]
        result.covariance[block] = np.tensordot(scale_weights, covariances, 1)
        result.covariance[block] += (means * responsibilities[:, :, None]).mT @ means
    if marginal.dofs is not None and (marginal.dofs[marginal.weights > 0] + len(given) <= 2).any():
        result.covariance[:] = np.inf
    return result


def impute_expectations(parameters: MixtureParameters, X: np.ndarray) -> np.ndarray:
    """A copy of X with each NaN replaced by its conditional expectation. There is no noise component."""
    completed, is_incomplete = X.copy(), np.isnan(X).any(axis=1)
    incomplete = X[is_incomplete]
    expected = prepare_batch(Batch(incomplete, has_missing=True), parameters).impute_missing(parameters)
    completed[is_incomplete] = np.where(np.isnan(incomplete), expected, incomplete)
    return completed


def draw_missing_values(parameters: MixtureParameters, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of X with each NaN replaced by a draw, given the sample's observed values. A noise component is ignored.

    It draws a component and a whole sample from it, and shifts that by its regression on the observed values.
    """
    parameters, completed = replace(parameters, noise=None), X.astype(float)
    is_incomplete = np.isnan(X).any(axis=1)
    X = completed[is_incomplete]
    labels = np.empty(len(X), np.int64)
    for block in iterate_blocks(len(X), 10 * _BLOCK_ELEMENTS // len(parameters)):
        responsibilities = prepare_batch(Batch(X[block], None, True), parameters).compute_responsibilities(parameters)
        thresholds = responsibilities[:, :-1].cumsum(axis=1)
        labels[block] = (rng.random((len(thresholds), 1)) >= thresholds).sum(axis=1)
    draws = rng.standard_normal(X.shape)
    if parameters.dofs is not None:
        draws *= _draw_conditional_scales(parameters, X, labels, rng)[:, None]
    parameters.covariances.color(labels, parameters.means, draws)
    for k in np.unique(labels):
        centred = replace(extract_gaussian(parameters, k), means=np.zeros((1, parameters.n_features)))
        members = labels == k
        draws[members] += prepare_batch(Batch(X[members] - draws[members], None, True), centred).impute_missing(centred)
    completed[is_incomplete] = np.where(np.isnan(X), draws, X)
    return completed


def _draw_conditional_scales(
    parameters: MixtureParameters, X: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each sample's latent standard deviation factor under its Student-t component, given its observed values."""
    assert parameters.dofs is not None
    squared_distances, dofs = np.empty(len(X)), parameters.dofs[labels]
    for k in np.unique(labels):
        component = extract_gaussian(parameters, k)
        prepared = prepare_batch(Batch(X[labels == k], None, True), component)
        squared_distances[labels == k] = compute_squared_distances(prepared, component)[:, 0]
    observed_counts = np.count_nonzero(~np.isnan(X), axis=1)
    return np.sqrt((dofs + squared_distances) / np.maximum(rng.chisquare(dofs + observed_counts), TINY))
