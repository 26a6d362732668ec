"""An outlier detector's threshold, from the scores of held-out samples. Low scores are outliers."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gaussmix.compute.parameters import create_parameters
from gaussmix.distributions.mixture import Mixture
from gaussmix.estimators.inlier_model import InlierModel
from gaussmix.estimators.normality import compute_normality_scores

_MIN_AUTO_RATE, MAX_AUTO_RATE = 0.01, 0.1  # of the held-out samples, that contamination="auto" flags
_FOLD_COUNT = 10
_ENOUGH_HELD_OUT = 20_000
_SPREAD_QUANTILE = 0.15  # above any contamination; its distance from the median measures the scores' spread
_CLIPPING_RATE = 0.005
_CLIPPING_ITERATIONS = 6
_MAX_REFERENCE_SAMPLES, _MAX_REFERENCE_ELEMENTS = 1 << 15, 1 << 20


class Scores(NamedTuple):
    """Scores with their samples' frequency weights."""

    values: np.ndarray
    weights: np.ndarray

    def compute_quantile(self, fraction: float) -> float:
        """The lowest score that has at least `fraction` of the weight below it, or the highest score."""
        order = np.argsort(self.values)
        cumulative = np.cumsum(self.weights[order])
        index = np.searchsorted(cumulative, fraction * cumulative[-1] * (1 - 1e-12))
        lower, upper = self.values[order[np.minimum([index, index + 1], len(order) - 1)]]
        return float((lower + upper) / 2)

    def compute_fraction_below(self, threshold: float) -> float:
        return float(np.average(self.values < threshold, weights=self.weights))

    def select_above(self, threshold: float) -> Scores:
        is_above = self.values >= threshold
        return Scores(self.values[is_above], self.weights[is_above])


def compute_held_out_scores(model: InlierModel, mixture: Mixture, training: Scores) -> Scores:
    """Score each fold by `mixture` refitted without it.

    The folds are stratified by the `training` scores, which depend on neither the features' order nor their units.
    """
    n_samples = len(model.X)
    folds = np.empty(n_samples, int)
    folds[np.argsort(training.values, kind="stable")] = np.arange(n_samples) % _FOLD_COUNT
    n_folds = min(_FOLD_COUNT, n_samples, math.ceil(_FOLD_COUNT * _ENOUGH_HELD_OUT / n_samples))
    scores = np.empty(n_samples)
    for fold in range(n_folds):
        is_held_out = folds == fold
        scores[is_held_out] = compute_normality_scores(model.fit_mixture(~is_held_out, mixture), model.X[is_held_out])
    return Scores(scores[folds < n_folds], training.weights[folds < n_folds])


def find_rate_threshold(training: Scores, held_out: Scores, rate: float) -> float:
    """The threshold that flags a fraction `rate` of new samples like the training samples.

    It is the training scores' quantile, as in scikit-learn, unless that is off by more than one standard error.
    """
    threshold = training.compute_quantile(rate)
    standard_error = math.sqrt(rate * (1 - rate) / held_out.weights.sum())
    if abs(held_out.compute_fraction_below(threshold) - rate) <= standard_error:
        return threshold
    return held_out.compute_quantile(rate)


def find_auto_threshold(held_out: Scores, mixture: Mixture) -> float:
    """`find_tail_threshold`, within the rates that contamination="auto" allows."""
    lowest, highest = map(held_out.compute_quantile, (_MIN_AUTO_RATE, MAX_AUTO_RATE))
    return min(max(find_tail_threshold(held_out, mixture), lowest), highest)


def find_tail_threshold(scores: Scores, mixture: Mixture) -> float:
    """The lower tail of a normal distribution that is fitted to the bulk of the scores by sigma clipping.

    The log density of a Student-t is about the log of a distance, which is close to normal for ordinary samples. With
    few features it is skewed, so the tail is at least as long as that of Gaussian clusters.
    """
    normal, ordinary, min_length = NormalDist(), scores, _simulate_gaussian_tail(mixture)
    for _ in range(_CLIPPING_ITERATIONS):
        median = ordinary.compute_quantile(0.5)
        deviation = (ordinary.compute_quantile(_SPREAD_QUANTILE) - median) / normal.inv_cdf(_SPREAD_QUANTILE)
        threshold = median - max(-deviation * normal.inv_cdf(_CLIPPING_RATE), min_length)
        ordinary = scores.select_above(threshold)
    return threshold


def _simulate_gaussian_tail(mixture: Mixture) -> float:
    """From the median score to the `_CLIPPING_RATE` quantile, for the Gaussian clusters that `mixture` would fit."""
    parameters = mixture.parameters
    assert parameters.dofs is not None
    # To first order, a Student-t's scale matrix is this much smaller than the covariance of Gaussian samples.
    covariances = parameters.covariances.scale(1 + 2 / (parameters.dofs + mixture.n_features))
    gaussians = create_parameters(parameters.weights, parameters.means, covariances)
    assert gaussians
    n_samples = min(_MAX_REFERENCE_SAMPLES, _MAX_REFERENCE_ELEMENTS // mixture.n_features + 1)
    scores = mixture.logpdf(Mixture.from_parameters(gaussians).sample(n_samples, random_state=0))
    return float(np.median(scores) - np.quantile(scores, _CLIPPING_RATE))
