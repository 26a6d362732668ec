"""The prior that regularizes a class with too few samples, or with a singular covariance."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.moments import compute_observed_means
from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.prior import DEFAULT_SHRINKAGE, NormalInverseWishart

_CONSTANT_FEATURE_FRACTION = 0.01  # of the overall variance, for a feature that is constant within every class


class ClassSamples(NamedTuple):
    """One class's samples, and their frequency weights."""

    X: np.ndarray
    weights: np.ndarray

    @staticmethod
    def concatenate(*parts: ClassSamples) -> ClassSamples:
        return ClassSamples(*map(np.concatenate, zip(*parts, strict=True)))


def create_pooled_prior(classes: list[ClassSamples]) -> NormalInverseWishart:
    """A prior whose scale is the covariance within classes."""
    X, weights = ClassSamples.concatenate(*classes)
    overall = Gaussian.fit(X, weights)
    centred = np.concatenate([samples.X - compute_observed_means(*samples) for samples in classes]) + overall.mean
    within = NormalInverseWishart.from_fit(Gaussian.fit(centred, weights), weights.sum() - len(classes) + 1)
    is_constant = np.fmax.reduce(centred, axis=0) == np.fmin.reduce(centred, axis=0)
    scale = np.array(within.scale)
    scale[is_constant, is_constant] = _CONSTANT_FEATURE_FRACTION * overall.covariance.diagonal()[is_constant]
    return NormalInverseWishart(overall.mean, DEFAULT_SHRINKAGE, within.dof, scale)


def create_class_prior(pooled: NormalInverseWishart, samples: ClassSamples) -> NormalInverseWishart:
    """A prior whose mode has the class's own mean and the pooled covariance."""
    mean = compute_observed_means(*samples)
    scale = pooled.scale * (pooled.dof + pooled.n_features + 2)
    return NormalInverseWishart(np.where(np.isnan(mean), pooled.mean, mean), pooled.shrinkage, pooled.dof, scale)
