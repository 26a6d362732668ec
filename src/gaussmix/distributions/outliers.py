"""Flags the samples outside a mixture's highest-density region."""

from collections.abc import Callable

import numpy as np

from gaussmix.compute.backend import PreparedBatch
from gaussmix.compute.batch import Array
from gaussmix.compute.devices import copy_to_device
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.patterns import iterate_missing_patterns
from gaussmix.distributions.level_sets import estimate_level_sets
from gaussmix.distributions.scoring import prepare_samples
from gaussmix.distributions.validation import as_floats, move_to_host

_POINTS, _POINTS_PER_PATTERN = 1 << 17, 1 << 13


class OutlierTest:
    """Compares the density of samples with its level sets under `predictive`, which has no noise component."""

    def __init__(self, predictive: MixtureParameters) -> None:
        self.predictive = predictive
        self.level_sets = estimate_level_sets(predictive, _POINTS)

    def flag_samples(
        self, prepared: PreparedBatch, mass: float, create_marginal: Callable[[np.ndarray], MixtureParameters]
    ) -> Array:
        """`create_marginal` gives the predictive distribution of some features, for samples with missing values."""
        is_outside = prepared.compute_log_density(self.predictive) < self.level_sets.find_level(mass)
        if not prepared.batch.has_missing:
            return is_outside
        samples = as_floats(prepared.batch.X)
        is_outside = np.array(move_to_host(is_outside))
        for members, observed in iterate_missing_patterns(samples):
            if len(observed) == 0:
                is_outside[members] = False
            elif len(observed) < self.predictive.n_features:
                marginal = create_marginal(observed)
                level = estimate_level_sets(marginal, _POINTS_PER_PATTERN).find_level(mass)
                observed_batch = prepare_samples(samples[np.ix_(members, observed)], marginal, None)
                is_outside[members] = observed_batch.compute_log_density(marginal) < level
        return copy_to_device(is_outside, prepared.batch.X)
